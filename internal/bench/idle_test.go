package bench

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/weir-mesh/weir/broker"
	"github.com/weir-mesh/weir/internal/lab"
	"github.com/weir-mesh/weir/internal/mesh"
	"github.com/weir-mesh/weir/internal/testmesh"
)

// settleFor lets the positions and the overlay come to rest before a mesh counts as idle.
const settleFor = 2 * time.Minute

// BenchmarkIdleLinks reports what each direction of a link carries in a mesh of 50 with no
// clients. It counts TCP's payload, not its headers. WEIR_IDLE is how long it counts for.
func BenchmarkIdleLinks(b *testing.B) {
	idleFor := 3 * time.Minute
	if text, ok := os.LookupEnv("WEIR_IDLE"); ok {
		var err error
		if idleFor, err = time.ParseDuration(text); err != nil || idleFor <= 0 {
			b.Fatalf("WEIR_IDLE is %q; give a duration such as 20m", text)
		}
	}
	germany := testmesh.SharedTopology(b, "germany50")
	for _, probe := range []time.Duration{mesh.DefaultProbe, time.Minute} {
		for _, horizon := range []int{mesh.DefaultHorizon, 0} {
			b.Run(fmt.Sprintf("probe=%.0fs/horizon=%d", probe.Seconds(), horizon), func(b *testing.B) {
				nodes := startLab(b, germany, lab.Options{Configure: func(c *broker.Config) { c.Probe, c.Horizon = probe, &horizon }})
				carried := func() (bytes []int64) {
					for _, l := range germany.Links {
						bytes = append(bytes, nodes.Carried(l.A, l.B), nodes.Carried(l.B, l.A))
					}
					return bytes
				}
				time.Sleep(settleFor)
				before := carried()
				time.Sleep(idleFor)
				var rates []float64
				var sum float64
				for i, after := range carried() {
					rates = append(rates, 8*float64(after-before[i])/idleFor.Seconds())
					sum += rates[i]
				}
				b.ReportMetric(slices.Max(rates), "busiest-bit/s")
				b.ReportMetric(sum/float64(len(rates)), "mean-bit/s")
			})
		}
	}
}
