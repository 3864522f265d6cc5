package acceptance

import (
	"encoding/json"
	"path/filepath"
	"testing"
	"time"

	"github.com/weir-mesh/weir/broker"
	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/pki"
	"github.com/weir-mesh/weir/internal/testmesh"
)

func TestAnOperatorFollowsSecuredAndOpenGroupsWithItsState(t *testing.T) {
	t.Parallel()
	a := newAuthority(t)
	control := startSite(t, broker.Config{Creds: a.issue("control"), Groups: []string{"open/big"}})
	north := startSite(t, broker.Config{Creds: a.issue("north", "plant/north"), Groups: []string{"open/big"}, Peers: dialling(control)})
	south := startSite(t, broker.Config{Creds: a.issue("south", "plant/south"), Peers: dialling(control)})
	awaitRoutes(t, control, north, south)
	nc, next, sent := control.plainClient(), control.overhear("total"), 0
	testmesh.Submit(t, nc, `name: q
restrictions: [{require: {group: plant}}]
operators:
  in:    {type: source, subject: level}
  count: {type: aggregate, in: in, fn: count, require: {group: open/big}}
  out:   {type: sink, in: count, subject: total}`)
	send := func() {
		sent++
		must(t, nc.PublishMsg(testmesh.Reading("level", sent)))
	}
	await := func(node, state string) {
		t.Helper()
		testmesh.AwaitQuery(t, nc, "q", func(q api.Query) bool {
			return q.Operators["count"].Node == node && q.Operators["count"].State == state
		})
	}
	expect := func(want int) {
		t.Helper()
		var result struct{ Value int }
		if must(t, json.Unmarshal(next().Data, &result)); result.Value != want {
			t.Fatalf("the count is %d, want %d", result.Value, want)
		}
	}
	send()
	expect(1)
	await("north", api.QueryRunning)

	issued, err := pki.Renew(a.dir, pki.Request{Name: "north", Groups: []string{"office"}, Validity: pki.DefaultValidity}, time.Now())
	must(t, err)
	a.deploy(issued, filepath.Dir(north.config.Creds))
	await("north", api.QuerySuspended)
	send()
	must(t, south.Reload(broker.Config{Groups: []string{"open/big"}}))
	expect(2)
	await("south", api.QueryRunning)
}
