package engine

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/operators"
)

func (n *node) label(pairs ...string) {
	n.config.Labels = map[string]string{}
	for i := 0; i < len(pairs); i += 2 {
		n.config.Labels[pairs[i]] = pairs[i+1]
	}
	n.SetProfile(n.w.now, n.config.Profile)
}

func (n *node) restrictBy(text string) {
	var err error
	n.config.Restrictions, err = operators.ParseRestrictions("test", strings.NewReader("restrictions: "+text))
	n.w.check(err)
	n.SetProfile(n.w.now, n.config.Profile)
}

// trySet changes the query q.
func (n *node) trySet(changes ...string) error {
	_, err := await(n.w, func(done func(api.QuerySummary, error)) {
		n.Set(n.w.now, api.QuerySetRequest{Name: "q", Set: changes}, done)
	})
	return err
}

// overWith is over, with more keys for its count.
func overWith(name, keys string) string {
	return strings.Replace(over(name, "x", 0), "fn: count", "fn: count, "+keys, 1)
}

// feedWith sends so many readings, ten a second.
func (n *node) feedWith(count int) {
	for range count {
		n.send("x", 1)
		n.w.run(100 * ms)
	}
}

func says(t *testing.T, got fmt.Stringer, want ...string) {
	t.Helper()
	for _, part := range want {
		if !strings.Contains(got.String(), part) {
			t.Fatalf("got %s\nwant %s", got, part)
		}
	}
}

type printed struct{ of any }

func (p printed) String() string { return fmt.Sprintf("%+v", p.of) }

func (w *world) isEmpty() bool {
	for _, n := range w.nodes {
		if len(n.tasks)+len(n.plans)+len(n.queries)+len(n.watches)+len(n.disk)+len(n.restraints)+len(n.searches) > 0 {
			return false
		}
	}
	return true
}

func TestAQueryThatNoNodeCanHostIsRefusedAndLeavesNothing(t *testing.T) {
	for _, source := range []string{"subject: x", `subject: "x.{tank}"`, "subject: x, node: site"} {
		w := newWorld(t, 1, "home", "relay", "site", "near")
		home := w.node("home")
		home.restrictBy("{system: [{types: [aggregate], require: {labels: {zone: safe}}}]}")
		w.node("near").label("zone", "safe", "gpu", "small")
		err := home.trySubmit(over("good", "y", 0), strings.Replace(overWith("q", "require: {labels: {gpu: big}}"), "subject: x", source, 1))
		says(t, printed{err}, "no node meets the restrictions on operator total. These came closest:\n"+
			"  node near: operator total requires the label gpu=big (set at the user level), and the node has gpu=small\n"+
			"  node home: operator total requires the label zone=safe (set at the system level of node home), and the node has no label zone; operator total requires")
		w.until("nothing is left", w.isEmpty)
	}
}

func TestAHostEnforcesItsOwnRestrictions(t *testing.T) {
	for rules, want := range map[string]string{
		"{}":               "site site",
		"{host: none}":     "relay relay",
		"{host: [filter]}": "site relay",
		"{domains: {d: {subjects: [x], rules: [{parameters: {fn: [max]}}]}}}": "site relay",
		"{domains: {d: {users: [ops], rules: [{deny: true}]}}}":               "relay relay",
		"{domains: {d: {users: [lab], rules: [{deny: true}]}}}":               "site site",
	} {
		w := newWorld(t, 1, "home", "relay", "site")
		home, site := w.node("home"), w.node("site")
		site.restrictBy(rules)
		home.user = "ops"
		home.submit(overWith("q", "rate: 1"))
		site.feedWith(20)
		if w.countsTo("out.q", 20); nodesOf(home.shown("q"), "high", "total") != want {
			t.Errorf("under %s it runs on %s, want %s", rules, nodesOf(home.shown("q"), "high", "total"), want)
		}
	}
}

func TestANodeIsNotBelievedAboutASecuredGroup(t *testing.T) {
	w := newWorld(t, 1, "home", "boaster")
	w.node("boaster").restartWith(func(c *Config) { c.OpenGroups = []string{"plant", "open/gpu"} })
	says(t, printed{w.node("home").trySubmit(overWith("q", "require: {group: plant}"))}, "node boaster: operator total requires the group plant")
	w.node("home").submit(overWith("q", "require: {group: open/gpu}"))
}

func TestTheInstancesOfATemplateAskEachNodeOnce(t *testing.T) {
	w := newWorld(t, 1, "bystander", "home", "site", "fitting")
	w.node("fitting").label("gpu", "yes")
	w.node("home").submit(strings.Replace(overWith("q", "require: {labels: {gpu: yes}}"), "subject: x", `subject: "x.{tank}"`, 1))
	w.run(time.Hour)
	before := w.node("bystander").heard
	for tank := range 100 {
		w.node("site").send(fmt.Sprint("x.", tank), 1)
	}
	if w.run(10 * time.Second); len(w.bodies("out.q")) != 100 || w.node("bystander").heard-before > 100 {
		t.Errorf("%d of 100 results came, and the bystander got %d bytes", len(w.bodies("out.q")), w.node("bystander").heard-before)
	}
}

func TestSetIsHeldToTheRulesOfTheHomeAndOfTheHost(t *testing.T) {
	w := newWorld(t, 1, "home", "site")
	home, site := w.node("home"), w.node("site")
	home.restrictBy("{system: [{parameters: {lateness: {max: 1m}}}]}")
	site.restrictBy("{system: [{parameters: {lateness: {max: 10s}}}]}")
	home.submit(overWith("q", "node: site"))
	site.feedWith(5)
	says(t, printed{site.trySet("total.lateness=2m")}, "must have lateness at most 1m (set at the system level of node home), and it has 2m")
	says(t, printed{site.trySet("total.lateness=20s")}, "must have lateness at most 10s (set at the system level of node site), and it has 20s")
	w.check(site.trySet("total.lateness=5s"))
	site.feedWith(5)
	w.countsTo("out.q", 10)
}

func TestAnOperatorFollowsALabelAndWaitsWhileNoNodeHasIt(t *testing.T) {
	w := newWorld(t, 1, "home", "a", "site", "b")
	home, site := w.node("home"), w.node("site")
	w.node("a").label("gpu", "yes")
	w.node("b").label("gpu", "yes")
	home.submit(overWith("q", "require: {labels: {gpu: yes}}"))
	runsOn := func(want, state string) {
		t.Helper()
		site.feedWith(20)
		if q := home.shown("q"); nodesOf(q, "total") != want || q.State != state || q.Operators["total"].State != state {
			t.Fatalf("want it %s on %s, got %+v", state, want, q)
		}
	}
	runsOn("a", api.QueryRunning)
	w.node("a").label()
	runsOn("b", api.QueryRunning)
	w.node("b").label("gpu", "no")
	runsOn("b", api.QuerySuspended)
	says(t, printed{home.shown("q").Notes}, "operator total is suspended: on node b, operator total requires the label gpu=yes", "These came closest")
	w.countsTo("out.q", 40)
	w.run(time.Hour)
	home.label("gpu", "yes")
	runsOn("home", api.QueryRunning)
	w.countsTo("out.q", 80)
	if notes := home.shown("q").Notes; len(notes) > 0 {
		t.Errorf("it still notes %v", notes)
	}
	home.stopQuery("q")
	w.until("nothing is left", w.isEmpty)
}

func TestAHostSuspendsWhatNoLongerFitsThoughTheHomeIsCutOff(t *testing.T) {
	w := newWorld(t, 1, "home", "site")
	home, site := w.node("home"), w.node("site")
	site.label("zone", "safe")
	home.submit(strings.Replace(overWith("q", "require: {labels: {zone: safe}}"), "in: total,", "in: total, node: site,", 1))
	site.feedWith(10)
	home.side = 1
	site.label()
	site.feedWith(10)
	w.countsTo("out.q", 10)
	site.label("zone", "safe")
	w.run(time.Second)
	w.countsTo("out.q", 20)
}

func TestAnOperatorLeavesANodeThatStaysShortOfMemory(t *testing.T) {
	w := newWorld(t, 1, "home", "site")
	home, site, free, freeAtHome := w.node("home"), w.node("site"), int64(2<<30), int64(0)
	home.restartWith(func(c *Config) { c.FreeMemory = func() int64 { return freeAtHome } })
	site.restartWith(func(c *Config) { c.FreeMemory = func() int64 { return free } })
	home.submit(overWith("q", "rate: 1, require: {free-memory: 1GiB}"))
	site.feedWith(10)
	free = 1 << 20
	site.feedWith(200)
	if q := home.shown("q"); q.State != api.QueryRunning || nodesOf(q, "total") != "site" {
		t.Fatalf("with no better node it should run on, and is %+v", q)
	}
	freeAtHome = 1 << 40
	site.feedWith(400)
	if w.countsTo("out.q", 610); nodesOf(home.shown("q"), "total") != "home" {
		t.Errorf("it runs on %s", nodesOf(home.shown("q"), "total"))
	}
}

func TestOperatorsRunApart(t *testing.T) {
	w := newWorld(t, 1, "home", "relay", "site")
	home := w.node("home")
	home.submit(overWith("q", "apart: [in, out]"))
	w.node("site").feedWith(10)
	if w.countsTo("out.q", 10); nodesOf(home.shown("q"), "total") != "relay" {
		t.Errorf("it runs on %s", nodesOf(home.shown("q"), "total"))
	}
	says(t, printed{home.tryMove("q", "total", "home")}, "node home: operator total must run apart from operator out (set at the user level)")
	says(t, printed{newWorld(t, 1, "alone").node("alone").trySubmit(overWith("q", "apart: [out]"))}, "node alone: operator total must run apart from operator out")
}

func TestPublishersOnANodeThatDoesNotFitFeedNothing(t *testing.T) {
	w := newWorld(t, 1, "home", "site", "closed")
	home, closed := w.node("home"), w.node("closed")
	closed.restrictBy("{system: [{types: [source], deny: true}]}")
	home.submit(over("q", "x", 0))
	closed.feedWith(10)
	w.node("site").feedWith(10)
	w.countsTo("out.q", 10)
	says(t, printed{home.shown("q").Notes}, "on node closed, operator in may not be of the type source (set at the system level of node closed)")
	if s := closed.Status(); s.Dropped["restricted"] != 10 || s.BufferedBytes > 0 {
		t.Errorf("that node has %+v", s)
	}
}

func TestASharedOperatorLeavesWithoutDoublingWhatFollowsIt(t *testing.T) {
	w := newWorld(t, 1, "home", "relay", "site")
	home, site := w.node("home"), w.node("site")
	home.user = "ops"
	home.submit(overWith("a", "node: relay"))
	site.feedWith(10)
	home.user = "lab"
	home.submit(overWith("b", "node: relay"))
	if shared := home.shown("b").Operators["total"].SharedWith; len(shared) != 1 {
		t.Fatalf("the count is shared with %v", shared)
	}
	w.run(time.Minute)
	site.restrictBy("{domains: {d: {users: [lab], rules: [{deny: true}]}}}")
	w.run(10 * time.Second)
	site.feedWith(10)
	w.countsTo("out.a", 20)
	if got := w.bodies("out.b"); !strings.HasPrefix(got[len(got)-1], `{"value":20,`) || nodesOf(home.shown("a"), "high")+" "+nodesOf(home.shown("b"), "high") != "site relay" {
		t.Errorf("b has %v, from %+v", got, home.shown("b"))
	}
}

func TestALifetimeEndsAQueryOnEveryNodeAndThroughRestarts(t *testing.T) {
	w := newWorld(t, 1, "home", "site")
	home, site := w.node("home"), w.node("site")
	home.restrictBy("{system: [{lifetime: 1h}]}")
	text := strings.Replace(over("q", "x", 0), "in: total,", "in: total, node: site,", 1)
	home.submit(text)
	w.run(30 * time.Minute)
	site.feedWith(10)
	home.side = 1
	w.run(29 * time.Minute)
	home.start()
	site.start()
	site.feedWith(10)
	w.run(time.Minute)
	site.feedWith(10)
	if got := len(w.bodies("out.q")); got != 20 {
		t.Fatalf("%d results came, want 20", got)
	}
	home.side = 0
	home.start()
	w.until("the site has stopped it", func() bool { return len(site.tasks) == 0 })
	says(t, printed{site.shown("q")}, "State:stopped", "it has stopped: its lifetime of 1h, set at the system level of node home, is over")
	home.submit(text)
	if site.feedWith(10); len(w.bodies("out.q")) != 30 {
		t.Errorf("after a new submission %d results have come, want 30", len(w.bodies("out.q")))
	}
	w.run(time.Hour + keepEnded)
	w.until("nothing is left", w.isEmpty)
}

func TestAnIdleQueryStopsButNotOneThatIsCutOff(t *testing.T) {
	w := newWorld(t, 1, "home", "site")
	home, site := w.node("home"), w.node("site")
	home.submit(over("q", "x", 5) + "idle-timeout: 1m")
	for range 5 {
		site.feedWith(1)
		w.run(55 * time.Second)
	}
	site.feedWith(1)
	site.side = 1
	w.run(10 * time.Minute)
	site.side = 0
	if w.run(30 * time.Second); home.shown("q").State != api.QueryRunning {
		t.Fatalf("it is %+v", home.shown("q"))
	}
	w.run(time.Minute)
	says(t, printed{home.shown("q")}, "State:stopped", "no event came for its idle-timeout of 1m, set at the user level")
}

func TestABuiltInOperatorKeepsToItsMemoryAndItsShareOfTheProcessor(t *testing.T) {
	w := newWorld(t, 1, "home")
	home := w.node("home")
	var watch time.Duration
	home.restartWith(func(c *Config) { c.Stopwatch = func() time.Duration { watch += ms; return watch } })
	home.restrictBy("{system: [{types: [aggregate], limits: {memory: 4KiB, cpu: 0.1}}]}")
	home.submit(overWith("q", "by: value"))
	for i := range 1000 {
		home.send("x", float64(i+1))
	}
	// Each takes 1 ms, so a tenth of a core does 100 a second, after a first second's worth.
	if w.run(4 * time.Second); len(w.bodies("out.q")) < 480 || len(w.bodies("out.q")) > 510 {
		t.Errorf("in 4 s it took %d events", len(w.bodies("out.q")))
	}
	w.run(10 * time.Second)
	if total := home.shown("q").Operators["total"]; total.Out != 1000 || total.StateBytes > 4<<10 || total.Counts["evicted"] < 900 {
		t.Errorf("it is %+v", total)
	}
}
