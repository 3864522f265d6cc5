package placer

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"
)

const (
	// hopWeight tells near from far where delays are zero. It is a thousandth of the shortest real link.
	hopWeight = 100 * time.Nanosecond
	// costWeight is the delay that one unit of a link's cost stands for: more than any detour.
	costWeight = time.Minute
)

// nowhere stands in for a node's index.
const nowhere = -1

// Link joins two nodes, the same in both directions.
type Link struct {
	A, B  string
	Delay time.Duration
	Cost  int64 // 0 is free
}

// Graph is what is known of the mesh. It keeps the routes that it has found,
// so it is worth reusing, and is not safe for concurrent use.
type Graph struct {
	names []string // sorted, so that no result depends on the order of the links
	index map[string]int
	arcs  [][]arc
	// island is the first node of those that links join a node to.
	island []int
	routes []*routes
	queue  queue
}

type arc struct {
	to     int
	weight float64 // in nanoseconds, whose sums are exact
	delay  time.Duration
}

// routes are the lightest paths from one node.
type routes struct {
	weight   []float64 // infinite on another island
	delay    []time.Duration
	previous []int
}

// NewGraph indexes links, and any nodes that have none. Of two links between
// the same nodes the better counts. A negative delay or cost counts as zero.
func NewGraph(links []Link, nodes ...string) *Graph {
	g := &Graph{index: map[string]int{}}
	for _, l := range links {
		g.index[l.A], g.index[l.B] = 0, 0
	}
	for _, name := range nodes {
		g.index[name] = 0
	}
	delete(g.index, "")
	g.names = slices.Sorted(maps.Keys(g.index))
	for i, name := range g.names {
		g.index[name] = i
	}
	g.arcs, g.routes = make([][]arc, len(g.names)), make([]*routes, len(g.names))
	islands := newSets(len(g.names))
	for _, l := range links {
		a, b := g.find(l.A), g.find(l.B)
		if a == b || a == nowhere || b == nowhere {
			continue
		}
		delay := max(l.Delay, 0)
		weight := float64(max(l.Cost, 0))*float64(costWeight) + float64(delay) + float64(hopWeight)
		g.arcs[a] = append(g.arcs[a], arc{b, weight, delay})
		g.arcs[b] = append(g.arcs[b], arc{a, weight, delay})
		islands.join(a, b)
	}
	for i, arcs := range g.arcs {
		slices.SortFunc(arcs, func(a, b arc) int { return cmp.Or(cmp.Compare(a.to, b.to), cmp.Compare(a.weight, b.weight)) })
		g.arcs[i] = slices.CompactFunc(arcs, func(a, b arc) bool { return a.to == b.to })
		g.island = append(g.island, islands.first(i))
	}
	return g
}

// Nodes are sorted, and must not be changed.
func (g *Graph) Nodes() []string { return g.names }

// Has reports whether the graph knows a node.
func (g *Graph) Has(node string) bool { return g.find(node) != nowhere }

// Delay is that of the fastest of the cheapest routes. It is not ok if there is no route.
func (g *Graph) Delay(from, to string) (delay time.Duration, ok bool) {
	if from == to {
		return 0, true
	}
	a, b := g.find(from), g.find(to)
	if !g.joins(a, b) {
		return 0, false
	}
	return g.from(a).delay[b], true
}

// Between lists, sorted, the nodes on the routes between some nodes, and those of them that the graph knows.
// Steps mostly go there, so these are the nodes to ask first for their room and labels.
func (g *Graph) Between(nodes []string) []string {
	on := make([]bool, len(g.names))
	for i, from := range nodes {
		for _, to := range nodes[i:] {
			a, b := g.find(from), g.find(to)
			if !g.joins(a, b) {
				continue
			}
			for previous := g.from(a).previous; b != nowhere; b = previous[b] {
				on[b] = true
			}
		}
	}
	return g.namesOf(on)
}

func (g *Graph) namesOf(chosen []bool) []string {
	var names []string
	for n, is := range chosen {
		if is {
			names = append(names, g.names[n])
		}
	}
	return names
}

func (g *Graph) find(node string) int {
	if i, ok := g.index[node]; ok {
		return i
	}
	return nowhere
}

func (g *Graph) joins(a, b int) bool {
	return a != nowhere && b != nowhere && g.island[a] == g.island[b]
}

// including returns g, or a copy if it lacks some of the nodes.
func (g *Graph) including(nodes []string) *Graph {
	if !slices.ContainsFunc(nodes, func(node string) bool { return !g.Has(node) }) {
		return g
	}
	wider := NewGraph(nil, slices.Concat(g.names, nodes)...)
	for a, arcs := range g.arcs {
		i := wider.index[g.names[a]]
		wider.island[i] = wider.index[g.names[g.island[a]]]
		for _, arc := range arcs {
			arc.to = wider.index[g.names[arc.to]]
			wider.arcs[i] = append(wider.arcs[i], arc)
		}
	}
	return wider
}

func (g *Graph) from(node int) *routes {
	if g.routes[node] != nil {
		return g.routes[node]
	}
	size := len(g.names)
	r := &routes{make([]float64, size), make([]time.Duration, size), make([]int, size)}
	for n := range size {
		r.weight[n], r.previous[n] = math.Inf(1), nowhere
	}
	r.weight[node] = 0
	g.spread(r.weight, 1, r)
	g.routes[node] = r
	return r
}

// spread lowers each weight to the least, over all nodes, of that node's weight plus rate
// times the route from it. It is Dijkstra's search from every node at once. The paths may be nil.
func (g *Graph) spread(weights []float64, rate float64, paths *routes) {
	q := g.queue[:0]
	for n, w := range weights {
		for _, a := range g.arcs[n] {
			if w+rate*a.weight < weights[a.to] {
				q = q.push(reached{n, w})
				break
			}
		}
	}
	for len(q) > 0 {
		var at reached
		if at, q = q.pop(); at.weight > weights[at.node] {
			continue
		}
		for _, a := range g.arcs[at.node] {
			if w := at.weight + rate*a.weight; w < weights[a.to] {
				weights[a.to], q = w, q.push(reached{a.to, w})
				if paths != nil {
					paths.delay[a.to], paths.previous[a.to] = paths.delay[at.node]+a.delay, at.node
				}
			}
		}
	}
	g.queue = q
}
