// Package thin slows a stream down to a subscriber's rate, and keeps the
// newest item of each series while it waits.
package thin

import (
	"time"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/minheap"
	"github.com/weir-mesh/weir/qos"
)

// A gate holds at most so many series, and bytes.
const (
	maxSeries = 1 << 16
	maxBytes  = 16 << 20
	// lateTimer is how late a release may be and still keep the beat.
	lateTimer = 5 * time.Millisecond
)

// Gate holds items until their turn. Series take turns in the order in which they came to wait.
type Gate[T any] struct {
	every, interval time.Duration
	bytesPerSecond  float64
	// With keepOrder no item passes one that was put before it, which is ready by lastReadyAt.
	keepOrder   bool
	lastReadyAt time.Duration

	series  map[uint64]*entry[T]
	waiting minheap.Heap[*entry[T]]
	// openAt is when the rate and the bandwidth allow the next item.
	openAt time.Duration
	bytes  int
	turns  uint64
}

// entry is a series that has an item, or that must not send before readyAt.
type entry[T any] struct {
	minheap.Place
	key, turn uint64
	readyAt   time.Duration
	item      T
	bytes     int // 0 if there is no item
}

func (e *entry[T]) Before(other *entry[T]) bool {
	return e.readyAt < other.readyAt || e.readyAt == other.readyAt && e.turn < other.turn
}

// New returns nil if the requirement does not thin.
func New[T any](r qos.Requirement) *Gate[T] {
	if r.Every == 0 && r.MaxRate == 0 && r.MaxBandwidth == 0 {
		return nil
	}
	g := &Gate[T]{every: r.Every, bytesPerSecond: float64(r.MaxBandwidth), keepOrder: r.Order != "", series: map[uint64]*entry[T]{}}
	if r.MaxRate > 0 {
		g.interval = time.Duration(float64(time.Second) / r.MaxRate)
	}
	return g
}

// Put holds an item in place of its series' older one. It reports false if the gate is full.
func (g *Gate[T]) Put(now time.Duration, key uint64, item T, bytes int) bool {
	bytes = max(bytes, 1)
	e := g.series[key]
	if e == nil {
		e = &entry[T]{key: key, readyAt: now}
	}
	if !e.InHeap() && len(g.series) >= maxSeries || g.bytes+bytes-e.bytes > maxBytes {
		return false
	}
	if e.bytes == 0 || g.keepOrder {
		g.turns++
		e.turn = g.turns
		if g.keepOrder {
			e.readyAt = max(e.readyAt, now, g.lastReadyAt)
			g.lastReadyAt = e.readyAt
		} else if now-e.readyAt > slip(g.every) {
			e.readyAt = now
		}
	}
	g.bytes += bytes - e.bytes
	e.item, e.bytes, g.series[key] = item, bytes, e
	g.waiting.Put(e)
	return true
}

// Next is the item whose turn it is now, if there is one.
func (g *Gate[T]) Next(now time.Duration) (item T, ok bool) {
	for g.waiting.Len() > 0 && g.waiting.First().readyAt <= now {
		e := g.waiting.First()
		if e.bytes > 0 {
			return e.item, g.openAt <= now
		}
		delete(g.series, g.waiting.Pop().key)
	}
	return item, false
}

// Due is when to call Next again. After a Next that is not ok, it is later than now.
func (g *Gate[T]) Due() time.Duration {
	switch {
	case g.waiting.Len() == 0:
		return event.Never
	case g.waiting.First().bytes == 0:
		return g.waiting.First().readyAt
	}
	return max(g.waiting.First().readyAt, g.openAt)
}

// Take lets a series' item through, in its turn or ahead of it. There must be one.
func (g *Gate[T]) Take(now time.Duration, key uint64) {
	e := g.series[key]
	pause := g.interval
	if g.bytesPerSecond > 0 {
		pause = max(pause, time.Duration(float64(e.bytes)/g.bytesPerSecond*float64(time.Second)))
	}
	// One that goes ahead of its turn must not put the others' off.
	if g.waiting.First() == e && g.openAt <= now {
		g.openAt = after(now, g.openAt, pause)
	}
	e.readyAt = after(now, e.readyAt, g.every)

	var none T
	g.bytes -= e.bytes
	e.item, e.bytes = none, 0
	if g.every > 0 {
		g.waiting.Put(e)
	} else {
		g.waiting.Remove(e)
		delete(g.series, key)
	}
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
