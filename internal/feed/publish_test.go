package feed

import (
	"crypto/rand"
	"errors"
	"strings"
	"testing"

	"github.com/weir-mesh/weir/client"
	"github.com/weir-mesh/weir/internal/netem"
	"github.com/weir-mesh/weir/internal/nodeconn"
	"github.com/weir-mesh/weir/internal/testmesh"
)

func dial(t *testing.T, url string) *nodeconn.Conn {
	t.Helper()
	conn, err := nodeconn.Dial(url)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(conn.NATS.Close)
	return conn
}

func subscribe(t *testing.T, url string) *client.Subscription {
	t.Helper()
	c, err := client.Connect(url)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	sub, err := c.Subscribe(testmesh.Context(t), "x")
	if err != nil {
		t.Fatal(err)
	}
	return sub
}

func expect(t *testing.T, sub *client.Subscription, id string) {
	t.Helper()
	if msg, err := sub.Next(testmesh.Context(t)); err != nil || msg.Event.ID() != id {
		t.Fatalf("waiting for event %s: got %.300v, %v", id, msg, err)
	}
}

func newFeed(t *testing.T) *Feed {
	return &Feed{Template: NewTemplate("x", "test"), Warn: func(text string) { t.Log(text) }}
}

func TestBackpressureSparesARelaysQueue(t *testing.T) {
	// Twice what a queue holds, and incompressible.
	const events, size = 2048, 16 << 10
	a := testmesh.Start(t, "a")
	b := testmesh.Start(t, "b", a.LinkAddr())
	c := testmesh.Start(t, "c", testmesh.Proxy(t, b.LinkAddr(), netem.Shape{BitsPerSecond: 80e6}).Addr())
	testmesh.AwaitRoutes(t, a, b, c)
	sub := subscribe(t, c.URL())

	f := newFeed(t)
	f.Backpressure = true
	if err := f.Template.SetAttribute("priority", "1"); err != nil {
		t.Fatal(err)
	}
	err := f.Publish(testmesh.Context(t), dial(t, a.URL()), func(yield func(Item, error) bool) {
		for n := 1; n <= events; n++ {
			data := make([]byte, size)
			rand.Read(data)
			if !yield(Item{Subject: "x", ID: nthID("e", n), Data: data}, nil) {
				return
			}
		}
	})
	if shed := testmesh.Status(t, a).Dropped["shed"] + testmesh.Status(t, b).Dropped["shed"]; err != nil || shed > 0 {
		t.Fatalf("got %v, with %d events shed", err, shed)
	}
	for n := 1; n <= events; n++ {
		expect(t, sub, nthID("e", n))
	}
}

// swallowOne yields one event while link is silent, and then resets the link.
func swallowOne(t *testing.T, f *Feed, link *netem.Link) Items {
	return func(yield func(Item, error) bool) {
		link.Abandon()
		yield(Item{Subject: "x", ID: "swallowed"}, nil)
		testmesh.Eventually(t, "the event to be sent", func() bool { return f.Sent() == 1 })
		link.Reset()
	}
}

func TestLostConnectionFailsAFeed(t *testing.T) {
	link, f := testmesh.Proxy(t, testmesh.Start(t, "a").URL(), netem.Shape{}), newFeed(t)
	err := f.Publish(testmesh.Context(t), dial(t, link.Addr()), swallowOne(t, f, link))
	if !errors.Is(err, nodeconn.ErrLost) || !strings.Contains(err.Error(), "the last 1 of") {
		t.Errorf("got %v, want a lost connection with 1 event in doubt", err)
	}
}

func TestPersistingFeedSendsAgainWhatWasNotConfirmed(t *testing.T) {
	node := testmesh.Start(t, "a")
	sub, link, f := subscribe(t, node.URL()), testmesh.Proxy(t, node.URL(), netem.Shape{}), newFeed(t)
	f.Persist = true
	if err := f.Publish(testmesh.Context(t), dial(t, link.Addr()), swallowOne(t, f, link)); err != nil {
		t.Fatal(err)
	}
	expect(t, sub, "swallowed")
}
