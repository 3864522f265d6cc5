package mesh

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// diamond has a fast, thin side and a slow, wide one from its first site to its last.
func diamond(t failer, costs map[string]int64) (w *world, from, to *site, fast, slow [2]*cable) {
	w = newWorld(t, 1)
	from, to = w.add("from"), w.add("to")
	from.config.LinkCosts = costs
	thin, wide := w.add("thin"), w.add("wide")
	fast = [2]*cable{w.join(from, thin, 5*ms), w.join(thin, to, 5*ms)}
	slow = [2]*cable{w.join(from, wide, 40*ms), w.join(wide, to, 40*ms)}
	fast[0].bitsPerSecond, fast[1].bitsPerSecond, slow[0].bitsPerSecond, slow[1].bitsPerSecond = 20e6, 1e6, 20e6, 20e6
	w.run(3 * time.Second)
	return w, from, to, fast, slow
}

// relays lists the relay of each event.
func (c *client) relays() string {
	var names []string
	for _, d := range c.got() {
		names = append(names, d.Via[len(d.Via)-1])
	}
	return strings.Join(names, " ")
}

func TestEachRequirementTakesThePathThatKeepsIt(t *testing.T) {
	w, from, to, fast, _ := diamond(t, nil)
	quick, broad := to.require("x", "max-latency", "30ms"), to.require("x", "min-bandwidth", "5Mbit")
	both, huge := to.require("x", "max-latency", "30ms", "min-bandwidth", "5Mbit"), to.require("x", "min-bandwidth", "100Mbit")
	publish := from.counting("x")
	w.during(30*ms, 10*ms, publish)
	w.run(time.Second)
	if quick.relays() != "thin thin thin" || broad.relays() != "wide wide wide" || len(both.got())+len(huge.got()) != 0 {
		t.Fatalf("they came by %q, %q, %q and %q", quick.relays(), broad.relays(), both.relays(), huge.relays())
	}
	both.explains(t, "from rejected ps max-latency [from wide to]: the path's latency is 8", "but max-latency is 30ms")
	huge.explains(t, "from rejected ps min-bandwidth [from wide to]: the path's bandwidth is ", "but min-bandwidth is 100 Mbit/s")

	fast[1].bitsPerSecond = 20e6
	w.during(15*time.Second, 100*ms, publish)
	both.explains(t, "from delivering ps  [from thin to]")
	if got := both.relays(); !strings.HasSuffix(got, "thin thin") || strings.Contains(got, "wide") {
		t.Errorf("once the fast side was wide, events came by %q", got)
	}
}

func TestMeasuringALinkAgainDoesNotMakeItsEventsLate(t *testing.T) {
	w, from, to, _, _ := diamond(t, nil)
	to.require("x", "max-latency", "30ms", "min-bandwidth", "5Mbit")
	to.require("x", "min-bandwidth", "50Mbit")
	quick := to.require("x", "max-latency", "40ms")
	w.during(20*time.Second, 20*ms, from.counting("x"))
	w.run(time.Second)
	if got := len(quick.got()); got != 1000 {
		t.Errorf("%d of 1,000 events came; why says %s", got, quick.why())
	}
}

func TestTheVerdictFollowsALinkThatGetsSlower(t *testing.T) {
	w, from, to, fast, _ := diamond(t, nil)
	sub := to.require("x", "max-latency", "100ms")
	publish := from.counting("x")
	w.during(time.Second, 100*ms, publish)
	fast[1].delay = 200 * ms
	w.during(5*time.Second, 100*ms, publish)
	if got := sub.relays(); !strings.HasSuffix(got, "wide wide") || !sub.wasAdvised("max-latency") {
		t.Errorf("events came by %q, with the advice %v", got, sub.advised)
	}
	for _, d := range sub.got() {
		if took := d.at - time.Unix(0, d.UnixNano).Sub(epoch); took > 100*ms {
			t.Errorf("an event took %v", took)
		}
	}
}

func TestACostlyLinkIsUsedOnlyWhenNothingElseWillDo(t *testing.T) {
	w, from, to, _, slow := diamond(t, map[string]int64{"thin": 10})
	anyhow, patient, urgent := to.require("x"), to.require("x", "max-latency", "1s"), to.require("x", "warn-latency", "20ms")
	from.send("x", "")
	w.run(time.Second)
	from.send("x", "", "maxlatency", "50ms")
	w.run(time.Second)
	slow[1].silent = true
	from.send("x", "")
	w.run(3 * time.Second)
	from.send("x", "")
	w.run(time.Second)
	// The third waited a second for the silent link, which is past one bound.
	if anyhow.relays() != "wide thin thin thin" || patient.relays() != "wide thin thin" || urgent.relays() != "thin thin thin thin" {
		t.Errorf("they came by %q, %q and %q", anyhow.relays(), patient.relays(), urgent.relays())
	}
}

func TestPathsEqualButForNoiseSwitchOnceAMinuteAtMost(t *testing.T) {
	w, from, to, fast, slow := diamond(t, nil)
	sub := to.require("x")
	fast[1].bitsPerSecond = 0
	fast[0].delay, fast[1].delay = 40*ms, 40*ms
	w.run(time.Minute)
	publish := from.counting("x")
	for range 100 {
		for _, c := range slices.Concat(fast[:], slow[:]) {
			c.delay, c.jitter = time.Duration(32+w.rand.IntN(16))*ms, 5*ms
		}
		w.during(3*time.Second, 100*ms, publish)
	}
	got, switchedAt := sub.got(), longAgo
	for i := 1; i < len(got); i++ {
		if got[i].Via[1] != got[i-1].Via[1] {
			if got[i].at-switchedAt < dwell-time.Second {
				t.Fatalf("it switched at %v and again at %v", switchedAt, got[i].at)
			}
			switchedAt = got[i].at
		}
	}
	if len(got) < 2990 {
		t.Errorf("%d of 3,000 events came", len(got))
	}
}

func TestAPathThatGotBetterWithinTheDwellIsTakenOnceThatIsOver(t *testing.T) {
	w, from, to, fast, slow := diamond(t, nil)
	sub := to.require("x")
	fast[1].bitsPerSecond = 0
	publish := from.counting("x")
	shorten := func(side [2]*cable, to time.Duration, during time.Duration) string {
		side[0].delay, side[1].delay = to, to
		w.during(during, 100*ms, publish)
		return sub.got()[len(sub.got())-1].Via[1]
	}
	shorten(fast, 38*ms, 2*time.Minute)
	if first, soon, later := shorten(slow, 32*ms, 20*time.Second), shorten(fast, 26*ms, 20*time.Second), shorten(fast, 26*ms, dwell); first != "wide" || soon != "wide" || later != "thin" {
		t.Errorf("events came by %s, %s and %s; want wide, wide and thin", first, soon, later)
	}
}

func TestTwoPathsLoseAndDoubleNothingWhenEitherIsCut(t *testing.T) {
	for _, side := range []int{0, 1} {
		for _, hop := range []int{0, 1} {
			w, from, to, fast, slow := diamond(t, nil)
			sub := to.require("x")
			publish := from.counting("x", "paths", "2")
			cut := [][2]*cable{fast, slow}[side][hop]
			w.during(time.Second, 10*ms, publish)
			if redundant := to.status().Events.Redundant; redundant < 90 {
				t.Errorf("%d second copies came", redundant)
			}
			cut.silent = true
			w.during(3*time.Second, 10*ms, publish)
			cut.silent = false
			w.during(3*time.Second, 10*ms, publish)
			w.run(time.Second)

			seen := map[string]bool{}
			for i, d := range sub.got() {
				if seen[string(d.Body)] || i > 0 && d.at-sub.got()[i-1].at > 100*ms {
					t.Fatalf("event %s came twice, or after a gap", d.Body)
				}
				seen[string(d.Body)] = true
			}
			if len(seen) != 700 {
				t.Errorf("%d of 700 events came with side %d cut at hop %d", len(seen), side, hop)
			}
		}
	}
}

func TestDisjointPathsAreFoundWhereTheBestPathBlocksThem(t *testing.T) {
	w := newWorld(t, 1)
	var s []*site
	for i := range 5 {
		s = append(s, w.add(strconv.Itoa(i)))
	}
	// The best path, 0 1 2 3, leaves no second one. Node 4 hangs on a single link.
	for _, l := range [][3]int{{0, 1, 1}, {1, 2, 1}, {2, 3, 1}, {0, 2, 20}, {1, 3, 20}, {0, 4, 1}} {
		w.join(s[l[0]], s[l[1]], time.Duration(l[2])*ms)
	}
	w.run(3 * time.Second)
	for _, c := range []struct {
		from     *site
		to, want string
	}{{s[0], "3", "1 3, 2 3"}, {s[0], "4", ""}, {s[4], "3", "0 1 3, 0 2 3"}} {
		to := s[3+strings.Count(c.to, "4")]
		to.require(c.from.name() + c.to)
		c.from.send(c.from.name()+c.to, "", "paths", "2")
		w.run(2 * time.Second)
		var paths []string
		for _, r := range c.from.disjointPaths(c.from.members[c.to], 0) {
			paths = append(paths, strings.Join(r.path, " "))
		}
		if slices.Sort(paths); strings.Join(paths, ", ") != c.want {
			t.Errorf("from %s to %s the paths are %q, want %q", c.from.name(), c.to, paths, c.want)
		}
	}
}
