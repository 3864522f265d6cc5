package placer

import (
	"cmp"
	"fmt"
	"slices"
)

// maxSplits bounds the placements that are tried in keeping steps apart.
const maxSplits = 256

// branch is the best placement under some bans, which may still break an Apart.
type branch struct {
	steps []Step
	Placement
}

func (b branch) compare(other branch) int {
	return cmp.Or(len(b.Overfilled)-len(other.Overfilled), cmp.Compare(b.Cost.Weight, other.Cost.Weight))
}

// clash finds two steps on one node that must be apart.
func clash(steps []Step, nodes []string) (a, b int, found bool) {
	for i, s := range steps {
		for _, other := range s.Apart {
			if nodes[i] == nodes[other] {
				return i, other, true
			}
		}
	}
	return 0, 0, false
}

// keepApart is branch and bound: of two steps that clash, one or the other is banned from that node. It takes
// the cheapest branch first, and for the second half of its tries the latest, so as to find any placement at all.
func (g *Graph) keepApart(first branch, rooms map[string]Room) (Placement, error) {
	open := []branch{first}
	for tries := 0; len(open) > 0 && tries < maxSplits; tries += 2 {
		if tries < maxSplits/2 {
			slices.SortStableFunc(open, func(a, b branch) int { return b.compare(a) })
		}
		best := open[len(open)-1]
		open = open[:len(open)-1]
		a, b, found := clash(best.steps, best.Nodes)
		if !found {
			return best.Placement, nil
		}
		for _, banned := range []int{a, b} {
			steps := slices.Clone(best.steps)
			steps[banned].Allowed = func(node string) bool { return node != best.Nodes[banned] && best.steps[banned].allows(node) }
			if placed, err := g.placeFreely(steps, rooms); err == nil {
				open = append(open, branch{steps, placed})
			}
		}
	}
	a, b, _ := clash(first.steps, first.Nodes)
	if first.steps[a].Pin != "" {
		a, b = b, a
	}
	return Placement{}, refuse(first.steps, a, ErrNotAllowed, fmt.Sprintf("no two nodes are known that would keep it apart from %q", first.steps[b].Name))
}
