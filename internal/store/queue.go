package store

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/runs"
	"github.com/weir-mesh/weir/internal/wire"
)

const (
	// Lanes bounds the lanes of a queue. Each keeps its events in order.
	Lanes = 32

	maxQueues     = 1 << 14
	maxTermsBytes = 8 << 20
	// maxFlows bounds the flows that a queue knows the numbers of.
	maxFlows = 1 << 14
)

// ErrTooManyQueues says that a store has reached maxQueues or maxTermsBytes.
var ErrTooManyQueues = errors.New("a node keeps events for 16,384 subscriptions at most, which may take 8 MiB; remove some with `weir sub rm`, or use wildcards")

// Item is an event in one or more queues.
type Item struct {
	*event.Event
	// Order rises with each event that is put. It is 0 for one that was read from a page.
	Order uint64
}

// Queue holds the events that wait for one subscription. A waiting event may be
// out: on its way, so that First passes it over and the store does not drop it.
type Queue struct {
	store  *Store
	id     uint64
	terms  *wire.Terms
	losses *wire.Losses
	lanes  [Lanes]*lane
	events uint64
	bytes  int64

	flows    map[uint64]*flow
	flowUses uint64
	latest   map[uint64]latest // by series

	lostAtOpen int
}

// flow is the numbers that have come from one lane of another node's queue.
type flow struct {
	runs.Set
	used uint64
}

// OpenQueue makes an empty queue. Nobody may change terms afterwards.
func (s *Store) OpenQueue(terms *wire.Terms) (*Queue, error) {
	if len(s.queues) >= maxQueues || s.termsBytes+terms.SizeVT() > maxTermsBytes {
		return nil, ErrTooManyQueues
	}
	var id uint64
	for id == 0 || s.queues[id] != nil {
		// The low bits are left for a lane, so that the two together can name a flow.
		id = s.config.Rand.Uint64() &^ (Lanes - 1)
	}
	q := s.newQueue(id)
	q.SetTerms(terms)
	return q, nil
}

func (s *Store) newQueue(id uint64) *Queue {
	q := &Queue{store: s, id: id, losses: new(wire.Losses), flows: map[uint64]*flow{}, latest: map[uint64]latest{}}
	s.queues[id] = q
	return q
}

// ID is random, and a multiple of Lanes.
func (q *Queue) ID() uint64 { return q.id }

// Terms must not be changed.
func (q *Queue) Terms() *wire.Terms { return q.terms }

// Losses must not be changed, nor kept.
func (q *Queue) Losses() *wire.Losses { return q.losses }

// Len counts the waiting events.
func (q *Queue) Len() uint64 { return q.events }

// Bytes is what the queue counts for against the quota.
func (q *Queue) Bytes() int64 { return q.bytes }

// Oldest is about when the oldest waiting event was taken, or event.Never.
func (q *Queue) Oldest() time.Duration {
	oldest := event.Never
	for _, l := range q.lanes {
		if l != nil && len(l.pages) > 0 {
			oldest = min(oldest, l.pages[0].oldestWaiting())
		}
	}
	return oldest
}

// SetTerms replaces the terms.
func (q *Queue) SetTerms(terms *wire.Terms) {
	q.applyTerms(terms)
	q.store.log.touch(q)
}

func (q *Queue) applyTerms(terms *wire.Terms) {
	if !q.closed() {
		q.store.termsBytes += terms.SizeVT() - q.terms.SizeVT()
	}
	q.terms = terms
}

// Close ends the queue, and returns how many events were waiting.
func (q *Queue) Close() uint64 {
	if q.closed() {
		return 0
	}
	waiting := q.events
	q.applyClose()
	q.store.log.add(&wire.Change{Kind: &wire.Change_CloseQueue{CloseQueue: q.id}})
	return waiting
}

func (q *Queue) applyClose() {
	q.eachPage(func(p *page) { p.remove(p.waiting) })
	q.store.series -= len(q.latest)
	q.store.termsBytes -= q.terms.SizeVT()
	delete(q.store.queues, q.id)
}

func (q *Queue) closed() bool { return q.store.queues[q.id] != q }

// CountRejected notes an event that was for the queue, and was refused.
func (q *Queue) CountRejected(reason string) {
	q.losses.Rejected, q.losses.Rejection = q.losses.Rejected+1, reason
	q.store.log.touch(q)
}

// Abandon drops every waiting event, and counts a lapse.
func (q *Queue) Abandon() {
	q.eachPage(func(p *page) { p.lose(p.waiting, drop.Abandoned) })
	q.losses.Lapses++
	q.store.log.touch(q)
}

func (q *Queue) eachPage(visit func(*page)) {
	for _, l := range q.lanes {
		if l != nil {
			for _, p := range slices.Clone(l.pages) {
				visit(p)
			}
		}
	}
}

func (q *Queue) lane(i int) *lane {
	if q.lanes[i] == nil {
		q.lanes[i] = &lane{queue: q, index: i}
	}
	return q.lanes[i]
}

// Arrived is the numbers of a flow that have been put. It must not be changed, nor kept.
func (q *Queue) Arrived(flow uint64) runs.Set {
	if f := q.flows[flow]; f != nil {
		return f.Set
	}
	return nil
}

// Pass notes numbers of a flow that will not be put. That is not worth a sync:
// should it be forgotten, their origin says so again.
func (q *Queue) Pass(flow, first, last uint64) { q.flowOf(flow).Add(first, last) }

func (q *Queue) flowOf(id uint64) *flow {
	f := q.flows[id]
	if f == nil {
		if len(q.flows) >= maxFlows {
			for _, old := range q.flowsByUse()[:maxFlows/4] {
				delete(q.flows, old)
			}
		}
		f = new(flow)
		q.flows[id] = f
	}
	q.flowUses++
	f.used = q.flowUses
	return f
}

func (q *Queue) flowsByUse() []uint64 {
	return slices.SortedFunc(maps.Keys(q.flows), func(a, b uint64) int { return cmp.Compare(q.flows[a].used, q.flows[b].used) })
}

func (q *Queue) countLoss(why drop.Reason, count int, e *event.Event) {
	n := uint64(count)
	switch why {
	case drop.Expired:
		q.losses.Expired += n
	case drop.Superseded:
		q.losses.Superseded += n
	case drop.Evicted:
		q.losses.Evicted += n
	case drop.Damaged:
		q.losses.Damaged += n
	case drop.Abandoned:
		q.losses.Abandoned += n
	}
	q.store.log.touch(q)
	if q.store.observer == nil {
		q.lostAtOpen += count
	} else {
		q.store.observer.Lost(q, why, count, e)
	}
}
