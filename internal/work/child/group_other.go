//go:build !unix

package child

import (
	"os"
	"os/exec"
)

// group is just the process, where there are no process groups.
type group struct{ process *os.Process }

func startGroup(cmd *exec.Cmd) (*group, error) {
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return &group{cmd.Process}, nil
}

func (g *group) terminate() { g.kill() }
func (g *group) kill()      { _ = g.process.Kill() } // fails only if it has ended
func (g *group) close()     {}
