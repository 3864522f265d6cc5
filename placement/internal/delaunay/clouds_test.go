package delaunay

import (
	"math/rand/v2"

	"pgregory.net/rapid"
)

// shapes give points within ±shapeSize, most of them in degenerate position.
var shapes = []struct {
	name  string
	point func(r *rand.Rand) Point
}{
	{"scattered", func(r *rand.Rand) Point { return within(r, shapeSize) }},
	{"grid", func(r *rand.Rand) Point { return within(r, 2) }},
	{"twins", func(r *rand.Rand) Point { return Point{r.Int64N(2), r.Int64N(2), r.Int64N(2)} }},
	{"line", func(r *rand.Rand) Point { x := r.Int64N(41) - 20; return Point{x, 2 * x, -3 * x} }},
	{"diagonal", func(r *rand.Rand) Point { x := r.Int64N(41) - 20; return Point{x, x, x} }},
	{"plane", func(r *rand.Rand) Point { p := within(r, 4); return Point{p[0], p[1], p[0] - p[1]} }},
	{"circle", func(r *rand.Rand) Point { return onSphere(r, 0, 325) }},
	{"sphere", func(r *rand.Rand) Point { return onSphere(r, 1, 101) }},
}

const shapeSize = 64

func within(r *rand.Rand, size int64) Point {
	return Point{r.Int64N(2*size+1) - size, r.Int64N(2*size+1) - size, r.Int64N(2*size+1) - size}
}

func onSphere(r *rand.Rand, zScale, square int64) Point {
	for {
		p := within(r, 18)
		if p[2] *= zScale; p[0]*p[0]+p[1]*p[1]+p[2]*p[2] == square {
			return p
		}
	}
}

// clouds draws one or two shapes, each scaled, moved and perhaps shaken by 1.
func clouds(most int) *rapid.Generator[[]Point] {
	return rapid.Custom(func(t *rapid.T) []Point {
		r := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		parts := 1 + r.IntN(2)
		var points []Point
		for range parts {
			shape := shapes[r.IntN(len(shapes))]
			scale := []int64{1, 1, 1_000_003, Limit/shapeSize - 1, Limit / 2}[r.IntN(5)]
			shake := int64(r.IntN(4) / 3)
			origin := []Point{{}, {}, within(r, Limit), {Limit - 2, 2 - Limit, Limit - 2}}[r.IntN(4)]
			for range 1 + r.IntN(most/parts) {
				p, by := shape.point(r), within(r, shake)
				for k := range p {
					p[k] = origin[k] + scale*p[k] + by[k]
				}
				points = append(points, p.clamped())
			}
		}
		return points
	})
}
