package bench

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/lab"
	"github.com/weir-mesh/weir/internal/load"
	"github.com/weir-mesh/weir/internal/topology"
)

// BenchmarkReroute sends 100 events a second from a by b to c in a ring of
// five. A link on that path goes silent for five seconds without closing, and
// then delivers what it held.
func BenchmarkReroute(b *testing.B) {
	for _, cut := range [][2]string{{"a", "b"}, {"b", "c"}} {
		b.Run(cut[0]+"-"+cut[1], func(b *testing.B) {
			for b.Loop() {
				reroute(b, cut[0], cut[1])
			}
		})
	}
}

func reroute(b *testing.B, from, to string) {
	mesh := startRing(b)
	flow := openFlow(b, mesh.Node("a").URL(), mesh.Node("c").URL(), load.Alarms("plant.tank.alarm", 100))
	link := mesh.Link(from, to)
	defer time.AfterFunc(2*time.Second, link.Stall).Stop()
	defer time.AfterFunc(7*time.Second, link.Resume).Stop()

	run := publish(b, 10*time.Second, flow)
	report := flow.Settled(b.Context(), run, time.Second)
	_, gap := flow.Arrivals(run)

	b.ReportMetric(0, "ns/op")
	reportMS(b, gap, "gap")
	b.ReportMetric(float64(report.Duplicates), "duplicates")
	b.ReportMetric(float64(report.Missing), "lost")
}

func startRing(b *testing.B) *lab.Lab {
	ring := topology.Topology{Nodes: []string{"a", "b", "c", "d", "e"}}
	for i, name := range ring.Nodes {
		ring.Links = append(ring.Links, topology.Link{A: name, B: ring.Nodes[(i+1)%len(ring.Nodes)], Delay: 10 * time.Millisecond})
	}
	mesh := startLab(b, ring, lab.Options{})
	ctx, cancel := context.WithTimeout(b.Context(), setupWait)
	defer cancel()
	if err := mesh.Await(ctx, "a", func(s api.Status) error {
		if path := lab.PathTo(s, "c"); !slices.Equal(path, []string{"a", "b", "c"}) {
			return fmt.Errorf("its path to c is %v", path)
		}
		return nil
	}); err != nil {
		b.Fatal(err)
	}
	return mesh
}
