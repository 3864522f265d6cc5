package meshsvg

import (
	"cmp"
	"math"
	"slices"
)

type vector [3]float64

func (a vector) dot(b vector) float64 { return a[0]*b[0] + a[1]*b[1] + a[2]*b[2] }

// project returns the positions' coordinates on the two axes along which they
// vary most, measured from their mean.
func project(positions []vector) []point {
	var mean vector
	for _, p := range positions {
		for k := range mean {
			mean[k] += p[k] / float64(len(positions))
		}
	}
	centred := make([]vector, len(positions))
	for i, p := range positions {
		centred[i] = vector{p[0] - mean[0], p[1] - mean[1], p[2] - mean[2]}
	}
	axes := principalAxes(centred)
	points := make([]point, len(positions))
	for i, p := range centred {
		points[i] = point{p.dot(axes[0]), p.dot(axes[1])}
	}
	return points
}

// principalAxes turns each pair of axes until the points are uncorrelated along
// them (Jacobi's method). The axis of most variance comes first.
func principalAxes(centred []vector) [3]vector {
	const sweeps = 8 // it converges quadratically
	covariance := func(a, b vector) (sum float64) {
		for _, p := range centred {
			sum += p.dot(a) * p.dot(b)
		}
		return sum
	}
	axes := [3]vector{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}
	for range sweeps {
		for _, pair := range [...][2]int{{0, 1}, {0, 2}, {1, 2}} {
			a, b := axes[pair[0]], axes[pair[1]]
			sin, cos := math.Sincos(math.Atan2(2*covariance(a, b), covariance(a, a)-covariance(b, b)) / 2)
			for k := range a {
				axes[pair[0]][k], axes[pair[1]][k] = cos*a[k]+sin*b[k], cos*b[k]-sin*a[k]
			}
		}
	}
	// An axis could point either way. Fixing one keeps a mesh that has moved a
	// little from being drawn mirrored.
	for i, axis := range axes {
		if slices.MaxFunc(axis[:], func(a, b float64) int { return cmp.Compare(math.Abs(a), math.Abs(b)) }) < 0 {
			axes[i] = vector{-axis[0], -axis[1], -axis[2]}
		}
	}
	return axes
}
