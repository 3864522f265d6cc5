//go:build unix && !linux

package child

import "syscall"

func groupAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

// tieToUs can do nothing here. If this process is killed, a worker sees the end of its stdin.
func tieToUs(int) (release func()) { return func() {} }
