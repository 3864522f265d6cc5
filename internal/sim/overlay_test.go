package sim_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/mesh"
	"github.com/weir-mesh/weir/internal/sim"
)

const wholeWithin = sim.Seconds(30 * time.Second)

func checkAccuracy(t *testing.T, s sim.Survey, stretch sim.Figure) {
	t.Helper()
	t.Logf("stretch %.3f, median error %.3f", s.Stretch.Mean, s.CoordinateError.Median)
	if s.Stretch.Mean < 1 || s.Stretch.Mean > stretch {
		t.Errorf("the mean stretch is %.3f, want 1 to %v", s.Stretch.Mean, stretch)
	}
	if s.CoordinateError.Median > 0.1 {
		t.Errorf("the coordinates' median error is %.3f, want 0.1 at most", s.CoordinateError.Median)
	}
}

func TestRealMapsDeliverEverythingByShortPaths(t *testing.T) {
	long(t)
	for _, name := range []string{"abilene", "geant", "germany50", "large"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			layout := realMap(t, name)
			s := surveyWhole(t, settled(t, layout, sim.Options{Seed: 1}))
			if n := len(layout.Nodes); s.Pairs.Tried != n*(n-1) {
				t.Errorf("%d pairs of %d nodes were tried, want all", s.Pairs.Tried, n)
			}
			checkAccuracy(t, s, 1.05)
		})
	}
}

func TestGeographicMapsDeliverEverythingByShortPaths(t *testing.T) {
	long(t)
	for seed, size := range []int{20, 50, 80} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			t.Parallel()
			m := settled(t, generated(t, "geo", size, uint64(seed)), sim.Options{Seed: uint64(seed)})
			checkAccuracy(t, surveyWhole(t, m), 1.1)
		})
	}
}

func TestRegularShapesDeliverEverything(t *testing.T) {
	long(t)
	for _, shape := range []string{"line", "ring", "star", "grid", "full"} {
		for _, size := range []int{2, 3, 4, 25} {
			t.Run(fmt.Sprint(shape, size), func(t *testing.T) {
				t.Parallel()
				surveyWhole(t, settled(t, generated(t, shape, size, 1), sim.Options{Seed: 1}))
			})
		}
		for _, delay := range []time.Duration{0, 5 * time.Millisecond} {
			t.Run(fmt.Sprintf("%s with every delay %v", shape, delay), func(t *testing.T) {
				t.Parallel()
				layout := generated(t, shape, 9, 1)
				for i := range layout.Links {
					layout.Links[i].Delay = delay
				}
				surveyWhole(t, settled(t, layout, sim.Options{Seed: 1}))
			})
		}
	}
}

func TestThinLinksSettle(t *testing.T) {
	long(t)
	for _, bitsPerSecond := range []int64{9600, 19_200, 64_000, 256_000} {
		t.Run(fmt.Sprint(bitsPerSecond), func(t *testing.T) {
			t.Parallel()
			layout := generated(t, "geo", 30, 1)
			for i := range layout.Links {
				layout.Links[i].BitsPerSecond = bitsPerSecond
			}
			surveyWhole(t, settled(t, layout, sim.Options{Seed: 1, Horizon: mesh.DefaultHorizon, Timeout: 3 * time.Minute}))
		})
	}
}

func checkRecoveries(t failer, o sim.Outcome) {
	t.Helper()
	for _, r := range o.Recoveries {
		if watchedEnough := !r.Interrupted || r.Watched >= wholeWithin; watchedEnough && (!r.Whole || r.WholeAfter > wholeWithin) {
			t.Fatalf("delivery is not whole within %v: %+v", wholeWithin, r)
		}
	}
	if o.LongestPath >= event.MaxHops {
		t.Fatalf("a message crossed %d links: only the limit on hops ended its loop", o.LongestPath)
	}
}

func TestDeliveryIsWholeAgainWithinThirtySeconds(t *testing.T) {
	long(t)
	for name, text := range map[string]string{
		"a fifth crash":    "0s crash 20%",
		"split, then heal": "0s partition 50%\n35s heal",
		"split for long":   "0s partition 30%\n2m heal",
	} {
		for _, horizon := range []int{0, mesh.DefaultHorizon} {
			t.Run(fmt.Sprintf("%s, horizon %d", name, horizon), func(t *testing.T) {
				t.Parallel()
				m, outcome := play(t, generated(t, "geo", 50, 2), sim.Options{Seed: 2, Horizon: horizon}, text)
				checkRecoveries(t, outcome)
				surveyWhole(t, m)
			})
		}
		t.Run(name+", germany50", func(t *testing.T) {
			t.Parallel()
			m, outcome := play(t, realMap(t, "germany50"), sim.Options{Seed: 3}, text)
			checkRecoveries(t, outcome)
			surveyWhole(t, m)
		})
	}
}

func TestIdleLinksAreCheap(t *testing.T) {
	long(t)
	for probe, most := range map[time.Duration]sim.Figure{mesh.DefaultProbe: 1000, time.Minute: 100} {
		t.Run(probe.String(), func(t *testing.T) {
			t.Parallel()
			m := settled(t, generated(t, "geo", 50, 1), sim.Options{Seed: 1, Horizon: mesh.DefaultHorizon, Probe: probe})
			idle, err := m.Idle(t.Context(), 11*time.Minute)
			check(t, err)
			t.Logf("%+v", idle)
			if probe == mesh.DefaultProbe && idle.OverlayBPS == 0 { // renewals thin out with the probes
				t.Error("no soft state was renewed, so the time measured is too short")
			}
			if r := idle.Busiest[0]; r.BPS > most || r.BPS < idle.MeanBPS || idle.MeanBPS == 0 {
				t.Errorf("the busiest link is %+v and the mean %v, want %v bit/s at most", r, idle.MeanBPS, most)
			}
		})
	}
}
