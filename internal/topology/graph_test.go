package topology_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir-mesh/weir/internal/testenv"
	"github.com/weir-mesh/weir/internal/topology"
)

func TestMain(m *testing.M) { testenv.SeedProperties(); m.Run() }

func TestLeastDelaysAgreeWithFloydWarshall(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.IntRange(1, 12).Draw(t, "size")
		var mesh topology.Topology
		want := make([][]time.Duration, size)
		offer := func(a, b int, delay time.Duration) {
			if want[a][b] < 0 || delay < want[a][b] {
				want[a][b] = delay
			}
		}
		for a := range size {
			mesh.Nodes = append(mesh.Nodes, fmt.Sprint(a))
			want[a] = slices.Repeat([]time.Duration{-1}, size)
			want[a][a] = 0
			for b := range a {
				if delay := time.Duration(rapid.IntRange(-20, 20).Draw(t, "delay")); delay >= 0 {
					mesh.Links = append(mesh.Links, topology.Link{A: mesh.Nodes[a], B: mesh.Nodes[b], Delay: delay})
					want[a][b], want[b][a] = delay, delay
				}
			}
		}
		for via := range size {
			for a := range size {
				for b := range size {
					if want[a][via] >= 0 && want[via][b] >= 0 {
						offer(a, b, want[a][via]+want[via][b])
					}
				}
			}
		}
		graph := mesh.Graph()
		for from := range size {
			if once, again := mesh.LeastDelays(from), graph.LeastDelays(from); !slices.Equal(once, want[from]) || !slices.Equal(again, once) {
				t.Fatalf("from %d: got %v, and %v from a kept graph; want %v", from, once, again, want[from])
			}
		}
	})
}

func BenchmarkLeastDelays(b *testing.B) {
	mesh := generate(b, "geo", 1000, 1)
	run := func(name string, leastDelays func(int) []time.Duration) {
		b.Run(name, func(b *testing.B) {
			for i := 0; b.Loop(); i++ {
				leastDelays(i % len(mesh.Nodes))
			}
		})
	}
	run("topology", mesh.LeastDelays)
	run("graph", mesh.Graph().LeastDelays)
}
