package mesh

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// gauge is a publisher on a node of its own.
type gauge struct {
	*site
	cable   *cable
	quality func() float64
	stopped bool
}

func steady(quality float64) func() float64 { return func() float64 { return quality } }

// gauges hangs g0, g1 and so on off a control room, by links with these delays.
func gauges(t failer, delays ...time.Duration) (w *world, control *site, all []*gauge) {
	w = newWorld(t, 1)
	control = w.add("control")
	for i, delay := range delays {
		s := w.add("g" + strconv.Itoa(i))
		all = append(all, &gauge{site: s, cable: w.join(s, control, delay), quality: steady(0.9)})
	}
	w.run(3 * time.Second)
	return w, control, all
}

func (w *world) read(d time.Duration, all []*gauge, offers ...string) {
	w.during(d, 100*ms, func() {
		for _, g := range all {
			if !g.stopped {
				g.send("level", `{"value":12.5}`, append([]string{"quality", fmt.Sprintf("%.3f", g.quality())}, offers...)...)
			}
		}
	})
}

// since lists the nodes whose events have come since a time, without repeats in a row, and the longest gap.
func (c *client) since(from time.Duration) (nodes string, gap time.Duration) {
	var names []string
	got := c.got()
	for i, d := range got {
		if d.at >= from {
			names = append(names, d.Via[0])
			gap = max(gap, d.at-got[max(i-1, 0)].at)
		}
	}
	return strings.Join(slices.Compact(names), " "), gap
}

func TestTheBestSourceWinsAndTheNextTakesOver(t *testing.T) {
	w, control, g := gauges(t, 5*ms, 30*ms, 15*ms)
	g[0].quality = steady(0.85)
	sub := control.require("level", "sources", "1")
	read := func(d time.Duration) { w.read(d, g, "period", "100ms") }
	read(time.Second)

	began := w.now
	bytes := func(g *gauge) int { return g.cable.ends[0].bytes + g.cable.ends[1].bytes }
	before := []int{bytes(g[0]), bytes(g[1]), bytes(g[2])}
	read(time.Minute)
	if nodes, _ := sub.since(began); nodes != "g2" {
		t.Fatalf("events came from %q", nodes)
	}
	sub.explains(t, "g0 standby app quality [g0 control]: its quality is 0.85, and that of //g2/level on node g2 is 0.9", "g1 standby net distance", "g2 delivering")
	for i := range 2 {
		if standby, winner := bytes(g[i])-before[i], bytes(g[2])-before[2]; standby > winner*15/100 {
			t.Errorf("a standby's link carried %d bytes, and the winner's %d", standby, winner)
		}
	}

	for _, step := range []struct {
		what   string
		change func()
		want   string
	}{
		{"the winner stops", func() { g[2].stopped = true }, "g1"},
		{"the next one's link goes silent", func() { g[1].cable.silent = true }, "g0"},
		{"the best comes back", func() { g[2].stopped = false }, "g2"},
		{"it gets much worse", func() { g[2].quality = steady(0.3) }, "g0"},
	} {
		began = w.now
		step.change()
		read(4 * time.Second)
		if nodes, gap := sub.since(began); !strings.HasSuffix(nodes, step.want) || len(nodes) > len("g0 g1") || gap > 400*ms {
			t.Errorf("after %s, events came from %q with a gap of %v; want %s", step.what, nodes, gap, step.want)
		}
	}
}

func TestTwoPlacesGoToTheTwoBest(t *testing.T) {
	w, control, g := gauges(t, ms, ms, ms, ms)
	for i, quality := range []float64{0.6, 0.9, 0.7, 0.8} {
		g[i].quality = steady(quality)
	}
	sub := control.require("level", "sources", "2")
	w.read(2*time.Second, g)
	sub.explains(t, "g0 standby app", "g1 delivering app", "g2 standby app", "g3 delivering app")
	// They promise no period, so their habit tells when one has stopped.
	g[1].stopped = true
	w.read(2*time.Second, g)
	sub.explains(t, "g0 standby app", "g1 rejected ps silent", "g2 delivering app", "g3 delivering app")
}

func TestSourcesEqualButForNoiseSwitchOnceAMinuteAtMost(t *testing.T) {
	for _, noise := range []float64{0.01, 0.1} {
		w, control, g := gauges(t, 20*ms, 20*ms)
		for _, g := range g {
			g.cable.jitter, g.quality = 10*ms, func() float64 { return 0.8 + noise*(2*w.rand.Float64()-1) }
		}
		sub := control.require("level", "sources", "1")
		w.read(5*time.Minute, g, "period", "100ms")
		if nodes, _ := sub.since(0); strings.Count(nodes, " ") > 5 {
			t.Errorf("with noise of %v, five minutes brought %q", noise, nodes)
		}
	}
}

func TestQualityIsMeasuredWhereNoneIsDeclared(t *testing.T) {
	w, control, g := gauges(t, ms, 30*ms)
	sub := control.require("level", "sources", "1")
	tick := 0
	w.during(20*time.Second, 100*ms, func() {
		if tick++; tick%3 != 0 { // the nearer one skips a third of its readings
			g[0].send("level", "1", "period", "100ms")
		}
		g[1].send("level", "1", "period", "100ms")
	})
	if nodes, _ := sub.since(w.now - 10*time.Second); nodes != "g1" {
		t.Errorf("events came from %q; why says\n%s", nodes, sub.why())
	}
}

func TestASlowStandbyStaysMuted(t *testing.T) {
	w, control, g := gauges(t, 5*ms, 5*ms)
	control.require("level", "sources", "1")
	w.during(6*time.Minute, time.Minute, func() {
		g[0].send("level", "1", "quality", "0.9", "period", "1m")
		g[1].send("level", "1", "quality", "0.5", "period", "1m")
	})
	if sent := g[1].status().Links[0].SentEvents; sent > 1 {
		t.Errorf("the standby sent %d of 6", sent)
	}
}
