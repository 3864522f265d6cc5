package placer

import (
	"math"
	"slices"
)

// layout is an assignment under change.
type layout struct {
	*problem
	at []int
	// loads includes the units.
	loads loads
	// inSet is all false between calls.
	inSet   []bool
	weights []float64
	// effort counts the weights that have been summed, which stands in for time.
	effort int
}

// layout takes over at.
func (p *problem) layout(at []int) *layout {
	l := &layout{problem: p, at: at, loads: slices.Clone(p.rooms), inSet: make([]bool, len(at)), weights: make([]float64, len(p.rooms))}
	for u, n := range at {
		l.loads[n].Load += p.units[u].size()
	}
	return l
}

func (l *layout) move(u, node int) {
	l.loads[l.at[u]].Load -= l.units[u].size()
	l.loads[node].Load += l.units[u].size()
	l.at[u] = node
}

func (l *layout) overfull(node int) bool { return !l.loads[node].fits(0) }

func (l *layout) overfilled() []string {
	over := make([]bool, len(l.loads))
	for _, n := range l.at {
		over[n] = l.overfull(n)
	}
	return l.graph.namesOf(over)
}

// excess counts the steps that have no room.
func (l *layout) excess() int { return l.excessOf(l.loads) }

func (p *problem) excessOf(with loads) int {
	excess := 0
	for n, r := range with {
		excess += max(r.Load-max(r.Capacity, p.rooms[n].Load), 0)
	}
	return excess
}

// moved counts the units that are not where they run now.
func (l *layout) moved() int {
	moved := 0
	for u, n := range l.at {
		if now := l.units[u].now; now != nowhere && now != n {
			moved++
		}
	}
	return moved
}

func (l *layout) weight() float64 {
	total := 0.0
	for _, s := range l.streams {
		total += l.weightOf(s)
	}
	return total
}

func (l *layout) weightOf(s stream) float64 {
	total, from := 0.0, l.graph.from(l.at[s.from]).weight
	for i, to := range s.to {
		if !slices.ContainsFunc(s.to[:i], func(u int) bool { return l.at[u] == l.at[to] }) {
			total += from[l.at[to]]
		}
	}
	return s.rate * total
}

// better ranks by excess, by weight, and then by units moved. It returns a if they are equal.
func better(a, b *layout) *layout {
	wins := b.excess() < a.excess()
	if b.excess() == a.excess() {
		wa, wb := a.weight(), b.weight()
		wins = lighter(wb, wa) || !lighter(wa, wb) && b.moved() < a.moved()
	}
	if wins {
		return b
	}
	return a
}

// weigh gives the weight of the streams that touch a set of units: as it is, and
// by node if the whole set ran there. The weights are good until the next call.
func (l *layout) weigh(set ...int) (current float64, weights []float64) {
	var streams []int
	for _, u := range set {
		l.inSet[u], streams = true, append(streams, l.units[u].streams...)
	}
	slices.Sort(streams)
	clear(l.weights)
	for _, i := range slices.Compact(streams) {
		current += l.weightOf(l.streams[i])
		l.addStream(l.streams[i])
	}
	for _, u := range set {
		l.inSet[u] = false
	}
	return current, l.weights
}

func (l *layout) addStream(s stream) {
	served := make([]int, 0, 8)
	for _, to := range s.to {
		if !l.inSet[to] && !slices.Contains(served, l.at[to]) {
			served = append(served, l.at[to])
		}
	}
	l.effort += len(s.to) + len(served)*len(l.weights)
	if l.inSet[s.from] {
		for _, n := range served {
			addScaled(l.weights, s.rate, l.graph.from(n).weight)
		}
		return
	}
	from, others := l.graph.from(l.at[s.from]).weight, 0.0
	for _, n := range served {
		others += from[n]
	}
	for n, w := range from {
		if slices.Contains(served, n) {
			w = 0
		}
		l.weights[n] += s.rate * (others + w)
	}
	l.effort += len(l.weights)
}

// lightest picks among some nodes, of which there must be one, and says how much weight the move would add.
func (l *layout) lightest(u int, nodes []int) (node int, added float64) {
	current, weights := l.weigh(u)
	for n := range weights {
		if len(nodes) > 0 && nodes[0] == n {
			nodes = nodes[1:]
		} else {
			weights[n] = math.Inf(1)
		}
	}
	node = l.pick(u, weights, l.at)
	return node, weights[node] - current
}
