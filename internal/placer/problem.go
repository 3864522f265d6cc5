package placer

import (
	"fmt"
	"slices"
)

// problem is a query in the terms of one graph. An assignment, called at, has a node for each unit.
type problem struct {
	graph   *Graph
	units   []unit
	unitOf  []int // by step
	streams []stream
	// rooms is by node, and leaves out the load of this query.
	rooms loads
}

// unit is a set of steps that run together.
type unit struct {
	steps []int
	// nodes are those that it may run on, in order. There is at least one, and all are on one island.
	nodes []int
	now   int
	// streams are those that it sends or takes.
	streams []int
}

// stream is one step's output to other units, each listed once.
type stream struct {
	rate float64
	from int
	to   []int
}

func (u *unit) size() int { return len(u.steps) }

func (u *unit) allows(node int) bool {
	_, found := slices.BinarySearch(u.nodes, node)
	return found
}

func companions(steps []Step) sets {
	together := newSets(len(steps))
	for i, s := range steps {
		for _, other := range s.With {
			together.join(i, other)
		}
	}
	return together
}

func newProblem(g *Graph, steps []Step, rooms map[string]Room) (*problem, error) {
	var pins []string
	for _, s := range steps {
		if s.Pin != "" {
			pins = append(pins, s.Pin)
		}
	}
	p := &problem{graph: g.including(pins)}
	p.formUnits(steps)
	p.formStreams(steps)
	p.countRoom(steps, rooms)
	for u := range p.units {
		if err := p.findNodes(steps, &p.units[u]); err != nil {
			return nil, err
		}
	}
	return p, p.keepToIslands(steps)
}

func (p *problem) formUnits(steps []Step) {
	together := companions(steps)
	p.unitOf = make([]int, len(steps))
	for i, s := range steps {
		if first := together.first(i); first < i {
			p.unitOf[i] = p.unitOf[first]
		} else {
			p.unitOf[i], p.units = len(p.units), append(p.units, unit{now: nowhere})
		}
		u := &p.units[p.unitOf[i]]
		if u.steps = append(u.steps, i); u.now == nowhere {
			u.now = p.graph.find(s.Now)
		}
	}
}

func (p *problem) formStreams(steps []Step) {
	takers := make([][]int, len(steps))
	for i, s := range steps {
		for _, in := range s.Inputs {
			if u := p.unitOf[i]; u != p.unitOf[in] && !slices.Contains(takers[in], u) {
				takers[in] = append(takers[in], u)
			}
		}
	}
	for i, to := range takers {
		if len(to) == 0 {
			continue
		}
		for _, u := range append(to, p.unitOf[i]) {
			p.units[u].streams = append(p.units[u].streams, len(p.streams))
		}
		p.streams = append(p.streams, stream{max(steps[i].Rate, minRate), p.unitOf[i], to})
	}
}

func (p *problem) countRoom(steps []Step, rooms map[string]Room) {
	p.rooms = make(loads, len(p.graph.names))
	for n, name := range p.graph.names {
		room, known := rooms[name]
		if !known {
			room.Capacity = len(steps)
		}
		p.rooms[n] = Room{max(room.Load, 0), max(room.Capacity, 0)}
	}
	for _, s := range steps {
		if n := p.graph.find(s.Now); n != nowhere {
			p.rooms[n].Load = max(p.rooms[n].Load-1, 0)
		}
	}
}

func (p *problem) findNodes(steps []Step, u *unit) error {
	pinned := slices.IndexFunc(u.steps, func(i int) bool { return steps[i].Pin != "" })
	if pinned >= 0 {
		return p.pin(steps, u, u.steps[pinned])
	}
	u.nodes = newSets(len(p.graph.names))
	for _, i := range u.steps {
		refused := func(n int) bool { return !steps[i].allows(p.graph.names[n]) }
		if u.nodes = slices.DeleteFunc(u.nodes, refused); len(u.nodes) > 0 {
			continue
		}
		why := fmt.Sprintf("none of the %d known nodes meets its requirements", len(p.graph.names))
		if i != u.steps[0] {
			why += fmt.Sprintf(" and those of %q, which it runs with", steps[u.steps[0]].Name)
		}
		return refuse(steps, i, ErrNotAllowed, why)
	}
	return nil
}

func (p *problem) pin(steps []Step, u *unit, pinned int) error {
	node := steps[pinned].Pin
	for _, i := range u.steps {
		switch s := steps[i]; {
		case s.Pin != "" && s.Pin != node:
			return refuse(steps, i, ErrNotAllowed,
				fmt.Sprintf("it is pinned to %q, but runs with %q, which is pinned to %q", s.Pin, steps[pinned].Name, node))
		case s.allows(node):
		case s.Pin != "":
			return refuse(steps, i, ErrNotAllowed, fmt.Sprintf("it is pinned to %q, which does not meet its requirements", node))
		default:
			return refuse(steps, i, ErrNotAllowed,
				fmt.Sprintf("it runs with %q on %q, which does not meet its requirements", steps[pinned].Name, node))
		}
	}
	u.nodes = []int{p.graph.find(node)}
	return nil
}
