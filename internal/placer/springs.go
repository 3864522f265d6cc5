package placer

import (
	"math"
	"time"

	"github.com/weir-mesh/weir/placement"
)

// Springs gives each step its ideal point in the cost space (Pietzuch et al., ICDE 2006): each edge is a
// spring as stiff as its rate, and the steps come to rest between those that are pinned. Positions is
// by node, and a pin that it leaves out holds nothing. A step that nothing holds rests at the origin.
func Springs(steps []Step, positions map[string]placement.Point) ([]placement.Point, error) {
	if err := check(steps); err != nil {
		return nil, err
	}
	p := &problem{graph: NewGraph(nil)}
	p.formUnits(steps)
	p.formStreams(steps)
	masses := make([]mass, len(p.units))
	for i, s := range steps {
		if point, known := positions[s.Pin]; known && s.Pin != "" {
			masses[p.unitOf[i]] = mass{fixed: true, point: vector{float64(point[0]), float64(point[1]), float64(point[2])}}
		}
	}
	attach(masses, p.ties(false))
	relax(masses)
	points := make([]placement.Point, len(steps))
	for i, u := range p.unitOf {
		for axis, x := range masses[u].point {
			points[i][axis] = time.Duration(math.Round(x))
		}
	}
	return points, nil
}

type vector [3]float64

func (v *vector) add(scale float64, w vector) {
	for axis := range v {
		v[axis] += scale * w[axis]
	}
}

// mass is a unit among springs.
type mass struct {
	fixed bool
	point vector
	// springs has the stiffness to each other mass that is free.
	springs []float64
	// anchored is the stiffness to fixed points, and pull the sum of those points, each times its stiffness.
	anchored float64
	pull     vector
}

func attach(masses []mass, ties []tie) {
	for u := range masses {
		if !masses[u].fixed {
			masses[u].springs = make([]float64, len(masses))
		}
	}
	for _, t := range ties {
		for _, ends := range [][2]int{{t.a, t.b}, {t.b, t.a}} {
			switch m, other := &masses[ends[0]], &masses[ends[1]]; {
			case m.fixed:
			case other.fixed:
				m.anchored += t.rate
				m.pull.add(t.rate, other.point)
			default:
				m.springs[ends[1]] = t.rate
			}
		}
	}
}

// relax finds the point of rest directly, since the paper's small steps crawl when rates are far apart.
// Each free mass in turn is replaced by springs between its neighbours, which never subtracts and so loses no precision.
func relax(masses []mass) {
	stiffness := make([]float64, len(masses))
	for u, m := range masses {
		if m.fixed {
			continue
		}
		stiffness[u] = m.anchored
		for _, k := range m.springs[u+1:] {
			stiffness[u] += k
		}
		for v := u + 1; v < len(masses); v++ {
			if m.springs[v] > 0 {
				share := m.springs[v] / stiffness[u]
				masses[v].anchored += share * m.anchored
				masses[v].pull.add(share, m.pull)
				addScaled(masses[v].springs, share, m.springs)
			}
		}
	}
	for u := len(masses) - 1; u >= 0; u-- {
		if m := &masses[u]; stiffness[u] > 0 {
			m.point.add(1/stiffness[u], m.pull)
			for v := u + 1; v < len(masses); v++ {
				m.point.add(m.springs[v]/stiffness[u], masses[v].point)
			}
		}
	}
}
