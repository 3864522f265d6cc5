//go:build linux

package crash

import (
	"bytes"
	"strconv"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/internal/testproc"
)

// subscribePlainly returns once the mesh knows the subscription.
func subscribePlainly(t *testing.T, n *testproc.Node, subject string) *nats.Subscription {
	t.Helper()
	nc := n.NATS()
	sub, err := nc.SubscribeSync(subject)
	must(t, err)
	must(t, nc.Flush())
	later, err := n.Client().Subscribe(testmesh.Context(t), "unused")
	must(t, err)
	must(t, later.Close())
	return sub
}

func TestAPlainPublisherIsAnsweredOnceItsEventIsStored(t *testing.T) {
	a, b, _ := pair(t)
	a.Config = "topics: [{subject: x, delivery: exactly-once}]"
	testproc.Start(a, b)
	register(t, b, "log", "x")
	b.Kill()

	answer, err := a.NATS().Request("x", []byte("open"), testmesh.Patience)
	must(t, err)
	a.Kill()
	if got, want := string(bytes.TrimSpace(answer.Data)), `{"ok":true,"owed":1}`; got != want {
		t.Errorf("got the answer %s, want %s", got, want)
	}
	testproc.Start(a, b)
	if got := next(t, attach(t, b, "log", "x"), "the event").Event; string(got.Data()) != "open" || got.Source() != "//a/x" {
		t.Errorf("got %v, want open from //a/x", got)
	}
}

func TestAPlainSubscriberGetsGuaranteedEventsAcrossAnOutage(t *testing.T) {
	const count = 300
	a, b, link := pair(t)
	testproc.Start(a, b)
	sub := subscribePlainly(t, b, "x")
	s, seen := series{subject: "x", source: "meter", size: 100}, map[int]bool{}
	publish := func(first, end int) {
		_, err := testproc.Publish(a.NATS(), first, end, 64, s.message)
		must(t, err)
	}
	receiveUpTo := func(end int) {
		for len(seen) < end {
			m, err := sub.NextMsg(testmesh.Patience)
			must(t, err)
			id, err := strconv.Atoi(m.Header.Get("ce-id"))
			if err != nil || seen[id] || id >= end || !bytes.Equal(m.Data, s.data(id)) {
				t.Fatalf("after %d events came %v, want a new and whole one below %d", len(seen), m.Header, end)
			}
			seen[id] = true
		}
	}
	publish(0, 100)
	receiveUpTo(100)

	link.Stall()
	publish(100, 200)
	a.Kill()
	link.Reset()
	a.Start()
	publish(200, count)
	link.Resume()
	receiveUpTo(count)
	awaitNoBacklog(t, a)
	publish(count, count+1)
	receiveUpTo(count + 1)
}
