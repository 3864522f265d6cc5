package delaunay

import "math"

type vector struct{ x, y, z float64 }

func (a vector) dot(b vector) float64 { return a.x*b.x + a.y*b.y + a.z*b.z }

func (a vector) cross(b vector) vector {
	return vector{a.y*b.z - a.z*b.y, a.z*b.x - a.x*b.z, a.x*b.y - a.y*b.x}
}

// site is a point as seen from the centre.
type site struct {
	offset         Point
	vector         // the offset again, which a float64 holds exactly
	square, length float64
}

func siteAt(offset Point) site {
	v := vector{float64(offset[0]), float64(offset[1]), float64(offset[2])}
	square := v.dot(v)
	return site{offset, v, square, math.Sqrt(square)}
}

// roundoff bounds the error of sphere.depth, as a share of
// |a||b||c||q|(|a|+|b|+|c|+|q|).
//
// Each term of the expanded determinant is rounded at most 12 times, by 2^-53
// each, and fewer where operations are fused. The terms that hold |a|² have
// sizes that sum to at most |a|²·√3|b||c||q|, and likewise for b, c and q. That
// makes 21·2^-53, and 32·2^-53 covers the rounding of the bound itself. Offsets
// are whole and under 2^41, so nothing underflows or overflows.
//
// The bound is of each length and not of the longest, so it stays tight when
// some corners are far vertices and the others are 1 apart.
const roundoff = 0x1p-48

// sphere is the circumsphere of the centre and three sites, in floating point.
type sphere struct {
	normal vector  // twice the sphere's middle, times volume
	volume float64 // as the function of that name
	scale  float64 // roundoff·|a||b||c|
	reach  float64 // |a|+|b|+|c|
}

func sphereThrough(a, b, c *site) sphere {
	bc, ca, ab := b.cross(c.vector), c.cross(a.vector), a.cross(b.vector)
	squares := vector{a.square, b.square, c.square}
	return sphere{
		normal: vector{
			squares.dot(vector{bc.x, ca.x, ab.x}),
			squares.dot(vector{bc.y, ca.y, ab.y}),
			squares.dot(vector{bc.z, ca.z, ab.z}),
		},
		volume: a.dot(bc),
		scale:  roundoff * a.length * b.length * c.length,
		reach:  a.length + b.length + c.length,
	}
}

// depth is positive inside the sphere. The true value is within doubt of it.
func (s *sphere) depth(q *site) (depth, doubt float64) {
	return s.normal.dot(q.vector) - s.volume*q.square, s.scale * q.length * (s.reach + q.length)
}
