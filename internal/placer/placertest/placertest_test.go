package placertest_test

import (
	"encoding/json"
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/weir-mesh/weir/internal/placer/placertest"
	"github.com/weir-mesh/weir/internal/topology"
)

func geo(t *testing.T, size int) topology.Topology {
	t.Helper()
	top, err := topology.Generate("geo", size, 1)
	if err != nil {
		t.Fatal(err)
	}
	return top
}

func TestQueriesAreSeededTreesOfTwoToSixSources(t *testing.T) {
	top := geo(t, 20)
	queries := placertest.Random(top, 200, 1)
	if !reflect.DeepEqual(queries[:5], placertest.Random(top, 5, 1)) || reflect.DeepEqual(queries[:5], placertest.Random(top, 5, 2)) {
		t.Error("the seed does not decide the queries")
	}
	var sizes []int
	for _, q := range queries {
		sources, takers := 0, make([]int, len(q.Operators))
		for i, o := range q.Operators {
			if o.Type == placertest.Source {
				sources++
			}
			if (o.Node != "") != (o.Type == placertest.Source || o.Type == placertest.Sink) || (o.Rate >= 1) == (o.Type == placertest.Sink) {
				t.Fatalf("%s has the wrong pin or rate: %+v", q.Name, o)
			}
			for _, in := range o.Inputs {
				if takers[in]++; in >= i {
					t.Fatalf("%s: %s comes before its input", q.Name, o.ID)
				}
			}
		}
		if slices.ContainsFunc(takers[:len(takers)-1], func(n int) bool { return n != 1 }) {
			t.Fatalf("%s is no tree: its operators have %v takers", q.Name, takers)
		}
		sizes = append(sizes, sources)
	}
	slices.Sort(sizes)
	if got, want := slices.Compact(sizes), []int{2, 3, 4, 5, 6}; !slices.Equal(got, want) {
		t.Errorf("got queries of %v sources, want %v", got, want)
	}
}

func TestOptimumIsTheLeastOfAllPlacements(t *testing.T) {
	top := geo(t, 4)
	judge := placertest.NewJudge(top)
	for _, q := range placertest.Random(top, 60, 1) {
		if len(q.Operators) > 10 {
			continue
		}
		var least func(nodes []string) float64
		least = func(nodes []string) float64 {
			if len(nodes) == len(q.Operators) {
				return judge.Cost(q, nodes)
			}
			best := math.Inf(1)
			for _, node := range top.Nodes {
				if pin := q.Operators[len(nodes)].Node; pin == "" || pin == node {
					best = min(best, least(append(nodes, node)))
				}
			}
			return best
		}
		if got, want := judge.Optimum(q), least(nil); math.Abs(got-want) > 1e-9*want {
			t.Errorf("%s: got %v, want %v", q.Name, got, want)
		}
	}
}

func TestJSONIsTheQueryFormat(t *testing.T) {
	got, err := json.Marshal(placertest.Query{Name: "q", Operators: []placertest.Operator{
		{ID: "a", Type: placertest.Source, Node: "x", Rate: 100},
		{ID: "b", Type: placertest.Source, Node: "y", Rate: 50},
		{ID: "c", Type: placertest.Union, Inputs: []int{0, 1}, Rate: 150},
		{ID: "d", Type: placertest.Sink, Inputs: []int{2}, Node: "z"},
	}})
	const want = `{"name":"q","operators":{"a":{"type":"source","subject":"q.a","node":"x","rate":100},` +
		`"b":{"type":"source","subject":"q.b","node":"y","rate":50},"c":{"type":"union","in":["a","b"],"rate":150},` +
		`"d":{"type":"sink","in":"c","subject":"q.d","node":"z"}}}`
	if err != nil || string(got) != want {
		t.Errorf("got %s, %v\nwant %s", got, err, want)
	}
}
