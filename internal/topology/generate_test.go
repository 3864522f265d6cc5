package topology_test

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/topology"
)

func generate(t testing.TB, shape string, size int, seed uint64) topology.Topology {
	t.Helper()
	made, err := topology.Generate(shape, size, seed)
	if err != nil {
		t.Fatal(err)
	}
	return made
}

func TestGeneratedTopologiesAreConnectedAndReadBack(t *testing.T) {
	for _, shape := range topology.Shapes {
		for size := 2; size <= 50; size++ {
			made := generate(t, shape, size, uint64(size))
			for i := range size {
				if want := fmt.Sprint("n", i); made.Nodes[i] != want {
					t.Fatalf("%s of %d: got the node %s, want %s", shape, size, made.Nodes[i], want)
				}
			}
			if slices.Contains(made.LeastDelays(0), topology.Unreachable) {
				t.Errorf("%s of %d is not connected", shape, size)
			}
			var text bytes.Buffer
			if err := topology.Write(&text, made); err != nil {
				t.Fatal(err)
			}
			if got, err := topology.Read(&text); err != nil || !reflect.DeepEqual(got, made) {
				t.Fatalf("%s of %d: got %v, %v; want %v", shape, size, got, err, made)
			}
		}
	}
}

func TestRegularShapes(t *testing.T) {
	for shape, want := range map[string]string{
		"line": "n0-n1 n1-n2 n2-n3 n3-n4",
		"ring": "n0-n1 n1-n2 n2-n3 n0-n4 n3-n4",
		"star": "n0-n1 n0-n2 n0-n3 n0-n4",
		"grid": "n0-n1 n1-n2 n0-n3 n1-n4 n3-n4",
		"full": "n0-n1 n0-n2 n1-n2 n0-n3 n1-n3 n2-n3 n0-n4 n1-n4 n2-n4 n3-n4",
	} {
		var ends []string
		for _, l := range generate(t, shape, 5, 1).Links {
			ends = append(ends, l.A+"-"+l.B)
			if l.Delay < 2500*time.Microsecond || l.Delay > 3500*time.Microsecond {
				t.Errorf("%s: got a delay of %v, want 2.5 to 3.5 ms", shape, l.Delay)
			}
		}
		if got := strings.Join(ends, " "); got != want {
			t.Errorf("%s: got %s, want %s", shape, got, want)
		}
	}
}

func TestSeedDecidesTheTopology(t *testing.T) {
	for _, shape := range topology.Shapes {
		first := generate(t, shape, 60, 1)
		if !reflect.DeepEqual(first, generate(t, shape, 60, 1)) {
			t.Errorf("%s: one seed gave two topologies", shape)
		}
		if reflect.DeepEqual(first, generate(t, shape, 60, 2)) {
			t.Errorf("%s: two seeds gave one topology", shape)
		}
	}
}

func TestGeoIsAlikeAtEverySize(t *testing.T) {
	for _, size := range []int{100, 1000} {
		for seed := range uint64(5) {
			var delays []time.Duration
			for _, l := range generate(t, "geo", size, seed).Links {
				delays = append(delays, l.Delay)
			}
			slices.Sort(delays)
			degree, least, median := 2*float64(len(delays))/float64(size), delays[0], delays[len(delays)/2]
			if degree < 2.7 || degree > 3.3 || least < 100*time.Microsecond || median < 400*time.Microsecond || median > time.Millisecond {
				t.Errorf("%d nodes, seed %d: got the mean degree %.2f, and delays from %v with the median %v; want about 3, 0.1 ms and 0.4 to 1 ms",
					size, seed, degree, least, median)
			}
		}
	}
}

func TestFewNodesOfGeoAreCritical(t *testing.T) {
	const size, mostCritical = 200, 10
	for seed := range uint64(3) {
		made, critical := generate(t, "geo", size, seed), 0
		for i := range size {
			rest := topology.Topology{Nodes: slices.Delete(slices.Clone(made.Nodes), i, i+1), Links: made.Links}
			if slices.Contains(rest.LeastDelays(0), topology.Unreachable) {
				critical++
			}
		}
		if critical > mostCritical {
			t.Errorf("seed %d: got %d nodes whose loss splits the mesh, want at most %d", seed, critical, mostCritical)
		}
	}
}

func TestGenerateRefusals(t *testing.T) {
	for _, c := range []struct {
		shape string
		size  int
		want  string
	}{
		{"tree", 5, `"tree" is unknown; use one of line, ring, star, grid, full, geo`},
		{"line", 1, "from 2 to 16384"},
		{"geo", 16385, "from 2 to 16384"},
		{"full", -1, "from 2 to 1000"},
		{"full", 1001, "from 2 to 1000"},
	} {
		if _, err := topology.Generate(c.shape, c.size, 1); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s of %d: got %v, want %q", c.shape, c.size, err, c.want)
		}
	}
}

func BenchmarkGenerateGeo(b *testing.B) {
	for _, size := range []int{1000, 16384} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			for b.Loop() {
				generate(b, "geo", size, 1)
			}
		})
	}
}
