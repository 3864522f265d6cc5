package sim

import (
	"log/slog"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/mesh"
)

// These are the defaults of a real node.
const (
	queueBytes    = 16 << 20
	durableExpiry = 14 * 24 * time.Hour
	drainLimit    = 7 * time.Second
	drainPoll     = 5 * time.Millisecond
	lingerFor     = time.Second
)

type nodeState uint8

const (
	stopped nodeState = iota // its host answers, and refuses connections
	crashed                  // its host is silent
	running
	leaving
)

// node is a host, which outlives the runs of its core.
type node struct {
	world  *Mesh
	name   string
	index  int
	cables []*cable

	state nodeState
	// core is nil once it has crashed, or has left and had time to say goodbye.
	core       *mesh.Node
	generation uint64
	// offset is how far its clock is ahead of the world's.
	offset  time.Duration
	sockets map[*mesh.Conn]*socket
	touched bool
	tick    alarm
	drain   alarm
	// stoppedAt is its position when it last stopped, if it had one.
	stoppedAt *[3]Figure

	done Work

	storage
	subscribers []*subscriber
}

func (m *Mesh) addNode(name string) *node {
	n := &node{world: m, name: name, index: len(m.nodes)}
	n.tick.ring = func() { n.core.Tick(n.enter()) }
	m.nodes, m.byName[name] = append(m.nodes, n), n
	return n
}

// enter gives the time for a call of the core, which has its consequences at the end of the turn.
func (n *node) enter() time.Duration {
	if n.world.charge(n); !n.touched {
		n.touched, n.world.touched = true, append(n.world.touched, n)
	}
	return n.world.now + n.offset
}

func (n *node) endTurn() {
	if n.core != nil {
		n.world.charge(n)
		for _, s := range n.subscribers {
			s.acknowledge()
		}
		n.workIfUrgent()
		n.world.set(&n.tick, n.local(n.core.Due()))
	}
	n.touched = false
}

// local turns a time on the node's clock into one on the world's.
func (n *node) local(at time.Duration) time.Duration {
	if at == never {
		return never
	}
	return at - n.offset
}

func (n *node) start() {
	m := n.world
	n.generation++
	n.state, n.offset, n.sockets = running, m.within(time.Hour), map[*mesh.Conn]*socket{}
	config := mesh.Config{
		Name: n.name, Generation: n.generation, Rand: rand.New(rand.NewPCG(m.network.Uint64(), 0)),
		QueueBytes: queueBytes, DurableExpiry: durableExpiry, Compress: true, LinkCosts: map[string]int64{},
		Horizon: m.options.Horizon, Probe: m.options.Probe, Log: slog.New(slog.DiscardHandler),
	}
	for _, c := range n.cables {
		if c.cost != 0 {
			config.LinkCosts[c.other(n).name] = c.cost
		}
	}
	if m.options.Stores {
		config.Store = n.openStore(config.Rand)
	}
	n.core = mesh.New(n.enter(), config, (*driver)(n))
	if m.options.Queries {
		n.startQueries()
	}
	for _, c := range n.cables {
		if c.ends[0] == n {
			c.dialler.start()
		}
	}
	for _, s := range n.subscribers {
		s.connect()
	}
}

// stop ends the core at once, and leaves its connections open at their other ends.
func (n *node) stop(state nodeState) {
	if n.core == nil {
		return
	}
	for _, c := range n.cables {
		c.believed[c.side(n)] = false
		if c.ends[0] == n {
			n.world.stop(&c.dialler.alarm)
		}
		for _, s := range slices.Clone(c.sockets) {
			if s.node == n {
				s.abandon()
			}
		}
	}
	for _, a := range []*alarm{&n.tick, &n.drain, &n.work} {
		n.world.stop(a)
	}
	n.stoppedAt = n.position()
	n.state, n.core, n.sockets, n.store, n.job = state, nil, nil, nil, nil
}

// leave does what a real node does on SIGTERM.
func (n *node) leave() {
	if n.state != running {
		return
	}
	m := n.world
	deadline := m.now + drainLimit
	n.state = leaving
	n.core.Retire(n.enter())
	n.drain.ring = func() {
		if !n.core.Settled() && m.now < deadline {
			m.set(&n.drain, m.now+drainPoll)
			return
		}
		n.core.Leave(n.enter())
		n.state, n.drain.ring = stopped, func() { n.stop(stopped) }
		m.set(&n.drain, m.now+lingerFor)
	}
	m.set(&n.drain, m.now)
}

// cableTo is nil if the node is no neighbour.
func (n *node) cableTo(name string) *cable {
	for _, c := range n.cables {
		if c.other(n).name == name {
			return c
		}
	}
	return nil
}
