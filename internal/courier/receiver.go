package courier

import (
	"cmp"
	"slices"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/runs"
)

const (
	// MaxRuns bounds the gaps in a flow. A sender makes no more than it has events on the way.
	MaxRuns = 1 << 16
	// maxReceiptRuns keeps a receipt short. What it leaves out is asked for again.
	maxReceiptRuns = 256
)

// Arrival is an event with its place in a flow.
type Arrival struct {
	*event.Event
	event.Target
}

// Follows reports whether all that is ahead of the event has arrived, or never will.
func (a Arrival) Follows(arrived runs.Set) bool {
	ahead := a.Seq - a.Skip - 1
	return ahead == 0 || len(arrived) > 0 && arrived[0].First == 1 && arrived[0].Last >= ahead
}

// Receiver is ready as its zero value. The numbers that have arrived are its owner's, who may keep them on disk.
type Receiver struct {
	// early holds the events of a flow in order that have come before their turn, by number.
	early      []Arrival
	earlyBytes int
	// owed are the numbers that the next receipt must answer for.
	owed runs.Set
	next Receipt
}

// EarlyBytes is what waits for its turn.
func (r *Receiver) EarlyBytes() int { return r.earlyBytes }

// Hold keeps an event until its turn. One that does not fit is left for its sender to repeat.
func (r *Receiver) Hold(a Arrival) {
	i, found := slices.BinarySearchFunc(r.early, a.Seq, func(held Arrival, seq uint64) int { return cmp.Compare(held.Seq, seq) })
	switch {
	case found:
		r.early[i].Skip = max(r.early[i].Skip, a.Skip)
	case r.earlyBytes < 2*MaxWindowBytes:
		r.early = slices.Insert(r.early, i, a)
		r.earlyBytes += charge(a.Event)
	}
}

// Release returns the held event whose turn it is, if there is one.
func (r *Receiver) Release(arrived runs.Set) (a Arrival, ok bool) {
	if len(r.early) == 0 || !r.early[0].Follows(arrived) {
		return a, false
	}
	a, r.early[0], r.early = r.early[0], Arrival{}, r.early[1:]
	r.earlyBytes -= charge(a.Event)
	return a, true
}

// Owe notes that the sender should hear of a number.
func (r *Receiver) Owe(number uint64) { r.owed.Add(number, number) }

// Answer notes a marker that followed the event with a number.
func (r *Receiver) Answer(marker, number uint64) {
	r.next.Marker = max(r.next.Marker, marker)
	r.Owe(number)
}

// Refuse notes that there is no room, and forgets what it holds.
func (r *Receiver) Refuse(why string) { r.next.Refusal, r.early, r.earlyBytes = why, nil, 0 }

// Owes reports whether there is anything for a receipt.
func (r *Receiver) Owes() bool { return len(r.owed) > 0 || r.next.Refusal != "" }

// Receipt answers for all that is owed. It names whole runs, and so makes up for receipts that were lost.
func (r *Receiver) Receipt(arrived runs.Set) Receipt {
	receipt := r.next
	for _, owed := range r.owed {
		if receipt.Marker != 0 {
			owed.Last = ^uint64(0)
		}
		for _, run := range arrived.Touching(owed) {
			if len(receipt.Numbers) >= maxReceiptRuns {
				break
			}
			receipt.Numbers.Add(run.First, run.Last)
		}
	}
	r.owed, r.next = nil, Receipt{}
	return receipt
}
