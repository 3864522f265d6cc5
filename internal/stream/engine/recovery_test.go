package engine

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/event"
)

// counting gives the number of readings so far with each, from the sources on two nodes.
const counting = `name: count
operators:
  a:     {type: source, subject: a}
  b:     {type: source, subject: b}
  both:  {type: union, in: [a, b]}
  pass:  {type: map, in: both, set: {twice: value * 2}}
  total: {type: aggregate, in: pass, fn: count}
  out:   {type: sink, in: total, subject: out}
`

const exactlyOnce = "qos: {delivery: exactly-once}\n"

func values(t failer, bodies []string) (all []float64) {
	for _, body := range bodies {
		var r struct{ Value float64 }
		if err := json.Unmarshal([]byte(body), &r); err != nil {
			t.Fatalf("%v", err)
		}
		all = append(all, r.Value)
	}
	return all
}

// countsTo fails unless the results are 1, 2, 3 and so on.
func (w *world) countsTo(name string, want int) {
	w.t.Helper()
	got := values(w.t, w.bodies(name))
	for i, value := range got {
		if value != float64(i+1) {
			w.t.Fatalf("result %d of %s is %v; all: %v", i+1, name, value, got[max(i-3, 0):min(i+5, len(got))])
		}
	}
	if len(got) != want {
		w.t.Fatalf("%d of %d results came on %s", len(got), want, name)
	}
}

// ringWorld stays connected without any one node.
func ringWorld(t failer, seed uint64) *world {
	w := newWorld(t, seed, "home", "x", "a", "y", "b", "z")
	w.links = append(w.links, Link{A: "z", B: "home", Delay: 10 * ms}, Link{A: "a", B: "b", Delay: 25 * ms}, Link{A: "a", B: "home", Delay: 25 * ms})
	return w
}

// feed has the nodes a and b publish while they run, until the function that it returns is called for their count.
func (w *world) feed(options ...func(*event.Event)) (stop func() int) {
	sent, stopped := 0, false
	var next func()
	next = func() {
		for _, name := range []string{"a", "b"} {
			if n := w.node(name); n.Engine != nil && !stopped {
				n.send(name, 1, options...)
				sent++
			}
		}
		if !stopped {
			(&node{Engine: new(Engine), w: w}).after(time.Duration(1+w.rand.IntN(150))*ms, next)
		}
	}
	next()
	return func() int {
		stopped = true
		return sent
	}
}

func TestMovesUnderLoadLoseAndDoubleNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := ringWorld(t, rapid.Uint64().Draw(t, "seed"))
		home := w.node("home")
		home.submit(counting + rapid.SampledFrom([]string{"", exactlyOnce}).Draw(t, "qos"))
		w.loss = rapid.SampledFrom([]float64{0, 0.05}).Draw(t, "loss")
		stop := w.feed()
		for range 20 {
			w.check(home.tryMove("count", rapid.SampledFrom([]string{"total", "both"}).Draw(t, "operator"), w.nodes[w.rand.IntN(len(w.nodes))].config.Name))
			w.run(time.Duration(w.rand.IntN(200)) * ms)
		}
		sent := stop()
		w.loss = 0
		w.run(time.Minute)
		w.countsTo("out", sent)
	})
}

func TestAGuaranteedQuerySurvivesCrashesAndPartitions(t *testing.T) {
	// These have a crash just after the first reading, a host that misses two plans, and faults in the middle of a move.
	for _, seed := range []uint64{67, 540, 3069, 3510, 4322} {
		surviveFaults(t, seed, false)
	}
	rapid.Check(t, func(t *rapid.T) {
		surviveFaults(t, rapid.Uint64().Draw(t, "seed"), rapid.Bool().Draw(t, "confidential"))
	})
}

func surviveFaults(t failer, seed uint64, confidential bool) {
	w := ringWorld(t, seed)
	home, dice := w.node("home"), w.rand
	pick := func(names ...string) string { return names[dice.IntN(len(names))] }
	options := []func(*event.Event){kept}
	if confidential {
		w.join("plant", w.nodes...)
		options = append(options, secret)
	}
	home.submit(counting + exactlyOnce)
	stop := w.feed(options...)
	for range 1 + dice.IntN(6) {
		if dice.IntN(2) == 0 {
			home.Move(w.now, api.QueryMoveRequest{Name: "count", Operator: pick("total", "both"), Node: pick("x", "y", "z")}, func(api.QuerySummary, error) {})
			w.run(time.Duration(dice.IntN(120)) * ms)
		}
		n := w.node(pick("home", "x", "y", "z", "a", "b"))
		if dice.IntN(2) == 0 {
			n.crash()
		} else {
			n.side = 1
		}
		w.run([]time.Duration{ms, 500 * ms, 8 * time.Second}[dice.IntN(3)])
		if n.side = 0; n.Engine == nil {
			n.start()
		}
		w.run([]time.Duration{20 * ms, 3 * time.Second}[dice.IntN(2)])
	}
	sent := stop()
	w.run(2 * time.Minute)
	w.countsTo("out", sent)

	home.stopQuery("count")
	w.run(time.Minute)
	for _, n := range w.nodes {
		if s := n.Status(); s.Operators+s.Instances+len(n.disk)+len(n.taps)+len(n.plans)+len(n.ending) > 0 || s.BufferedBytes != 0 || !n.Quiet() {
			t.Fatalf("%s is left with %+v, %d taps and the records %q", n.config.Name, s, len(n.taps), sortedKeys(n.disk))
		}
	}
}

func TestADeadNodesOperatorsArePlacedAgain(t *testing.T) {
	for _, terms := range []string{exactlyOnce, ""} {
		w := ringWorld(t, 1)
		home := w.node("home")
		home.submit(counting + terms)
		stop := w.feed(kept)
		w.run(time.Second)
		w.check(home.tryMove("count", "total", "y"))
		w.run(time.Second)
		w.node("y").crash()
		w.run(10 * time.Second)
		sent := stop()
		w.run(5 * time.Second)

		q := home.shown("count")
		if total := q.Operators["total"]; total.Node == "y" || total.State != api.QueryRunning {
			t.Fatalf("the aggregate is %+v", total)
		}
		got := values(t, w.bodies("out"))
		if terms != "" {
			w.countsTo("out", sent)
		} else if slices.Index(got[1:], 1) < 0 || !strings.Contains(strings.Join(q.Notes, " "), "has a gap") {
			t.Errorf("with no guarantee, the count does not begin again, or the notes %q do not say so", q.Notes)
		}
	}
}

const leak = `name: leak
operators:
  level:        {type: source, subject: "plant.{tank}.level"}
  pressure:     {type: source, subject: "plant.{tank}.pressure"}
  low-level:    {type: filter, in: level, where: value < 20}
  low-pressure: {type: filter, in: pressure, where: value < 1.5}
  both:         {type: join, in: [low-level, low-pressure], within: 2s}
  close:        {type: trigger, in: both, command: close-valve, every: 30s}
  out:          {type: sink, in: close, subject: "plant.{tank}.valve", with: level}
`

func TestASiteClosesItsValveOnceWhileItsHomeIsCutOff(t *testing.T) {
	for _, terms := range []string{exactlyOnce, ""} {
		w := newWorld(t, 1, "control", "relay", "tanks", "pumps")
		control, tanks, pumps := w.node("control"), w.node("tanks"), w.node("pumps")
		control.submit(leak + terms)
		read := func(d time.Duration, level, pressure float64) {
			for end := w.now + d; w.now < end; w.run(200 * ms) {
				tanks.send("plant.t1.level", level, kept)
				pumps.send("plant.t1.pressure", pressure, kept)
			}
		}
		read(10*time.Second, 50, 4)
		before := control.heard
		if read(time.Minute, 50, 4); control.heard-before > 0 {
			t.Errorf("%d bytes came to the home of a steady query", control.heard-before)
		}
		control.side, w.node("relay").side = 1, 1
		read(10*time.Second, 50, 4)
		tanks.crash()
		tanks.start()
		read(5*time.Second, 10, 1)
		if got := w.bodies("plant.t1.valve"); len(got) != 1 {
			t.Fatalf("the commands are %q", got)
		}
		control.side, w.node("relay").side = 0, 0
		if read(20*time.Second, 10, 1); len(w.bodies("plant.t1.valve")) != 1 {
			t.Errorf("after the heal the commands are %q", w.bodies("plant.t1.valve"))
		}
	}
}

func TestATriggerThatIsPlacedAgainInAPartitionDoesNotActTwice(t *testing.T) {
	for _, terms := range []string{exactlyOnce, ""} {
		w := ringWorld(t, 1)
		home := w.node("home")
		home.submit(`name: act
operators:
  a:    {type: source, subject: a}
  shut: {type: trigger, in: a, command: shut, every: 1m}
  out:  {type: sink, in: shut, subject: out}
` + terms)
		stop := w.feed(kept)
		w.run(time.Second)
		w.check(home.tryMove("act", "shut", "y"))
		w.node("y").side = 1
		w.run(20 * time.Second)
		w.node("y").side = 0
		w.run(20 * time.Second)
		if stop(); len(w.bodies("out")) != 1 {
			t.Errorf("the commands are %q", w.bodies("out"))
		}
	}
}
