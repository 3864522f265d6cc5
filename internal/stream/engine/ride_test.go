package engine

import (
	"fmt"
	"testing"
	"time"
)

// newPairing has a join of the readings of a site that pass a filter with those of the home.
func newPairing(t *testing.T, qos string) (w *world, home, site *node) {
	w = newWorld(t, 1, "home", "site")
	home, site = w.node("home"), w.node("site")
	home.submit(fmt.Sprintf(`name: q
qos: {%s}
operators:
  far:   {type: source, subject: far, node: site}
  high:  {type: filter, in: far, where: value > 0, node: site}
  near:  {type: source, subject: near, node: home}
  pair:  {type: join, in: [high, near], within: 500ms, node: home}
  total: {type: aggregate, in: pair, fn: count, node: home}
  out:   {type: sink, in: total, subject: out}
`, qos))
	w.run(time.Minute)
	return w, home, site
}

func TestWhatHoldsUpNoResultWaitsForARide(t *testing.T) {
	w, home, site := newPairing(t, "priority: 1")
	silentFor := func(n *node, d time.Duration, what string) {
		t.Helper()
		before := n.heard
		if w.run(d); n.heard != before {
			t.Fatalf("%s has not waited", what)
		}
	}
	site.send("far", 0)
	silentFor(home, 2*time.Second, "a lone mark")

	home.send("near", 1)
	site.send("far", 1)
	w.run(100 * ms)
	w.countsTo("out", 1)
	silentFor(site, rideWithin/2, "an acknowledgement")
	if w.run(rideWithin); site.Status().BufferedBytes != 0 {
		t.Errorf("the site still holds %d bytes", site.Status().BufferedBytes)
	}
}

func TestALostFrameIsSentAgainSoonIfItIsUrgent(t *testing.T) {
	for qos, within := range map[string]time.Duration{"priority: 9": firstProbe, "priority: 1": firstProbe + rideWithin} {
		w, home, site := newPairing(t, qos)
		home.send("near", 1)
		site.send("far", 1)
		w.loss = 1
		w.run(100 * ms)
		w.loss = 0
		w.run(within + 100*ms)
		w.countsTo("out", 1)
	}
}

func TestALateAcknowledgementRepeatsNoResultAfterARestart(t *testing.T) {
	w, home, site := newPairing(t, "priority: 1")
	home.send("near", 1)
	site.send("far", 1)
	w.run(2 * time.Second)
	home.start()
	w.run(time.Minute)
	w.countsTo("out", 1)
}

func TestChanceInWhatPassesAFilterIsNoNews(t *testing.T) {
	w, home, site := newPairing(t, "priority: 1")
	in, reports, told := home.queries["q"].instances[""], 0, 0.0
	for range 360 {
		site.send("far", float64(w.rand.IntN(2)))
		if w.run(10 * time.Second); in.rates["high"] != told {
			reports, told = reports+1, in.rates["high"]
		}
	}
	if reports == 0 || reports > 3 {
		t.Errorf("the home has been told %d rates in an hour, want 1 to 3", reports)
	}
}
