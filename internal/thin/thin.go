// Package thin slows a stream down to a subscriber's rate, and keeps the
// newest item of each series while it waits.
package thin

import (
	"maps"
	"time"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/minheap"
	"github.com/weir-mesh/weir/qos"
)

const (
	// A gate holds at most so many series, and bytes.
	maxSeries = 1 << 16
	maxBytes  = 16 << 20
	// lateTimer is how late a release may be and still keep the beat.
	lateTimer = 5 * time.Millisecond
)

// Gate holds items until their turn. Series take turns in the order in which
// they came to wait, and a newer item takes its predecessor's place.
//
// If the subscriber wants an order, no item may pass one that was put before
// it. A newer one then waits at the back, while the series' oldest keeps the
// place, or else a series that changes often would never get to the front.
type Gate[T any] struct {
	every, interval time.Duration
	bytesPerSecond  float64
	keepOrder       bool

	series  map[uint64]*series[T]
	waiting minheap.Heap[*slot[T]]
	// openAt is when the rate and the bandwidth allow the next item.
	openAt time.Duration
	bytes  int
	turns  uint64
	// pruneAt is when to forget the series that rest no longer.
	pruneAt time.Duration
}

// series has an item, or must not send before readyAt.
type series[T any] struct {
	key           uint64
	readyAt       time.Duration
	first, second *slot[T]
}

type slot[T any] struct {
	minheap.Place
	series *series[T]
	// Slots go by from, which is zero in an order, and then by turn.
	from  time.Duration
	turn  uint64
	item  T
	bytes int
}

func (s *slot[T]) Before(other *slot[T]) bool {
	return s.from < other.from || s.from == other.from && s.turn < other.turn
}

// New returns nil if the requirement does not thin.
func New[T any](r qos.Requirement) *Gate[T] {
	if r.Every == 0 && r.MaxRate == 0 && r.MaxBandwidth == 0 {
		return nil
	}
	g := &Gate[T]{every: r.Every, bytesPerSecond: float64(r.MaxBandwidth), keepOrder: r.Order != "", series: map[uint64]*series[T]{}}
	if r.MaxRate > 0 {
		g.interval = time.Duration(float64(time.Second) / r.MaxRate)
	}
	return g
}

// Put holds an item. It returns the one that loses its place, if any: an older
// one of the series, or this one if the gate is full.
func (g *Gate[T]) Put(now time.Duration, key uint64, item T, bytes int) (displaced T, ok bool) {
	if now >= g.pruneAt {
		g.pruneAt = now + max(g.every, time.Second)
		maps.DeleteFunc(g.series, func(_ uint64, s *series[T]) bool { return s.first == nil && s.readyAt+slip(g.every) < now })
	}
	s := g.series[key]
	if s == nil {
		if len(g.series) >= maxSeries {
			return item, true
		}
		s = &series[T]{key: key, readyAt: now}
	}
	place := &s.first
	if g.keepOrder && s.first != nil && (s.second != nil || s.first.turn != g.turns) {
		place = &s.second
	}
	held := *place
	if ok = held != nil; !ok {
		held = &slot[T]{series: s}
	}
	if bytes = max(bytes, 1); g.bytes+bytes-held.bytes > maxBytes {
		return item, true
	}

	if s.first == nil && now-s.readyAt > slip(g.every) {
		s.readyAt = now
	}
	if !ok || g.keepOrder {
		g.turns++
		held.turn = g.turns
	}
	if !g.keepOrder {
		held.from = s.readyAt
	}
	g.bytes += bytes - held.bytes
	displaced, held.item, held.bytes = held.item, item, bytes
	*place, g.series[key] = held, s
	g.waiting.Put(held)
	return displaced, ok
}

// Due is when the next item's turn comes.
func (g *Gate[T]) Due() time.Duration {
	if g.waiting.Len() == 0 {
		return event.Never
	}
	return max(g.waiting.First().series.readyAt, g.openAt)
}

// Next is the item whose turn is next. There must be one.
func (g *Gate[T]) Next() T { return g.waiting.First().item }

// Pass lets Next through, once it is due.
func (g *Gate[T]) Pass(now time.Duration) T {
	first := g.waiting.First()
	pause := g.interval
	if g.bytesPerSecond > 0 {
		pause = max(pause, time.Duration(float64(first.bytes)/g.bytesPerSecond*float64(time.Second)))
	}
	g.openAt = after(now, g.openAt, pause)
	item, _ := g.Take(now, first.series.key)
	return item
}

// Take removes a series' oldest item ahead of its turn, if it has one. That
// puts off the series' next item, but no other's.
func (g *Gate[T]) Take(now time.Duration, key uint64) (item T, ok bool) {
	s := g.series[key]
	if s == nil || s.first == nil {
		return item, false
	}
	taken := s.first
	s.first, s.second, s.readyAt = s.second, nil, after(now, s.readyAt, g.every)
	if s.first == nil && g.every == 0 {
		delete(g.series, key)
	}
	g.waiting.Remove(taken)
	g.bytes -= taken.bytes
	return taken.item, true
}

// after is when a pause ends. It runs from the time that was due, if that is
// only just past, so that late timers do not slow the stream further.
func after(now, due, pause time.Duration) time.Duration {
	if due <= now && now-due <= slip(pause) {
		return due + pause
	}
	return now + pause
}

func slip(pause time.Duration) time.Duration { return max(pause/10, lateTimer) }
