package meshsvg

import (
	"iter"
	"math"
	"slices"
)

type point struct{ x, y float64 }

func (p point) plus(q point) point    { return point{p.x + q.x, p.y + q.y} }
func (p point) minus(q point) point   { return point{p.x - q.x, p.y - q.y} }
func (p point) times(f float64) point { return point{p.x * f, p.y * f} }
func (p point) dot(q point) float64   { return p.x*q.x + p.y*q.y }
func (p point) turned() point         { return point{p.y, -p.x} }

// direction has the length 1, unless p is zero.
func (p point) direction() point {
	if p == (point{}) {
		return p
	}
	return p.times(1 / math.Hypot(p.x, p.y))
}

type box struct{ low, high point }

func boxAround(middle, half point) box { return box{middle.minus(half), middle.plus(half)} }

func boundsOf(points []point) box {
	if len(points) == 0 {
		return box{}
	}
	b := box{points[0], points[0]}
	for _, p := range points {
		b = box{point{min(b.low.x, p.x), min(b.low.y, p.y)}, point{max(b.high.x, p.x), max(b.high.y, p.y)}}
	}
	return b
}

func (b box) size() point   { return b.high.minus(b.low) }
func (b box) middle() point { return b.low.plus(b.high).times(0.5) }

func (b box) overlaps(c box) bool {
	return b.low.x < c.high.x && c.low.x < b.high.x && b.low.y < c.high.y && c.low.y < b.high.y
}

type cell struct{ column, row int }

func (b box) cells() iter.Seq[cell] {
	const cellPixels = 32
	return func(yield func(cell) bool) {
		for column := int(b.low.x / cellPixels); column <= int(b.high.x/cellPixels); column++ {
			for row := int(b.low.y / cellPixels); row <= int(b.high.y/cellPixels); row++ {
				if !yield(cell{column, row}) {
					return
				}
			}
		}
	}
}

// occupancy records which parts of the page are taken.
type occupancy map[cell][]box

func (o occupancy) take(b box) {
	for c := range b.cells() {
		o[c] = append(o[c], b)
	}
}

func (o occupancy) isFree(b box) bool {
	for c := range b.cells() {
		if slices.ContainsFunc(o[c], b.overlaps) {
			return false
		}
	}
	return true
}
