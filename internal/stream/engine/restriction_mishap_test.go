package engine

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/event"
)

const needsGPU = "require: {labels: {gpu: yes}}"

func (n *node) listed(name string) string {
	list, err := await(n.w, func(done func(api.QueryList, error)) { n.List(n.w.now, done) })
	n.w.check(err)
	return list.Queries[slices.IndexFunc(list.Queries, func(q api.QuerySummary) bool { return q.Name == name })].State
}

func TestADeniedQueryGetsNothingThroughASourceThatAnotherShares(t *testing.T) {
	for _, order := range []string{"rule ops lab", "rule lab ops", "ops lab rule", "lab rule ops"} {
		w := newWorld(t, 1, "home", "site")
		home, site := w.node("home"), w.node("site")
		for step := range strings.FieldsSeq(order) {
			if home.user = step; step == "rule" {
				site.restrictBy("{domains: {d: {users: [lab], rules: [{types: [source], deny: true}]}}}")
			} else {
				home.submit(over(step, "x", 0))
			}
			site.feedWith(50)
		}
		ops, lab := len(w.bodies("out.ops")), len(w.bodies("out.lab"))
		site.feedWith(10)
		if ops, lab = len(w.bodies("out.ops"))-ops, len(w.bodies("out.lab"))-lab; ops != 10 || lab != 0 {
			t.Errorf("after %s, ops got %d results and lab %d; want 10 and none", order, ops, lab)
		}
	}
}

func TestAQueryThatIsSuspendedOrSlowHoldsUpNoneThatBeginsAlike(t *testing.T) {
	for _, keys := range []string{needsGPU, "limits: {cpu: 0.001}"} {
		w := newWorld(t, 1, "home", "site")
		home, site := w.node("home"), w.node("site")
		var watch time.Duration
		home.restartWith(func(c *Config) { c.Stopwatch = func() time.Duration { watch += ms; return watch } })
		home.label("gpu", "yes")
		home.submit(overWith("held", "node: home, "+keys), overWith("free", "node: home"))
		site.feedWith(10)
		home.label()
		for range 20_000 {
			site.send("x", 1)
		}
		if w.run(20 * time.Second); len(w.bodies("out.free")) != 20_010 {
			t.Errorf("beside one with %s, it has %d of 20010 results", keys, len(w.bodies("out.free")))
		}
	}
}

func TestAnOperatorLeavesASharedOneThatItMustRunWith(t *testing.T) {
	w := newWorld(t, 1, "home", "site")
	home, site := w.node("home"), w.node("site")
	site.restrictBy("{host: [filter, drop]}")
	text := "name: %s\noperators:\n  in: {type: source, subject: x}\n  few: {type: drop, in: in, one-in: 2, rate: 1}\n%s"
	home.submit(fmt.Sprintf(text, "a", "  out: {type: sink, in: few, subject: out.a}"))
	site.feedWith(10)
	home.submit(fmt.Sprintf(text, "b", "  total: {type: aggregate, in: few, fn: count, with: few}\n  out: {type: sink, in: total, subject: out.b}"))
	site.feedWith(10)
	if got := nodesOf(home.shown("b"), "few", "total"); got != "home home" {
		t.Errorf("it runs on %s", got)
	}
}

func TestWindowsWaitForASuspendedOperatorAsForACutLink(t *testing.T) {
	w := newWorld(t, 1, "home", "site")
	home, site := w.node("home"), w.node("site")
	site.label("gpu", "yes")
	home.submit(strings.Replace(overWith("q", "window: 10s, node: home"), "value > 0", "value > 0, node: site, "+needsGPU, 1))
	w.run(10*time.Second - w.now%(10*time.Second))
	site.feedWith(50)
	site.label()
	site.feedWith(50)
	w.run(2 * time.Minute)
	site.label("gpu", "yes")
	w.run(2 * time.Minute)
	if got := values(t, w.bodies("out.q")); !slices.Equal(got, []float64{100}) {
		t.Errorf("the windows count %v, want one of 100", got)
	}
}

func TestWindowsDoNotWaitForPublishersThatFeedNothing(t *testing.T) {
	w := newWorld(t, 1, "home", "site", "closed")
	w.node("closed").restrictBy("{host: none}")
	w.node("home").submit(strings.Replace(overWith("q", "window: 1s"), "value > 0", "value > 0, with: in", 1))
	w.node("closed").feedWith(10)
	w.node("site").feedWith(10)
	if w.run(time.Minute); len(w.bodies("out.q")) == 0 {
		t.Errorf("no window has closed: %+v", w.node("home").shown("q"))
	}
}

func TestPublishersThatCannotBeKeptApartFeedNothing(t *testing.T) {
	for _, text := range []string{overWith("q", "node: relay, apart: [in]"), strings.Replace(overWith("q", "node: relay"), "subject: x", "subject: x, apart: [total]", 1)} {
		w := newWorld(t, 1, "home", "relay", "site")
		w.node("home").submit(text)
		w.node("relay").feedWith(10)
		w.node("site").feedWith(10)
		w.countsTo("out.q", 10)
		says(t, printed{w.node("home").shown("q").Notes}, "operator in is suspended: on node relay, operator in must run apart from operator total")
	}
}

func TestANewPublisherWithNoPlaceDoesNotKeepNewRulesFromTheHosts(t *testing.T) {
	w := newWorld(t, 1, "home", "site", "other")
	home, site := w.node("home"), w.node("site")
	home.submit(strings.Replace(overWith("q", "node: site"), "in: total,", "in: total, node: site,", 1))
	site.feedWith(10)
	w.node("other").send("x", 1)
	w.run(20 * ms)
	home.restrictBy("{system: [{types: [filter], " + needsGPU + "}]}")
	w.run(10 * time.Second)
	site.feedWith(10)
	w.countsTo("out.q", 10)
	home.label("gpu", "yes")
	w.run(time.Second)
	w.countsTo("out.q", 21)
}

func TestAHoldLapsesOnlyForTheOperatorThatNoLongerFits(t *testing.T) {
	w := newWorld(t, 1, "home", "a", "site", "far")
	home, site := w.node("home"), w.node("site")
	home.label("gpu", "yes")
	w.node("a").label("gpu", "yes")
	home.submit(strings.Replace(overWith("q", needsGPU), "in: total,", "in: last,", 1) + "  last: {type: filter, in: total, where: value > 0}")
	site.feedWith(10)
	w.check(home.tryMove("q", "total", "a"))
	w.check(home.tryMove("q", "last", "far"))
	w.node("a").label()
	site.feedWith(10)
	if got := nodesOf(home.shown("q"), "total", "last"); got != "home far" {
		t.Errorf("they run on %s, want home far", got)
	}
	w.check(home.trySet("total.lateness=5s"))
	w.check(home.tryMove("q", "last", "site"))
	says(t, printed{home.tryMove("q", "total", "far")}, "operator total must run on node far")
}

func TestASuspendedOperatorGoesOnAsSoonAsANodeLiftsItsOwnRule(t *testing.T) {
	w := newWorld(t, 1, "home", "site", "a", "b", "c", "d", "e", "f", "g", "h", "i", "z")
	home, site := w.node("home"), w.node("site")
	for _, n := range w.nodes[1:] {
		n.label("gpu", "yes")
	}
	home.submit(overWith("q", needsGPU))
	site.feedWith(10)
	for _, n := range w.nodes[1:] {
		n.restrictBy("{system: [{types: [aggregate], deny: true}]}")
	}
	w.run(10 * time.Second)
	w.node("z").restrictBy("{}")
	site.feedWith(10)
	w.countsTo("out.q", 20)
}

func TestAQueryIsRefusedIfAnOperatorDoesNotFitWhereItsCompanionIsPinned(t *testing.T) {
	w := newWorld(t, 1, "home", "site")
	w.node("home").label("gpu", "yes")
	err := w.node("home").trySubmit(strings.Replace(overWith("q", "with: high, "+needsGPU), "value > 0", "value > 0, node: site", 1))
	says(t, printed{err}, "node site: operator total requires the label gpu=yes")
}

func TestAHostThatIsGivenThePlanAgainKeepsTheLifetime(t *testing.T) {
	w := newWorld(t, 1, "home", "site")
	home, site := w.node("home"), w.node("site")
	home.submit(strings.Replace(over("q", "x", 0), "in: total,", "in: total, node: site,", 1) + "lifetime: 1h")
	site.feedWith(10)
	w.run(50 * time.Minute)
	clear(site.disk)
	site.start()
	site.feedWith(10)
	home.side = 1
	w.run(11 * time.Minute)
	if site.feedWith(10); len(w.bodies("out.q")) != 20 {
		t.Errorf("%d results came, want 20", len(w.bodies("out.q")))
	}
}

func TestAHostWhoseClockHasJumpedLearnsTheAgeFromTheHome(t *testing.T) {
	w := newWorld(t, 1, "home", "site")
	home, site := w.node("home"), w.node("site")
	home.submit(over("q", "x", 0) + "lifetime: 1h")
	site.feedWith(10)
	site.skew = 24 * time.Hour
	site.start()
	w.run(time.Second)
	if site.feedWith(10); len(w.bodies("out.q")) < 20 {
		t.Errorf("%d results came, want 20: %v", len(w.bodies("out.q")), home.shown("q").Notes)
	}
}

func TestAQueryWhoseEventsWaitOrAreDroppedIsNotIdle(t *testing.T) {
	for name, text := range map[string]string{
		"a suspended source":  strings.Replace(over("q", "x", 0), "subject: x", "subject: x, "+needsGPU, 1),
		"a guarantee":         overWith("q", needsGPU) + "qos: {delivery: exactly-once}\n",
		"an instance to come": strings.Replace(overWith("q", needsGPU), "subject: x", `subject: "{any}"`, 1),
	} {
		w := newWorld(t, 1, "home", "site")
		home, site := w.node("home"), w.node("site")
		site.label("gpu", "yes")
		if home.submit(text + "idle-timeout: 20s"); name != "an instance to come" {
			site.feedWith(10)
		}
		site.label()
		for range 60 {
			site.send("x", 1, kept, func(e *event.Event) { e.Body = fmt.Appendf(nil, `{"value":1,"padding":"%50000s"}`, "") })
			w.run(2 * time.Second)
		}
		if home.listed("q") == api.QueryStopped {
			t.Errorf("with %s: %v", name, home.shown("q").Notes)
		}
	}
}

func TestNothingIsHeldForAQueryThatHasStoppedByItself(t *testing.T) {
	w := newWorld(t, 1, "home", "site")
	home, site := w.node("home"), w.node("site")
	site.label("gpu", "yes")
	home.submit(overWith("q", needsGPU) + "lifetime: 1m\nqos: {delivery: exactly-once}")
	site.label()
	site.send("x", 1, kept)
	if w.run(5 * time.Minute); len(site.holds)+len(site.taps) > 0 {
		t.Errorf("the site has %d holds and %d taps", len(site.holds), len(site.taps))
	}
}

func TestANewPublisherFeedsASharedOperatorOnceThoughOneHomeHearsOfItLate(t *testing.T) {
	for _, rest := range []string{"", "qos: {delivery: exactly-once}"} {
		w := newWorld(t, 1, "late", "home", "relay", "site", "new")
		late, site := w.node("late"), w.node("site")
		for _, name := range []string{"home", "late"} {
			w.node(name).submit(strings.Replace(overWith(name, "node: relay"), "in: total,", "in: total, node: relay,", 1) + rest)
		}
		send := func(n *node) {
			for range 10 {
				n.send("x", 1, kept)
				w.run(time.Second)
			}
		}
		send(site)
		late.side = 1
		send(w.node("new"))
		late.side = 0
		w.run(time.Minute)
		send(w.node("new"))
		w.countsTo("out.home", 30)
		w.countsTo("out.late", 30)
		if q := late.shown("late"); (len(q.Operators["total"].SharedWith) > 0) != (rest == "") || len(q.Operators["high"].Parts[0].SharedWith) == 0 {
			t.Errorf("want the filter shared, and the count only without a guarantee; got %+v", q.Operators)
		}
	}
}

func TestADeniedSourceFeedsNothingThroughASharedOperatorBehindIt(t *testing.T) {
	w := newWorld(t, 1, "home", "site", "closed")
	home, site, closed := w.node("home"), w.node("site"), w.node("closed")
	closed.restrictBy("{domains: {d: {users: [lab], rules: [{types: [source], deny: true}]}}}")
	for _, home.user = range []string{"ops", "lab"} {
		home.submit(overWith(home.user, "node: home"))
	}
	site.feedWith(10)
	closed.feedWith(50)
	site.feedWith(10)
	w.countsTo("out.ops", 70)
	w.countsTo("out.lab", 20)
	closed.restrictBy("{}")
	closed.feedWith(10)
	w.countsTo("out.ops", 80)
	w.countsTo("out.lab", 30)
}

func TestAnOperatorWithNoPlaceStaysPutThoughItIsHeldElsewhere(t *testing.T) {
	w := newWorld(t, 1, "home", "a", "site")
	home, site := w.node("home"), w.node("site")
	site.label("gpu", "yes")
	home.submit(overWith("q", needsGPU))
	site.feedWith(10)
	site.label()
	w.run(15 * ms)
	says(t, printed{home.tryMove("q", "total", "a")}, "must run on node a")
	if w.run(time.Minute); home.shown("q").Operators["total"].Moves > 0 {
		t.Errorf("it is %+v", home.shown("q").Operators["total"])
	}
}

func TestAnOperatorThatCannotFollowANewSourceHoldsUpNoOtherChange(t *testing.T) {
	w := newWorld(t, 1, "home", "site", "other")
	home, site := w.node("home"), w.node("site")
	home.label("gpu", "yes")
	home.submit(overWith("q", "rate: 1") + "  late: {type: source, subject: y}\n  n: {type: aggregate, in: late, fn: count, with: late, " + needsGPU + "}\n  to: {type: sink, in: n, subject: n}")
	site.feedWith(10)
	w.node("other").send("y", 1)
	w.run(time.Second)
	site.restrictBy("{host: none}")
	site.feedWith(10)
	w.countsTo("out.q", 20)
}

func TestAModuleKeepsTheImplementationWhoseMemoryItUses(t *testing.T) {
	w := newWorld(t, 1, "home")
	runner, home, free := w.runModules(ms)["home"], w.node("home"), int64(130<<20)
	home.restartWith(func(c *Config) { c.FreeMemory = func() int64 { return free } })
	home.submit(strings.Replace(moduleQuery("rate: 1", ""), "labels: {gpu: yes}", "free-memory: 128MiB", 1))
	home.feedWith(10)
	free -= 32 << 20
	if home.feedWith(200); !slices.Equal(runner.digests, []string{fastDigest}) {
		t.Errorf("it has run as %v", runner.digests)
	}
}

func TestMemoryThatIsShortForAMomentMovesNothing(t *testing.T) {
	w := newWorld(t, 1, "home", "site")
	home, site, free := w.node("home"), w.node("site"), int64(2<<30)
	home.restartWith(func(c *Config) { c.FreeMemory = func() int64 { return 2 << 30 } })
	site.restartWith(func(c *Config) { c.FreeMemory = func() int64 { return free } })
	home.submit(strings.Replace(over("q", "x", 5), "value > 5", "value > 5, require: {free-memory: 1GiB}", 1))
	site.feedWith(200)
	free = 0
	w.run(time.Second)
	site.label("a", "b")
	site.label("a", "c")
	w.run(time.Second)
	free = 2 << 30
	if site.feedWith(100); home.shown("q").Operators["high"].Moves > 0 {
		t.Errorf("it is %+v", home.shown("q").Operators["high"])
	}
}

func TestTheNameOfAQueryThatHasStoppedIsNotSaidToRun(t *testing.T) {
	w := newWorld(t, 1, "home", "site")
	w.node("home").submit(over("q", "x", 0) + "lifetime: 1m")
	w.run(2 * time.Minute)
	says(t, printed{w.node("site").trySubmit(over("q", "x", 0))}, "or has stopped by itself")
}
