package sim_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/mesh"
	"github.com/weir-mesh/weir/internal/sim"
)

// BenchmarkScale times the settling alone, and reports what the mean node holds and has sent.
func BenchmarkScale(b *testing.B) {
	for _, size := range []int{100, 1000} {
		for _, horizon := range []int{0, mesh.DefaultHorizon} {
			for _, percent := range []int{0, 10, 100} {
				b.Run(fmt.Sprintf("nodes=%d/horizon=%d/subscribers=%d%%", size, horizon, percent), func(b *testing.B) {
					for b.Loop() {
						measureScale(b, size, horizon, size*percent/100)
					}
				})
			}
		}
	}
}

func measureScale(b *testing.B, size, horizon, subscribers int) {
	m := sim.New(generated(b, "geo", size, 1), sim.Options{Seed: 1, Horizon: horizon})
	r, err := m.Run(b.Context(), sim.Plan{Subscribers: subscribers, Done: func(string) { b.StopTimer() }})
	check(b, err)
	check(b, r.Err())
	s := r.Summary
	b.ReportMetric(time.Duration(s.After).Seconds(), "simulated-s")
	b.ReportMetric(float64(s.Stretch.Mean), "stretch")
	for name, u := range map[string]sim.Usage{"map": s.Mean.Map, "overlay": s.Mean.Overlay, "subs": s.Mean.Subscriptions} {
		b.ReportMetric(float64(u.StateBytes), name+"-held-B")
		b.ReportMetric(float64(u.SentBytes), name+"-sent-B")
	}
	b.StartTimer()
}
