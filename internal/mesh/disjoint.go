package mesh

import (
	"cmp"
	"slices"
	"time"
)

// effort is what a pair of paths minimises, in this order.
type effort struct {
	sharedLinks, sharedNodes, cost int64
	length                         time.Duration
}

func (a effort) plus(b effort, sign int64) effort {
	return effort{a.sharedLinks + sign*b.sharedLinks, a.sharedNodes + sign*b.sharedNodes, a.cost + sign*b.cost, a.length + time.Duration(sign)*b.length}
}

func (a effort) less(b effort) bool {
	return cmp.Or(cmp.Compare(a.sharedLinks, b.sharedLinks), cmp.Compare(a.sharedNodes, b.sharedNodes),
		cmp.Compare(a.cost, b.cost), cmp.Compare(a.length, b.length)) < 0
}

// arc carries one path at most. Node i is entered at vertex 2i and left at 2i+1.
type arc struct {
	from, to int
	effort   effort
	used     bool
}

// disjointPaths finds the two paths over working links of at least a rate that
// share the fewest links, then the fewest nodes, and then are cheapest. It
// returns nothing if both would be the same. Taking the best path and then the
// best beside it can miss a pair, so this is a least-cost flow of two (Suurballe, 1974).
func (n *Node) disjointPaths(to *member, bytesPerSecond int64) []*route {
	members := sorted(n.charted)
	index := make(map[*member]int, len(members))
	for i, m := range members {
		index[m] = i
	}
	var arcs []arc
	for i, m := range members {
		arcs = append(arcs, arc{from: 2 * i, to: 2*i + 1}, arc{from: 2 * i, to: 2*i + 1, effort: effort{sharedNodes: 1}})
		for _, l := range m.record.Links {
			if e, ok := n.edge(m, l); ok && !e.degraded && e.bytesPerSecond >= bytesPerSecond {
				first := arc{from: 2*i + 1, to: 2 * index[e.to], effort: effort{cost: e.cost, length: e.delay + hopDelay}}
				second := first
				second.effort.sharedLinks = 1
				arcs = append(arcs, first, second)
			}
		}
	}
	start, end := 2*index[n.self]+1, 2*index[to]
	for range 2 {
		if to == n.self || !augment(arcs, 2*len(members), start, end) {
			return nil
		}
	}

	pair := make([]*route, 2)
	for i := range pair {
		var path []string
		for at := start; at != end; {
			a := &arcs[slices.IndexFunc(arcs, func(a arc) bool { return a.used && a.from == at })]
			if a.used, at = false, a.to; at%2 == 0 {
				path = append(path, members[at/2].name())
			}
		}
		pair[i] = &route{measure: n.follow(n.self, path), path: path}
	}
	if slices.Equal(pair[0].path, pair[1].path) {
		return nil
	}
	return pair
}

// augment adds the best path to the flow. It may run backwards along used
// arcs, at a gain, so it is found by Bellman and Ford's method.
func augment(arcs []arc, vertices, start, end int) bool {
	best, by := make([]effort, vertices), make([]*arc, vertices)
	for improved := true; improved; {
		improved = false
		for i := range arcs {
			a := &arcs[i]
			from, to, sign := a.from, a.to, int64(1)
			if a.used {
				from, to, sign = to, from, -1
			}
			if from != start && by[from] == nil || to == start {
				continue
			}
			if e := best[from].plus(a.effort, sign); by[to] == nil || e.less(best[to]) {
				best[to], by[to], improved = e, a, true
			}
		}
	}
	if by[end] == nil {
		return false
	}
	for at := end; at != start; {
		a := by[at]
		at, a.used = a.from+a.to-at, !a.used
	}
	return true
}
