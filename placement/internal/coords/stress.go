package coords

import (
	"math"
	"slices"

	"github.com/weir-mesh/weir/placement/internal/space"
)

// A vector is in microseconds.
type vector struct{ x, y, z float64 }

func vectorOf(s space.Spot) vector { return vector{float64(s[0]), float64(s[1]), float64(s[2])} }

func (v vector) minus(u vector) vector { return vector{v.x - u.x, v.y - u.y, v.z - u.z} }

func (v vector) plus(k float64, u vector) vector {
	return vector{v.x + k*u.x, v.y + k*u.y, v.z + k*u.z}
}

func (v vector) length() float64 { return math.Sqrt(v.x*v.x + v.y*v.y + v.z*v.z) }

func (v vector) spot() space.Spot { return space.Round([3]float64{v.x, v.y, v.z}) }

// direction is a unit vector that depends only on the seed.
func direction(seed uint64) vector {
	h := space.Mix(seed)
	v := vector{float64(int16(h)) + 0.5, float64(int16(h>>16)) + 0.5, float64(int16(h>>32)) + 0.5}
	return vector{}.plus(1/v.length(), v)
}

// An anchor is the fixed end of a spring.
type anchor struct {
	at             vector
	length, weight float64
}

// anchorAt weighs short springs more, as Sammon's mapping does.
func anchorAt(at vector, length float64) anchor {
	const floor = 20 // keeps a spring of no length from outweighing all others
	return anchor{at, length, 1 / (length + floor)}
}

func stress(x vector, anchors []anchor) (sum float64) {
	for _, a := range anchors {
		e := x.minus(a.at).length() - a.length
		sum += a.weight * e * e
	}
	return sum
}

// descend takes steps of SMACOF (de Leeuw) for one point, none of which raises its stress.
func descend(x vector, anchors []anchor, steps int, seed uint64) vector {
	if len(anchors) == 0 {
		return x
	}
	for range steps {
		var sum vector
		var weight float64
		for _, a := range anchors {
			away := x.minus(a.at)
			distance := away.length()
			if distance < 1e-6 {
				away, distance = direction(seed), 1
			}
			sum = sum.plus(a.weight, a.at.plus(a.length/distance, away))
			weight += a.weight
		}
		x = vector{}.plus(1/weight, sum)
	}
	return x
}

// locate descends from several sides of the nearest anchor, to miss local minima.
func locate(anchors []anchor, seed uint64) (best vector) {
	const starts, steps = 6, 30
	if len(anchors) == 0 {
		return best
	}
	nearest := anchors[0]
	for _, a := range anchors {
		if a.length < nearest.length {
			nearest = a
		}
	}
	least := math.Inf(1)
	for i := range uint64(starts) {
		x := descend(nearest.at.plus(nearest.length, direction(seed+i)), anchors, steps, seed)
		if s := stress(x, anchors); s < least {
			best, least = x, s
		}
	}
	return best
}

// A matrix holds the delays between landmarks.
type matrix [][]float64

const unknown = -1

// springs gives each point's anchors, with no positions yet. One of unknown length has no weight to speak of.
func (m matrix) springs() [][]anchor {
	all := make([][]anchor, len(m))
	for i, row := range m {
		for j, length := range row {
			a := anchorAt(vector{}, max(length, 0))
			if i == j || length == unknown {
				a.weight = 1e-30
			}
			all[i] = append(all[i], a)
		}
	}
	return all
}

// strained reports whether embed would move the points. Every landmark asks
// this after every change, so it takes only the first few sweeps.
func (m matrix) strained(points []vector) bool {
	const sweeps = 12
	springs := m.springs()
	return misfit(sweep(slices.Clone(points), springs, sweeps), springs) < clearlyUnder(misfit(points, springs))
}

// embed completes a layout in which some points are known. It moves those only
// for a clear gain, since every node then moves too.
func (m matrix) embed(points []vector, known []bool) (best []vector) {
	const freshStarts, sweeps = 4, 120
	springs := m.springs()
	for i := range points {
		if known[i] {
			continue
		}
		var anchors []anchor
		for j, a := range springs[i] {
			if known[j] {
				a.at = points[j]
				anchors = append(anchors, a)
			}
		}
		points[i], known[i] = rounded(locate(anchors, uint64(i)<<8)), true
	}

	best = points
	bar := clearlyUnder(misfit(points, springs))
	if warm := sweep(slices.Clone(points), springs, sweeps); misfit(warm, springs) < bar {
		best, bar = warm, clearlyUnder(misfit(warm, springs))
	}
	for start := range freshStarts {
		fresh := make([]vector, len(m))
		for i := range fresh {
			fresh[i] = vector{}.plus(slices.Max(m[i]), direction(uint64(start<<8+i)))
		}
		if e := misfit(sweep(fresh, springs, sweeps), springs); e < bar {
			best, bar = fresh, e
		}
	}
	return best
}

func clearlyUnder(misfit float64) float64 { return 0.85*misfit - 0.003 }

func sweep(points []vector, springs [][]anchor, sweeps int) []vector {
	for range sweeps {
		for i, anchors := range springs {
			points[i] = descend(points[i], tie(anchors, points), 1, uint64(i))
		}
	}
	for i, p := range points {
		points[i] = rounded(p)
	}
	return points
}

// rounded is v as a chart holds it. A gain that rounding undid would be found again and again.
func rounded(v vector) vector { return vectorOf(v.spot()) }

func tie(anchors []anchor, points []vector) []anchor {
	for j := range anchors {
		anchors[j].at = points[j]
	}
	return anchors
}

// misfit is the root of the stress, as a share of the lengths.
func misfit(points []vector, springs [][]anchor) float64 {
	const noise = 100 // microseconds, so that a mesh on one machine is not charted for its jitter
	var sum, scale float64
	for i, anchors := range springs {
		sum += stress(points[i], tie(anchors, points))
		for _, a := range anchors {
			scale += a.weight * (a.length + noise) * (a.length + noise)
		}
	}
	return math.Sqrt(sum / scale)
}
