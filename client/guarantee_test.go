package client_test

import (
	"crypto/rand"
	"errors"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/broker"
	"github.com/weir-mesh/weir/client"
	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/netem"
	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/qos"
)

func guaranteed(id string) event.Event {
	e := newEvent(id)
	e.SetExtension("delivery", "exactly-once")
	return e
}

func durable(name string, more ...client.SubscribeOption) []client.SubscribeOption {
	return append(more, client.WithName(name), client.WithRequirement(qos.Requirement{Delivery: qos.ExactlyOnce, Order: qos.BySource}))
}

// storeRange stores on x the events with the ids from first up to end.
func storeRange(t *testing.T, c *client.Client, first, end int) {
	t.Helper()
	ctx := testmesh.Context(t)
	for n := first; n < end; n++ {
		must(t, c.Publish(ctx, "x", guaranteed(strconv.Itoa(n))))
	}
	must(t, c.Flush(ctx))
}

func TestStoreTellsWhatIsOwedAndARetry(t *testing.T) {
	c, ctx := connect(t, testmesh.Start(t, "a").URL()), testmesh.Context(t)
	subscribe(t, c, "x", durable("log")...)
	for _, step := range []struct {
		subject string
		want    client.Stored
	}{{"x", client.Stored{Owed: 1}}, {"y", client.Stored{}}} {
		if got, err := c.Store(ctx, step.subject, guaranteed("1")); err != nil || got != step.want {
			t.Errorf("on %s: got %+v, %v; want %+v", step.subject, got, err, step.want)
		}
	}
	if got, err := c.Store(ctx, "x", guaranteed("1")); err != nil || !got.Duplicate {
		t.Errorf("a retry gave %+v, %v", got, err)
	}
}

func TestMostSpecificTopicDecidesTheGuarantee(t *testing.T) {
	node := testmesh.StartWith(t, broker.Config{Store: t.TempDir(), Topics: []broker.Topic{
		{Subject: ">", Delivery: qos.AtLeastOnce}, {Subject: "plant.*.noise"},
	}})
	c, ctx := connect(t, node.URL()), testmesh.Context(t)
	for i, step := range []struct {
		subject, delivery string
		want              error
	}{
		{"plant.a.level", "", nil},
		{"plant.a.noise", "", client.ErrInvalidEvent},
		{"plant.a.noise", "at-least-once", nil},
		{"plant.a.level", "at-most-once", client.ErrInvalidEvent},
		{"_INBOX.reply", "", client.ErrInvalidEvent},
		{"_INBOX.reply", "at-least-once", qos.ErrUnsupported},
	} {
		e := newEvent(strconv.Itoa(i))
		if step.delivery != "" {
			e.SetExtension("delivery", step.delivery)
		}
		if _, err := c.Store(ctx, step.subject, e); !errors.Is(err, step.want) {
			t.Errorf("%+v: got %v", step, err)
		}
	}
}

func TestManyGoroutinesStoreAtOnce(t *testing.T) {
	const goroutines, each = 2000, 2 // more than may be in flight
	node, ctx := testmesh.Start(t, "a"), testmesh.Context(t)
	c := connect(t, node.URL())
	must(t, subscribe(t, c, "x", durable("log")...).Close())
	var storing sync.WaitGroup
	for g := range goroutines {
		storing.Go(func() {
			for n := range each {
				if got, err := c.Store(ctx, "x", guaranteed(strconv.Itoa(g*each+n))); err != nil || got != (client.Stored{Owed: 1}) {
					t.Errorf("got %+v, %v", got, err)
				}
			}
		})
	}
	storing.Wait()
	if got := subscribe(t, c, "x", durable("log")...).Backlog(); got != goroutines*each {
		t.Errorf("the backlog is %d, want %d", got, goroutines*each)
	}
}

func TestFlushReportsAFullStoreOnce(t *testing.T) {
	const sent = 64
	node := testmesh.StartWith(t, broker.Config{Store: t.TempDir(), Limits: broker.Limits{StoreBytes: 1 << 20}})
	c, ctx := connect(t, node.URL()), testmesh.Context(t)
	must(t, subscribe(t, c, "x", durable("log")...).Close())
	for n := range sent {
		e, data := guaranteed(strconv.Itoa(n)), make([]byte, 32<<10)
		rand.Read(data)
		must(t, e.SetData("application/octet-stream", data))
		must(t, c.Publish(ctx, "x", e))
	}
	err := c.Flush(ctx)
	list, listErr := c.Durables(ctx)
	must(t, listErr)
	if want := "refused " + strconv.Itoa(sent-int(list[0].Backlog)) + " of"; !errors.Is(err, client.ErrStoreFull) || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want a full store that %s the events", err, want)
	}
	must(t, c.Flush(ctx))
}

func TestGuaranteesNeedANodeWithAStore(t *testing.T) {
	ctx := testmesh.Context(t)
	for url, want := range map[string]error{
		testmesh.StartWith(t, broker.Config{}).URL(): qos.ErrUnsupported,
		testmesh.PlainNATS(t, "", ""):                api.ErrNotNode,
	} {
		c := connect(t, url)
		must(t, c.Publish(ctx, "x", newEvent("1")))
		if _, err := c.Store(ctx, "x", guaranteed("2")); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
		if _, err := c.Subscribe(ctx, "x", durable("log")...); err == nil {
			t.Error("a durable subscription was accepted")
		}
	}
}

func TestFlushCountsGuaranteedEventsInDoubt(t *testing.T) {
	link, ctx := testmesh.Proxy(t, testmesh.Start(t, "a").URL(), netem.Shape{}), testmesh.Context(t)
	back := make(chan struct{}, 1)
	c := connect(t, link.Addr(), nats.ReconnectHandler(func(*nats.Conn) { back <- struct{}{} }))
	storeRange(t, c, 0, 1)

	link.Abandon()
	must(t, c.Publish(ctx, "x", guaranteed("1")))
	link.Reset()
	await(t, back)
	must(t, c.Publish(ctx, "x", guaranteed("2")))
	if err := c.Flush(ctx); !errors.Is(err, client.ErrConnectionLost) || !strings.Contains(err.Error(), "acknowledged 1 of") {
		t.Errorf("got %v, want one event in doubt", err)
	}
	storeRange(t, c, 1, 3)
}

func TestPlainResponderIsNotTakenForTheNode(t *testing.T) {
	node, ctx := testmesh.Start(t, "a"), testmesh.Context(t)
	c := connect(t, node.URL())
	subscribe(t, c, "x", durable("log")...)
	nc, err := nats.Connect(node.URL())
	must(t, err)
	defer nc.Close()
	_, err = nc.Subscribe("x", func(msg *nats.Msg) { _ = msg.Respond([]byte(`{"ok":true}`)) })
	must(t, errors.Join(err, nc.Flush()))
	for n := range 20 {
		if got, err := c.Store(ctx, "x", guaranteed(strconv.Itoa(n))); err != nil || got.Owed != 1 {
			t.Fatalf("got %+v, %v; want the node's answer", got, err)
		}
	}
}

func TestGuaranteedRequestIsAnswered(t *testing.T) {
	for name, options := range map[string][]client.SubscribeOption{"durable": durable("valve"), "ordinary": nil} {
		for _, at := range []int{0, 1} {
			t.Run(name+strconv.Itoa(at), func(t *testing.T) {
				nodes, ctx := testmesh.Line(t, "a", "b"), testmesh.Context(t)
				valve, asker := subscribe(t, connect(t, nodes[at].URL()), "valve", options...), connect(t, nodes[0].URL())
				responded := make(chan error, 1)
				go func() {
					msg, err := valve.Next(ctx)
					if err == nil {
						err = errors.Join(msg.Respond(ctx, newEvent("re-"+msg.Event.ID())), msg.Ack(ctx))
					}
					responded <- err
				}()
				reply, err := asker.Request(ctx, "valve", guaranteed("1"))
				must(t, errors.Join(err, <-responded))
				if got := reply.Event.ID(); got != "re-1" {
					t.Errorf("the reply's id is %q, want re-1", got)
				}
				if _, err := asker.Request(ctx, "valve", guaranteed("1")); err == nil || !strings.Contains(err.Error(), "a new id") {
					t.Errorf("the same request again gave %v", err)
				}
			})
		}
	}
}
