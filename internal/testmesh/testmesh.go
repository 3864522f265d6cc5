// Package testmesh starts real nodes, on free ports, for the tests of clients.
package testmesh

import (
	"context"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/broker"
	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/netem"
	"github.com/weir-mesh/weir/internal/testenv"
	"github.com/weir-mesh/weir/internal/testmesh/horizon"
	"github.com/weir-mesh/weir/internal/topology"
)

// Patience bounds each wait of a test, generously enough for a loaded machine.
const Patience = 2 * time.Minute

// Context ends with the test, or after Patience.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	t.Cleanup(cancel)
	return ctx
}

// Eventually returns once done is true, for what gives no signal to wait for.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	ctx := Context(t)
	for !done() {
		select {
		case <-time.After(10 * time.Millisecond):
		case <-ctx.Done():
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// Start starts a node with a new store that dials peers, and closes it when the test ends.
func Start(t testing.TB, name string, peers ...string) *broker.Node {
	t.Helper()
	return StartWith(t, broker.Config{Name: name, Peers: peers, Store: t.TempDir(), Horizon: horizon.Of(t)})
}

// StartWith is Start for a configuration, whose listeners and logger it sets.
func StartWith(t testing.TB, config broker.Config) *broker.Node {
	t.Helper()
	config.Listen, config.LinkListen, config.HTTP = "127.0.0.1:0", "127.0.0.1:0", "off"
	config.Logger = slog.New(slog.DiscardHandler)
	node, err := broker.Start(context.Background(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { node.Close() })
	return node
}

// Line starts nodes that each link to the one before, and returns once each has its map.
func Line(t testing.TB, names ...string) []*broker.Node {
	t.Helper()
	nodes := []*broker.Node{Start(t, names[0])}
	for i, name := range names[1:] {
		nodes = append(nodes, Start(t, name, nodes[i].LinkAddr()))
	}
	if !horizon.IsZero(t) {
		AwaitRoutes(t, nodes...)
		return nodes
	}
	for i := range nodes[1:] {
		for _, ends := range [][2]int{{i, i + 1}, {i + 1, i}} {
			from, to := nodes[ends[0]], names[ends[1]]
			Eventually(t, "a route from "+from.Name()+" to "+to, func() bool {
				return slices.ContainsFunc(Status(t, from).Routes, func(r api.Route) bool { return r.To == to })
			})
		}
	}
	return nodes
}

// AwaitRoutes returns once each of nodes has a route to all the others.
func AwaitRoutes(t testing.TB, nodes ...*broker.Node) {
	t.Helper()
	for _, node := range nodes {
		Eventually(t, "the routes of "+node.Name(), func() bool { return len(Status(t, node).Routes) >= len(nodes)-1 })
	}
}

// SharedTopology reads one of the real maps, or skips the test.
func SharedTopology(t testing.TB, name string) topology.Topology {
	t.Helper()
	file, err := os.Open(testenv.Shared(t, "topologies/"+name+".csv"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	layout, err := topology.Read(file)
	if err != nil {
		t.Fatal(err)
	}
	return layout
}

// Status asks node as a client would.
func Status(t testing.TB, node *broker.Node) api.Status {
	t.Helper()
	nc, err := nats.Connect(node.URL(), nats.Timeout(Patience))
	if err != nil {
		t.Fatal(err)
	}
	defer nc.Close()
	status, err := api.Call[api.Status](Context(t), nc, api.SubjectStatus, nil)
	if err != nil {
		t.Fatal(err)
	}
	return status
}

// Proxy puts an emulated link in front of an address or a nats:// URL. Its own
// address stays the same while the node behind it is replaced.
func Proxy(t testing.TB, target string, shape netem.Shape) *netem.Link {
	t.Helper()
	link, err := netem.Listen(Address(target), shape)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(link.Close)
	return link
}

// Address returns the HOST:PORT of a nats:// URL.
func Address(url string) string { return strings.TrimPrefix(url, "nats://") }

// PlainNATS starts a server that is no node and returns its URL. With a user, it asks for a login.
func PlainNATS(t testing.TB, user, password string) string {
	t.Helper()
	s, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, NoLog: true,
		Username: user, Password: password, AuthTimeout: Patience.Seconds(),
	})
	if err != nil {
		t.Fatal(err)
	}
	s.Start()
	t.Cleanup(func() {
		s.Shutdown()
		s.WaitForShutdown()
	})
	if !s.ReadyForConnections(Patience) {
		t.Fatal("the NATS server did not start")
	}
	return s.ClientURL()
}
