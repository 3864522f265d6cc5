package placer

import "slices"

// solve polishes a few starting points, and keeps the best.
func (p *problem) solve() *layout {
	ties, choices := p.ties(true), p.roomy(p.allowed())
	ideal := p.bestTree(ties, choices)
	best := p.layout(ideal)
	crowded := best.excess() > 0
	best.polish()
	if slices.ContainsFunc(p.streams, func(s stream) bool { return len(s.to) > 1 }) {
		best = better(best, p.layout(p.bestTree(p.ties(false), choices)).polish())
	}
	if best.moved() > 0 {
		staying := slices.Clone(choices)
		for i, u := range p.units {
			if u.allows(u.now) {
				staying[i] = []int{u.now}
			}
		}
		best = better(best, p.layout(p.bestTree(ties, staying)).polish())
	}
	if crowded {
		best = p.pack(ties, choices, best)
	}
	return best
}

func (p *problem) allowed() [][]int {
	choices := make([][]int, len(p.units))
	for i, u := range p.units {
		choices[i] = u.nodes
	}
	return choices
}

// roomy keeps the choices that have room beside the units that have no
// choice. A unit that would be left with none keeps the least loaded.
func (p *problem) roomy(choices [][]int) [][]int {
	rooms := p.roomsBeside(choices)
	for u, nodes := range choices {
		if len(nodes) == 1 {
			continue
		}
		if choices[u] = rooms.fitting(nodes, p.units[u].size()); len(choices[u]) == 0 {
			choices[u] = rooms.leastLoaded(nodes)
		}
	}
	return choices
}

// roomsBeside counts the units that have no choice as load.
func (p *problem) roomsBeside(choices [][]int) loads {
	rooms := slices.Clone(p.rooms)
	for u, nodes := range choices {
		if len(nodes) == 1 {
			rooms[nodes[0]].Load += p.units[u].size()
		}
	}
	return rooms
}
