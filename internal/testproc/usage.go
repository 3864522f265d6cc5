//go:build linux

package testproc

import (
	"fmt"
	"os"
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

// RSS is the memory, in bytes, that the process has resident now.
func (p *Process) RSS() int64 {
	p.t.Helper()
	pages, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", p.cmd.Process.Pid))
	Must(p.t, err)
	var all, resident int64
	_, err = fmt.Sscan(string(pages), &all, &resident)
	Must(p.t, err)
	return resident * int64(os.Getpagesize())
}
