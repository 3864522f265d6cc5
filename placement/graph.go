package placement

import (
	"maps"
	"time"

	"github.com/weir-mesh/weir/internal/minheap"
	"github.com/weir-mesh/weir/placement/internal/space"
)

// costlyPenalty is more than any path of free links takes.
const costlyPenalty = (maxHops + 1) * time.Duration(space.MaxDelay) * time.Microsecond

// A length describes a physical link.
type length struct {
	delay  space.Micros
	costly bool
}

func (l length) cost() time.Duration {
	if l.costly {
		return l.delay.Duration() + costlyPenalty
	}
	return l.delay.Duration()
}

type edgeName [2]string

func edgeBetween(a, b string) edgeName { return edgeName{min(a, b), max(a, b)} }

type edge struct {
	to *node
	length
}

// A node is one that this node has heard of. Each round works out its fields afresh.
type node struct {
	minheap.Place
	site
	placed bool
	// tested is set if the star has been worked out with the node at this site.
	tested bool
	inStar bool
	// offer is its own, and shows that it is alive.
	offer *offer

	round uint64
	edges []edge

	// The cheapest known path, if hops is not 0. back is its last link, reversed.
	cost  time.Duration
	hops  int
	back  edge
	first *node
}

// Before orders Dijkstra's queue.
func (n *node) Before(other *node) bool { return n.cost < other.cost }

func (n *node) place(spot space.Spot) {
	if spot != n.spot || !n.tested {
		n.site, n.tested = siteAt(n.name, spot), false
	}
	n.placed = true
}

// route starts with the node that the paths are from.
func (n *node) route() []leg {
	route := make([]leg, n.hops+1)
	for i := n.hops; i >= 0; i, n = i-1, n.back.to {
		route[i] = leg{n.name, n.back.length}
	}
	return route
}

// A graph is the union of every path that this node knows.
type graph struct {
	nodes map[string]*node
	round uint64
	// known are the nodes of this round, in an order that depends on no map.
	known []*node
}

// begin starts a round in which only root is known.
func (g *graph) begin(root *node) {
	g.round++
	clear(g.known)
	g.known = append(g.known[:0], root)
	root.round, root.edges = g.round, root.edges[:0]
}

func (g *graph) node(name string) *node {
	n := g.nodes[name]
	if n == nil {
		n = &node{site: site{name: name}}
		g.nodes[name] = n
	}
	return n
}

// keep makes n part of this round.
func (g *graph) keep(n *node) *node {
	if n.round != g.round {
		n.round, n.edges = g.round, n.edges[:0]
		n.placed, n.offer, n.hops, n.back, n.first = false, nil, 0, edge{}, nil
		g.known = append(g.known, n)
	}
	return n
}

// join adds an edge. Of several reports of one link the least counts.
func (g *graph) join(a, b *node, l length) {
	const recent = 8 // bounds the search for a repeat at a hub
	for _, e := range a.edges[max(len(a.edges)-recent, 0):] {
		if e == (edge{b, l}) {
			return
		}
	}
	a.edges, b.edges = append(a.edges, edge{b, l}), append(b.edges, edge{a, l})
}

// solve finds the cheapest paths, and forgets the nodes that were not kept.
func (g *graph) solve(root *node) {
	maps.DeleteFunc(g.nodes, func(_ string, n *node) bool { return n.round != g.round })
	var queue minheap.Heap[*node]
	for queue.Put(root); queue.Len() > 0; {
		from := queue.Pop()
		for _, e := range from.edges {
			to, cost := e.to, from.cost+e.cost()
			if to == root || from.hops == maxHops || to.hops > 0 && to.cost <= cost {
				continue
			}
			to.cost, to.hops, to.back, to.first = cost, from.hops+1, edge{from, e.length}, from.first
			if from == root {
				to.first = to
			}
			queue.Put(to)
		}
	}
}
