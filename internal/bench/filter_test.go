package bench

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/lab"
	"github.com/weir-mesh/weir/internal/topology"
	"github.com/weir-mesh/weir/qos"
)

// BenchmarkFilterBytes sends small JSON readings over one link for ten seconds,
// to a subscriber that wants all, and then to one whose filter wants 2%. Bytes
// are those of both directions, with the link's own traffic, which weighs more
// the slower the sensor.
func BenchmarkFilterBytes(b *testing.B) {
	for _, perSecond := range []int{100, 1000} {
		b.Run(fmt.Sprint(perSecond, "-a-second"), func(b *testing.B) {
			for b.Loop() {
				allBytes, allEvents := filtered(b, perSecond, "")
				someBytes, someEvents := filtered(b, perSecond, "n % 50 == 0")
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(100*someEvents/allEvents, "events-%")
				b.ReportMetric(100*someBytes/allBytes, "bytes-%")
				b.ReportMetric(someBytes/sensorFor.Seconds(), "filtered-B/s")
				b.ReportMetric(allBytes/sensorFor.Seconds(), "unfiltered-B/s")
			}
		})
	}
}

const sensorFor = 10 * time.Second

func filtered(b *testing.B, perSecond int, where string) (bytes, events float64) {
	mesh := startLab(b, topology.Topology{
		Nodes: []string{"control", "field"},
		Links: []topology.Link{{A: "field", B: "control", Delay: 20 * time.Millisecond, BitsPerSecond: 10e6}},
	}, lab.Options{})
	sub := subscribe(b, mesh, qos.Requirement{Where: where})
	gauge := connect(b, mesh, "field")
	before := uplinkBytes(mesh, "field")

	ctx, cancel := context.WithTimeout(b.Context(), sensorFor)
	defer cancel()
	var publishing sync.WaitGroup
	publishing.Go(func() { runGauge(ctx, b, gauge, "/gauge", time.Second/time.Duration(perSecond), nil) })
	events = float64(len(receive(ctx, sub)))
	publishing.Wait()
	return uplinkBytes(mesh, "field") - before, events
}
