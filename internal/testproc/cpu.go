//go:build linux

package testproc

import (
	"time"

	"golang.org/x/sys/unix"
)

// CPU is the processor time that the process has used, in all its threads and in the kernel.
func (p *Process) CPU() time.Duration {
	p.t.Helper()
	const scheduledTime = 2 // the clock that clock_getcpuclockid(3) names
	var used unix.Timespec
	Must(p.t, unix.ClockGettime(int32(^p.cmd.Process.Pid<<3|scheduledTime), &used))
	return time.Duration(used.Nano())
}
