// Package space has the units that coordinates and the overlay share.
package space

import (
	"math"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/placement/internal/delaunay"
)

// Never is the time of a timer that is not set.
const Never = time.Duration(math.MaxInt64)

// Micros is a delay as it travels.
type Micros uint32

const (
	// MaxDelay is the most that a link or a measured path is taken to need.
	MaxDelay Micros = 60_000_000

	// maxCoordinate leaves room for the jitter within the geometry's limit.
	maxCoordinate = delaunay.Limit/1000 - 1
)

// MicrosOf is at least 1, so that every hop costs something.
func MicrosOf(d time.Duration) Micros {
	return Micros(min(max(d.Microseconds(), 1), int64(MaxDelay)))
}

// Duration is the same delay.
func (m Micros) Duration() time.Duration { return time.Duration(m) * time.Microsecond }

// Differs reports whether two delays are further apart than one part in n of the less, plus slack.
func (m Micros) Differs(other, n, slack Micros) bool {
	low, high := min(m, other), max(m, other)
	return high-low > low/n+slack
}

// Spot is a position in microseconds.
type Spot [3]int32

// Round gives the nearest Spot within the limit.
func Round(v [3]float64) (s Spot) {
	for i, x := range v {
		s[i] = int32(min(max(math.Round(x), -maxCoordinate), maxCoordinate))
	}
	return s
}

// SpotOf reads a Spot, and brings it within the limit.
func SpotOf(w *wire.OverlaySpot) Spot {
	s := Spot{w.GetX(), w.GetY(), w.GetZ()}
	for i, x := range s {
		s[i] = min(max(x, -maxCoordinate), maxCoordinate)
	}
	return s
}

// Wire is the Spot as it travels.
func (s Spot) Wire() *wire.OverlaySpot { return &wire.OverlaySpot{X: s[0], Y: s[1], Z: s[2]} }

// Exact is the position in nanoseconds of a node at s. The jitter parts nodes
// that coincide, and need not travel.
func (s Spot) Exact(name string) (p delaunay.Point) {
	jitter := xxhash.Sum64String(name)
	for i, x := range s {
		p[i] = int64(x)*1000 + int64(jitter%1000)
		jitter /= 1000
	}
	return p
}

// Clamp brings a point within the geometry's limit.
func Clamp(x, y, z int64) delaunay.Point {
	p := delaunay.Point{x, y, z}
	for i, v := range p {
		p[i] = min(max(v, -delaunay.Limit), delaunay.Limit)
	}
	return p
}

// Mix is the finalizer of SplitMix64.
func Mix(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
