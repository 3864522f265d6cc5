//go:build linux

package crash

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/login"
	"github.com/weir-mesh/weir/internal/netem"
	"github.com/weir-mesh/weir/internal/pki"
	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/internal/testproc"
)

// plant is the mesh of the soak and of the upgrade, with its clients. It has three rings, and
// nothing gets from the field to the control room but through an outsider:
//
//	     pump ── carrier ── control
//	tank ╱ │        │          │ ╲ office
//	     ╲ │        │          │ ╱
//	     well ── partner ──── hub
type plant struct {
	t                                                        *testing.T
	pump, tank, well, carrier, partner, control, hub, office *testproc.Node
	*faults
	// sensorToken may only publish, and readerToken only subscribe.
	sensorToken, readerToken string

	streams  []*stream
	accounts []*account
	wires    []*wire
	lookout  *lookout
	usage    usage

	// ctx ends at the first failure. Publishers go on until enough is closed.
	ctx                 context.Context
	cancel              context.CancelFunc
	enough              chan struct{}
	publishing, reading sync.WaitGroup
}

const plantConfig = `mqtt: 127.0.0.1:0
users:
  - {name: engineer, token: %q, publish: [">"], subscribe: [">"], queries: true}
  - {name: sensor, token: %q, publish: [plant.>, secret.>]}
  - {name: reader, token: %q, subscribe: [plant.>, secret.>, result.>]}
topics:
  - {subject: "plant.*.alarm", priority: 9, maxlatency: 200ms}
  - {subject: "secret.*.dose", confidentiality: plant}
`

func newAuthority(t *testing.T) (dir string) {
	dir = t.TempDir()
	_, err := pki.Init(dir, time.Now())
	must(t, err)
	return dir
}

// credentials returns the line that gives a node's file new ones.
func credentials(t *testing.T, authority, node, group string) string {
	issued, err := pki.Issue(authority, pki.Request{Name: node, Groups: []string{group}, Validity: pki.DefaultValidity}, time.Now())
	must(t, err)
	path := filepath.Join(t.TempDir(), "node.creds")
	must(t, os.WriteFile(path, issued.Creds.PEM(), 0o600))
	return fmt.Sprintf("creds: %q\n", path)
}

// startPlant starts the nodes. An empty binary is the tree's own.
func startPlant(t *testing.T, binary string) *plant {
	p := &plant{t: t, enough: make(chan struct{})}
	engineerToken, engineer := login.NewToken()
	var sensor, reader string
	p.sensorToken, sensor = login.NewToken()
	p.readerToken, reader = login.NewToken()
	authority := newAuthority(t)
	var nodes []*testproc.Node
	node := func(name, group string) *testproc.Node {
		n := testproc.NewNode(t, name)
		n.Binary, n.HTTP, n.Token = binary, true, engineerToken
		n.Config = credentials(t, authority, name, group) + fmt.Sprintf(plantConfig, engineer, sensor, reader)
		nodes = append(nodes, n)
		return n
	}
	p.tank, p.pump, p.well = node("tank", "plant"), node("pump", "plant"), node("well", "plant")
	p.carrier, p.partner = node("carrier", "telco"), node("partner", "vendor")
	p.control, p.hub, p.office = node("control", "plant"), node("hub", "plant"), node("office", "plant")
	local := netem.Shape{Delay: 2 * time.Millisecond}
	uplink := netem.Shape{Delay: 15 * time.Millisecond, Jitter: 3 * time.Millisecond, BitsPerSecond: 2_000_000}
	p.faults = newFaults(t, setting(t, "WEIR_SEED", 1), nodes, []link{
		join(p.tank, p.pump, local), join(p.tank, p.well, local), join(p.pump, p.well, local),
		join(p.pump, p.carrier, uplink), join(p.well, p.partner, uplink), join(p.carrier, p.partner, local),
		join(p.control, p.carrier, local), join(p.partner, p.hub, local),
		join(p.control, p.hub, local), join(p.control, p.office, local), join(p.hub, p.office, local),
	})
	p.lookout = newLookout(t, p.carrier, p.partner)
	p.ctx, p.cancel = context.WithCancel(t.Context())
	t.Cleanup(func() {
		p.cancel()
		p.keepEvidence()
		for _, w := range p.wires {
			w.cut()
		}
		p.publishing.Wait()
		p.reading.Wait()
	})
	testproc.Start(nodes...)
	return p
}

// run runs a client, whose error fails the test.
func (p *plant) run(group *sync.WaitGroup, name string, client func() error) {
	group.Go(func() {
		if err := client(); err != nil && p.ctx.Err() == nil {
			p.t.Errorf("%s %s: %v", clock(time.Now()), name, err)
			p.cancel()
		}
	})
}

// check ends the test if anything has failed, or if an event is so late that it must be lost.
func (p *plant) check() {
	p.t.Helper()
	for _, a := range p.accounts {
		if err := a.overdue(testmesh.Patience); err != nil {
			p.t.Errorf("%s %s: %v", clock(time.Now()), a.name, err)
		}
	}
	if p.t.Failed() {
		p.t.FailNow()
	}
}

// await is patient for longer than check, which can name the event that is missing.
func (p *plant) await(what string, done func(*account) bool) {
	p.t.Helper()
	deadline := time.Now().Add(testmesh.Patience * 5 / 4)
	for _, a := range p.accounts {
		for p.check(); !done(a); p.check() {
			if time.Now().After(deadline) {
				p.t.Fatalf("gave up waiting for %s to get %s; it has %v", a.name, what, a.counts())
			}
			time.Sleep(20 * time.Millisecond)
		}
	}
}

// awaitTraffic returns once every subscriber has had another event of each of its streams.
func (p *plant) awaitTraffic() {
	p.t.Helper()
	since := time.Now()
	p.await("more of each stream", func(a *account) bool { return a.heardAllSince(since) })
}

// finish stops the publishers, and wants all that was acknowledged to arrive, and then nothing more.
func (p *plant) finish() {
	p.t.Helper()
	p.repair(1)
	p.awaitTraffic()
	close(p.enough)
	p.publishing.Wait()
	p.await("all that it is owed", func(a *account) bool { return a.overdue(0) == nil })
	// What an empty store has sent twice, its subscriber has seen twice.
	for _, n := range p.nodes {
		awaitNoBacklog(p.t, n)
		expectNoDamage(p.t, n)
	}
	p.lookout.conclude()
	p.check()
	p.t.Log(p.summary())
}
