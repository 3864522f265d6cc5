// Package reorder puts items in the order of a number, waiting a bounded time for stragglers.
package reorder

import (
	"math"
	"time"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/minheap"
)

// A buffer holds at most so much. Beyond that its oldest item stops waiting.
const (
	maxItems   = 1 << 16
	maxBytes   = 16 << 20
	maxStreams = 1 << 16
)

// restartAfter is how long after a stream's last arrival a lower number must be born to start it again.
const restartAfter = time.Minute

// Buffer orders each of several streams by itself.
type Buffer[T any] struct {
	slack time.Duration
	// consecutive is set if a stream's numbers run 1, 2, 3, so that the next
	// one need not wait. Otherwise every item waits, and numbers may repeat.
	consecutive bool
	streams     map[uint64]*stream[T]
	deadlines   minheap.Heap[*deadline[T]]
	bytes       int
	count       uint64
}

type stream[T any] struct {
	waiting minheap.Heap[*entry[T]]
	// passed is the number of the last item released.
	passed int64
	putAt  time.Duration
}

// Item is a value with its place in the order.
type Item[T any] struct {
	Value  T
	Stream uint64
	Number int64
	Bytes  int
	// Born, if it is known, tells numbers that start again from stragglers.
	Born time.Duration
	// Deadline, unless it is zero, cuts its wait short.
	Deadline time.Duration
	// Outlier keeps a number that is not to be trusted from making all later ones too late.
	Outlier bool
}

type entry[T any] struct {
	minheap.Place
	Item[T]
	count    uint64
	deadline deadline[T]
}

type deadline[T any] struct {
	minheap.Place
	at time.Duration
	of *entry[T]
}

func (d *deadline[T]) Before(other *deadline[T]) bool {
	return d.at < other.at || d.at == other.at && d.of.count < other.of.count
}

func (e *entry[T]) Before(other *entry[T]) bool {
	return e.Number < other.Number || e.Number == other.Number && e.count < other.count
}

// New makes a buffer in which no item waits longer than slack.
func New[T any](slack time.Duration, consecutive bool) *Buffer[T] {
	return &Buffer[T]{slack: slack, consecutive: consecutive, streams: map[uint64]*stream[T]{}}
}

// Put adds an item, and releases those that need wait no longer. It returns
// false, and keeps nothing, if a later item of the stream has been released.
func (b *Buffer[T]) Put(now time.Duration, item Item[T], release func(T)) bool {
	s := b.streams[item.Stream]
	if s == nil {
		if len(b.streams) >= maxStreams {
			b.Release(event.Never, release)
			clear(b.streams)
		}
		if s = new(stream[T]); !b.consecutive {
			s.passed = math.MinInt64
		}
		b.streams[item.Stream] = s
	}
	if b.consecutive && item.Number <= s.passed && item.Born > s.putAt+restartAfter && s.waiting.Len() == 0 {
		s.passed = 0
	}
	s.putAt = now
	if item.Number < s.passed || b.consecutive && item.Number == s.passed {
		return false
	}
	b.count++
	e := &entry[T]{Item: item, count: b.count}
	e.deadline = deadline[T]{at: now + b.slack, of: e}
	if item.Deadline != 0 {
		e.deadline.at = min(e.deadline.at, item.Deadline)
	}
	b.deadlines.Put(&e.deadline)
	s.waiting.Put(e)
	b.bytes += item.Bytes
	b.drain(s, nil, release)
	b.Release(now, release)
	return true
}

// Release lets go of the items that have waited long enough, and of all that belong before them.
func (b *Buffer[T]) Release(now time.Duration, release func(T)) {
	for b.deadlines.Len() > 0 && (b.Due() <= now || b.deadlines.Len() > maxItems || b.bytes > maxBytes) {
		e := b.deadlines.First().of
		b.drain(b.streams[e.Stream], e, release)
	}
}

// drain releases a stream's items up to the one that is overdue, if any, and those that follow without a gap.
func (b *Buffer[T]) drain(s *stream[T], overdue *entry[T], release func(T)) {
	for s.waiting.Len() > 0 && (overdue != nil && overdue.InHeap() || b.consecutive && s.waiting.First().Number <= s.passed+1) {
		e := s.waiting.Pop()
		if !e.Outlier {
			s.passed = e.Number
		}
		b.bytes -= e.Bytes
		b.deadlines.Remove(&e.deadline)
		release(e.Value)
	}
}

// Due is when to call Release.
func (b *Buffer[T]) Due() time.Duration {
	if b.deadlines.Len() == 0 {
		return event.Never
	}
	return b.deadlines.First().at
}
