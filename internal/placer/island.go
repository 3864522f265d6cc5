package placer

import (
	"cmp"
	"fmt"
	"slices"
)

// keepToIslands confines each connected part of the query to one island of
// the graph, so that every assignment has a route for every edge.
func (p *problem) keepToIslands(steps []Step) error {
	if !slices.ContainsFunc(p.graph.island, func(first int) bool { return first != 0 }) {
		return nil
	}
	joined := newSets(len(p.units))
	for _, s := range p.streams {
		for _, to := range s.to {
			joined.join(s.from, to)
		}
	}
	parts := make([][]*unit, len(p.units))
	for u := range p.units {
		parts[joined.first(u)] = append(parts[joined.first(u)], &p.units[u])
	}
	for _, part := range parts {
		if len(part) == 0 {
			continue
		}
		island, err := p.islandFor(steps, part)
		if err != nil {
			return err
		}
		for _, u := range part {
			u.nodes = slices.DeleteFunc(u.nodes, func(n int) bool { return p.graph.island[n] != island })
		}
	}
	return nil
}

// islandFor finds an island that has a node for every unit. Only a part
// with no pin has a choice, and it is made without regard to room.
func (p *problem) islandFor(steps []Step, part []*unit) (int, error) {
	narrowest := slices.MinFunc(part, func(a, b *unit) int { return cmp.Compare(len(a.nodes), len(b.nodes)) })
	tries := narrowest.nodes
	if narrowest.allows(narrowest.now) {
		tries = append([]int{narrowest.now}, tries...)
	}
	var stranded *unit
	for _, try := range tries {
		i := slices.IndexFunc(part, func(u *unit) bool {
			return !slices.ContainsFunc(u.nodes, func(n int) bool { return p.graph.joins(n, try) })
		})
		if i < 0 {
			return p.graph.island[try], nil
		}
		stranded = cmp.Or(stranded, part[i])
	}
	where := "any node that meets its requirements"
	if len(stranded.nodes) == 1 {
		where = fmt.Sprintf("its node %q", p.graph.names[stranded.nodes[0]])
	}
	return 0, refuse(steps, stranded.steps[0], ErrUnreachable, fmt.Sprintf("no route is known to %s from %q, where %q runs",
		where, p.graph.names[tries[0]], steps[narrowest.steps[0]].Name))
}
