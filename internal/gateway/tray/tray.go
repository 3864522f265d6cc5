// Package tray holds a subscription's events for a reader that may stall, in bounded memory.
package tray

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/inbox"
	"github.com/weir-mesh/weir/internal/nodeconn"
)

const (
	// MaxBytes bounds a tray, and rackBytes all of a node's beyond the first ownBytes of each.
	MaxBytes  = 16 << 20
	rackBytes = 128 << 20
	ownBytes  = 64 << 10
	// What an event, and each of its headers, takes of memory beside its text.
	eventOverhead, headerOverhead = 256, 64
)

// Rack is what a node's trays share.
type Rack struct {
	bytes atomic.Int64
	// Shed and Expired count the events that they have dropped.
	Shed, Expired atomic.Uint64
}

// Tray sheds its oldest events when it is full, unless the subscription is durable: then the node's window bounds it.
type Tray struct {
	sub     *inbox.Subscription
	rack    *Rack
	changed chan struct{}
	filled  chan struct{} // closed when no more will come

	mu      sync.Mutex
	events  []inbox.Delivery
	bytes   int64
	dropped drop.Counts
	// overflowed is how many of its drops were the subscription's own.
	overflowed uint64
	ended      error
}

// Open subscribes, as inbox.Open does.
func (r *Rack) Open(ctx context.Context, conn *nodeconn.Conn, options inbox.Options) (*Tray, error) {
	options.BufferBytes = MaxBytes
	sub, err := inbox.Open(ctx, conn, options)
	if err != nil {
		return nil, err
	}
	t := &Tray{sub: sub, rack: r, changed: make(chan struct{}, 1), filled: make(chan struct{})}
	go t.fill()
	return t, nil
}

func (t *Tray) fill() {
	defer close(t.filled)
	for err := error(nil); err == nil; {
		var d inbox.Delivery
		d, err = t.sub.Next(context.Background())
		t.mu.Lock()
		if t.ended = err; err == nil {
			t.put(d)
		}
		t.mu.Unlock()
		select {
		case t.changed <- struct{}{}:
		default:
		}
	}
}

func sizeOf(d inbox.Delivery) int64 {
	return int64(d.Msg.Size() + eventOverhead + headerOverhead*len(d.Msg.Header))
}

func (t *Tray) put(d inbox.Delivery) {
	t.events = append(t.events, d)
	t.resize(t.bytes + sizeOf(d))
	for d.Receipt == "" && len(t.events) > 1 && (t.bytes > MaxBytes || t.bytes > ownBytes && t.rack.bytes.Load() > rackBytes) {
		t.pop()
		t.shed(1)
	}
}

func (t *Tray) shed(events uint64) {
	t.dropped[drop.Shed] += events
	t.rack.Shed.Add(events)
}

func (t *Tray) resize(bytes int64) {
	t.rack.bytes.Add(max(bytes, ownBytes) - max(t.bytes, ownBytes))
	t.bytes = bytes
}

func (t *Tray) pop() (d inbox.Delivery) {
	d, t.events[0], t.events = t.events[0], inbox.Delivery{}, t.events[1:]
	t.resize(t.bytes - sizeOf(d))
	return d
}

// Changed gets a value when Take may have something new.
func (t *Tray) Changed() <-chan struct{} { return t.changed }

// Take yields the oldest event that is still valid, if there is one. Once the subscription has ended, it says why.
func (t *Tray) Take() (*inbox.Delivery, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for len(t.events) > 0 && t.ended == nil {
		if d := t.pop(); !t.expire(d) {
			return &d, nil
		}
	}
	return nil, t.ended
}

// Expire drops an event that was taken, if its validity has run out by now.
func (t *Tray) Expire(d inbox.Delivery) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.expire(d)
}

func (t *Tray) expire(d inbox.Delivery) bool {
	if d.Expires.IsZero() || time.Now().Before(d.Expires) {
		return false
	}
	d.Expire()
	t.dropped[drop.Expired]++
	t.rack.Expired.Add(1)
	return true
}

// Dropped counts from its opening.
func (t *Tray) Dropped() drop.Counts {
	t.mu.Lock()
	defer t.mu.Unlock()
	overflowed := max(t.sub.Dropped(), t.overflowed)
	t.shed(overflowed - t.overflowed)
	t.overflowed = overflowed
	return t.dropped
}

// Ended reports whether the subscription has.
func (t *Tray) Ended() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.ended != nil
}

// Flush returns once every acknowledgement so far is on the node's disk.
func (t *Tray) Flush(ctx context.Context) error { return t.sub.Flush(ctx) }

// Close ends the subscription, or leaves a durable one with what was not acknowledged.
func (t *Tray) Close() {
	_ = t.sub.Close() // an acknowledgement that is lost only has its event come again
	<-t.filled
	t.mu.Lock()
	defer t.mu.Unlock()
	t.events = nil
	t.resize(0)
}
