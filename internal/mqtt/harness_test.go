package mqtt_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"go.uber.org/goleak"

	"github.com/weir-mesh/weir/broker"
	"github.com/weir-mesh/weir/client"
	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/mqtt/mqtttest"
	"github.com/weir-mesh/weir/internal/netem"
	"github.com/weir-mesh/weir/internal/testmesh"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type (
	message = mqtttest.Message
	options = mqtttest.Options
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type node struct {
	*broker.Node
	t      testing.TB
	config broker.Config
	// login is for its NATS clients.
	login []nats.Option
}

// start gives a node a store, unless its Store is off.
func start(t testing.TB, config broker.Config, login ...nats.Option) *node {
	t.Helper()
	if config.MQTT = "127.0.0.1:0"; config.Store == "" {
		config.Store = t.TempDir()
	}
	return &node{testmesh.StartWith(t, config), t, config, append(login, nats.Timeout(testmesh.Patience))}
}

// pair returns once each node has a route to the other. a has the configuration, and b dials it.
func pair(t testing.TB, config broker.Config) (a, b *node, link *netem.Link) {
	t.Helper()
	config.Name = "a"
	a = start(t, config)
	link = testmesh.Proxy(t, a.LinkAddr(), netem.Shape{})
	b = start(t, broker.Config{Name: "b", Peers: []string{link.Addr()}})
	awaitLink(a, b)
	return a, b, link
}

// awaitLink returns once each node knows that the other takes retained messages.
func awaitLink(a, b *node) {
	a.t.Helper()
	for _, n := range []*node{a, b} {
		n.await("a route", func(s api.Status) bool { return reachesAll(s) && s.Subscriptions.Remote > 0 })
	}
}

func reachesAll(s api.Status) bool {
	return len(s.Routes) > 0 && !slices.ContainsFunc(s.Routes, func(r api.Route) bool { return r.Degraded })
}

// cut lasts until the link is given its target again.
func cut(link *netem.Link, ends ...*node) {
	link.SetTarget("")
	link.Reset()
	for _, n := range ends {
		n.await("the loss of the link", func(s api.Status) bool { return !reachesAll(s) })
	}
}

func (n *node) restart() {
	n.t.Helper()
	must(n.t, n.Close())
	n.Node = testmesh.StartWith(n.t, n.config)
}

func (n *node) dial(o options) *mqtttest.Client {
	n.t.Helper()
	return mqtttest.Dial(n.t, n.MQTTURL(), o)
}

// subscriber has a clean session.
func (n *node) subscriber(filter string, qos byte) *mqtttest.Client {
	n.t.Helper()
	c := n.dial(options{})
	c.Subscribe(filter, qos, qos)
	return c
}

func (n *node) publish(messages ...message) {
	n.t.Helper()
	c := n.dial(options{})
	for _, m := range messages {
		c.Publish(m)
	}
	c.Leave()
}

func (n *node) nats() *nats.Conn {
	n.t.Helper()
	nc, err := nats.Connect(n.URL(), n.login...)
	must(n.t, err)
	n.t.Cleanup(nc.Close)
	return nc
}

func (n *node) client() *client.Client {
	n.t.Helper()
	c, err := client.Connect(n.URL(), n.login...)
	must(n.t, err)
	n.t.Cleanup(func() { c.Close() })
	return c
}

func (n *node) status() api.Status {
	n.t.Helper()
	nc := n.nats()
	defer nc.Close()
	status, err := api.Call[api.Status](testmesh.Context(n.t), nc, api.SubjectStatus, nil)
	must(n.t, err)
	return status
}

func (n *node) await(what string, holds func(api.Status) bool) {
	n.t.Helper()
	testmesh.Eventually(n.t, what+" at node "+n.Name(), func() bool { return holds(n.status()) })
}

// expectRefusal looks for words in what the status says of a client.
func (n *node) expectRefusal(client, words string) {
	n.t.Helper()
	refusals := n.status().MQTT.Refusals
	if !slices.ContainsFunc(refusals, func(r api.MQTTRefusal) bool {
		return strings.HasPrefix(r.Client, client) && strings.Contains(r.Reason, words)
	}) {
		n.t.Errorf("got the refusals %+v, want one of %q that says %q", refusals, client, words)
	}
}

func (n *node) expectDropped(reason string, want uint64) {
	n.t.Helper()
	if got := n.status().Dropped[reason]; got != want {
		n.t.Errorf("node %s counts %d events as %s, want %d", n.Name(), got, reason, want)
	}
}
