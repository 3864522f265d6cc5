package client_test

import (
	"errors"
	"reflect"
	"strconv"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/broker"
	"github.com/weir-mesh/weir/client"
	"github.com/weir-mesh/weir/internal/netem"
	"github.com/weir-mesh/weir/internal/testmesh"
)

// expectRange returns the events with the ids from first up to end, which must be the next.
func expectRange(t *testing.T, sub *client.Subscription, first, end int, each func(*client.Message)) (messages []*client.Message) {
	t.Helper()
	ctx := testmesh.Context(t)
	for n := first; n < end; n++ {
		msg, err := sub.Next(ctx)
		if err != nil || msg.Event.ID() != strconv.Itoa(n) {
			t.Fatalf("got %+v, %v; want event %d", msg, err, n)
		}
		if each != nil {
			each(msg)
		}
		messages = append(messages, msg)
	}
	return messages
}

func TestCloseKeepsAcknowledgementsAndTheRestWaits(t *testing.T) {
	nodes := testmesh.Line(t, "a", "b")
	must(t, subscribe(t, connect(t, nodes[1].URL()), "x", durable("log")...).Close())
	storeRange(t, connect(t, nodes[0].URL()), 0, 3000)

	for first := 0; first < 3000; first += 300 {
		c := connect(t, nodes[1].URL())
		// The buffer holds no event, and must not count.
		expectRange(t, subscribe(t, c, "x", durable("log", client.WithBuffer(1))...), first, first+300, (*client.Message).AckAsync)
		must(t, c.Close())
	}
}

func TestProcessedReceiptsAreNotHandedOverAgain(t *testing.T) {
	c, ctx := connect(t, testmesh.Start(t, "a").URL()), testmesh.Context(t)
	sub := subscribe(t, c, "x", durable("log")...)
	storeRange(t, c, 0, 3)
	before := expectRange(t, sub, 0, 3, nil)
	must(t, before[0].Ack(ctx))
	must(t, before[0].Ack(ctx))
	must(t, sub.Close())
	if err := before[2].Ack(ctx); !errors.Is(err, client.ErrClosed) {
		t.Errorf("Ack after Close gave %v, want %v", err, client.ErrClosed)
	}

	sub = subscribe(t, c, "x", durable("log", client.WithProcessed(before[0].Receipt, before[1].Receipt))...)
	must(t, sub.Flush(ctx))
	if got := expectRange(t, sub, 2, 3, nil)[0].Receipt; got != before[2].Receipt {
		t.Errorf("the receipt was %q and is now %q", before[2].Receipt, got)
	}
}

func TestNoEventComesTwiceAcrossARestart(t *testing.T) {
	config := broker.Config{Name: "a", Store: t.TempDir()}
	node, ctx := testmesh.StartWith(t, config), testmesh.Context(t)
	link := testmesh.Proxy(t, node.URL(), netem.Shape{})
	c := connect(t, link.Addr())
	sub := subscribe(t, c, "x", durable("log", client.WithWindow(20))...)
	storeRange(t, c, 0, 100)

	held := expectRange(t, sub, 0, 10, nil)
	link.Abandon()
	held[0].AckAsync()
	must(t, node.Close())
	link.SetTarget(testmesh.Address(testmesh.StartWith(t, config).URL()))
	link.Reset()

	must(t, held[1].Ack(ctx))
	expectRange(t, sub, 10, 100, (*client.Message).AckAsync)
	for _, msg := range held {
		msg.AckAsync()
	}
	must(t, sub.Flush(ctx))
	if list, err := c.Durables(ctx); err != nil || list[0].Backlog != 0 {
		t.Errorf("got %+v, %v; want no backlog", list, err)
	}
	must(t, sub.Close())
}

func TestOrderHoldsWhenTheNodeMissesTheLossOfAConnection(t *testing.T) {
	node := testmesh.Start(t, "a")
	link, pub := testmesh.Proxy(t, node.URL(), netem.Shape{}), connect(t, node.URL())
	var nc *nats.Conn
	connected := make(chan struct{})
	c := connect(t, link.Addr(), nats.ConnectHandler(func(conn *nats.Conn) { nc = conn; close(connected) }))
	await(t, connected)
	sub := subscribe(t, c, "x", durable("log")...)

	link.Abandon()
	storeRange(t, pub, 0, 10)
	must(t, nc.ForceReconnect())
	storeRange(t, pub, 10, 2000)
	expectRange(t, sub, 0, 2000, (*client.Message).AckAsync)
}

func TestRemovalEndsADurableSubscription(t *testing.T) {
	nodes, ctx := testmesh.Line(t, "a", "b"), testmesh.Context(t)
	admin := connect(t, nodes[0].URL())
	sub := subscribe(t, connect(t, nodes[1].URL()), "x", durable("log")...)
	list, err := admin.Durables(ctx)
	if len(list) == 1 {
		list[0].State = "" // the other node need not know it yet
	}
	if want := []client.Durable{{Name: "log", Node: "b", Subject: "x"}}; err != nil || !reflect.DeepEqual(list, want) {
		t.Errorf("got %+v, %v; want %+v", list, err, want)
	}

	must(t, admin.RemoveDurable(ctx, "log", ""))
	if _, err := sub.Next(ctx); !errors.Is(err, client.ErrClosed) || !errors.Is(err, client.ErrNotFound) {
		t.Errorf("got %v, want it closed and not found", err)
	}
	if err := admin.RemoveDurable(ctx, "unknown", ""); !errors.Is(err, client.ErrNotFound) {
		t.Errorf("got %v, want %v", err, client.ErrNotFound)
	}
}

func TestOrdinarySubscriptionHasNothingToAcknowledge(t *testing.T) {
	c, ctx := connect(t, testmesh.Start(t, "a").URL()), testmesh.Context(t)
	sub := subscribe(t, c, "x")
	storeRange(t, c, 0, 1)
	if msg := next(t, sub); msg.Receipt != "" || msg.Ack(ctx) != nil || sub.Flush(ctx) != nil {
		t.Errorf("got %+v, want no receipt and no error", msg)
	}
	for _, option := range []client.SubscribeOption{client.WithWindow(0), client.WithWindow(1), client.WithProcessed("r")} {
		if _, err := c.Subscribe(ctx, "x", option); err == nil {
			t.Error("an option for durable subscriptions was accepted")
		}
	}
}
