package mesh

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/courier"
	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/runs"
	"github.com/weir-mesh/weir/internal/store"
	"github.com/weir-mesh/weir/internal/timer"
	"github.com/weir-mesh/weir/internal/wire"
)

const (
	maxInflows = 1 << 16
	// maxEarlyBytes bounds what all flows hold for their order.
	maxEarlyBytes = 32 << 20
	// A flow's receipts are apart by a quarter of the path's delay, within these bounds.
	leastReceiptGap, mostReceiptGap = time.Millisecond, 25 * time.Millisecond
	// restAfter is when an idle flow lets go of what is not its numbers.
	restAfter = time.Minute
)

// inflowKey has all that an event says of its flow, so that none can displace another's numbers.
type inflowKey struct {
	id     uint64
	origin string
	// durable is nil for an ordinary subscription. Its numbers are then in arrived, and else in the store.
	durable *durable
}

// inflow is one lane of another node's queue, arriving here.
type inflow struct {
	courier.Receiver
	inflowKey
	arrived runs.Set

	usedAt, owedSince, answeredAt time.Duration
	// answering is set from the first event that is owed a receipt until that has been sent.
	answering bool
	answer    timer.Timer
}

func (f *inflow) numbers() runs.Set {
	if f.durable != nil {
		return f.durable.queue.Arrived(f.id)
	}
	return f.arrived
}

func (f *inflow) pass(first, last uint64) {
	if f.durable != nil {
		f.durable.queue.Pass(f.id, first, last)
	} else {
		f.arrived.Add(first, last)
	}
}

// collect takes a kept event that has reached one of its destinations.
func (n *Node) collect(a courier.Arrival) {
	f := n.inflowOf(a)
	if f == nil || a.Seq == 0 || len(f.numbers()) >= courier.MaxRuns && a.Skip == 0 {
		n.dropped(n.copyOf(a.Event, nil), "", drop.Unsubscribed, "") // its origin will hear that it has ended
		return
	}
	early := f.EarlyBytes()
	switch {
	case a.Marker:
		f.pass(a.Seq-a.Skip, a.Seq-1)
		f.Answer(a.Serial, a.Seq)
	case a.InOrder && !a.Follows(f.numbers()) && !f.numbers().Has(a.Seq):
		if n.earlyBytes < maxEarlyBytes {
			f.Hold(a)
		}
	default:
		n.admit(f, a)
	}
	for next, ok := f.Release(f.numbers()); ok; next, ok = f.Release(f.numbers()) {
		n.admit(f, next)
	}
	n.earlyBytes += f.EarlyBytes() - early
	n.scheduleReceipt(f)
}

func (n *Node) inflowOf(a courier.Arrival) *inflow {
	var d *durable
	if len(a.Subscriptions) > 0 {
		if r := n.own.receivers[a.Subscriptions[0]]; r != nil {
			d = r.durable
		} else if n.own.departed[a.Subscriptions[0]] == nil {
			return nil
		}
	}
	key := inflowKey{a.Flow, a.Origin(n.name()), d}
	f := n.inflows[key]
	if f == nil {
		if len(n.inflows) >= maxInflows {
			for _, old := range slices.SortedFunc(maps.Values(n.inflows), compareInflows)[:maxInflows/4] {
				n.forgetInflow(old)
			}
		}
		f = &inflow{inflowKey: key, answeredAt: longAgo}
		f.answer.Fire = func() { n.sendReceipt(f) }
		n.inflows[key] = f
	}
	f.usedAt = n.now
	return f
}

func compareInflows(a, b *inflow) int {
	return cmp.Or(cmp.Compare(a.usedAt, b.usedAt), cmp.Compare(a.id, b.id))
}

// admit passes an event on, unless it has come before or there is no room for it.
func (n *Node) admit(f *inflow, a courier.Arrival) {
	switch {
	case f.numbers().Has(a.Seq) && a.Twice:
		n.tally.Redundant++
	case f.numbers().Has(a.Seq):
		n.countDrop(n.copyOf(a.Event, nil), "", drop.Duplicate, "its origin sent it again, not knowing that it had arrived")
	case f.durable != nil:
		if err := n.storeFor(f, a); err != nil {
			n.noticeFull(err)
			n.tally.Deferred++
			f.Refuse(err.Error())
			return
		}
	case !n.deliverKept(a):
		n.tally.Deferred++
		return
	}
	f.pass(a.Seq-a.Skip, a.Seq)
	f.Owe(a.Seq)
}

func (n *Node) storeFor(f *inflow, a courier.Arrival) error {
	d, s := f.durable, n.config.Store
	signed, objection := n.vetDurable(d, a.Event)
	if objection.Cause != "" {
		n.withheld(a.Event, holdOf(objection), objection.Reason)
		return nil
	}
	claims := []store.Claim{{Queue: d.queue, Lane: d.laneFor(a.Event), Flow: f.id, Seq: a.Seq, Skip: a.Skip}}
	if err := s.Room(a.Event, claims); err != nil {
		return err
	}
	s.Put(n.withinSignature(a.Event, signed), claims, d.signatureKey(signed).With(0))
	n.tally.Stored++
	n.noteJob(d.receiver, a.Event)
	if u := d.receiver.upstream[f.origin]; u != nil && u.Waiting > 0 {
		u.Waiting-- // or it would count twice until the next statement
	}
	if !d.attached() {
		n.sight(d.receiver, a.Event)
	}
	return nil
}

// deliverKept serves a subscription that is not durable. It is not ok if the event should come again.
func (n *Node) deliverKept(a courier.Arrival) (ok bool) {
	in := &arrival{Event: a.Event, holders: 1}
	switch {
	case len(a.Subscriptions) > 0:
		if !n.passOn(a.Subscriptions[0], in) {
			n.receive(n.own.receivers[a.Subscriptions[0]], in, 0)
		}
	case n.stale(a.Event):
		in.why = drop.Expired
	default:
		why := n.driver.Deliver(a.Event, a.Queues)
		if why == drop.Shed || why == drop.Shutdown {
			return false
		}
		n.settle(in, why)
	}
	n.release(in)
	return true
}

func (n *Node) scheduleReceipt(f *inflow) {
	if f.answering || !f.Owes() {
		return
	}
	gap := leastReceiptGap
	if r := n.routeTo(f.origin); r != nil {
		gap = min(max(r.Delay/4, leastReceiptGap), mostReceiptGap)
	}
	f.answering, f.owedSince = true, n.now
	n.timers.By(&f.answer, max(f.answeredAt+gap, n.now+1))
}

// sendReceipt answers for what has arrived so far, once that is on disk.
func (n *Node) sendReceipt(f *inflow) {
	r := f.Receipt(f.numbers())
	send := func(err error) {
		receipt := &wire.Receipt{Flow: f.id, Runs: r.Numbers.Encode(), Marker: r.Marker, Refusal: r.Refusal, HeldUs: wire.Micros(n.now - f.owedSince)}
		if err != nil {
			receipt.Runs, receipt.Refusal = nil, err.Error()
		}
		n.post(&wire.Routed{To: f.origin, Kind: &wire.Routed_Receipt{Receipt: receipt}})
		f.answering, f.answeredAt = false, n.now
		n.scheduleReceipt(f)
	}
	if f.durable == nil {
		send(nil)
	} else {
		n.config.Store.WhenStored(send)
	}
}

func (n *Node) forgetInflow(f *inflow) {
	n.earlyBytes -= f.EarlyBytes()
	f.Receiver = courier.Receiver{}
	n.timers.Stop(&f.answer)
	delete(n.inflows, f.inflowKey)
}

// forgetInflows keeps an ordinary subscription's numbers for as long as their origin may keep its events.
func (n *Node) forgetInflows() {
	for _, f := range n.inflows {
		switch idle := n.now - f.usedAt; {
		case idle < restAfter:
		case f.durable != nil || idle > n.config.DurableExpiry:
			n.forgetInflow(f)
		case !f.answering:
			n.earlyBytes -= f.EarlyBytes()
			f.Receiver = courier.Receiver{}
		}
	}
}
