package client_test

import (
	"errors"
	"reflect"
	"strconv"
	"testing"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/nats-io/nats.go"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/goleak"

	"github.com/weir-mesh/weir/client"
	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/netem"
	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/qos"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func connect(t *testing.T, url string, options ...nats.Option) *client.Client {
	t.Helper()
	c, err := client.Connect(url, options...)
	must(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

func subscribe(t *testing.T, c *client.Client, pattern string, options ...client.SubscribeOption) *client.Subscription {
	t.Helper()
	sub, err := c.Subscribe(testmesh.Context(t), pattern, options...)
	must(t, err)
	return sub
}

func next(t *testing.T, sub *client.Subscription) *client.Message {
	t.Helper()
	msg, err := sub.Next(testmesh.Context(t))
	must(t, err)
	return msg
}

func newEvent(id string) event.Event {
	e := event.New()
	e.SetID(id)
	e.SetSource("/test")
	e.SetType("test")
	return e
}

func await(t *testing.T, signal <-chan struct{}) {
	t.Helper()
	select {
	case <-signal:
	case <-testmesh.Context(t).Done():
		t.Fatal("gave up waiting")
	}
}

func TestEventCrossesTwoHopsUnchanged(t *testing.T) {
	nodes, ctx := testmesh.Line(t, "a", "b", "c"), testmesh.Context(t)
	sub, pub := subscribe(t, connect(t, nodes[2].URL()), "plant.>"), connect(t, nodes[0].URL())

	sent := newEvent(`id "1" 100% é`)
	sent.SetSubject("tank 1")
	sent.SetTime(time.Date(2020, 1, 2, 3, 4, 5, 6, time.UTC))
	sent.SetDataSchema("https://example.com/level")
	sent.SetExtension("priority", 9)
	sent.SetExtension("supersede", true)
	sent.SetExtension("note", "two\nlines")
	must(t, sent.SetData("application/octet-stream", make([]byte, api.MaxDataBytes)))
	must(t, pub.Publish(ctx, "plant.tank1", sent))
	must(t, pub.Flush(ctx))

	got := next(t, sub)
	if got.Subject != "plant.tank1" || got.Node != "a" || got.Malformed != nil || !reflect.DeepEqual(got.Event, sent) {
		t.Errorf("got %s from %s (%v) with %d bytes:\n%v\nwant\n%v", got.Subject, got.Node, got.Malformed, len(got.Event.Data()), got.Event.Context, sent.Context)
	}
}

func TestTraceContextReachesTheSubscriber(t *testing.T) {
	nodes := testmesh.Line(t, "a", "b")
	sub := subscribe(t, connect(t, nodes[1].URL()), "x")
	id := trace.TraceID{1, 2, 3}
	ctx := trace.ContextWithSpanContext(t.Context(), trace.NewSpanContext(trace.SpanContextConfig{
		TraceID: id, SpanID: trace.SpanID{4}, TraceFlags: trace.FlagsSampled,
	}))
	must(t, connect(t, nodes[0].URL()).Publish(ctx, "x", newEvent("1")))
	got, _ := next(t, sub).Event.Extensions()["traceparent"].(string)
	if len(got) != 55 || got[3:35] != id.String() || got[53:] != "01" {
		t.Errorf("traceparent is %q, want the sampled trace %s", got, id)
	}
}

func TestPlainPublishersArriveAsEvents(t *testing.T) {
	nodes := testmesh.Line(t, "a", "b")
	sub := subscribe(t, connect(t, nodes[1].URL()), "x.*")
	nc, err := nats.Connect(nodes[0].URL())
	must(t, err)
	defer nc.Close()

	const malformed = `{"specversion":"1.0","id":25}`
	for _, c := range []struct {
		body, source, data string
		header             nats.Header
		malformed          bool
	}{
		{body: malformed, source: "//a/x.y", data: malformed, malformed: true},
		{body: "21.50", source: "//a/x.y", data: "21.50"},
		{body: "", source: "//a/x.y", header: nats.Header{"Weir-Node": {"forged"}, "Status": {"503"}}},
		{body: `{"specversion":"1.0","id":"1","source":"/s","type":"t","data":[1]}`, source: "/s", data: "[1]"},
		{body: "hi", source: "/s", data: "hi", header: nats.Header{"Ce-Specversion": {"1.0"}, "CE-ID": {"1"}, "Ce-Source": {"/s"}, "Ce-Type": {"t"}}},
	} {
		before := time.Now().Add(-time.Second)
		must(t, nc.PublishMsg(&nats.Msg{Subject: "x.y", Header: c.header, Data: []byte(c.body)}))
		got := next(t, sub)
		e := got.Event
		if got.Subject != "x.y" || got.Node != "a" || (got.Malformed != nil) != c.malformed || e.Validate() != nil ||
			e.Source() != c.source || string(e.Data()) != c.data || e.Time().Before(before) || e.Time().After(time.Now().Add(time.Second)) {
			t.Errorf("%q: got %+v", c.body, got)
		}
	}
}

func TestRequestIsAnsweredAcrossTheMesh(t *testing.T) {
	nodes, ctx := testmesh.Line(t, "a", "b", "c"), testmesh.Context(t)
	valve, asker := subscribe(t, connect(t, nodes[2].URL()), "valve"), connect(t, nodes[0].URL())

	responded := make(chan error, 1)
	go func() {
		msg, err := valve.Next(ctx)
		if err == nil {
			err = msg.Respond(ctx, newEvent("re-"+msg.Event.ID()))
		}
		responded <- err
	}()
	reply, err := asker.Request(ctx, "valve", newEvent("1"))
	must(t, errors.Join(err, <-responded))
	if got := reply.Event.ID(); got != "re-1" {
		t.Errorf("the reply's id is %q, want re-1", got)
	}

	if _, err := asker.Request(ctx, "nobody", newEvent("2")); !errors.Is(err, nats.ErrNoResponders) {
		t.Errorf("with no subscriber: got %v, want %v", err, nats.ErrNoResponders)
	}
	must(t, asker.Publish(ctx, "valve", newEvent("3")))
	if err := next(t, valve).Respond(ctx, newEvent("re-3")); !errors.Is(err, nats.ErrMsgNoReply) {
		t.Errorf("responding to no request: got %v, want %v", err, nats.ErrMsgNoReply)
	}
}

func TestBadOptionsAreRefusedBeforeAsking(t *testing.T) {
	c, ctx := connect(t, testmesh.PlainNATS(t, "", "")), testmesh.Context(t)
	for _, need := range []qos.Requirement{{MaxLatency: -time.Second}, {Field: "level"}, {Order: "random"}, {Priority: new(10)}} {
		if _, err := c.Subscribe(ctx, "x", client.WithRequirement(need)); !errors.Is(err, qos.ErrMalformed) {
			t.Errorf("%v: got %v, want %v", need.Values(), err, qos.ErrMalformed)
		}
	}
	if _, err := c.Subscribe(ctx, "x", client.WithName("two words")); err == nil || errors.Is(err, api.ErrNotNode) {
		t.Errorf("got %v, want the name refused", err)
	}
}

func TestFlushReportsALostConnectionOnce(t *testing.T) {
	link, ctx := testmesh.Proxy(t, testmesh.Start(t, "a").URL(), netem.Shape{}), testmesh.Context(t)
	back := make(chan struct{}, 1)
	c := connect(t, link.Addr(), nats.ReconnectHandler(func(*nats.Conn) { back <- struct{}{} }))

	link.Reset()
	await(t, back)
	must(t, c.Flush(ctx)) // nothing was at stake

	link.Abandon()
	must(t, c.Publish(ctx, "x", newEvent("lost")))
	link.Reset()
	await(t, back)
	must(t, c.Publish(ctx, "x", newEvent("taken")))
	if err := c.Flush(ctx); !errors.Is(err, client.ErrConnectionLost) {
		t.Errorf("got %v, want %v", err, client.ErrConnectionLost)
	}
	must(t, c.Flush(ctx))
}

func TestRequestEndsWithItsConnection(t *testing.T) {
	node, ctx := testmesh.Start(t, "a"), testmesh.Context(t)
	silent, link := subscribe(t, connect(t, node.URL()), "x"), testmesh.Proxy(t, node.URL(), netem.Shape{})
	c := connect(t, link.Addr())
	go func() {
		_, _ = silent.Next(ctx)
		link.Close()
	}()
	if _, err := c.Request(ctx, "x", newEvent("1")); !errors.Is(err, client.ErrConnectionLost) {
		t.Errorf("request: got %v, want %v", err, client.ErrConnectionLost)
	}
	if err := c.Publish(ctx, "x", newEvent("2")); !errors.Is(err, client.ErrConnectionLost) {
		t.Errorf("publish: got %v, want %v", err, client.ErrConnectionLost)
	}
}

func TestSubscriptionOutlivesItsNode(t *testing.T) {
	first, second := testmesh.Start(t, "first"), testmesh.Start(t, "second")
	link := testmesh.Proxy(t, first.URL(), netem.Shape{})
	again := make(chan struct{}, 8)
	sub := subscribe(t, connect(t, link.Addr()), "x", client.WithResubscribed(func() { again <- struct{}{} }))

	link.SetTarget(testmesh.Address(second.URL()))
	must(t, first.Close())
	await(t, again)
	must(t, connect(t, second.URL()).Publish(t.Context(), "x", newEvent("1")))
	if got := next(t, sub); got.Node != "second" || got.Event.ID() != "1" {
		t.Errorf("got %+v, want event 1 from second", got)
	}
}

func TestFullBufferDropsAndCounts(t *testing.T) {
	const sent = 200
	c, ctx := connect(t, testmesh.Start(t, "a").URL()), testmesh.Context(t)
	sub := subscribe(t, c, "x", client.WithBuffer(4<<10))
	for n := range sent {
		must(t, c.Publish(ctx, "x", newEvent(strconv.Itoa(n))))
	}
	// The node delivers in order, so this event's arrival shows that all have arrived.
	end := subscribe(t, c, "end")
	must(t, c.Publish(ctx, "end", newEvent("end")))
	next(t, end)

	dropped := int(sub.Dropped())
	if dropped < sent/2 || dropped == sent {
		t.Fatalf("%d of %d events were dropped, want most", dropped, sent)
	}
	for range sent - dropped {
		next(t, sub)
	}
	must(t, c.Publish(ctx, "x", newEvent("after")))
	if got := next(t, sub).Event.ID(); got != "after" {
		t.Errorf("got event %s, want the counts to balance", got)
	}
	must(t, sub.Close())
	if got := int(sub.Dropped()); got != dropped {
		t.Errorf("after Close the count is %d, want %d", got, dropped)
	}
}

func TestCloseEndsSubscriptions(t *testing.T) {
	node, ctx := testmesh.Start(t, "a"), testmesh.Context(t)
	c := connect(t, node.URL())
	idle := testmesh.Status(t, node).Subscriptions.Local
	first, second := subscribe(t, c, "x"), subscribe(t, c, "y")

	must(t, first.Close())
	testmesh.Eventually(t, "the node to forget it", func() bool { return testmesh.Status(t, node).Subscriptions.Local == idle+1 })
	must(t, c.Close())
	for _, sub := range []*client.Subscription{first, second} {
		if _, err := sub.Next(ctx); !errors.Is(err, client.ErrClosed) {
			t.Errorf("got %v, want %v", err, client.ErrClosed)
		}
	}
}

func TestPlainNATSIsNoNode(t *testing.T) {
	c, ctx := connect(t, testmesh.PlainNATS(t, "", "")), testmesh.Context(t)
	_, subErr := c.Subscribe(ctx, "x")
	if flushErr := c.Flush(ctx); !errors.Is(subErr, api.ErrNotNode) || !errors.Is(flushErr, api.ErrNotNode) {
		t.Errorf("got %v and %v, want %v", subErr, flushErr, api.ErrNotNode)
	}
}
