// Package sim runs the nodes' own protocol code, mesh.Node, on a virtual clock,
// and measures it. The same topology, options and calls give the same results.
//
// [Mesh.Run] does all that `weir sim` does. A test may instead call
// [Mesh.Settle] and [Mesh.Play], and hear of each event through [Options].
package sim

import (
	"cmp"
	"context"
	"math/rand/v2"
	"time"

	"github.com/weir-mesh/weir/internal/mesh"
	"github.com/weir-mesh/weir/internal/topology"
)

const (
	// MaxNodes is the most that a mesh may have.
	MaxNodes = 16_384
	// DefaultTimeout is the default of Options.Timeout.
	DefaultTimeout = 10 * time.Minute
	// startWithin spreads the nodes' starts, and so their ticks.
	startWithin = mesh.TickEvery
	// turnsPerCheck is how often a run looks at its context.
	turnsPerCheck = 1024
)

// epoch is the time of day at which every simulation begins.
var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// Options are fixed for the life of a Mesh.
type Options struct {
	Seed uint64
	// Horizon and Probe are as in mesh.Config.
	Horizon int
	Probe   time.Duration
	// Timeout bounds each wait for the mesh, in simulated time.
	Timeout time.Duration
	// Stores gives each node a disk in memory, which delivery guarantees need.
	Stores bool
	// Queries has each node run a query engine.
	Queries bool
	// Labels are by node.
	Labels map[string]map[string]string
	// Delivered, if set, is told of each event that a subscriber gets.
	Delivered func(Delivery)
	// Stopwatch, if set, reads the real time that Work counts.
	Stopwatch func() time.Duration
}

// Mesh is a simulated mesh. After an error it is of no more use.
type Mesh struct {
	clock
	options Options
	// What is measured and which faults are picked must not depend on how many dice the network has thrown.
	network, faults, samples *rand.Rand

	nodes  []*node
	byName map[string]*node
	cables []*cable

	// touched holds the nodes that have been called in this turn, and woken the sockets that may have more to send.
	touched []*node
	woken   []*socket
	turns   uint64
	// charged is the node that has been at work since chargedAt on the stopwatch.
	charged   *node
	chargedAt time.Duration

	traffic
	messages uint64
	hops     hopCounter
}

// New makes a topology's nodes, and starts them.
func New(t topology.Topology, o Options) *Mesh {
	o.Timeout = cmp.Or(o.Timeout, DefaultTimeout)
	stream := func(n uint64) *rand.Rand { return rand.New(rand.NewPCG(o.Seed, n)) }
	m := &Mesh{options: o, network: stream(1), faults: stream(2), samples: stream(3), byName: map[string]*node{}}
	for _, name := range t.Nodes {
		m.after(m.within(startWithin), m.addNode(name).start)
	}
	for _, l := range t.Links {
		m.addCable(l)
	}
	for m.turn(startWithin) {
	}
	return m
}

// Now is the simulated time since the start.
func (m *Mesh) Now() time.Duration { return m.now }

// Wait lets simulated time pass.
func (m *Mesh) Wait(ctx context.Context, d time.Duration) error {
	return m.runUntil(ctx, m.now+d, func() bool { return false })
}

// runUntil stops at the deadline, or after the first turn that makes done true.
func (m *Mesh) runUntil(ctx context.Context, deadline time.Duration, done func() bool) error {
	for m.endTurn(); !done() && m.turn(deadline); {
		if m.turns++; m.turns%turnsPerCheck == 0 && ctx.Err() != nil {
			break
		}
	}
	return ctx.Err()
}

func (m *Mesh) turn(deadline time.Duration) bool {
	rang := m.ringNext(deadline)
	m.endTurn()
	return rang
}

// endTurn does what the nodes have asked for, which their drivers may not do within a call.
func (m *Mesh) endTurn() {
	for len(m.woken)+len(m.touched) > 0 {
		for i := 0; i < len(m.woken); i++ {
			m.woken[i].pump()
		}
		m.woken = m.woken[:0]
		for i := 0; i < len(m.touched); i++ {
			m.touched[i].endTurn()
		}
		m.touched = m.touched[:0]
	}
	m.charge(nil)
}

// within draws a time that is less than d.
func (m *Mesh) within(d time.Duration) time.Duration {
	return time.Duration(m.network.Int64N(int64(d)))
}
