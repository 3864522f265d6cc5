package placer_test

import (
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir-mesh/weir/internal/placer"
	"github.com/weir-mesh/weir/placement"
)

func TestSpringsRestAtTheMeanWeightedByRate(t *testing.T) {
	a, d := placement.Point{0, 40 * ms, 0}, placement.Point{40 * ms, 0, -4 * ms}
	for name, c := range map[string]struct {
		step      placer.Step
		positions map[string]placement.Point
		want      []placement.Point
	}{
		"between two pins":       {placer.Step{Rate: 300}, map[string]placement.Point{"a": a, "d": d}, []placement.Point{d, {10 * ms, 30 * ms, -ms}, a}},
		"with a pinned step":     {placer.Step{Rate: 300, With: []int{0}}, map[string]placement.Point{"a": a, "d": d}, []placement.Point{d, d, a}},
		"a pin with no position": {placer.Step{Rate: 300}, map[string]placement.Point{"a": a}, []placement.Point{a, a, a}},
		"no position at all":     {placer.Step{}, nil, make([]placement.Point, 3)},
	} {
		if got, err := placer.Springs(chain(c.step), c.positions); err != nil || !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, %v, want %v", name, got, err, c.want)
		}
	}
}

func TestSpringsLeaveNoForceOnAFreeStep(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		roll := drawn(t)
		z, positions := newPuzzle(roll, features{fanOut: true}), map[string]placement.Point{}
		for _, node := range z.nodes {
			positions[node] = placement.Point{time.Duration(roll(200)-100) * ms}
		}
		points, err := placer.Springs(z.steps, positions)
		if err != nil {
			t.Fatal(err)
		}
		forces := make([]float64, len(points))
		for i, s := range z.steps {
			for _, in := range s.Inputs {
				force := z.steps[in].Rate * (points[in][0] - points[i][0]).Seconds()
				forces[i], forces[in] = forces[i]+force, forces[in]-force
			}
		}
		for i, s := range z.steps {
			if s.Pin == "" && math.Abs(forces[i]) > 1e-5 || s.Pin != "" && points[i] != positions[s.Pin] {
				t.Fatalf("%s is at %v under a force of %v\n%+v", s.Name, points[i], forces[i], z)
			}
		}
	})
}
