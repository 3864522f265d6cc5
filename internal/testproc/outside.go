//go:build linux

package testproc

import (
	"os/exec"
	"testing"
)

// Weir is the path of the tree's own program.
func Weir(t testing.TB) string {
	t.Helper()
	path, err := binary()
	Must(t, err)
	return path
}

// Exec is Run for any program, with its own directory and environment.
func Exec(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := start(t, cmd)
	showOnFailure(t, "stderr of "+p.String(), p.Stderr.String)
	t.Cleanup(p.Kill)
	return p
}
