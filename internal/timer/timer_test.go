package timer

import (
	"slices"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/event"
)

// bench has timers that log their numbers.
type bench struct {
	Timers
	timers [3]Timer
	fired  []int
}

func newBench() *bench {
	b := new(bench)
	for i := range b.timers {
		b.timers[i].Fire = func() { b.fired = append(b.fired, i) }
	}
	return b
}

func (b *bench) expect(t *testing.T, now, due time.Duration, fired ...int) {
	t.Helper()
	b.fired = nil
	if b.Run(now); !slices.Equal(b.fired, fired) || b.Due() != due {
		t.Errorf("at %v, %v fired and the next is due at %v; want %v and %v", now, b.fired, b.Due(), fired, due)
	}
}

func TestTimersFireOnceInTheOrderOfTheirDeadlines(t *testing.T) {
	b := newBench()
	b.expect(t, 0, event.Never)
	for i, at := range []time.Duration{30, 10, 20} {
		b.By(&b.timers[i], at)
	}
	b.expect(t, 9, 10)
	b.expect(t, 20, 30, 1, 2)
	b.expect(t, 99, event.Never, 0)
	b.By(&b.timers[0], 200)
	b.expect(t, 200, event.Never, 0)
}

func TestADeadlineOnlyMovesForward(t *testing.T) {
	b := newBench()
	for _, at := range []time.Duration{20, 10, 30, event.Never} {
		b.By(&b.timers[0], at)
	}
	b.By(&b.timers[1], event.Never)
	if b.timers[1].InHeap() {
		t.Error("a timer is kept that will never fire")
	}
	b.expect(t, 0, 10)
	b.expect(t, 99, event.Never, 0)
}

func TestAStoppedTimerDoesNotFire(t *testing.T) {
	b := newBench()
	b.Stop(&b.timers[0])
	b.By(&b.timers[0], 10)
	b.By(&b.timers[1], 20)
	b.Stop(&b.timers[0])
	b.expect(t, 99, event.Never, 1)
}

func TestATimerMaySetAndStopTimersAsItFires(t *testing.T) {
	b := newBench()
	b.timers[0].Fire = func() {
		b.By(&b.timers[0], 50)
		b.Stop(&b.timers[1])
		b.By(&b.timers[2], 15)
	}
	b.By(&b.timers[0], 10)
	b.By(&b.timers[1], 11)
	b.expect(t, 20, 50, 2)
}
