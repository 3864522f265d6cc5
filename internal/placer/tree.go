package placer

import (
	"cmp"
	"math"
	"slices"
)

// tolerance is the share by which rounding may set two equal weights apart.
const tolerance = 1e-12

func lighter(a, b float64) bool { return a < b*(1-tolerance) }

// tie is the traffic between two units, in either direction.
type tie struct {
	a, b int
	rate float64
}

// ties turns streams into pairs. If shared, a stream's takers are
// expected on one node, so that each bears a part of it; if not, each bears it all.
func (p *problem) ties(shared bool) []tie {
	var all []tie
	index := map[[2]int]int{}
	for _, s := range p.streams {
		rate := s.rate
		if shared {
			rate /= float64(len(s.to))
		}
		for _, to := range s.to {
			pair := [2]int{min(s.from, to), max(s.from, to)}
			if _, seen := index[pair]; !seen {
				index[pair], all = len(all), append(all, tie{a: s.from, b: to})
			}
			all[index[pair]].rate += rate
		}
	}
	slices.SortStableFunc(all, func(a, b tie) int { return cmp.Compare(b.rate, a.rate) })
	return all
}

// forest is the dynamic programme over the units that have a choice.
type forest struct {
	*problem
	at []int
	// branches is by unit, which is each tie's a.
	branches [][]tie
	// weights has, by unit and node, the least weight of the unit's subtree if it runs there.
	weights [][]float64
	scratch []float64
}

// bestTree gives each unit one of its choices, ignoring room. The result is the
// lightest unless the ties between units with a choice form a cycle, whose slightest tie is then ignored.
func (p *problem) bestTree(ties []tie, choices [][]int) []int {
	count, size := len(p.units), len(p.graph.names)
	f := forest{p, make([]int, count), make([][]tie, count), make([][]float64, count), make([]float64, size)}
	for u, nodes := range choices {
		if f.at[u] = nodes[0]; len(nodes) > 1 {
			f.at[u], f.weights[u] = nowhere, slices.Repeat([]float64{math.Inf(1)}, size)
			for _, n := range nodes {
				f.weights[u][n] = 0
			}
		}
	}
	trees, feeds := newSets(count), make([]bool, count)
	for _, t := range ties {
		switch a, b := f.at[t.a], f.at[t.b]; {
		case a != nowhere && b != nowhere:
		case a != nowhere:
			addScaled(f.weights[t.b], t.rate, p.graph.from(a).weight)
		case b != nowhere:
			addScaled(f.weights[t.a], t.rate, p.graph.from(b).weight)
		case trees.join(t.a, t.b):
			feeds[t.a] = true
			f.branches[t.a] = append(f.branches[t.a], t)
			f.branches[t.b] = append(f.branches[t.b], tie{t.b, t.a, t.rate})
		}
	}
	// Every tree has a unit that feeds no other. From that root, a unit is placed after its takers, and knows which way is upstream.
	for root := range p.units {
		if f.at[root] == nowhere && !feeds[root] {
			f.gather(root, nowhere)
			f.settle(root, nowhere)
		}
	}
	return f.at
}

func addScaled(sum []float64, rate float64, weights []float64) {
	for n, w := range weights {
		sum[n] += rate * w
	}
}

func (f *forest) gather(u, parent int) {
	for _, t := range f.branches[u] {
		if t.b != parent {
			f.gather(t.b, u)
			copy(f.scratch, f.weights[t.b])
			f.graph.spread(f.scratch, t.rate, nil)
			addScaled(f.weights[u], 1, f.scratch)
		}
	}
}

func (f *forest) settle(u, parent int) {
	f.at[u] = f.pick(u, f.weights[u], f.at)
	for _, t := range f.branches[u] {
		if t.b != parent {
			addScaled(f.weights[t.b], t.rate, f.graph.from(f.at[u]).weight)
			f.settle(t.b, u)
		}
	}
}

// pick chooses the lightest node for a unit: of equals, where it runs now, or else the furthest upstream.
func (p *problem) pick(u int, weights []float64, at []int) int {
	least := slices.Min(weights)
	if now := p.units[u].now; now != nowhere && !lighter(least, weights[now]) {
		return now
	}
	best, furthest := nowhere, 0.0
	for n, w := range weights {
		if lighter(least, w) {
			continue
		}
		if far := p.upstream(u, n, at); best == nowhere || far > furthest {
			best, furthest = n, far
		}
	}
	return best
}

// upstream grows as a node is further from a unit's takers and nearer its inputs, of those that are placed.
func (p *problem) upstream(u, node int, at []int) float64 {
	far := 0.0
	for _, i := range p.units[u].streams {
		s := p.streams[i]
		if s.from != u {
			if at[s.from] != nowhere {
				far -= p.graph.from(at[s.from]).weight[node]
			}
			continue
		}
		for _, to := range s.to {
			if at[to] != nowhere {
				far += p.graph.from(at[to]).weight[node]
			}
		}
	}
	return far
}
