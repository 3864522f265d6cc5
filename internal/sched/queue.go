// Package sched decides which event a link sends next, and which it drops.
//
// The highest priority goes first, and within it the least demoted. Among equals, events that can still
// keep their latency budget go by deadline, and the rest share the link fairly
// among publishers. One publisher's events keep their order.
package sched

import (
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/qos"
)

const (
	// minCharge is the least that an event counts for, so that tiny events
	// cannot make the queue's own bookkeeping large.
	minCharge = 128
	// sweepEvery limits how often Expire walks the whole queue.
	sweepEvery = 100 * time.Millisecond
	// freeRouteBytes of an event's routes are not charged.
	freeRouteBytes = 256
	// congestedAfter is the wait of any event beyond which excess events are shed.
	congestedAfter = 250 * time.Millisecond

	ranks = event.MaxDemotion + 1
	// Levels is the number of pairs of priority and demotion.
	Levels = (qos.MaxPriority + 1) * ranks
)

func level(e *event.Event) int { return e.Priority*ranks + event.MaxDemotion - e.Demotion }

// Item is an event in a queue. Once it has left, it is valid until the queue next changes, unless it was partly sent.
type Item struct {
	event.Copy
	// SendBy is when it must have crossed the link to be of any use.
	SendBy time.Duration

	queued  time.Duration
	stream  *stream // nil once it has left the queue
	started bool
	patient bool
	bytes   int
	// The neighbours in its class, by arrival, and in its stream.
	older, newer, ahead, behind *Item
}

// Queued reports whether the item is still in its queue.
func (it *Item) Queued() bool { return it.stream != nil }

// Queue holds the events that wait for one link. Every event pushed comes out
// once: as sent, extracted or dropped.
type Queue struct {
	limitBytes, bytes, events int
	// classes holds the levels that have had events, the highest first, and byLevel the same.
	classes []*class
	byLevel [Levels]*class
	// excess counts the waiting events whose publishers were over their bandwidth.
	excess int
	// impatient counts those that may not be held back for company.
	impatient int
	// replaceable holds the items that a newer event supersedes, by series.
	replaceable map[uint64]*Item
	sweepAt     time.Duration
	dropped     func(event.Copy, drop.Reason)
	spares      spares
}

// New makes a queue that reports each drop, before the call that caused it
// returns, to a function that must not use the queue.
func New(limitBytes int, dropped func(event.Copy, drop.Reason)) *Queue {
	return &Queue{limitBytes: limitBytes, replaceable: map[uint64]*Item{}, sweepAt: event.Never, dropped: dropped}
}

// Len is the number of events that wait.
func (q *Queue) Len() int { return q.events }

// Bytes is what they count for against the limit.
func (q *Queue) Bytes() int { return q.bytes }

// Patient reports whether all that wait are.
func (q *Queue) Patient() bool { return q.impatient == 0 }

// Push adds an event. If the queue is then over its limit, it sheds excess
// events, and then the oldest of the lowest level. Either may be this one.
func (q *Queue) Push(now time.Duration, c event.Copy, sendBy time.Duration) {
	bytes := max(c.Size(), minCharge) + max(c.RouteBytes()-freeRouteBytes, 0)
	if full := q.bytes+bytes > q.limitBytes; c.Excess && (full || q.congested(now)) {
		q.dropped(c, drop.Shed)
		return
	} else if full {
		q.shedExcess()
	}
	it := q.replace(c)
	if it == nil {
		it = q.spares.item()
		it.Copy, it.queued = c, now
		q.classOf(c.Event).add(it)
	}
	it.SendBy, it.bytes, it.patient = sendBy, bytes, c.Patient()
	q.count(it, 1)
	q.sweepAt = min(q.sweepAt, max(sendBy, now+sweepEvery))
	if c.Supersede && !c.Kept { // a kept one is superseded in a store
		q.replaceable[c.Series()] = it
	}
	for q.bytes > q.limitBytes {
		if victim := q.victim(); victim.SendBy < now {
			q.drop(victim, drop.Expired)
		} else {
			q.drop(victim, drop.Shed)
		}
	}
}

// replace drops the event that c supersedes, and returns its item if c can
// have it. Keeping the place means that a value that changes often still
// reaches the head of the queue.
func (q *Queue) replace(c event.Copy) *Item {
	if len(q.replaceable) == 0 || c.Marker || c.Kept {
		return nil
	}
	series := c.Series()
	old := q.replaceable[series]
	if old == nil {
		return nil
	}
	// Even if old stays, nothing later may jump into its place, ahead of c.
	delete(q.replaceable, series)
	if old.started || old.Taken > c.Taken || !event.SameRoutes(old.Targets, c.Targets) {
		return nil
	}
	if level(old.Event) != level(c.Event) {
		q.drop(old, drop.Superseded)
		return nil
	}
	q.count(old, -1)
	q.dropped(old.Copy, drop.Superseded)
	old.Copy = c
	q.classOf(c.Event).rank(old.stream)
	return old
}

// victim spares the events that are partly sent, or under overload no large
// event would ever be finished.
func (q *Queue) victim() *Item {
	top := q.top()
	for _, c := range slices.Backward(q.classes) {
		for it := c.oldest; it != nil; it = it.newer {
			if !it.started {
				return it
			}
		}
		if c.oldest != nil && c != top {
			return c.oldest // it is in the way of a higher priority
		}
	}
	return top.newest
}

// Top is the highest priority that waits, or -1.
func (q *Queue) Top() int {
	if c := q.top(); c != nil {
		return c.level / ranks
	}
	return -1
}

func (q *Queue) top() *class {
	for _, c := range q.classes {
		if c.oldest != nil {
			return c
		}
	}
	return nil
}

func (q *Queue) classOf(e *event.Event) *class {
	l := level(e)
	if q.byLevel[l] == nil {
		q.byLevel[l] = &class{level: l, spares: &q.spares}
		q.classes = append(q.classes, q.byLevel[l])
		slices.SortFunc(q.classes, func(a, b *class) int { return b.level - a.level })
	}
	return q.byLevel[l]
}

func (q *Queue) count(it *Item, sign int) {
	q.events += sign
	q.bytes += sign * it.bytes
	load := &q.classOf(it.Event).load
	load.Events += sign
	load.Bytes += sign * it.bytes
	if it.Excess && !it.started {
		q.excess += sign
	}
	if !it.patient {
		q.impatient += sign
	}
}

func (q *Queue) congested(now time.Duration) bool {
	return slices.ContainsFunc(q.classes, func(c *class) bool { return c.oldest != nil && now-c.oldest.queued > congestedAfter })
}

func (q *Queue) shedExcess() {
	if q.excess > 0 {
		q.each(func(it *Item) {
			if it.Excess && !it.started {
				q.drop(it, drop.Shed)
			}
		})
	}
}

// Next is the item to send, or nil. It stays in the queue until Sent. The
// caller will cut an item that is larger than pieceBytes, so one that has been
// started may come back in its stead.
func (q *Queue) Next(now time.Duration, pieceBytes int) *Item {
	if q.excess > 0 && q.congested(now) {
		q.shedExcess()
	}
	c := q.top()
	if c == nil {
		return nil
	}
	return c.next(now, pieceBytes)
}

// Sent records that n bytes were sent of the item that Next returned, and
// whether they were its last.
func (q *Queue) Sent(it *Item, n int, last bool) {
	c := q.classOf(it.Event)
	c.charge(it, max(n, minCharge))
	switch {
	case last:
		q.remove(it)
	case !it.started:
		if it.started = true; it.Excess {
			q.excess--
		}
		c.started = append(c.started, it)
	}
}

// Hopeless drops an item that cannot cross the link by its SendBy.
func (q *Queue) Hopeless(it *Item) { q.drop(it, drop.Expired) }

// Expire drops the events whose time has run out. It is cheap to call often.
func (q *Queue) Expire(now time.Duration) {
	if q.events == 0 {
		q.spares = spares{}
	}
	if now < q.sweepAt {
		return
	}
	next := event.Never
	q.each(func(it *Item) {
		if it.SendBy < now {
			q.drop(it, drop.Expired)
		} else {
			next = min(next, it.SendBy)
		}
	})
	q.sweepAt = max(next, now+sweepEvery)
}

// Extract removes and returns the events that match, each priority's in order.
func (q *Queue) Extract(match func(event.Copy) bool) []event.Copy {
	var out []event.Copy
	q.each(func(it *Item) {
		if match(it.Copy) {
			q.remove(it)
			out = append(out, it.Copy)
		}
	})
	return out
}

// Load is what waits at one priority.
type Load struct {
	Events, Bytes int
	// Since is when the oldest of them began to wait.
	Since time.Duration
}

// Load tells what waits at a priority.
func (q *Queue) Load(priority int) Load {
	var load Load
	for _, c := range q.classes {
		if c.level/ranks != priority || c.oldest == nil {
			continue
		}
		// One that was moved here from another queue has waited since it came to the node.
		if since := min(c.oldest.queued, c.oldest.Arrived); load.Events == 0 || since < load.Since {
			load.Since = since
		}
		load.Events += c.load.Events
		load.Bytes += c.load.Bytes
	}
	return load
}

// each lets visit remove the item that it is given.
func (q *Queue) each(visit func(*Item)) {
	for _, c := range q.classes {
		for it := c.oldest; it != nil; {
			next := it.newer
			visit(it)
			it = next
		}
	}
}

func (q *Queue) drop(it *Item, reason drop.Reason) {
	q.remove(it)
	q.dropped(it.Copy, reason)
}

func (q *Queue) remove(it *Item) {
	q.classOf(it.Event).remove(it)
	q.count(it, -1)
	if it.Supersede {
		if series := it.Series(); q.replaceable[series] == it {
			delete(q.replaceable, series)
		}
	}
	q.spares.keepItem(it)
}
