package sim

import (
	"fmt"

	"github.com/weir-mesh/weir/internal/meshsvg"
)

// Picture is the mesh as it is now. A node that has stopped is where it last was.
func (m *Mesh) Picture() meshsvg.Picture {
	p := meshsvg.Picture{Title: fmt.Sprintf("%d nodes and %d links, seed %d, horizon %d", len(m.nodes), len(m.cables), m.options.Seed, m.options.Horizon)}
	for _, n := range m.nodes {
		drawn := meshsvg.Node{Name: n.name, Down: n.state != running}
		if at := n.position(); at != nil {
			drawn.Placed, drawn.Position = true, [3]float64{float64(at[0]), float64(at[1]), float64(at[2])}
		}
		p.Nodes = append(p.Nodes, drawn)
	}
	for _, c := range m.cables {
		p.Links = append(p.Links, meshsvg.Link{A: c.ends[1].index, B: c.ends[0].index, Cut: !c.works(), Note: c.delay.String()})
	}
	virtual := map[meshsvg.Link]bool{}
	for _, described := range m.Nodes() {
		n := m.byName[described.Name]
		for _, name := range described.Neighbours {
			other := m.byName[name]
			l := meshsvg.Link{A: min(n.index, other.index), B: max(n.index, other.index), Virtual: true}
			if c := n.cableTo(name); (c == nil || !c.works()) && !virtual[l] {
				p.Links, virtual[l] = append(p.Links, l), true
			}
		}
	}
	return p
}
