package placement

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/topology"
)

func TestDegenerateMeshesSettleIntoTheDelaunayGraph(t *testing.T) {
	const delay = 5 * time.Millisecond
	meshes := map[string]topology.Topology{
		"line":            shape(40, delay, line),
		"ring":            shape(40, delay, ring(40)),
		"star":            shape(20, delay, hub),
		"star of 200":     shape(201, delay, hub),
		"grid":            shape(49, delay, grid(7)),
		"full":            shape(24, delay, complete),
		"zero-delay line": shape(20, 0, line),
		"zero-delay full": shape(20, 0, complete),
		"slow ring":       shape(8, 600*time.Millisecond, ring(8)),
	}
	for size := 1; size <= 5; size++ {
		meshes[fmt.Sprint("line of ", size)] = shape(size, delay, line)
		meshes[fmt.Sprint("full of ", size)] = shape(size, delay, complete)
	}
	for name, top := range meshes {
		t.Run(name, func(t *testing.T) {
			w := settledWorld(t, top, 1)
			w.check()
		})
	}
}

func TestBusyLinksLoseNothingThatCounts(t *testing.T) {
	for seed := range uint64(3) {
		w := newWorld(t, seed)
		w.stall, w.refresh = time.Second, 20*time.Second
		w.build(renamed(geo(t, 30, seed), seed))
		w.settle(5 * time.Minute)
		w.check()
		for name, h := range w.hosts {
			if h.dropped[outOfStep] > 0 {
				t.Errorf("seed %d: a digest did not match the labels that %s had been sent", seed, name)
			}
		}
		w.crashAFifth()
		w.settle(5 * time.Minute)
		w.check()
	}
}

func TestRealMapsAreRoutedNearTheLeastDelay(t *testing.T) {
	for _, name := range realMaps {
		t.Run(name, func(t *testing.T) {
			w := settledWorld(t, realMap(t, name), 5)
			w.checkAccuracy(1.05)
			w.check()
		})
	}
}

func (w *world) checkAccuracy(maxStretch float64) {
	w.t.Helper()
	if stretch, err := w.accuracy(1); stretch > maxStretch || err > 0.1 {
		w.t.Fatalf("stretch is %.3f and the median error %.3f, want at most %v and 0.1", stretch, err, maxStretch)
	}
}

func TestOneSeedSendsTheSameBytes(t *testing.T) {
	run := func() uint32 {
		w := settledWorld(t, geo(t, 40, 1), 1)
		w.crashAFifth()
		w.settle(time.Minute)
		return w.checksum
	}
	if first, second := run(), run(); first != second {
		t.Errorf("the checksums of two runs are %x and %x", first, second)
	}
}

// idleBitsPerSecond is the rate on the busiest link, over a day.
func idleBitsPerSecond(t testing.TB, refresh time.Duration) float64 {
	const day = 24 * time.Hour
	w := newWorld(t, 1)
	w.refresh = refresh
	w.build(realMap(t, "germany50"))
	w.settle(time.Minute)
	before := w.parts()[0]
	w.clearCounts()
	w.run(day)
	w.settle(time.Minute)
	w.checkNothingLeaked()
	if after := w.parts()[0]; !slices.Equal(after, before) {
		t.Errorf("idle nodes moved from\n%v to\n%v", before, after)
	}
	most := 0
	for _, h := range w.hosts {
		for _, c := range h.wires {
			most = max(most, c.bytes)
		}
	}
	return float64(8*most) / day.Seconds()
}

func TestIdleLinksAreNearlySilent(t *testing.T) {
	for refresh, limit := range map[time.Duration]float64{10 * time.Minute: 400, 2 * time.Hour: 35} {
		if got := idleBitsPerSecond(t, refresh); got > limit {
			t.Errorf("with a refresh of %v a link carries %.1f bit/s, want at most %v", refresh, got, limit)
		}
	}
}

func TestCostlyLinkIsUsedOnlyWithoutAnotherWay(t *testing.T) {
	w := newWorld(t, 1)
	w.build(shape(6, 10*time.Millisecond, line))
	w.connect("n0", "n5", time.Millisecond, true)
	for _, want := range []time.Duration{50 * time.Millisecond, time.Millisecond} {
		w.settle(time.Minute)
		if end, delay, _ := w.follow("n0", w.site("n5")); end != "n5" || delay != want {
			t.Errorf("a message reached %q after %v, want n5 after %v", end, delay, want)
		}
		w.cut("n2", "n3", 0)
	}
}

func TestPathsLeaveALinkThatSlows(t *testing.T) {
	w := settledWorld(t, shape(8, 5*time.Millisecond, ring(8)), 0)
	w.connect("n1-0", "n2-0", time.Second, false)
	w.settle(time.Minute)
	if _, delay, _ := w.follow("n0-0", w.site("n3-0")); delay >= time.Second {
		t.Errorf("a message took %v, by the slow link", delay)
	}
	w.run(time.Hour + time.Minute)
	if _, delay, _ := w.follow("n0-0", w.site("n3-0")); delay != 25*time.Millisecond {
		t.Errorf("after the next round of coordinates a message took %v, want 25ms", delay)
	}
}

func TestKnownNodeIsReachedFromAStalePosition(t *testing.T) {
	w := settledWorld(t, shape(8, 5*time.Millisecond, line), 0)
	if end, _, _ := w.follow("n3-0", Site{"n5-0", w.site("n0-0").Position}); end != "n5-0" {
		t.Errorf("a message for n5-0 ended at %q", end)
	}
}

func TestStateThatIsNotRenewedExpires(t *testing.T) {
	w := settledWorld(t, shape(3, time.Millisecond, line), 0)
	w.hosts["n2-0"].wires["n1-0"].cut = true
	w.hosts["n1-0"].wires["n2-0"].cut = true
	w.run((missedRenewals + 2) * defaultRefresh)
	if got := w.hosts["n0-0"].Status().Neighbours; len(got) != 1 || got[0].Name != "n1-0" {
		t.Errorf("the neighbours are %v, want n1-0 alone", got)
	}
}

func TestRenewalMendsLostState(t *testing.T) {
	w := settledWorld(t, shape(5, time.Millisecond, line), 0)
	h := w.hosts["n2-0"]
	h.close(w.now, byLabel(h.links["n1-0"].in)[0])
	h.flush()
	w.run(defaultRefresh + time.Minute)
	if h.dropped[outOfStep] != 1 {
		t.Fatalf("dropped %v, want one renewal out of step", h.Status().Dropped)
	}
	h.dropped[outOfStep] = 0
	w.check()
}

func TestEndsOfALinkMayDifferInRefresh(t *testing.T) {
	w := settledWorld(t, shape(3, time.Millisecond, line), 0)
	h := w.hosts["n0-0"]
	for _, refresh := range []time.Duration{6 * time.Hour, time.Second, 0} {
		w.call(w.now, h, func() { h.SetLink(w.now, Link{Peer: "n1-0", Delay: time.Millisecond, Refresh: refresh}) })
		w.run(17 * time.Hour)
		w.settle(time.Minute)
		w.check()
	}
}

func TestSearchEndsOnceWhateverHappens(t *testing.T) {
	w := settledWorld(t, shape(6, time.Millisecond, line), 0)
	h, far := w.hosts["n0-0"], w.site("n5-0").Position
	search := func(k int) (found []Site, err error) {
		calls := 0
		h.Nearest(w.now, far, k, func(s []Site, e error) { found, err, calls = s, e, calls+1 })
		w.arm(h)
		if w.run(time.Minute); calls != 1 {
			t.Fatalf("a search for %d ended %d times", k, calls)
		}
		return found, err
	}
	for _, k := range []int{-1, 0, maxNearest + 1} {
		if _, err := search(k); err == nil {
			t.Errorf("a search for %d nodes did not fail", k)
		}
	}
	w.crash("n5-0", silentFor)
	if found, err := search(1); err != nil || found[0].Name != "n4-0" {
		t.Errorf("after a crash it found %v, %v; want n4-0", found, err)
	}
	h.wires["n1-0"].cut = true
	if _, err := search(1); !errors.Is(err, errNoAnswer) {
		t.Errorf("over a silent link it gave %v, want %v", err, errNoAnswer)
	}
}
