//go:build linux

package crash

import (
	"encoding/json"
	"path/filepath"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/client"
	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/internal/testproc"
)

func backUp(t *testing.T, n *testproc.Node) (file string) {
	t.Helper()
	file = filepath.Join(t.TempDir(), "backup")
	testproc.Run(t, "store", "backup", file, "--store", n.Store).Exits(0)
	return file
}

// replace loses a node with its disk, and leaves it ready to start from a backup.
func replace(t *testing.T, n *testproc.Node, file string) {
	t.Helper()
	n.Kill()
	n.Store = t.TempDir()
	testproc.Run(t, "store", "restore", file, "--store", n.Store).Exits(0)
}

func TestBackupUnderLoadHoldsAllThatWasAcknowledged(t *testing.T) {
	a, b, _ := pair(t)
	a.Config = "limits: {store: 32MiB}" // for frequent checkpoints
	testproc.Start(a, b)
	register(t, b, "s", "x")
	b.Stop()
	s, stop, ended := series{subject: "x", source: "meter", size: 2000}, make(chan struct{}), make(chan error, 1)
	const before, batch, most = 1500, 20, 8000
	s.store(t, a, 0, before)
	go func(nc *nats.Conn) {
		var err error
		for first := before; err == nil && first < most; first += batch {
			select {
			case <-stop:
				first = most
			default:
				_, err = testproc.Publish(nc, first, first+batch, batch, s.message)
			}
		}
		ended <- err
	}(a.NATS())
	file := backUp(t, a)
	close(stop)
	must(t, <-ended)

	replace(t, a, file)
	testproc.Start(a, b)
	sub, last := attach(t, b, "s", "x"), series{subject: "x", source: "last", size: 1}
	last.store(t, a, 0, 1)
	id := 0
	for m := next(t, sub, "an event"); last.check(m, 0) != nil; m, id = next(t, sub, "an event"), id+1 {
		must(t, s.check(m, id))
	}
	if id < before {
		t.Errorf("got %d events, want the %d from before the backup at least", id, before)
	}
	expectNoDamage(t, a)
}

func TestRestoredOriginRepeatsNothingAndIsHeard(t *testing.T) {
	a, b, _ := pair(t)
	testproc.Start(a, b)
	register(t, b, "s", "x")
	b.Stop()
	s := series{subject: "x", source: "meter", size: 100}
	s.store(t, a, 0, 50)
	file := backUp(t, a)

	// The peer gets what the backup holds, and numbers of a later run.
	a.Stop()
	testproc.Start(a, b)
	sub := attach(t, b, "s", "x")
	s.expect(t, sub, 0, 50)
	for first := 50; first < 200; first += 50 {
		s.store(t, a, first, first+50)
		s.expect(t, sub, first, first+50)
		replace(t, a, file)
		a.Start()
	}
	expectNoMore(t, a, sub)
	awaitNoBacklog(t, a)
}

func TestRestoredSubscriberLosesNothingThatWaitsElsewhere(t *testing.T) {
	a, b, _ := pair(t)
	testproc.Start(a, b)
	register(t, b, "old", "x")
	s := series{subject: "x", source: "meter", size: 100}
	s.store(t, a, 0, 20)
	awaitNoBacklog(t, a)
	file := backUp(t, b)
	s.store(t, a, 20, 30) // these are lost with its disk, and leave a gap in the flow
	awaitNoBacklog(t, a)
	register(t, b, "new", "x")
	b.Kill()
	s.store(t, a, 30, 50)

	replace(t, b, file)
	b.Start()
	testproc.AwaitRoutes(a, b)
	old := attach(t, b, "old", "x")
	s.expect(t, old, 0, 20)
	s.expect(t, old, 30, 50)
	s.expect(t, attach(t, b, "new", "x"), 30, 50)
	expectNoDamage(t, b)
}

// passage is a guaranteed query from a source's node to its home, which lets every reading through.
type passage struct {
	t            *testing.T
	source, home *testproc.Node
	results      *client.Subscription
	readings     int
}

func startPassage(t *testing.T, subscriber func(*passage) *testproc.Node) *passage {
	p := &passage{t: t}
	p.source, p.home, _ = pair(t)
	testproc.Start(p.source, p.home)
	p.results = attach(t, subscriber(p), "s", "x")
	testmesh.Submit(t, p.home.NATS(), `{name: q, qos: {delivery: exactly-once}, operators: {
  in: {type: source, subject: flow}, all: {type: filter, in: in, where: value >= 0}, out: {type: sink, in: all, subject: x}}}`)
	p.pass(false)
	return p
}

func (p *passage) publish(nc *nats.Conn, count int) {
	p.t.Helper()
	_, err := testproc.Publish(nc, p.readings, p.readings+count, 8, func(n int) *nats.Msg {
		m := testmesh.Reading("flow", n)
		m.Header.Set("ce-delivery", "exactly-once")
		return m
	})
	must(p.t, err)
	p.readings += count
}

// pass wants a batch of readings to come out in order, and before them no earlier one unless repeats are allowed.
func (p *passage) pass(repeats bool) {
	p.t.Helper()
	first := p.readings
	p.publish(p.source.NATS(), 30)
	for want := first; want < p.readings; {
		var got struct{ Value int }
		must(p.t, json.Unmarshal(next(p.t, p.results, "a result").Event.Data(), &got))
		if got.Value == want {
			want++
		} else if !repeats || got.Value >= first {
			p.t.Fatalf("got the result %d, want %d", got.Value, want)
		}
	}
}

func TestQueryHearsARestoredSource(t *testing.T) {
	p := startPassage(t, func(p *passage) *testproc.Node { return p.home })
	file := backUp(t, p.source)
	p.pass(false)
	replace(t, p.source, file)
	p.source.Start()
	p.pass(false)
}

func TestRestoredHomeTakesBackALaterPlan(t *testing.T) {
	p := startPassage(t, func(p *passage) *testproc.Node { return p.source })
	file := backUp(t, p.home)
	p.pass(false)
	p.home.Command("query", "set", "q", "all.where=value < 90").Exits(0)
	replace(t, p.home, file)
	p.home.Start()
	p.pass(true) // up to 89, under either plan
	source, home := p.source.NATS(), p.home.NATS()
	testmesh.Eventually(t, "a reading passes the filter of the backup", func() bool {
		p.publish(source, 1)
		return testmesh.ShowQuery(t, home, "q").Operators["all"].Out > 90
	})
}
