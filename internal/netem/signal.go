package netem

import (
	"context"
	"time"
)

// signal wakes the one goroutine that waits on it.
type signal struct {
	woken chan struct{}
	timer *time.Timer
}

func newSignal() signal {
	timer := time.NewTimer(time.Hour)
	timer.Stop()
	return signal{make(chan struct{}, 1), timer}
}

func (s signal) notify() {
	select {
	case s.woken <- struct{}{}:
	default:
	}
}

// wait returns after a notify, or at until unless that is zero. It reports
// false once ctx has ended.
func (s signal) wait(ctx context.Context, until time.Time) bool {
	if !until.IsZero() {
		s.timer.Reset(time.Until(until))
		defer s.timer.Stop()
	}
	select {
	case <-s.woken:
	case <-s.timer.C:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
