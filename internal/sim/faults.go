package sim

import (
	"math"
	"slices"

	"github.com/weir-mesh/weir/internal/sim/script"
	"github.com/weir-mesh/weir/internal/topology"
)

// inflict applies a fault that has been checked, and returns the nodes that the seed picked for it.
func (m *Mesh) inflict(fault script.Action) (picked []*node) {
	switch f := fault.(type) {
	case script.Cut:
		for _, c := range m.between(f.Ends) {
			if c.cut = cutSilent; f.Closed {
				c.cut = cutClosed
				c.reset()
			}
		}
	case script.Heal:
		for _, c := range m.between(f.Ends) {
			c.cut = intact
		}
	case script.Loss:
		for _, c := range m.between(f.Ends) {
			c.loss = f.Share
		}
	case script.Delay:
		for _, c := range m.between(f.Ends) {
			c.delay = f.Delay
		}
	case script.Partition:
		picked = m.pick(f.Share, m.contiguous)
		m.partition(append(m.named(f.Names), picked...))
	case script.Crash:
		picked = m.pick(f.Share, m.scattered)
		for _, n := range append(m.named(f.Names), picked...) {
			n.stop(crashed)
		}
	case script.Leave:
		picked = m.pick(f.Share, m.scattered)
		for _, n := range append(m.named(f.Names), picked...) {
			n.leave()
		}
	case script.Restart:
		for _, n := range m.nodes {
			if slices.Contains(f.Names, n.name) || len(f.Names) == 0 && n.state != running {
				n.stop(crashed)
				n.start()
			}
		}
	case script.Join:
		n := m.addNode(f.Node)
		for _, p := range f.Peers {
			m.addCable(topology.Link{A: f.Node, B: p.Name, Delay: p.Delay})
		}
		n.start()
	}
	return picked
}

func (m *Mesh) between(e script.Ends) []*cable {
	if e == (script.Ends{}) {
		return m.cables
	}
	return []*cable{m.byName[e.A].cableTo(e.B)}
}

func (m *Mesh) named(names []string) []*node {
	nodes := make([]*node, len(names))
	for i, name := range names {
		nodes[i] = m.byName[name]
	}
	return nodes
}

// pick takes a share of the running nodes from the front of an order: one at least, unless the share is none.
func (m *Mesh) pick(share float64, order func() []*node) []*node {
	if share == 0 {
		return nil
	}
	nodes := order()
	return nodes[:min(max(int(math.Round(share*float64(len(nodes)))), 1), len(nodes))]
}

func (m *Mesh) scattered() []*node {
	nodes := m.running()
	m.faults.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	return nodes
}

// contiguous spreads out from a random node, and from another once it has used up a part.
func (m *Mesh) contiguous() (nodes []*node) {
	taken := map[*node]bool{}
	for _, first := range m.scattered() {
		if taken[first] {
			continue
		}
		for _, n := range m.around(first) {
			nodes, taken[n] = append(nodes, n), true
		}
	}
	return nodes
}

func (m *Mesh) partition(nodes []*node) {
	inside := make([]bool, len(m.nodes))
	for _, n := range nodes {
		inside[n.index] = true
	}
	for _, c := range m.cables {
		if inside[c.ends[0].index] != inside[c.ends[1].index] && c.cut == intact {
			c.cut = cutSilent
		}
	}
}
