//go:build linux

package work

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/netem"
	"github.com/weir-mesh/weir/internal/pki"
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
	authority := t.TempDir()
	_, err := pki.Init(authority, time.Now())
	must(t, err)
	for _, n := range []*testproc.Node{a, old, b} {
		_, err := pki.Issue(authority, pki.Request{Name: n.Name, Validity: pki.DefaultValidity}, time.Now())
		must(t, err)
		n.Config = fmt.Sprintf("creds: %q\n", filepath.Join(authority, n.Name+".creds"))
	}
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

	// The old node must pass on a signed subscription with a field that it does not know.
	start(t, b.URL(), func(c *Config) { c.Name, c.Worker.Command = "broken", []string{"false"} })
	testmesh.Eventually(t, "the pause to spread", func() bool {
		list, err := api.Call[api.PoolList](t.Context(), c.Conn, api.SubjectPools, nil)
		return err == nil && list.Pools[0].Name == "broken" && list.Pools[0].State == api.PoolPaused
	})
}
