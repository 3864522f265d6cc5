package wasm

import (
	"context"
	"fmt"
	"time"
)

const (
	// lookEvery is how often a running module's processor time is read, which takes a system call.
	lookEvery = time.Millisecond
	// slice is how long a module keeps a processor while others wait for one.
	slice = 10 * time.Millisecond
	// A step that gets too little of the processor to reach its limit is ended after
	// backstop and backstopFactor times the limit on the clock.
	backstop       = time.Minute
	backstopFactor = 20
	// Of one gap between two looks only longestGap counts: the process was stopped, or the machine asleep.
	longestGap = time.Second
)

// meter times one call, whose goroutine is locked to its thread and holds one of the processors.
type meter struct {
	ctx        context.Context
	processors chan struct{}
	threadTime func() (time.Duration, bool)

	// ran is the time on the clock up to looked, less the waits for a processor.
	ran    time.Duration
	looked time.Time
	// sliceEnd and stepStart are in terms of ran.
	sliceEnd, stepStart time.Duration

	limit time.Duration
	// base is the thread's time at the step's first look, so that a short step needs none. It is negative until then.
	base time.Duration
}

// acquire waits for a processor, which is never held for much more than a slice.
func (m *meter) acquire() {
	m.processors <- struct{}{}
	m.looked, m.sliceEnd = time.Now(), m.ran+slice
}

func (m *meter) release() { <-m.processors }

// advance brings ran up to now, and lets another module run if it is time to.
func (m *meter) advance() {
	gap := time.Since(m.looked)
	m.ran, m.looked = m.ran+min(gap, longestGap), m.looked.Add(gap)
	if m.ran >= m.sliceEnd {
		m.release()
		m.acquire()
	}
}

func (m *meter) begin(limit time.Duration) {
	m.advance()
	m.limit, m.stepStart, m.base = limit, m.ran, -1
}

// check returns why the step must end, if it must.
func (m *meter) check() error {
	if time.Since(m.looked) < lookEvery {
		return nil
	}
	m.advance()
	now := m.now()
	if m.base < 0 {
		m.base = now
	}
	switch onClock := m.ran - m.stepStart; {
	case now-m.base > m.limit:
		return fault{fmt.Sprintf("ran for more than %v", m.limit), "look for a loop that does not end, or raise the operator's timeout"}
	case (onClock-backstop)/backstopFactor > m.limit:
		return fault{fmt.Sprintf("had not finished after %v", onClock.Round(time.Second)), "the node is short of processor time, so relieve it or use another"}
	}
	return m.ctx.Err()
}

// now is the thread's processor time, or where that is unknown the clock's.
func (m *meter) now() time.Duration {
	if t, ok := m.threadTime(); ok {
		return t
	}
	return m.ran
}
