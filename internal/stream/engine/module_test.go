package engine

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/module"
)

// counter stands in for the runner. Its module counts events, takes up to three at a call, and fails at the value that its parameter names.
type counter struct {
	n *node
	// each is the time for one event, and calls holds the one under way for each task.
	each    time.Duration
	calls   map[uint64]*module.Call
	digests []string
}

func (w *world) runModules(each time.Duration) map[string]*counter {
	counters := map[string]*counter{}
	for _, n := range w.nodes {
		counters[n.config.Name] = &counter{n: n, each: each, calls: map[uint64]*module.Call{}}
		n.restartWith(func(c *Config) { c.Modules = counters[n.config.Name] })
	}
	return counters
}

func (c *counter) Run(task uint64, call module.Call, done func(time.Duration, module.Reply)) {
	var params struct{ Fatal float64 }
	c.n.w.check(json.Unmarshal(call.Params, &params))
	count, _ := strconv.Atoi(string(call.State)) // 0 at first
	var r module.Reply
	for _, e := range call.Events[:min(len(call.Events), 3)] {
		if string(e.Data) == fmt.Sprintf(`{"value":%v}`, params.Fatal) {
			r.Failure = "it trapped"
			break
		}
		count++
		r.Outcomes, r.Spent = append(r.Outcomes, module.Outcome{Outputs: [][]byte{fmt.Appendf(nil, `{"value":%d}`, count)}}), r.Spent+c.each
	}
	r.State, c.calls[task] = []byte(strconv.Itoa(count)), &call
	with(&c.digests, call.Digest)
	c.n.after(r.Spent, func() {
		if c.calls[task] == &call {
			done(c.n.w.now, r)
		}
	})
}

func (c *counter) Forget(task uint64)  { delete(c.calls, task) }
func (*counter) Awaited(string) string { return "" }

var fastDigest, plainDigest = "sha256:" + strings.Repeat("a", 64), "sha256:" + strings.Repeat("b", 64)

func moduleQuery(keys, rest string) string {
	return fmt.Sprintf(`name: q
types:
  - {type: tally, version: 1.0.0, parameters: {fatal: {kind: number, default: -1}}, implementations: {
      fast: {digest: %q, require: {labels: {gpu: yes}}}, plain: {digest: %q}}}
operators:
  in:    {type: source, subject: x}
  total: {type: tally, in: in, %s}
  out:   {type: sink, in: total, subject: out}
%s`, fastDigest, plainDigest, keys, rest)
}

func TestAModuleMovesWithItsStateAndTakesTheImplementationThatFits(t *testing.T) {
	w := newWorld(t, 1, "home", "relay", "site")
	runners := w.runModules(30 * ms)
	home, site := w.node("home"), w.node("site")
	home.label("gpu", "yes")
	home.submit(moduleQuery("rate: 1", ""))
	for i := range 12 {
		for range 20 {
			site.send("x", 1)
		}
		w.run(100 * ms)
		w.check(home.tryMove("q", "total", w.nodes[i%3].config.Name))
		if got, want := home.shown("q").Operators["total"].Implementation, []string{"fast", "plain", "plain"}[i%3]; got != want {
			t.Fatalf("on %s it runs as %s", w.nodes[i%3].config.Name, got)
		}
	}
	w.run(time.Minute)
	if w.countsTo("out", 240); fmt.Sprint(runners["home"].digests, runners["site"].digests) != fmt.Sprint([]string{fastDigest}, []string{plainDigest}) {
		t.Errorf("the home ran %v, and the site %v", runners["home"].digests, runners["site"].digests)
	}
}

func TestAGuaranteedModuleCountsOnWhenItsNodeDiesInACall(t *testing.T) {
	w := newWorld(t, 1, "home", "relay", "site")
	w.runModules(30 * ms)
	home, site := w.node("home"), w.node("site")
	home.submit(moduleQuery("rate: 1", "qos: {delivery: exactly-once}"))
	for i := range 200 {
		site.send("x", 1, kept)
		switch w.run(20 * ms); i {
		case 20:
			w.check(home.tryMove("q", "total", "relay"))
		case 60:
			w.node("relay").start()
		case 120:
			w.node("relay").crash()
		}
	}
	w.run(time.Minute)
	w.countsTo("out", 200)
}

func TestAModuleThatFailsStopsOnlyItsOwnQueryUntilItIsSet(t *testing.T) {
	w := newWorld(t, 1, "home", "site")
	w.runModules(ms)
	home, site := w.node("home"), w.node("site")
	home.submit(moduleQuery("fatal: 13, rate: 1", ""), over("other", "x", 0))
	for _, value := range []float64{1, 2, 13, 4, 5} {
		site.send("x", value)
	}
	w.run(time.Second)
	w.countsTo("out", 2)
	w.countsTo("out.other", 5)
	list, err := await(w, func(done func(api.QueryList, error)) { site.List(w.now, done) })
	if w.check(err); list.Queries[0].State != api.QueryRunning || list.Queries[1].State != api.QueryFailed {
		t.Errorf("the list is %+v", list)
	}
	says(t, printed{home.shown("q")}, "operator total has failed, and drops its events: it trapped", "bad:3")
	w.check(home.trySet("total.fatal=14"))
	site.send("x", 13)
	w.run(time.Second)
	if w.countsTo("out", 3); home.shown("q").State != api.QueryRunning {
		t.Errorf("it is %+v", home.shown("q"))
	}
}

func TestWindowsWaitForAModuleThatIsHeldToItsShareOfTheProcessor(t *testing.T) {
	w := newWorld(t, 1, "home")
	w.runModules(100 * ms)
	home := w.node("home")
	home.submit(strings.Replace(moduleQuery("limits: {cpu: 0.01}", "  sum: {type: aggregate, in: total, fn: count, window: 1s}"), "in: total, subject", "in: sum, subject", 1))
	w.run(time.Second - w.now%time.Second)
	home.feedWith(30)
	if w.run(4 * time.Minute); home.shown("q").Operators["total"].Out > 28 {
		t.Errorf("in four minutes it has had over 2.4 s: %+v", home.shown("q").Operators["total"])
	}
	w.run(2 * time.Minute)
	says(t, printed{len(w.bodies("out"))}, "3")
	for _, body := range w.bodies("out") {
		says(t, printed{body}, `"value":10,`)
	}
}
