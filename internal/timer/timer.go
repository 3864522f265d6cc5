// Package timer keeps a core's deadlines. It reads no clock: its owner says what time it is.
package timer

import (
	"time"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/minheap"
)

// Timer calls Fire when it is due. It must not be copied once set.
type Timer struct {
	minheap.Place
	Fire func()
	at   time.Duration
}

// Before orders timers.
func (t *Timer) Before(other *Timer) bool { return t.at < other.at }

// Timers is empty as its zero value.
type Timers struct{ heap minheap.Heap[*Timer] }

// By makes a timer fire no later than at. To put a deadline off costs nothing:
// the timer fires early, and its Fire sets it again.
func (ts *Timers) By(t *Timer, at time.Duration) {
	if at != event.Never && (!t.InHeap() || at < t.at) {
		t.at = at
		ts.heap.Put(t)
	}
}

// Stop keeps a timer from firing.
func (ts *Timers) Stop(t *Timer) { ts.heap.Remove(t) }

// Due is when the next timer fires.
func (ts *Timers) Due() time.Duration {
	if ts.heap.Len() == 0 {
		return event.Never
	}
	return ts.heap.First().at
}

// Run fires the timers that are due. One that is set again must be set for later than now.
func (ts *Timers) Run(now time.Duration) {
	for ts.Due() <= now {
		ts.heap.Pop().Fire()
	}
}

// RunSome is Run for so many timers at most. The rest stay due.
func (ts *Timers) RunSome(now time.Duration, most int) {
	for ; most > 0 && ts.Due() <= now; most-- {
		ts.heap.Pop().Fire()
	}
}
