package placement

import (
	"fmt"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/topology"
)

// Each iteration takes another seed, and the worst figure is reported.
type worst map[string]float64

func (w worst) note(unit string, value float64) { w[unit] = max(w[unit], value) }

func (w worst) report(b *testing.B) {
	for unit, value := range w {
		b.ReportMetric(value, unit)
	}
}

func eachMesh(b *testing.B, measure func(b *testing.B, top topology.Topology, seed uint64, figures worst)) {
	run := func(name string, mesh func(b *testing.B, seed uint64) topology.Topology) {
		b.Run(name, func(b *testing.B) {
			figures := worst{}
			for seed := uint64(0); b.Loop(); seed++ {
				measure(b, mesh(b, seed), seed, figures)
			}
			figures.report(b)
		})
	}
	for _, name := range realMaps {
		run(name, func(b *testing.B, _ uint64) topology.Topology { return realMap(b, name) })
	}
	for _, size := range []int{100, 1000} {
		run(fmt.Sprint("geo", size), func(b *testing.B, seed uint64) topology.Topology { return geo(b, size, seed) })
	}
}

func BenchmarkSettle(b *testing.B) {
	eachMesh(b, func(b *testing.B, top topology.Topology, seed uint64, figures worst) {
		w := settledWorld(b, top, seed)
		b.StopTimer()
		defer b.StartTimer()
		size := len(w.hosts)
		figures.note("simulated-s", w.now.Seconds())
		figures.note("sent-B/node", float64(w.bytes/size))
		figures.note("messages/node", float64(w.messages/size))
		figures.note("state-B/node", w.meanStateBytes())
		stretch, err := w.accuracy(1 + size/200)
		figures.note("stretch", stretch)
		figures.note("median-error", err)
		w.check()
	})
}

func BenchmarkCrashAFifth(b *testing.B) {
	eachMesh(b, func(b *testing.B, top topology.Topology, seed uint64, figures worst) {
		w := settledWorld(b, top, seed)
		w.crashAFifth()
		figures.note("simulated-s", w.settle(time.Minute).Seconds())
		w.check()
	})
}

func BenchmarkHealASplit(b *testing.B) {
	eachMesh(b, func(b *testing.B, top topology.Topology, seed uint64, figures worst) {
		w := settledWorld(b, top, seed)
		cut := w.split()
		figures.note("split-simulated-s", w.settle(time.Minute).Seconds())
		w.build(topology.Topology{Links: cut})
		figures.note("heal-simulated-s", w.settle(time.Minute).Seconds())
		w.check()
	})
}

func BenchmarkGrow(b *testing.B) {
	figures := worst{}
	for seed := uint64(0); b.Loop(); seed++ {
		w := newWorld(b, seed)
		w.grow(renamed(realMap(b, "germany50"), seed))
		stretch, err := w.accuracy(1)
		figures.note("stretch", stretch)
		figures.note("median-error", err)
	}
	figures.report(b)
}

func BenchmarkIdle(b *testing.B) {
	figures := worst{}
	for b.Loop() {
		figures.note("bit/s-at-10m", idleBitsPerSecond(b, 10*time.Minute))
		figures.note("bit/s-at-2h", idleBitsPerSecond(b, 2*time.Hour))
	}
	figures.report(b)
}
