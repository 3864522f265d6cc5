package placer

import "slices"

// packEffort is in units times nodes, summed over the trees that pack solves: a few milliseconds.
const packEffort = 60_000

// packer is a branch and bound over which units keep their place on a crowded node.
// For a tree whose steps can all have room it finds the optimum, if its effort lasts.
type packer struct {
	*problem
	pairs  []tie
	best   *layout
	effort int
}

func (p *problem) pack(ties []tie, choices [][]int, best *layout) *layout {
	k := packer{problem: p, pairs: ties, best: best}
	k.branch(choices)
	return k.best
}

// branch does not change the slices within choices.
func (k *packer) branch(choices [][]int) {
	if k.effort += len(k.units) * len(k.rooms); k.effort > packEffort {
		return
	}
	rooms := k.roomsBeside(choices)
	unavoidable := k.excessOf(rooms)
	if unavoidable > k.best.excess() {
		return
	}
	choices = slices.Clone(choices)
	for u, nodes := range choices {
		if len(nodes) == 1 {
			continue
		}
		if free := rooms.fitting(nodes, k.units[u].size()); len(free) > 0 {
			choices[u] = free
		} else if unavoidable == k.best.excess() {
			return
		}
	}
	l := k.layout(k.bestTree(k.pairs, choices))
	if unavoidable == k.best.excess() && !lighter(l.weight(), k.best.weight()) {
		return
	}
	for _, u := range slices.Backward(l.crowded()) {
		if len(choices[u]) == 1 {
			continue
		}
		nodes := choices[u]
		choices[u] = []int{l.at[u]}
		k.branch(choices)
		choices[u] = slices.DeleteFunc(slices.Clone(nodes), func(n int) bool { return n == l.at[u] })
		k.branch(choices)
		return
	}
	k.best = better(k.best, l.polish())
}
