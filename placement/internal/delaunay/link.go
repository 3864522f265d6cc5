package delaunay

import "slices"

// far is the size of the tetrahedron that encloses every legal point. Above
// 3·Limit, it holds the whole cube of them, and each of its vertices is farther
// from the cube than the cube's diagonal is long. So a far vertex is never the
// nearest to a legal point. All nodes must use the same one.
const far = 4 * Limit

var farVertices = [...]Point{{far, far, far}, {far, -far, -far}, {-far, far, -far}, {-far, -far, far}}

// triangle holds indices of sites, ordered so that their volume is positive.
type triangle [3]int32

type edge struct{ from, to int32 }

// facet stands for the tetrahedron that joins a triangle to the centre.
type facet struct {
	sphere
	corners triangle
}

// link is the closed surface of triangles that face the centre in the
// triangulation of the centre, the far vertices and the sites inserted so far.
type link struct {
	sites  []site // the far vertices come first
	facets []facet
	cavity []edge // scratch for insert
}

func (l *link) reset(centre Point) {
	l.sites, l.facets = l.sites[:0], l.facets[:0]
	for _, vertex := range farVertices {
		l.sites = append(l.sites, siteAt(vertex.minus(centre)))
	}
	for _, corners := range [...]triangle{{0, 1, 2}, {0, 2, 3}, {0, 3, 1}, {1, 3, 2}} {
		l.addFacet(corners)
	}
}

func (l *link) addFacet(t triangle) {
	l.facets = append(l.facets, facet{sphereThrough(&l.sites[t[0]], &l.sites[t[1]], &l.sites[t[2]]), t})
}

// insert is a step of Bowyer and Watson's algorithm, for the centre's
// tetrahedra only. It returns the index of the new site, or noSite if it would
// not touch the centre. The offset is not zero, nor that of an earlier site.
func (l *link) insert(offset Point) int32 {
	q := siteAt(offset)
	l.dig(&q)
	if len(l.cavity) == 0 {
		return noSite
	}
	index := int32(len(l.sites))
	l.sites = append(l.sites, q)
	for _, e := range l.cavity {
		if onRim := !slices.Contains(l.cavity, edge{e.to, e.from}); onRim {
			l.addFacet(triangle{e.from, e.to, index})
		}
	}
	return index
}

// dig removes the facets whose spheres hold q, and leaves their edges in cavity.
func (l *link) dig(q *site) {
	facets, cavity := l.facets, l.cavity[:0]
	for i := len(facets) - 1; i >= 0; i-- {
		depth, doubt := facets[i].depth(q)
		if depth < -doubt {
			continue
		}
		a, b, c := facets[i].corners[0], facets[i].corners[1], facets[i].corners[2]
		if depth > doubt || insideExactly(l.sites[a].offset, l.sites[b].offset, l.sites[c].offset, q.offset) {
			cavity = append(cavity, edge{a, b}, edge{b, c}, edge{c, a})
			last := len(facets) - 1
			facets[i], facets = facets[last], facets[:last]
		}
	}
	l.facets, l.cavity = facets, cavity
}
