package engine

import (
	"fmt"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/event"
)

func (n *node) sendEvery(name string, count int, gap time.Duration, options ...func(*event.Event)) {
	for range count {
		n.send(name, 9, options...)
		n.w.run(gap)
	}
}

func (n *node) restartEmpty() {
	n.crash()
	clear(n.disk)
	n.w.run(10 * time.Second)
	n.start()
}

func TestHostWithoutAStoreRestarts(t *testing.T) {
	w := newWorld(t, 1, "home", "site")
	site := w.node("site")
	w.node("home").submit(over("q", "x", 0))
	site.sendEvery("x", 5, time.Second)
	site.restartEmpty()
	site.sendEvery("x", 120, time.Minute)
	if got := len(w.bodies("out.q")); got < 120 {
		t.Errorf("%d of 125 results after two hours; state %s", got, w.node("home").shown("q").State)
	}
}

func TestAMiddleHostWithoutAStoreRestarts(t *testing.T) {
	w := ringWorld(t, 1)
	w.node("home").submit(over("q", "x", 0))
	w.node("a").sendEvery("x", 5, time.Second)
	w.check(w.node("home").tryMove("q", "total", "y"))
	w.node("y").crash()
	clear(w.node("y").disk)
	w.node("y").start()
	w.node("a").sendEvery("x", 30, time.Second)
	if got := len(w.bodies("out.q")); got < 30 {
		t.Errorf("%d of 35 results", got)
	}
}

func TestHomeWithoutAStoreRestartsAndSubmitsAgain(t *testing.T) {
	w := newWorld(t, 1, "home", "site")
	home, site := w.node("home"), w.node("site")
	home.submit(over("q", "x", 0))
	site.sendEvery("x", 5, time.Second)
	home.restartEmpty()
	home.submit(over("q", "x", 0))
	site.sendEvery("x", 30, time.Minute)
	if got := len(w.bodies("out.q")); got < 35 {
		t.Errorf("%d of 35 results after half an hour", got)
	}
}

func TestStopAndSubmitWhileAHostIsCutOff(t *testing.T) {
	w := newWorld(t, 1, "home", "site")
	home, site := w.node("home"), w.node("site")
	home.submit(over("q", "x", 0))
	site.sendEvery("x", 5, time.Second)
	site.side = 1
	w.run(5 * time.Second)
	home.stopQuery("q")
	home.submit(over("q", "x", 1))
	site.side = 0
	w.run(5 * time.Second)
	site.sendEvery("x", 30, time.Minute)
	if got := len(w.bodies("out.q")); got < 35 {
		t.Errorf("%d of 35 results after half an hour", got)
	}
}

const windowCount = `name: q
operators:
  in:    {type: source, subject: x}
  total: {type: aggregate, in: in, fn: count, window: 1s}
  out:   {type: sink, in: total, subject: out}
`

func TestASecondPublishersNodeUnderLoad(t *testing.T) {
	for _, qos := range []string{"", exactlyOnce} {
		w := newWorld(t, 1, "home", "a", "b")
		w.node("home").submit(windowCount + qos)
		sent := 0
		for i := range 3000 {
			w.node("a").send("x", 1)
			if sent++; i >= 1500 {
				w.node("b").send("x", 1)
				sent++
			}
			w.run(2 * ms)
		}
		w.run(5 * time.Minute)
		sum := 0.0
		for _, v := range values(t, w.bodies("out")) {
			sum += v
		}
		if int(sum) != sent {
			t.Errorf("%q: counted %v of %d: %v", qos, sum, sent, values(t, w.bodies("out")))
		}
	}
}

func TestADeadPublishersNodeAndWindows(t *testing.T) {
	w := newWorld(t, 1, "home", "a", "b")
	w.node("home").submit(windowCount)
	for range 10 {
		w.node("b").send("x", 1)
		w.node("a").sendEvery("x", 1, time.Second)
	}
	w.node("b").crash()
	before := len(w.bodies("out"))
	w.node("a").sendEvery("x", 720, 10*time.Second)
	if got := len(w.bodies("out")) - before; got < 700 {
		t.Errorf("%d of 720 windows in two hours", got)
	}
}

func TestADeadPublishersNodeAndANewQuery(t *testing.T) {
	w := newWorld(t, 1, "home", "a", "b")
	w.node("home").submit(over("q", "x", 0))
	w.node("a").sendEvery("x", 1, time.Second)
	w.node("b").sendEvery("x", 1, time.Second)
	w.node("b").crash()
	w.run(time.Hour)
	if err := w.node("home").trySubmit(over("r", "x", 3)); err != nil {
		t.Error(err)
	}
}

func TestAPublishersNodeDiesBeforeItsPlan(t *testing.T) {
	w := newWorld(t, 1, "home", "a", "b")
	w.node("home").submit(over("q", "x", 0))
	w.node("b").sendEvery("x", 1, 20*ms)
	w.node("b").crash()
	w.node("a").sendEvery("x", 60, time.Minute)
	if got := len(w.bodies("out.q")); got < 60 {
		t.Errorf("%d of 60 results: %v", got, w.node("home").shown("q").Notes)
	}
}

func TestRestartAfterTheDonorHasGone(t *testing.T) {
	w := ringWorld(t, 1)
	home := w.node("home")
	home.submit(over("q", "x", 0))
	w.node("a").sendEvery("x", 3, time.Second)
	w.check(home.tryMove("q", "total", "z"))
	w.check(home.tryMove("q", "total", "y"))
	w.node("z").crash()
	w.run(time.Minute)
	w.node("y").crash()
	w.run(time.Second)
	w.node("y").start()
	w.node("a").sendEvery("x", 120, time.Minute)
	if got := len(w.bodies("out.q")); got < 120 {
		t.Errorf("%d of 123 results; total is %+v", got, home.shown("q").Operators["total"].QueryPart)
	}
}

func TestASinkRestartsAfterItActed(t *testing.T) {
	w := newWorld(t, 1, "home", "site")
	home := w.node("home")
	home.submit(`name: q
operators:
  in:    {type: source, subject: x}
  close: {type: trigger, in: in, command: shut, every: 30s, node: site}
  out:   {type: sink, in: close, subject: valve}
`)
	w.node("site").sendEvery("x", 1, 500*ms)
	home.crash()
	w.run(time.Second)
	home.start()
	w.run(time.Minute)
	if got := len(w.bodies("valve")); got != 1 {
		t.Errorf("%d commands for one reading", got)
	}
}

func TestAnOutsiderSharesASource(t *testing.T) {
	w := newWorld(t, 1, "home", "outsider", "site")
	w.join("plant", w.node("home"), w.node("site"))
	w.node("home").submit(over("q", "x", 0))
	w.node("site").sendEvery("x", 5, time.Second, secret)
	w.node("outsider").submit("name: spy\noperators:\n  in: {type: source, subject: x}\n  out: {type: sink, in: in, subject: spy}\n")
	w.node("site").sendEvery("x", 1, time.Second)
	w.node("site").sendEvery("x", 5, time.Second, secret)
	w.countsTo("out.q", 11)
}

func TestALateSharerOfAGuaranteedSource(t *testing.T) {
	w := newWorld(t, 1, "home", "site", "other")
	w.node("home").submit("name: q\noperators:\n  in: {type: source, subject: x}\n  out: {type: sink, in: in, subject: q, node: site}\n" + exactlyOnce)
	w.node("other").submit("name: r\noperators:\n  in: {type: source, subject: x}\n  out: {type: sink, in: in, subject: r, node: site}\n" + exactlyOnce)
	w.node("other").side = 1
	w.node("site").sendEvery("x", 10, time.Second, kept)
	w.node("other").side = 0
	w.run(2 * time.Minute)
	if got := len(w.bodies("r")); got != 10 {
		t.Errorf("%d of 10; dropped %v; notes %v", got, w.node("site").Status().Dropped, w.node("other").shown("r").Notes)
	}
}

func TestAnotherQuerysCutOffSinkLeavesTheValveWorking(t *testing.T) {
	w := newWorld(t, 1, "home", "site")
	site := w.node("site")
	w.node("home").submit("name: log\noperators:\n  in: {type: source, subject: x}\n  out: {type: sink, in: in, subject: log}\n"+exactlyOnce, `name: q
operators:
  in:    {type: source, subject: x}
  low:   {type: filter, in: in, where: value < 1}
  close: {type: trigger, in: low, command: shut, every: 30s}
  out:   {type: sink, in: close, subject: valve, with: in}
`+exactlyOnce)
	site.sendEvery("x", 5, time.Second, kept)
	site.side = 1
	for range 100 {
		site.sendEvery("x", 100, 0, kept)
		w.run(time.Second)
	}
	site.send("x", 0, kept)
	w.run(time.Minute)
	if got := len(w.bodies("valve")); got != 1 {
		t.Errorf("%d commands", got)
	}
}

func TestTheHomeRestartsAndForgetsRates(t *testing.T) {
	w := newWorld(t, 1, "home", "relay", "site")
	home, site := w.node("home"), w.node("site")
	home.submit(`name: q
operators:
  in:   {type: source, subject: x}
  wide: {type: map, in: in, rate: 1e6, set: {more: value}}
  high: {type: filter, in: wide, rate: 1e6, where: value > 50}
  out:  {type: sink, in: high, subject: out}
`)
	site.sendEvery("x", 600, 100*ms)
	before := nodesOf(home.shown("q"), "wide", "high")
	home.crash()
	w.run(time.Second)
	home.start()
	site.sendEvery("x", 18000, 100*ms)
	if q := home.shown("q"); nodesOf(q, "wide", "high") != before || q.Operators["high"].Moves > 1 {
		t.Errorf("from %s to %s, with %d moves", before, nodesOf(q, "wide", "high"), q.Operators["high"].Moves)
	}
}

func TestALostRateReport(t *testing.T) {
	w := newWorld(t, 1, "home", "relay", "site")
	home, site := w.node("home"), w.node("site")
	home.submit(`name: q
operators:
  in:   {type: source, subject: x}
  wide: {type: map, in: in, rate: 1e6, set: {more: value}}
  high: {type: filter, in: wide, rate: 1e6, where: value > 50}
  out:  {type: sink, in: high, subject: out}
`)
	site.sendEvery("x", 20, 100*ms)
	w.loss = 1
	site.sendEvery("x", 20, 100*ms)
	w.loss = 0
	site.sendEvery("x", 18000, 100*ms)
	if got := nodesOf(home.shown("q"), "wide", "high"); got != "site site" {
		t.Errorf("after half an hour on %s", got)
	}
}

func TestAHoldAndAnAlarm(t *testing.T) {
	w := newWorld(t, 1, "home", "site", "other")
	site := w.node("site")
	site.restartWith(func(c *Config) { c.BufferBytes = 64 << 10 })
	w.node("home").submit(over("alarm", "x", 0) + "qos: {priority: 9}\n")
	w.node("other").submit(over("bulk", "y", 0) + "qos: {priority: 0}\n")
	site.sendEvery("x", 1, 5*time.Second)
	w.node("other").side = 1
	site.sendEvery("y", 5000, ms)
	site.sendEvery("x", 5, 5*time.Second)
	if got := len(w.bodies("out.alarm")); got != 6 {
		t.Errorf("%d of 6 alarms", got)
	}
}

func TestANewQueryGetsAnothersHold(t *testing.T) {
	w := newWorld(t, 1, "home", "site", "other")
	site := w.node("site")
	w.node("other").submit(over("old", "x", 0))
	w.node("other").side = 1
	site.sendEvery("x", 60, time.Minute)
	w.node("home").submit(over("new", "x", 0))
	site.sendEvery("x", 1, time.Minute)
	if got := len(w.bodies("out.new")); got != 1 {
		t.Errorf("%d results for one reading since it was submitted", got)
	}
}

func TestASharedGuaranteedOperatorsNodeDies(t *testing.T) {
	text := func(name string) string {
		return fmt.Sprintf(`name: %s
operators:
  a:     {type: source, subject: a, node: a}
  b:     {type: source, subject: b, node: b}
  both:  {type: union, in: [a, b]}
  total: {type: aggregate, in: both, fn: count, require: {labels: {k: v}}}
  out:   {type: sink, in: total, subject: %[1]s}
`, name) + exactlyOnce
	}
	for seed := range 12 {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := ringWorld(t, uint64(seed))
			for _, name := range []string{"x", "y"} {
				w.node(name).restartWith(func(c *Config) { c.Labels = map[string]string{"k": "v"} })
			}
			home := w.node("home")
			home.submit(text("q"), text("r"))
			stop := w.feed(kept)
			w.run(2*time.Second + time.Duration(seed)*7*ms)
			total := home.shown("q").Operators["total"]
			if len(total.SharedWith) == 0 {
				t.Fatal("not shared")
			}
			if seed%2 == 1 {
				w.loss = 0.1
				w.run(time.Second)
				w.loss = 0
			}
			w.node(total.Node).crash()
			w.run(8 * time.Second)
			sent := stop()
			w.run(2 * time.Minute)
			for _, name := range []string{"q", "r"} {
				if got := values(t, w.bodies(name)); len(got) != sent || got[len(got)-1] != float64(sent) {
					t.Errorf("%s: %d results of %d, the last %v; %v", name, len(got), sent, got[len(got)-1], home.shown(name).Notes)
				}
			}
		})
	}
}

func TestSlowSourcesAreNotJudgedByOneReading(t *testing.T) {
	w := ringWorld(t, 1)
	home := w.node("home")
	home.submit(`name: q
operators:
  a:    {type: source, subject: a, node: a}
  b:    {type: source, subject: b, node: b}
  both: {type: join, in: [a, b], within: 6s}
  out:  {type: sink, in: both, subject: out}
`)
	for range 60 {
		w.node("a").sendEvery("a", 1, 5*time.Second)
		w.node("b").sendEvery("b", 1, 5*time.Second)
	}
	if moves := home.shown("q").Operators["both"].Moves; moves > 1 {
		t.Errorf("the join moved %d times", moves)
	}
}
