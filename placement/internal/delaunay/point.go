// Package delaunay finds one point's neighbours in the three-dimensional
// Delaunay triangulation of a set of points.
//
// Every decision is exact, and ties are broken by the points' coordinates
// alone. So nodes that know the same points agree on one triangulation, even
// where the points lie on a line, a plane, a sphere or a grid.
package delaunay

import (
	"cmp"
	"math/bits"
	"slices"
)

// Limit bounds each coordinate of a Point.
const Limit = 1 << 38

// Point is a place in space. A coordinate beyond ±Limit counts as ±Limit.
type Point [3]int64

// Nearer is negative if a is nearer to target than b is, positive if it is
// farther, and 0 only if they are exactly as near.
func Nearer(target, a, b Point) int {
	target = target.clamped()
	aHigh, aLow := a.clamped().minus(target).squared()
	bHigh, bLow := b.clamped().minus(target).squared()
	return cmp.Or(cmp.Compare(aHigh, bHigh), cmp.Compare(aLow, bLow))
}

func (p Point) clamped() Point {
	return Point{clamp(p[0]), clamp(p[1]), clamp(p[2])}
}

func clamp(x int64) int64 { return max(-Limit, min(x, Limit)) }

func (p Point) minus(q Point) Point { return Point{p[0] - q[0], p[1] - q[1], p[2] - q[2]} }

// compare orders points the same from wherever they are measured.
func (p Point) compare(q Point) int { return slices.Compare(p[:], q[:]) }

// squared returns the square of p's length, in 128 bits.
func (p Point) squared() (high, low uint64) {
	for _, x := range p {
		size := uint64(max(x, -x))
		h, l := bits.Mul64(size, size)
		var carry uint64
		low, carry = bits.Add64(low, l, 0)
		high += h + carry
	}
	return high, low
}
