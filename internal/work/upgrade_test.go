//go:build linux

package work

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/netem"
	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/internal/testproc"
)

// TestAMixedMeshCarriesJobsAndSaysWhereItCannot needs a revision from before pools:
//
//	WEIR_OLD_REVISION=67b90df go test ./internal/work -run Mixed
func TestAMixedMeshCarriesJobsAndSaysWhereItCannot(t *testing.T) {
	revision := os.Getenv("WEIR_OLD_REVISION")
	if revision == "" {
		t.Skip("set WEIR_OLD_REVISION to the git revision of an earlier release")
	}
	a, old, b := testproc.NewNode(t, "a"), testproc.NewNode(t, "old"), testproc.NewNode(t, "b")
	old.Binary = testproc.Build(t, revision)
	testproc.Join(a, old, netem.Shape{})
	testproc.Join(b, old, netem.Shape{})
	testproc.Start(a, old, b)
	if p := start(t, old.URL(), nil); p.err == nil || !strings.Contains(p.err.Error(), "upgrade it") {
		t.Errorf("a pool on the old node ends with %v", p.err)
	}

	first, second := start(t, b.URL(), nil), start(t, b.URL(), durable)
	c := call(t, a.URL())
	c.send(order{Say: "plain"})
	c.expect("plain")
	c.store(order{Say: "kept"})
	c.expect("kept")
	if _, err := old.NATS().RequestWithContext(testmesh.Context(t), "jobs", nil); !errors.Is(err, nats.ErrNoResponders) {
		t.Errorf("a request on the old node ends with %v", err)
	}
	first.awaitWarning("the release of node old cannot give events to pools")
	if done := first.finish().Done + second.finish().Done; done != 2 {
		t.Errorf("the pools did %d jobs", done)
	}
}
