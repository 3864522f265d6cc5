package child

import (
	"syscall"

	"golang.org/x/sys/unix"
)

func groupAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

// tieToUs has the kernel kill a whole group when this process dies, where Pdeathsig reaches only its leader.
//
// Both ends of an unused pipe ask for signal-driven I/O, with SIGKILL as the signal and the group as
// its receiver. Whichever end closes first sets off the other. Should that fail, Pdeathsig is left.
func tieToUs(group int) (release func()) {
	var ends [2]int
	if unix.Pipe2(ends[:], unix.O_CLOEXEC) != nil {
		return func() {}
	}
	for _, end := range ends {
		for _, step := range [...][2]int{{unix.F_SETOWN, -group}, {unix.F_SETSIG, int(unix.SIGKILL)}, {unix.F_SETFL, unix.O_ASYNC}} {
			if _, err := unix.FcntlInt(uintptr(end), step[0], step[1]); err != nil {
				break
			}
		}
	}
	return func() { _, _ = unix.Close(ends[0]), unix.Close(ends[1]) }
}
