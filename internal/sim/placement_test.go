package sim_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/mesh"
	"github.com/weir-mesh/weir/internal/placer"
	"github.com/weir-mesh/weir/internal/placer/placertest"
	"github.com/weir-mesh/weir/internal/sim"
	"github.com/weir-mesh/weir/operators"
	"github.com/weir-mesh/weir/placement"
)

var (
	realMaps = []string{"abilene", "geant", "germany50", "large"}
	horizons = []int{mesh.DefaultHorizon, 0}
)

func TestQueriesArePlacedCloseToTheOptimum(t *testing.T) {
	for _, name := range realMaps {
		for _, horizon := range horizons {
			t.Run(fmt.Sprintf("%s/horizon=%d", name, horizon), func(t *testing.T) {
				long(t)
				placeRandom(t, name, horizon, 20)
			})
		}
	}
}

// BenchmarkPlacement reports how far the cost is over the optimum, in percent.
func BenchmarkPlacement(b *testing.B) {
	for _, name := range realMaps {
		for _, horizon := range horizons {
			b.Run(fmt.Sprintf("%s/horizon=%d", name, horizon), func(b *testing.B) {
				for b.Loop() {
					for method, ratios := range placeRandom(b, name, horizon, 200) {
						mean, p95 := placertest.Summary(ratios)
						b.ReportMetric(100*(mean-1), method+"-mean-%")
						b.ReportMetric(100*(p95-1), method+"-p95-%")
					}
				}
			})
		}
	}
}

// placeRandom gives each method's costs as multiples of the optimum, and fails if the mesh's own are too high.
func placeRandom(tb testing.TB, name string, horizon, count int) map[string][]float64 {
	layout := realMap(tb, name)
	m, judge := settled(tb, layout, sim.Options{Seed: 1, Horizon: horizon, Queries: true}), placertest.NewJudge(layout)
	positions, ratios := positionsOf(m), map[string][]float64{}
	for _, q := range placertest.Random(layout, count, 1) {
		text, err := json.Marshal(q)
		check(tb, err)
		shown, err := m.Place(tb.Context(), parsed(tb, text))
		check(tb, err)
		points, err := placer.Springs(q.Steps(), positions)
		check(tb, err)
		nodes := map[string][]string{}
		for i, o := range q.Operators {
			placed := shown.Operators[o.ID]
			if placed.State != api.QueryRunning || placed.Node != cmp.Or(o.Node, placed.Node) || len(placed.Parts) > 0 {
				tb.Fatalf("%s of %s does not run whole where it may: %+v", o.ID, text, placed)
			}
			nodes["weir"] = append(nodes["weir"], placed.Node)
			nodes["springs"] = append(nodes["springs"], cmp.Or(o.Node, nearestTo(points[i], positions)))
			nodes["sink"] = append(nodes["sink"], cmp.Or(o.Node, q.Sink()))
		}
		optimum := judge.Optimum(q)
		for method, on := range nodes {
			ratios[method] = append(ratios[method], placertest.Ratio(judge.Cost(q, on), optimum))
		}
	}
	if mean, p95 := placertest.Summary(ratios["weir"]); mean > 1.02 || p95 > 1.1 {
		tb.Errorf("the cost is %.4f of the optimum on average and %.4f at p95; want 1.02 and 1.1 at most", mean, p95)
	}
	return ratios
}

func parsed(t failer, text []byte) *operators.Query {
	t.Helper()
	queries, err := operators.Parse("query", bytes.NewReader(text))
	check(t, err)
	return queries[0]
}

func positionsOf(m *sim.Mesh) map[string]placement.Point {
	positions := map[string]placement.Point{}
	for _, n := range m.Nodes() {
		var p placement.Point
		for axis, ms := range n.PositionMS {
			p[axis] = time.Duration(float64(ms) * float64(time.Millisecond))
		}
		positions[n.Name] = p
	}
	return positions
}

func nearestTo(p placement.Point, positions map[string]placement.Point) string {
	return slices.MinFunc(slices.Sorted(maps.Keys(positions)), func(a, b string) int {
		return cmp.Compare(p.Distance(positions[a]), p.Distance(positions[b]))
	})
}
