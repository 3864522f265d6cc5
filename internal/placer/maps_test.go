package placer_test

import (
	"fmt"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/weir-mesh/weir/internal/placer"
	"github.com/weir-mesh/weir/internal/placer/placertest"
	"github.com/weir-mesh/weir/internal/testenv"
	"github.com/weir-mesh/weir/internal/topology"
)

func realMap(t *testing.T, name string) topology.Topology {
	t.Helper()
	f, err := os.Open(testenv.Shared(t, "topologies/"+name+".csv"))
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	top, err := topology.Read(f)
	if err != nil {
		t.Fatal(err)
	}
	return top
}

func TestTracedRoutesComeCloseToTheOptimumOnRealMaps(t *testing.T) {
	for _, name := range []string{"abilene", "geant", "germany50", "large"} {
		t.Run(name, func(t *testing.T) {
			top := realMap(t, name)
			links, judge := placertest.Links(top), placertest.NewJudge(top)
			whole := placer.NewGraph(links)
			var traced, atSink []float64
			for _, q := range placertest.Random(top, 300, 1) {
				steps, optimum := q.Steps(), judge.Optimum(q)
				if p := place(t, whole, steps, nil); math.Abs(p.Cost.Bytes-optimum) > 1e-4*optimum {
					t.Errorf("%s on the whole map: got the cost %v, want %v", q.Name, p.Cost.Bytes, optimum)
				}
				on := whole.Between(q.Terminals())
				known := slices.DeleteFunc(slices.Clone(links), func(l placer.Link) bool { return !slices.Contains(on, l.A) && !slices.Contains(on, l.B) })
				p := place(t, placer.NewGraph(known), steps, nil)
				sink, err := whole.CostAtSink(steps, q.Sink())
				if err != nil {
					t.Fatal(err)
				}
				traced = append(traced, placertest.Ratio(judge.Cost(q, p.Nodes), optimum))
				atSink = append(atSink, placertest.Ratio(sink.Bytes, optimum))
			}
			mean, p95 := placertest.Summary(traced)
			sinkMean, sinkP95 := placertest.Summary(atSink)
			t.Logf("traced: mean %.5f, p95 %.5f, worst %.3f; at the sink: mean %.2f, p95 %.2f", mean, p95, slices.Max(traced), sinkMean, sinkP95)
			if mean > 1.02 || p95 > 1.1 {
				t.Error("want a mean within 1.02 of the optimum, and a p95 within 1.1")
			}
		})
	}
}

func BenchmarkPlace(b *testing.B) {
	top, err := topology.Generate("geo", 200, 1)
	if err != nil {
		b.Fatal(err)
	}
	links, queries := placertest.Links(top), placertest.Random(top, 100, 1)
	six := queries[slices.IndexFunc(queries, func(q placertest.Query) bool { return len(q.Terminals()) == 7 })].Steps()
	local := slices.Clone(six)
	for i, s := range local {
		if s.Pin != "" {
			local[i].Pin = "n0"
		}
	}
	// Each query after the first also takes an operator of the one before.
	var large []placer.Step
	for _, q := range queries[:25] {
		offset := len(large)
		for i, s := range q.Steps() {
			s.Inputs = slices.Clone(s.Inputs)
			for j := range s.Inputs {
				s.Inputs[j] += offset
			}
			if offset > 0 && i == len(q.Operators)-2 {
				s.Inputs = append(s.Inputs, offset-3)
			}
			large = append(large, s)
		}
	}
	tight, full := map[string]placer.Room{}, map[string]placer.Room{}
	for _, node := range top.Nodes {
		tight[node], full[node] = placer.Room{Capacity: 2}, placer.Room{Load: 9, Capacity: 9}
	}
	run := func(name string, steps []placer.Step, rooms map[string]placer.Room) {
		b.Run(fmt.Sprintf("%s/%d steps", name, len(steps)), func(b *testing.B) {
			g := placer.NewGraph(links)
			for b.Loop() {
				place(b, g, steps, rooms)
			}
		})
	}
	run("one node", local, nil)
	run("six sources", six, nil)
	run("six sources, tight", six, tight)
	run("six sources, full", six, full)
	run("fan-out", large, nil)
	run("fan-out, tight", large, tight)
	run("fan-out, full", large, full)
	b.Run("six sources, new graph", func(b *testing.B) {
		for b.Loop() {
			place(b, placer.NewGraph(links), six, nil)
		}
	})
}

func place(tb testing.TB, g *placer.Graph, steps []placer.Step, rooms map[string]placer.Room) placer.Placement {
	tb.Helper()
	p, err := g.Place(steps, rooms)
	if err != nil {
		tb.Fatal(err)
	}
	return p
}
