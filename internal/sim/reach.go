package sim

import (
	"cmp"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/topology"
	"github.com/weir-mesh/weir/placement"
)

// part holds nodes that run and can reach one another.
type part []*node

// reach is the truth about who can reach whom, at one moment.
type reach struct {
	running []*node
	parts   []part
	// partOf indexes parts by a node's index. It is -1 for one that does not run.
	partOf []int
}

func (m *Mesh) reach() reach {
	r := reach{running: m.running(), partOf: slices.Repeat([]int{-1}, len(m.nodes))}
	for _, first := range r.running {
		if r.partOf[first.index] >= 0 {
			continue
		}
		p := m.around(first)
		for _, n := range p {
			r.partOf[n.index] = len(r.parts)
		}
		r.parts = append(r.parts, p)
	}
	return r
}

func (r reach) connects(a, b *node) bool { return r.partOf[a.index] == r.partOf[b.index] }
func (r reach) partWith(n *node) part    { return r.parts[r.partOf[n.index]] }

func (m *Mesh) running() []*node {
	return slices.DeleteFunc(slices.Clone(m.nodes), func(n *node) bool { return n.state != running })
}

// around lists a node's part breadth first, so any beginning of the list is contiguous.
func (m *Mesh) around(first *node) part {
	p, seen := part{first}, map[*node]bool{first: true}
	for i := 0; i < len(p); i++ {
		for _, c := range p[i].cables {
			if next := c.other(p[i]); c.works() && !seen[next] {
				p, seen[next] = append(p, next), true
			}
		}
	}
	return p
}

// layout has every node and link, whether or not they work.
func (m *Mesh) layout() topology.Topology { return m.topology(func(*cable) bool { return true }) }

func (m *Mesh) topology(include func(*cable) bool) (t topology.Topology) {
	for _, n := range m.nodes {
		t.Nodes = append(t.Nodes, n.name)
	}
	for _, c := range m.cables {
		if include(c) {
			t.Links = append(t.Links, topology.Link{A: c.ends[1].name, B: c.ends[0].name, Delay: c.delay})
		}
	}
	return t
}

// delayOf adds up the links of a path. It is not ok if there is no such path.
func (m *Mesh) delayOf(path []string) (delay time.Duration, ok bool) {
	for i := 1; i < len(path); i++ {
		c := m.byName[path[i-1]].cableTo(path[i])
		if c == nil {
			return 0, false
		}
		delay += c.delay
	}
	return delay, len(path) > 0
}

// positions are those of one moment, by part. They leave out the nodes that have none.
type positions struct {
	reach  reach
	byPart [][]placement.Site
}

func (r reach) sites() positions {
	p := positions{r, make([][]placement.Site, len(r.parts))}
	for _, n := range r.running {
		if site, ok := n.core.Site(); ok {
			i := r.partOf[n.index]
			p.byPart[i] = append(p.byPart[i], site)
		}
	}
	return p
}

func (p positions) around(n *node) []placement.Site { return p.byPart[p.reach.partOf[n.index]] }

// areNearest checks by brute force that the named nodes are the k nearest a point, in order. Ties may go either way.
func areNearest(sites []placement.Site, p placement.Point, k int, names []string) bool {
	if len(names) != min(k, len(sites)) {
		return false
	}
	byDistance := slices.Clone(sites)
	nearer := func(a, b placement.Site) int { return cmp.Compare(p.Distance(a.Position), p.Distance(b.Position)) }
	for i, name := range names {
		rest := byDistance[i:]
		at := slices.IndexFunc(rest, func(s placement.Site) bool { return s.Name == name })
		if at < 0 || nearer(rest[at], slices.MinFunc(rest, nearer)) != 0 {
			return false
		}
		rest[0], rest[at] = rest[at], rest[0]
	}
	return true
}
