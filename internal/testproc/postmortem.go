//go:build linux

package testproc

import (
	"context"
	"os/exec"
	"slices"
	"strings"
	"time"
)

// answerWithin keeps a node that is frozen or stuck from holding up a test that has failed.
const answerWithin = 5 * time.Second

// postMortem logs what the node says of itself and what its store is doing, and ends the run.
func (n *Node) postMortem() {
	ctx, cancel := context.WithTimeout(context.Background(), answerWithin)
	defer cancel()
	ask := exec.CommandContext(ctx, n.cmd.Path, "status", "-s", n.URL())
	ask.Env = []string{}
	status, _ := ask.CombinedOutput() // it says why it fails
	n.t.Logf("the status of node %s:\n%s", n.Name, status)
	stacks := slices.DeleteFunc(strings.Split(n.Dump(), "\n\n"), func(stack string) bool { return !strings.Contains(stack, ".runStore(") })
	n.t.Logf("the store of node %s:\n%s", n.Name, strings.Join(stacks, "\n"))
}
