package bench

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/lab"
	"github.com/weir-mesh/weir/internal/topology"
	"github.com/weir-mesh/weir/qos"
)

const gaugePeriod = 100 * time.Millisecond

// BenchmarkFailover has three gauges, each on a node of its own, send a small
// reading every 100 ms to a subscriber that wants the best one. It compares the
// bytes on their links, in both directions and with the links' own traffic,
// and then stops the winner.
func BenchmarkFailover(b *testing.B) {
	for b.Loop() {
		failover(b)
	}
}

func failover(b *testing.B) {
	gauges := []struct {
		node, quality string
		delay         time.Duration
	}{{"winner", "0.9", 10 * time.Millisecond}, {"farther", "0.9", 30 * time.Millisecond}, {"worse", "0.6", 5 * time.Millisecond}}
	star := topology.Topology{Nodes: []string{"control"}}
	for _, g := range gauges {
		star.Nodes = append(star.Nodes, g.node)
		star.Links = append(star.Links, topology.Link{A: g.node, B: "control", Delay: g.delay})
	}
	mesh := startLab(b, star, lab.Options{})
	sub := subscribe(b, mesh, qos.Requirement{Sources: 1})
	receiveFor := func(d time.Duration) []arrival {
		ctx, cancel := context.WithTimeout(b.Context(), d)
		defer cancel()
		return receive(ctx, sub)
	}

	var publishing sync.WaitGroup
	defer publishing.Wait()
	stop := map[string]context.CancelFunc{}
	for _, g := range gauges {
		ctx, cancel := context.WithCancel(b.Context())
		defer cancel()
		stop[g.node] = cancel
		c, offer := connect(b, mesh, g.node), map[string]string{"quality": g.quality, "period": gaugePeriod.String()}
		publishing.Go(func() { runGauge(ctx, b, c, "/"+g.node, gaugePeriod, offer) })
	}
	receiveFor(5 * time.Second)

	bytes := map[string]float64{}
	for _, g := range gauges {
		bytes[g.node] = -uplinkBytes(mesh, g.node)
	}
	steady := receiveFor(sensorFor)
	for _, g := range gauges {
		bytes[g.node] += uplinkBytes(mesh, g.node)
	}
	if len(steady) == 0 || slices.ContainsFunc(steady, func(a arrival) bool { return a.node != "winner" }) {
		b.Fatalf("got %v, want only the winner's events", steady)
	}

	stop["winner"]()
	after := slices.Concat(steady[len(steady)-1:], receiveFor(3*time.Second))
	if last := after[len(after)-1]; last.node != "farther" {
		b.Fatalf("the last event is from %s, want farther to have taken over", last.node)
	}
	var gap time.Duration
	for i, a := range after[1:] {
		gap = max(gap, a.at.Sub(after[i].at))
	}

	standby := max(bytes["farther"], bytes["worse"])
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(100*standby/bytes["winner"], "standby-bytes-%")
	b.ReportMetric(standby/sensorFor.Seconds(), "standby-B/s")
	b.ReportMetric(bytes["winner"]/sensorFor.Seconds(), "winner-B/s")
	reportMS(b, gap, "gap")
}
