//go:build linux

package crash

import (
	"cmp"
	"os"
	"strings"
	"testing"

	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/internal/testproc"
	"github.com/weir-mesh/weir/qos"
)

const lastRelease = "609c664"

func TestRollingUpgrade(t *testing.T) {
	revisions := os.Getenv("WEIR_UPGRADE")
	if revisions == "" {
		t.Skip("set WEIR_UPGRADE to two git revisions, as OLD..NEW")
	}
	from, to, ok := strings.Cut(revisions, "..")
	if !ok {
		t.Fatalf("WEIR_UPGRADE is %q; give OLD..NEW, where no OLD is the last release, and no NEW the working tree", revisions)
	}
	from = cmp.Or(from, lastRelease)
	build := func(revision string) string {
		if revision == "" {
			return testproc.Weir(t)
		}
		return testproc.Build(t, revision)
	}
	old, upgraded := build(from), build(to)

	p := startPlant(t, old)
	// This one is away until the end, so the new nodes must deliver what the old ones have stored.
	register(t, p.office, "archive", "plant.>")
	p.startTraffic()
	for _, i := range p.random.Perm(len(p.nodes)) {
		p.upgrade(p.nodes[i], upgraded)
	}
	p.subscribe(p.withClient, p.office, "archive", "plant.>", qos.Requirement{Delivery: qos.ExactlyOnce, Order: qos.BySource})
	p.finish()
	t.Logf("%d nodes went from %s to %s", len(p.nodes), from, cmp.Or(to, "the working tree"))
}

// upgrade returns once every stream flows again. A publishers' node is cut off first, so that it stops with events that it has yet to send.
func (p *plant) upgrade(n *testproc.Node, binary string) {
	if n == p.pump || n == p.well {
		p.note("cut off " + n.Name)
		p.cutOff(n)
		testmesh.Eventually(p.t, "a backlog at node "+n.Name, func() bool { return n.Status().Store.Backlog > 50 })
	}
	p.note("upgrade " + n.Name)
	n.Stop()
	n.Binary = binary
	p.repair(1)
	testproc.AwaitRoutes(p.nodes...)
	p.awaitTraffic()
	p.lookout.search()
}
