// Package lab runs a topology as real nodes in one process, on free ports,
// joined by emulated links.
package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/broker"
	"github.com/weir-mesh/weir/internal/gateway"
	"github.com/weir-mesh/weir/internal/netem"
	"github.com/weir-mesh/weir/internal/topology"
)

const freePort = "127.0.0.1:0"

// Options adjust a lab. The zero value suits a test.
type Options struct {
	// Logger takes the nodes' logs. By default they are discarded.
	Logger *slog.Logger
	// Configure may change each node's configuration, in which Name, LinkCosts and Store are set.
	Configure func(*broker.Config)
	// Shape may change each link's shape, in which its delay and rate are set.
	Shape func(topology.Link, *netem.Shape)
	// Controls lets each node's console throttle and cut the links, and make the tank leak.
	Controls bool
	// The tank's gauges are at these nodes, by default the first.
	LevelAt, PressureAt string
}

// Lab is a running mesh. Its look-ups return nil for names that it does not have.
type Lab struct {
	topology topology.Topology
	stores   string // a temporary directory
	nodes    map[string]*broker.Node
	conns    map[string]*nats.Conn
	links    map[ends]*netem.Link
	// controls is nil unless the options ask for them.
	controls *controls
}

// ends names a link by the node that dials it and the node that listens.
type ends struct{ dialler, listener string }

// Start returns once the lab is ready, as AwaitReady defines it. ctx bounds
// only that wait.
func Start(ctx context.Context, t topology.Topology, o Options) (*Lab, error) {
	stores, err := os.MkdirTemp("", "weir-lab-")
	if err != nil {
		return nil, fmt.Errorf("cannot create the nodes' stores: %w; set TMPDIR to a directory that this user may write to", err)
	}
	l := &Lab{topology: t, stores: stores, nodes: map[string]*broker.Node{}, conns: map[string]*nats.Conn{}, links: map[ends]*netem.Link{}}
	if o.Controls {
		l.controls = newControls(l)
		ctx = gateway.WithRoutes(ctx, l.controls.routes()...)
	}
	for _, name := range t.Nodes {
		if err := cmp.Or(ctx.Err(), l.startNode(ctx, name, o)); err != nil {
			return nil, errors.Join(fmt.Errorf("starting node %s: %w", name, err), l.Close())
		}
	}
	if err := l.AwaitReady(ctx); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	if o.Controls {
		l.controls.enable(cmp.Or(o.LevelAt, t.Nodes[0]), cmp.Or(o.PressureAt, t.Nodes[0]))
	}
	return l, nil
}

// startNode has the node dial those of its neighbours that already run.
func (l *Lab) startNode(ctx context.Context, name string, o Options) error {
	config := broker.Config{
		Name: name, Listen: freePort, LinkListen: freePort, HTTP: freePort, LinkCosts: map[string]int64{},
		// Numbered, as some file systems take two names that differ in case for one.
		Store:  filepath.Join(l.stores, strconv.Itoa(len(l.nodes))),
		Logger: cmp.Or(o.Logger, slog.New(slog.DiscardHandler)),
	}
	for _, link := range l.topology.Links {
		peer := otherEnd(link, name)
		if peer != "" && link.Cost != 0 {
			config.LinkCosts[peer] = link.Cost
		}
		if l.nodes[peer] == nil {
			continue
		}
		shape := netem.Shape{Delay: link.Delay, BitsPerSecond: link.BitsPerSecond}
		if o.Shape != nil {
			o.Shape(link, &shape)
		}
		emulated, err := netem.Listen(l.nodes[peer].LinkAddr(), shape)
		if err != nil {
			return err
		}
		l.links[ends{name, peer}] = emulated
		config.Peers = append(config.Peers, emulated.Addr())
	}
	if o.Configure != nil {
		o.Configure(&config)
	}
	node, err := broker.Start(context.WithoutCancel(ctx), config)
	if err != nil {
		return err
	}
	l.nodes[name] = node
	conn, err := nats.Connect(node.URL(), nats.Name("weir lab"), nats.NoReconnect(), nats.Timeout(answerWait))
	if err != nil {
		return err
	}
	l.conns[name] = conn
	return nil
}

// otherEnd is empty if the link does not touch the node.
func otherEnd(link topology.Link, node string) string {
	switch node {
	case link.A:
		return link.B
	case link.B:
		return link.A
	}
	return ""
}

// Names lists the nodes in the topology's order.
func (l *Lab) Names() []string { return slices.Clone(l.topology.Nodes) }

// Node returns a node by its name.
func (l *Lab) Node(name string) *broker.Node { return l.nodes[name] }

// Conn returns a client of the node, which the lab closes.
func (l *Lab) Conn(name string) *nats.Conn { return l.conns[name] }

// Link returns the link between two nodes, named in either order.
func (l *Lab) Link(a, b string) *netem.Link { return cmp.Or(l.links[ends{a, b}], l.links[ends{b, a}]) }

// Carried counts the bytes that have crossed a link in one direction.
func (l *Lab) Carried(from, to string) int64 {
	toListener, toDialler := l.Link(from, to).Bytes()
	if l.links[ends{from, to}] != nil {
		return toListener
	}
	return toDialler
}

// Close stops every node and link, and removes the stores.
func (l *Lab) Close() error {
	if l.controls != nil {
		l.controls.close()
	}
	for _, conn := range l.conns {
		conn.Close()
	}
	errs := make([]error, len(l.topology.Nodes))
	var closing sync.WaitGroup
	for i, name := range l.topology.Nodes {
		if node := l.nodes[name]; node != nil {
			closing.Go(func() { errs[i] = node.Close() })
		}
	}
	closing.Wait()
	for _, link := range l.links {
		link.Close()
	}
	return errors.Join(append(errs, os.RemoveAll(l.stores))...)
}
