package inbox

import (
	"context"
	"sync"
	"time"

	"github.com/weir-mesh/weir/internal/api"
)

// ledger follows each event of a durable subscription from its arrival until
// its acknowledgement is on the node's disk. The node's window bounds all of it.
type ledger struct {
	mu      sync.Mutex
	changed chan struct{} // closed at the next change; nil if nobody waits

	buffer []Delivery
	// open has the receipts that are buffered, yielded or acknowledged, until they are confirmed.
	open map[string]entry
	// carried had been yielded when the client last attached, so a second copy
	// of each may be on its way even after it has left open.
	carried map[string]struct{}

	acks      []ack  // unconfirmed, oldest first
	confirmed uint64 // how many were before those
	failed    error  // no more will be confirmed
}

type entry struct {
	yielded bool
	// ack numbers its acknowledgement, from 1. It is 0 until that is given.
	ack uint64
}

type ack struct {
	receipt string
	expired bool
}

func newLedger() *ledger { return &ledger{open: map[string]entry{}} }

// arrive buffers d, unless it is known already.
func (l *ledger) arrive(d Delivery) {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, isOpen := l.open[d.Receipt]
	if _, isCarried := l.carried[d.Receipt]; isOpen || isCarried {
		return
	}
	l.open[d.Receipt] = entry{}
	l.buffer = append(l.buffer, d)
	l.signal()
}

// take yields the next event that is still valid, if there is one.
func (l *ledger) take(now time.Time) (d Delivery, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.buffer) > 0 {
		d, l.buffer[0], l.buffer = l.buffer[0], Delivery{}, l.buffer[1:]
		if d.Expires.IsZero() || now.Before(d.Expires) {
			l.open[d.Receipt] = entry{yielded: true}
			return d, true
		}
		l.queueAck(ack{receipt: d.Receipt, expired: true})
	}
	return Delivery{}, false
}

// reattach returns the receipts that the node need not hand over again.
func (l *ledger) reattach() (processed []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.carried = map[string]struct{}{}
	for receipt, e := range l.open {
		if e.yielded {
			l.carried[receipt] = struct{}{}
		}
	}
	for _, a := range l.acks {
		if !a.expired && len(processed) < api.MaxWindow {
			processed = append(processed, a.receipt)
		}
	}
	return processed
}

// discardBuffer forgets the events that the node is about to hand over again.
func (l *ledger) discardBuffer() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, d := range l.buffer {
		delete(l.open, d.Receipt)
	}
	l.buffer = nil
}

// adopt acknowledges receipts that an earlier run has processed.
func (l *ledger) adopt(receipts []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, receipt := range receipts {
		if _, twice := l.open[receipt]; !twice {
			l.queueAck(ack{receipt: receipt})
		}
	}
}

// acknowledge returns the number to await for a receipt that was yielded.
func (l *ledger) acknowledge(receipt string) uint64 { return l.settle(ack{receipt: receipt}) }

func (l *ledger) settle(a ack) uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if e, ok := l.open[a.receipt]; ok && e.ack == 0 {
		l.queueAck(a)
	}
	return l.open[a.receipt].ack
}

func (l *ledger) queueAck(a ack) {
	l.acks = append(l.acks, a)
	l.open[a.receipt] = entry{yielded: true, ack: l.confirmed + uint64(len(l.acks))}
	l.signal()
}

// lastAck is the number of the latest acknowledgement.
func (l *ledger) lastAck() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.confirmed + uint64(len(l.acks))
}

// unconfirmed returns the oldest acknowledgements, as many as fit a request.
func (l *ledger) unconfirmed() (request api.AckRequest, count int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	count = min(len(l.acks), api.MaxWindow)
	for _, a := range l.acks[:count] {
		if a.expired {
			request.Expired = append(request.Expired, a.receipt)
		} else {
			request.Receipts = append(request.Receipts, a.receipt)
		}
	}
	return request, count
}

// confirm closes the oldest acknowledgements.
func (l *ledger) confirm(count int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, a := range l.acks[:count] {
		delete(l.open, a.receipt)
	}
	l.acks = l.acks[count:]
	l.confirmed += uint64(count)
	l.signal()
}

// fail ends every wait for an acknowledgement that is not confirmed by now.
func (l *ledger) fail(cause error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.failed = cause
	l.signal()
}

// await returns once the acknowledgement with that number is confirmed.
func (l *ledger) await(ctx context.Context, number uint64) error {
	for {
		changed := l.nextChange()
		l.mu.Lock()
		done, failed := l.confirmed >= number, l.failed
		l.mu.Unlock()
		switch {
		case done:
			return nil
		case failed != nil:
			return failed
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// nextChange must be called before the look whose result it would outdate.
func (l *ledger) nextChange() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.changed == nil {
		l.changed = make(chan struct{})
	}
	return l.changed
}

// wake ends the waits for a change, for one that the ledger does not hold.
func (l *ledger) wake() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.signal()
}

func (l *ledger) signal() {
	if l.changed != nil {
		close(l.changed)
		l.changed = nil
	}
}
