package delaunay

import (
	"slices"
	"sync"
)

// These stand in for the index of a site.
const (
	noSite     = -1 // the point does not touch the centre
	centreSite = -2 // the point is a twin of the centre
)

// Star is the part of a triangulation that touches one point, its centre.
//
// The triangulation is of the given points and four fixed ones far outside
// ±Limit, which are never reported. It lacks only those Delaunay edges whose
// Voronoi faces lie wholly outside ±Limit. So for any legal target, either no
// point is nearer to it than the centre, or a neighbour is.
//
// Points that coincide, called twins, are each other's neighbours and share
// all their other neighbours.
type Star struct {
	neighbours []int
	sites      []int32 // of each neighbour; twins have the same
	triangles  []triangle
}

// StarOf returns the star of centre among others, whose order does not matter.
func StarOf(centre Point, others []Point) Star {
	b, reused := builders.Get().(*builder)
	if !reused {
		b = new(builder)
	}
	defer builders.Put(b)
	b.triangulate(centre.clamped(), others)
	return b.star()
}

// Neighbours returns the centre's neighbours, as rising indices into others.
func (s Star) Neighbours() []int { return slices.Clone(s.neighbours) }

// Around returns the neighbours that share a tetrahedron with the centre and
// others[i], rising, or nil if i is no neighbour. A neighbour's twins are
// around it, and a twin of the centre is around every other neighbour.
func (s Star) Around(i int) []int {
	at, found := slices.BinarySearch(s.neighbours, i)
	if !found {
		return nil
	}
	own := s.sites[at]
	if own == centreSite {
		return slices.Delete(s.Neighbours(), at, at+1)
	}
	const usualRing = 16
	ring := append(make([]int32, 0, usualRing), centreSite, own)
	for _, t := range s.triangles {
		if k := slices.Index(t[:], own); k >= 0 {
			ring = append(ring, t[(k+1)%len(t)])
		}
	}
	around := make([]int, 0, len(ring))
	for k, site := range s.sites {
		if k != at && slices.Contains(ring, site) {
			around = append(around, s.neighbours[k])
		}
	}
	return around
}

// builder holds the memory that one call of StarOf needs, for the next to reuse.
type builder struct {
	link       link
	candidates []candidate
	siteOf     []int32 // by index into others
	touches    []bool  // by site: whether it is still on the link
}

var builders sync.Pool

type candidate struct {
	square float64 // of its distance from the centre
	index  int
}

// triangulate inserts the nearest points first, so that few facets are made
// only to be removed.
func (b *builder) triangulate(centre Point, others []Point) {
	offset := func(c candidate) Point { return others[c.index].clamped().minus(centre) }
	b.candidates = b.candidates[:0]
	for i, p := range others {
		b.candidates = append(b.candidates, candidate{siteAt(p.clamped().minus(centre)).square, i})
	}
	slices.SortFunc(b.candidates, func(p, q candidate) int {
		switch {
		case p.square < q.square:
			return -1
		case p.square > q.square:
			return 1
		}
		return offset(p).compare(offset(q)) // brings twins together
	})
	b.link.reset(centre)
	b.siteOf = zeroed(b.siteOf, len(others))
	previous, site := Point{}, int32(centreSite)
	for _, c := range b.candidates {
		if next := offset(c); next != previous {
			previous, site = next, b.link.insert(next)
		}
		b.siteOf[c.index] = site
	}
}

func (b *builder) star() Star {
	most := len(b.link.facets)/2 + 2 // by Euler's formula, twins aside
	s := Star{make([]int, 0, most), make([]int32, 0, most), make([]triangle, len(b.link.facets))}
	b.touches = zeroed(b.touches, len(b.link.sites))
	for i := range b.link.facets {
		s.triangles[i] = b.link.facets[i].corners
		for _, site := range s.triangles[i] {
			b.touches[site] = true
		}
	}
	for i, site := range b.siteOf {
		if site == centreSite || site != noSite && b.touches[site] {
			s.neighbours, s.sites = append(s.neighbours, i), append(s.sites, site)
		}
	}
	return s
}

func zeroed[T int32 | bool](buffer []T, n int) []T { return append(buffer[:0], make([]T, n)...) }
