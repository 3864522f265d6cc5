package placement

import (
	"cmp"
	"slices"

	"github.com/weir-mesh/weir/placement/internal/delaunay"
)

const maxNeighbours = 1024

// A star is this node's Delaunay neighbours among the sites that it knows.
type star struct {
	nodes []*node // by name
	// around lists for each of them the others that share a tetrahedron with it.
	around map[*node][]*node
}

// reshape brings the star up to date. While no neighbour moves or goes, a site
// that was left out stays out, so only new ones need testing.
func (o *Overlay) reshape(sites []*node) {
	whole := o.star.around != nil && !slices.ContainsFunc(o.star.nodes, func(n *node) bool {
		return n.round != o.graph.round || !n.tested
	})
	var others []*node
	var points []delaunay.Point
	for _, n := range sites {
		if !whole || !n.tested || n.inStar {
			others, points = append(others, n), append(points, n.at)
		}
		n.tested = true
	}
	if whole && len(others) == len(o.star.nodes) {
		return
	}
	for _, n := range o.graph.known {
		n.inStar = false
	}
	shape := delaunay.StarOf(o.self.at, points)
	chosen := shape.Neighbours()
	if len(chosen) > maxNeighbours {
		o.dropped[full]++
		chosen = chosen[:maxNeighbours]
	}
	o.star = star{around: make(map[*node][]*node, len(chosen))}
	for _, i := range chosen {
		n := others[i]
		n.inStar = true
		var ring []*node
		for _, j := range shape.Around(i) {
			ring = append(ring, others[j])
		}
		slices.SortFunc(ring, byName)
		o.star.nodes, o.star.around[n] = append(o.star.nodes, n), ring
	}
	slices.SortFunc(o.star.nodes, byName)
}

func byName(a, b *node) int { return cmp.Compare(a.name, b.name) }

// nearerThan returns the live neighbour nearest to p, if it is nearer than own.
func (s star) nearerThan(own site, p delaunay.Point) (best *node) {
	for _, n := range s.nodes {
		if n.offer != nil && compare(p, n.site, own) < 0 {
			best, own = n, n.site
		}
	}
	return best
}
