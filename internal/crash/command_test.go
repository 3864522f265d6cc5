//go:build linux

package crash

import (
	"strings"
	"testing"

	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/internal/testproc"
)

// subCommand is attach from the command line.
func subCommand(n *testproc.Node, name, subject string) *testproc.Process {
	return n.Command("sub", subject, "--name", name, "--delivery", "exactly-once", "--order", "source", "--json")
}

// awaitReport waits until the node's log and `weir status` both say something.
func awaitReport(t *testing.T, n *testproc.Node, words string) {
	t.Helper()
	n.Await(words)
	testmesh.Eventually(t, "a problem with "+words, func() bool { return strings.Contains(strings.Join(n.Status().Problems, "\n"), words) })
	status := n.Command("status")
	if status.Exits(0); !strings.Contains(status.Stdout.String(), words) {
		t.Fatalf("weir status of node %s:\n%s\nwant it to say %q", n.Name, &status.Stdout, words)
	}
}
