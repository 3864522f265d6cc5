//go:build linux || darwin || freebsd

package wasm

import (
	"time"

	"golang.org/x/sys/unix"
)

// threadTime is the processor time that this thread has had, if the system tells it.
func threadTime() (time.Duration, bool) {
	var t unix.Timespec
	err := unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &t)
	return time.Duration(t.Nano()), err == nil
}
