//go:build unix

package child

import (
	"os/exec"
	"syscall"
)

// group is a process group. It also keeps a terminal's Ctrl-C from workers that have jobs to finish.
type group struct {
	id      int
	release func()
}

func startGroup(cmd *exec.Cmd) (*group, error) {
	cmd.SysProcAttr = groupAttributes()
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return &group{cmd.Process.Pid, tieToUs(cmd.Process.Pid)}, nil
}

// These fail only if the group has ended.
func (g *group) terminate() { _ = syscall.Kill(-g.id, syscall.SIGTERM) }
func (g *group) kill()      { _ = syscall.Kill(-g.id, syscall.SIGKILL) }

// close kills what is left after the first process has ended.
func (g *group) close() {
	g.kill()
	g.release()
}
