//go:build linux

package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/netem"
	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/internal/testproc"
)

// calm is a cluster with the nodes a and b, which are linked, and a field node behind both.
// The lease is longer than any test, so it moves only when it is released.
type calm struct {
	*natsCluster
	a, b  *attached
	field *testproc.Node
	// toA are the two links of a.
	toA [2]*netem.Link
}

func TestClusterWithoutFaults(t *testing.T) {
	t.Parallel()
	c := &calm{natsCluster: startCluster(t), field: testproc.NewNode(t, "field")}
	c.a, c.b = c.attach("a", "lease: 10m"), c.attach("b", "lease: 10m")
	c.toA[0] = testproc.Join(c.field, c.a.Node, netem.Shape{})
	testproc.Join(c.field, c.b.Node, netem.Shape{})
	c.toA[1] = testproc.Join(c.b.Node, c.a.Node, netem.Shape{})
	c.a.Start()
	c.a.await(t, api.ClusterActive, "a")
	testproc.Start(c.b.Node, c.field)
	testproc.AwaitRoutes(c.a.Node, c.b.Node, c.field)
	c.b.await(t, api.ClusterStandby, "a")

	c.onlyRealInterestDrawsEvents(t)
	c.messagesCrossWithTheirHeaders(t)
	c.requestsAreAnswered(t)
	c.queueGroupsGetEachOnce(t)
	c.ownTrafficStaysInTheCluster(t)
	c.commandsWorkThroughAHandover(t)
	c.lateEventsDoNotCrossAgain(t)
}

func (c *calm) onlyRealInterestDrawsEvents(t *testing.T) {
	centre, field := c.connect(1), c.field.NATS()
	defer centre.Close()
	_, err := centre.SubscribeSync(centre.NewInbox())
	must(t, err)
	reach(t, field, nats.Msg{Subject: "wanted.x"}, listen(t, centre, "wanted.*", ""))
	if got := c.field.Status().Subscriptions.Remote; got != 1 {
		t.Fatalf("the field node knows %d subscriptions of others, want only that to wanted.*", got)
	}
	centre.Close()
	testmesh.Eventually(t, "the end of the interest", func() bool { return c.field.Status().Subscriptions.Remote == 0 })
}

func (c *calm) messagesCrossWithTheirHeaders(t *testing.T) {
	header := nats.Header{"ce-priority": {"9"}, "Unit": {"bar", "psi"}}
	for i := range c.members {
		centre := c.connect(i)
		for name, other := range map[string]*nats.Conn{"field": c.field.NATS(), "holder": c.a.NATS(), "standby": c.b.NATS()} {
			up, down := fmt.Sprintf("up.%d.%s", i, name), fmt.Sprintf("down.%d.%s", i, name)
			arrived, left := listen(t, centre, up+".>", ""), listen(t, other, down+".*", "")
			beside := listen(t, centre, down+".*", "")
			for _, got := range []*nats.Msg{
				reach(t, other, nats.Msg{Subject: up + ".x.y", Header: header}, arrived),
				reach(t, centre, nats.Msg{Subject: down + ".x", Header: header}, left),
			} {
				if fmt.Sprint(got.Header) != fmt.Sprint(header) {
					t.Errorf("%s: got the headers %v, want %v", got.Subject, got.Header, header)
				}
			}
			reach(t, other, nats.Msg{Subject: up + ".x.y"}, arrived) // any echo would have come before it
			for _, l := range []*tally{arrived, left, beside} {
				l.wantNoneTwice(t, name)
			}
		}
	}
	if !slices.ContainsFunc(c.field.Status().Latency, func(l api.Latency) bool { return l.Priority == 9 && l.Count > 0 }) {
		t.Error("no event reached the field node at priority 9")
	}
}

func (c *calm) requestsAreAnswered(t *testing.T) {
	centre := c.connect(2)
	echo(t, centre, "ask.centre")
	for name, other := range map[string]*nats.Conn{"field": c.field.NATS(), "holder": c.a.NATS()} {
		echo(t, other, "ask."+name)
		if there, back := ask(t, c.connect(0), "ask."+name, "1"), ask(t, other, "ask.centre", "2"); there != "re: 1" || back != "re: 2" {
			t.Errorf("%s: got the answers %q and %q", name, there, back)
		}
	}
	if _, err := centre.Request("ask.nobody", nil, testmesh.Patience); !errors.Is(err, nats.ErrNoResponders) {
		t.Errorf("got %v, want no responders", err)
	}

	// A guaranteed request is acknowledged, and answered at its replyto.
	_, err := centre.Subscribe("kept.ask", func(msg *nats.Msg) { _ = centre.Publish(msg.Header.Get("ce-replyto"), msg.Data) })
	must(t, err)
	field := c.field.NATS()
	inbox := field.NewInbox()
	reach(t, field, nats.Msg{Subject: "kept.ask", Header: nats.Header{"ce-delivery": {"at-least-once"}, "ce-replyto": {inbox}}}, listen(t, field, inbox, ""))
}

func (c *calm) queueGroupsGetEachOnce(t *testing.T) {
	const jobs = 100
	centre, field, holder := c.connect(1), c.field.NATS(), c.a.NATS()
	for i, test := range []struct {
		from    *nats.Conn
		members []*nats.Conn
	}{
		{field, []*nats.Conn{c.connect(0), c.connect(2), c.b.NATS()}},
		{holder, []*nats.Conn{c.connect(0)}},
		{centre, []*nats.Conn{field}},
		{centre, []*nats.Conn{holder}},
		{centre, []*nats.Conn{c.connect(2), field, holder}},
	} {
		subject, got := fmt.Sprintf("jobs.%d", i), &tally{seen: map[string]int{}}
		for _, nc := range test.members {
			// Each is known before the next joins, so that all agree on the group.
			_, err := nc.QueueSubscribe(subject, "workers", got.add)
			must(t, err)
			reach(t, test.from, nats.Msg{Subject: subject + ".known"}, listen(t, nc, subject+".known", "known"+nats.NewInbox()))
		}
		for job := range jobs {
			must(t, test.from.Publish(subject, fmt.Append(nil, job)))
		}
		testmesh.Eventually(t, "all of "+subject, func() bool { return len(got.all()) >= jobs })
		got.wantNoneTwice(t, subject)
	}
}

func (c *calm) ownTrafficStaysInTheCluster(t *testing.T) {
	centre, field, holder := c.connect(0), c.field.NATS(), c.a.NATS()
	leaks := []*tally{listen(t, field, ">", ""), listen(t, holder, ">", "")}
	defer field.Close()
	defer holder.Close()
	marks := func() {
		for _, l := range leaks {
			reach(t, centre, nats.Msg{Subject: "mark"}, l)
		}
	}
	marks()

	js := jetStream(t, centre)
	kv := persist(t, "a bucket", func(ctx context.Context) (jetstream.KeyValue, error) {
		return js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: "private"})
	})
	persist(t, "a key", func(ctx context.Context) (uint64, error) { return kv.Put(ctx, "key", []byte("secret")) })
	objects := persist(t, "an object store", func(ctx context.Context) (jetstream.ObjectStore, error) {
		return js.CreateObjectStore(ctx, jetstream.ObjectStoreConfig{Bucket: "private"})
	})
	persist(t, "an object", func(ctx context.Context) (*jetstream.ObjectInfo, error) {
		return objects.PutString(ctx, "name", "secret")
	})
	pushed := listen(t, centre, "pushed", "")
	consumer := persist(t, "a consumer", func(ctx context.Context) (jetstream.PushConsumer, error) {
		return js.CreateOrUpdatePushConsumer(ctx, "KV_private", jetstream.ConsumerConfig{Durable: "push", DeliverSubject: "pushed"})
	})
	testmesh.Eventually(t, "a pushed message", func() bool { return pushed.count("secret") > 0 })
	for _, subject := range []string{"$SYS.x", "$SRV.PING", centre.NewInbox()} {
		must(t, centre.Publish(subject, []byte("secret")))
	}
	marks()
	for _, l := range leaks {
		for _, msg := range l.all() {
			own := strings.HasPrefix(msg.Subject, "$") && !strings.HasPrefix(msg.Subject, api.EventPrefix)
			if body := string(msg.Data); own || strings.Contains(body, "secret") || strings.Contains(body, "io.nats.jetstream") {
				t.Errorf("%q on %s has left the cluster", msg.Data, msg.Subject)
			}
		}
	}
	if info := persist(t, "the consumer", consumer.Info); info.NumAckPending != 1 {
		t.Errorf("got %+v, want the pushed message to be unacknowledged", info)
	}

	// Nor does a subscription to > let the mesh reach those subjects.
	everything := listen(t, centre, ">", "")
	defer centre.Close()
	for _, nc := range []*nats.Conn{field, holder} {
		reach(t, nc, nats.Msg{Subject: "mark"}, everything)
		must(t, nc.Publish("$KV.weir.lease", []byte("forged")))
		reach(t, nc, nats.Msg{Subject: "mark"}, everything)
	}
	if everything.count("forged") > 0 {
		t.Error("a client of the mesh has written to the lease")
	}
}

func (c *calm) commandsWorkThroughAHandover(t *testing.T) {
	weir := func(args ...string) *testproc.Process { return testproc.Run(t, append(args, "-s", c.urls[1])...) }
	says := func(p *testproc.Process, want string) {
		t.Helper()
		testmesh.Eventually(t, fmt.Sprintf("%q from %v", want, p), func() bool { return strings.Contains(p.Stdout.String(), want) })
	}
	says(weir("status"), "active: this node holds the lease")
	testmesh.Eventually(t, "the standby's status", func() bool {
		status := c.b.Command("status")
		status.Exits(0)
		return strings.Contains(status.Stdout.String(), "standby: node a holds the lease")
	})
	notices := listen(t, c.field.NATS(), api.EventPrefix+"CLUSTER.>", "")

	panel := weir("sub", "plant.>", "--name", "panel", "--where", "value > 90")
	historian := weir("sub", "kept.>", "--name", "historian", "--delivery", "at-least-once")
	away := weir("sub", "kept.>", "--name", "away", "--delivery", "at-least-once")
	orders := c.field.Command("sub", "orders.>", "--name", "orders", "--delivery", "exactly-once")
	for _, p := range []*testproc.Process{panel, historian, away, orders} {
		p.Await("(?m)^ready")
	}
	away.Stop()
	ordered := weir("sub", "kept.>", "--name", "ordered", "--delivery", "exactly-once")
	ordered.Await("cannot with exactly-once; require only at-least-once, or connect to a node")

	round := func(level, text string) {
		c.field.Command("pub", "plant.tank1.level", level).Exits(0)
		c.field.Command("pub", "kept.flow", text, "--delivery", "at-least-once").Exits(0)
		weir("pub", "orders.valve", text, "--delivery", "exactly-once").Exits(0)
		says(panel, level)
		says(historian, text)
		says(orders, text)
		says(weir("why", "panel"), "delivering")
	}
	round("97", "before")
	c.a.Stop()
	c.b.await(t, api.ClusterActive, "b")
	panel.Await("ready again")
	round("98", "after")
	testmesh.Eventually(t, "a notice", func() bool {
		return slices.ContainsFunc(notices.all(), func(m *nats.Msg) bool { return m.Subject == api.EventPrefix+"CLUSTER.ACTIVE.b" })
	})

	// What waits on the former holder's disk follows once that runs again.
	c.a.Start()
	away = weir("sub", "kept.>", "--name", "away", "--delivery", "at-least-once")
	says(away, "before")
	says(away, "after")
}

// An event that b has given to the cluster reaches a, for a subscriber of a's own, only when a holds the lease.
func (c *calm) lateEventsDoNotCrossAgain(t *testing.T) {
	field := c.field.NATS()
	own, centre := listen(t, c.a.NATS(), "late", ""), listen(t, c.connect(0), "late", "")
	reach(t, field, nats.Msg{Subject: "late"}, own)
	reach(t, field, nats.Msg{Subject: "late"}, centre)
	for _, link := range c.toA {
		link.Stall()
	}
	must(t, field.PublishMsg(testproc.Guaranteed("late", "gauge", 1, []byte("delayed"))))
	testmesh.Eventually(t, "the event in the cluster", func() bool { return centre.count("delayed") > 0 })
	c.b.Kill()
	kv := c.bucket()
	// The test releases the lease, since on SIGTERM b would wait for its stalled link.
	persist(t, "a release", func(ctx context.Context) (uint64, error) {
		return kv.PutString(ctx, "lease", `{"share":"cluster-test"}`)
	})
	c.a.await(t, api.ClusterActive, "a")
	reach(t, c.a.NATS(), nats.Msg{Subject: "late"}, centre)
	c.toA[0].Resume()
	testmesh.Eventually(t, "the event at a", func() bool { return own.count("delayed") > 0 })
	reach(t, field, nats.Msg{Subject: "late"}, centre)
	centre.wantNoneTwice(t, "the cluster")
}
