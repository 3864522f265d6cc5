package topology

import (
	"iter"
	"math"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/minheap"
)

// Unreachable is the least delay to a node that no path leads to.
const Unreachable time.Duration = -1

// LeastDelays returns the least delay from Nodes[from] to each of Nodes, or
// Unreachable. To ask about many nodes, keep a Graph.
func (t Topology) LeastDelays(from int) []time.Duration { return t.Graph().LeastDelays(from) }

// Graph is a topology indexed for searches, which it runs one at a time: it is
// not safe for concurrent use.
type Graph struct {
	arcs     [][]arc // by node
	visits   []visit // by node
	searches uint64
	frontier minheap.Heap[*visit]
}

type arc struct {
	to    int
	delay time.Duration
}

type visit struct {
	minheap.Place
	node   int
	delay  time.Duration
	search uint64 // the one that set delay
}

func (v *visit) Before(other *visit) bool { return v.delay < other.delay }

// Graph indexes t as it is now. It leaves out links to nodes that are not in
// Nodes.
func (t Topology) Graph() *Graph {
	index := make(map[string]int, len(t.Nodes))
	for i, name := range t.Nodes {
		index[name] = i
	}
	g := newGraph(len(t.Nodes))
	for _, link := range t.Links {
		a, hasA := index[link.A]
		b, hasB := index[link.B]
		if hasA && hasB {
			g.join(span{a, b, link.Delay})
		}
	}
	return g
}

func newGraph(size int) *Graph { return &Graph{arcs: make([][]arc, size), visits: make([]visit, size)} }

func (g *Graph) join(s span) {
	g.arcs[s.a] = append(g.arcs[s.a], arc{s.b, s.delay})
	g.arcs[s.b] = append(g.arcs[s.b], arc{s.a, s.delay})
}

func (g *Graph) adjacent(a, b int) bool {
	return slices.ContainsFunc(g.arcs[a], func(arc arc) bool { return arc.to == b })
}

// LeastDelays is as for Topology. The caller owns the result.
func (g *Graph) LeastDelays(from int) []time.Duration {
	delays := slices.Repeat([]time.Duration{Unreachable}, len(g.arcs))
	for node, delay := range g.nearestFirst(from, math.MaxInt64) {
		delays[node] = delay
	}
	return delays
}

func (g *Graph) reaches(from, to int, within time.Duration) bool {
	for node := range g.nearestFirst(from, within) {
		if node == to {
			return true
		}
	}
	return false
}

// nearestFirst is Dijkstra's search. Its cost is of the nodes that it reaches,
// not of the whole graph.
func (g *Graph) nearestFirst(from int, within time.Duration) iter.Seq2[int, time.Duration] {
	return func(yield func(int, time.Duration) bool) {
		for g.frontier.Len() > 0 {
			g.frontier.Pop()
		}
		g.searches++
		g.offer(from, 0)
		for g.frontier.Len() > 0 {
			v := g.frontier.Pop()
			if v.delay > within || !yield(v.node, v.delay) {
				return
			}
			for _, arc := range g.arcs[v.node] {
				g.offer(arc.to, v.delay+arc.delay)
			}
		}
	}
}

func (g *Graph) offer(node int, delay time.Duration) {
	if v := &g.visits[node]; v.search != g.searches || v.InHeap() && delay < v.delay {
		v.node, v.delay, v.search = node, delay, g.searches
		g.frontier.Put(v)
	}
}
