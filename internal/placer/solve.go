package placer

func (p *problem) solve() []int {
	choices := make([][]int, len(p.units))
	for u := range p.units {
		for _, n := range p.units[u].nodes {
			if p.rooms[n].Load+p.units[u].size() <= p.rooms[n].Capacity {
				choices[u] = append(choices[u], n)
			}
		}
		if choices[u] == nil {
			choices[u] = p.units[u].nodes
		}
	}
	return p.bestTree(p.ties(true), choices)
}

func (p *problem) overfilled(at []int) []string {
	used, over := make([]int, len(p.rooms)), make([]bool, len(p.rooms))
	for u, n := range at {
		used[n] += p.units[u].size()
		over[n] = p.rooms[n].Load+used[n] > p.rooms[n].Capacity
	}
	return p.graph.namesOf(over)
}
