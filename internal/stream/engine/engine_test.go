package engine

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/wire"
)

// over passes the readings on a subject that exceed a limit, and counts them.
func over(name, source string, limit int) string {
	return fmt.Sprintf(`name: %s
operators:
  in:    {type: source, subject: %s}
  high:  {type: filter, in: in, where: value > %d}
  total: {type: aggregate, in: high, fn: count}
  out:   {type: sink, in: total, subject: out.%[1]s}
`, name, source, limit)
}

func (n *node) restartWith(change func(*Config)) {
	change(&n.config)
	n.start()
}

func nodesOf(q api.Query, ids ...string) string {
	var nodes []string
	for _, id := range ids {
		nodes = append(nodes, q.Operators[id].Node)
	}
	return strings.Join(nodes, " ")
}

func TestABurstBeforeThePlanIsNotLost(t *testing.T) {
	w := newWorld(t, 1, "home", "relay", "site")
	w.node("home").submit(over("q", "x", 0))
	for range 20_000 {
		w.node("site").send("x", 1)
	}
	w.run(10 * time.Second)
	w.countsTo("out.q", 20_000)
	if s := w.node("site").Status(); s.BufferedBytes != 0 || len(s.Dropped) > 0 {
		t.Errorf("the site has %+v", s)
	}
}

func TestOperatorsFollowTheMeasuredRatesAndDoNotOscillate(t *testing.T) {
	w := newWorld(t, 1, "home", "relay", "site")
	home, site := w.node("home"), w.node("site")
	home.submit(`name: q
operators:
  in:   {type: source, subject: x}
  wide: {type: map, in: in, rate: 1e6, set: {more: value}}
  high: {type: filter, in: wide, rate: 1e6, where: value > 5}
  out:  {type: sink, in: high, subject: out}
`)
	for i := range 6000 {
		site.send("x", float64(w.rand.IntN(7)))
		if w.run(time.Duration(50+w.rand.IntN(100)) * ms); i == 5 && nodesOf(home.shown("q"), "high") != "home" {
			t.Fatalf("by the rates that it was given, the filter belongs at the sink, not on %s", nodesOf(home.shown("q"), "high"))
		} else if i == 100 && nodesOf(home.shown("q"), "wide", "high") != "site site" {
			t.Fatalf("after ten seconds it runs on %s", nodesOf(home.shown("q"), "wide", "high"))
		}
	}
	if q := home.shown("q"); q.Operators["high"].Moves != 1 || q.Cost.Placed >= q.Cost.AtSink/2 {
		t.Errorf("the filter is %+v, and the cost %+v", q.Operators["high"], q.Cost)
	}
}

func TestOperatorsFollowAChangeOfDelay(t *testing.T) {
	w := newWorld(t, 1, "near", "other", "left", "right", "home")
	w.links = nil
	for _, end := range []string{"left", "right", "home"} {
		w.links = append(w.links, Link{A: "near", B: end, Delay: 10 * ms}, Link{A: "other", B: end, Delay: 15 * ms})
	}
	home := w.node("home")
	home.submit(`name: q
operators:
  l:    {type: source, subject: l, node: left, rate: 100}
  r:    {type: source, subject: r, node: right, rate: 100}
  both: {type: join, in: [l, r], within: 1s, rate: 100}
  out:  {type: sink, in: both, subject: out}
`)
	before := nodesOf(home.shown("q"), "both")
	w.run(10 * time.Second)
	w.links[0].Delay, w.links[2].Delay = 100*ms, 100*ms
	if w.run(15 * time.Second); before != "near" || nodesOf(home.shown("q"), "both") != "other" {
		t.Errorf("the join ran on %s, and then on %s", before, nodesOf(home.shown("q"), "both"))
	}
}

func TestQueriesThatBeginAlikeShareOperatorsUntilOneChanges(t *testing.T) {
	w := newWorld(t, 1, "home", "other", "site")
	home, other, site := w.node("home"), w.node("other"), w.node("site")
	send := func(count int, value float64) {
		for range count {
			site.send("x", value)
			w.run(10 * ms)
		}
		w.run(2 * time.Second)
	}
	home.submit(over("first", "x", 5), over("second", "x", 5))
	send(3, 9)
	other.submit(over("third", "x", 5))
	send(2, 9)
	if got := home.shown("third").Operators["high"]; len(got.SharedWith) != 2 || got.In != 5 {
		t.Fatalf("the filter is %+v", got)
	}
	_, err := await(w, func(done func(api.QuerySummary, error)) {
		site.Set(w.now, api.QuerySetRequest{Name: "second", Set: []string{"high.where=value > 7"}}, done)
	})
	w.check(err)
	send(2, 6)
	send(1, 9)
	other.stopQuery("first")
	send(1, 9)
	w.countsTo("out.first", 8)
	w.countsTo("out.second", 7)
	if got := fmt.Sprint(values(t, w.bodies("out.third"))); got != "[4 5 6 7 8 9]" {
		t.Errorf("the third counted %s", got)
	}
}

func TestSetKeepsTheState(t *testing.T) {
	w := newWorld(t, 1, "home", "site")
	w.node("home").submit(over("q", "x", 5) + exactlyOnce)
	w.node("site").send("x", 6, kept)
	w.run(time.Second)
	for change, want := range map[string]api.Code{"high.where=value > 1": "", "high.where=value >": api.CodeBadRequest, "out.subject=elsewhere": api.CodeBadRequest} {
		_, err := await(w, func(done func(api.QuerySummary, error)) {
			w.node("site").Set(w.now, api.QuerySetRequest{Name: "q", Set: []string{change}}, done)
		})
		if codeOf(err) != want {
			t.Errorf("%s gave %v", change, err)
		}
	}
	w.node("site").send("x", 2, kept)
	w.run(time.Second)
	w.countsTo("out.q", 2)
}

func codeOf(err error) api.Code {
	if refused, ok := errors.AsType[*api.Error](err); ok {
		return refused.Code
	}
	return ""
}

const pinned = `name: %s
operators:
  in:   {type: source, subject: %[1]s.in, node: site, rate: 1000}
  high: {type: filter, in: in, where: value > 5, rate: 1, %s}
  out:  {type: sink, in: high, subject: out}
`

func TestASubmissionIsAllOrNothing(t *testing.T) {
	w := newWorld(t, 1, "home", "relay", "site")
	home := w.node("home")
	home.submit(over("taken", "x", 0))
	for terms, want := range map[string]string{"node: nowhere": "nowhere", "require: {labels: {gpu: yes}}": "high", "require: {group: ops}": "high"} {
		if err := home.trySubmit(fmt.Sprintf(pinned, "good", "node: relay"), fmt.Sprintf(pinned, "bad", terms)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("with %s the error is %v", terms, err)
		}
	}
	if err := w.node("site").trySubmit(fmt.Sprintf(pinned, "good", "node: relay"), over("taken", "y", 0)); codeOf(err) != api.CodeConflict {
		t.Errorf("a name in use gave %v", err)
	}
	home.submit(over("taken", "x", 0))
	w.run(time.Second)
	for _, n := range w.nodes {
		if s := n.Status(); s.Operators > 0 || len(n.plans) > 0 || n.promised != 0 || s.Queries > 1 {
			t.Errorf("%s is left with %+v and %d plans", n.config.Name, s, len(n.plans))
		}
	}
}

func TestPlacementRespectsLabelsAndCapacity(t *testing.T) {
	w := newWorld(t, 1, "home", "gpu", "relay", "site")
	home := w.node("home")
	for name, capacity := range map[string]int{"home": 5, "gpu": 1, "relay": 1, "site": 2} {
		w.node(name).restartWith(func(c *Config) { c.Capacity, c.Labels = capacity, map[string]string{name: "yes"} })
	}
	for i, c := range []struct{ terms, want string }{{"", "site"}, {"require: {labels: {gpu: yes}}", "gpu"}, {"", "relay"}, {"", "home"}} {
		name := fmt.Sprint("q", i)
		if home.submit(fmt.Sprintf(pinned, name, c.terms)); nodesOf(home.shown(name), "high") != c.want {
			t.Errorf("%s runs on %s, want %s", name, nodesOf(home.shown(name), "high"), c.want)
		}
	}
	home.submit(fmt.Sprintf(pinned, "last", ""))
	if q := home.shown("last"); q.Operators["high"].State != api.QueryRunning || !strings.Contains(strings.Join(q.Notes, " "), "no node had room") {
		t.Errorf("with every node full it shows %+v", q)
	}
}

func TestAFullBufferShedsTheLowestPriorityAndReportsTheGap(t *testing.T) {
	w := newWorld(t, 1, "home", "site")
	home, site := w.node("home"), w.node("site")
	site.restartWith(func(c *Config) { c.BufferBytes = 200_000 })
	for name, priority := range map[string]int{"alarm": 9, "bulk": 1} {
		home.submit(fmt.Sprintf("name: %s\noperators:\n  in: {type: source, subject: %[1]s, node: site}\n  out: {type: sink, in: in, subject: out.%[1]s}\nqos: {priority: %d}", name, priority))
	}
	site.send("bulk", 0)
	w.run(2 * time.Second)
	site.side = 1
	for i := range 10_000 {
		if site.send("bulk", 1); i%20 == 0 {
			site.send("alarm", 1)
		}
	}
	w.run(5 * time.Second)
	site.side = 0
	w.run(10 * time.Second)
	bulk, shed := len(w.bodies("out.bulk")), site.Status().Dropped["shed"]
	if gaps := home.shown("bulk").Operators["out"].Gaps; len(w.bodies("out.alarm")) != 500 || shed == 0 || bulk+int(shed) != 10_001 || gaps != shed {
		t.Errorf("%d alarms and %d others came, %d were shed, and %d missed", len(w.bodies("out.alarm")), bulk, shed, gaps)
	}
}

func TestConfidentialEventsKeepTheirOperatorsInsideTheGroup(t *testing.T) {
	w := newWorld(t, 1, "home", "carrier", "site")
	home, carrier, site := w.node("home"), w.node("carrier"), w.node("site")
	w.join("plant", home, site)
	site.restartWith(func(c *Config) { c.Capacity = 1 })
	home.submit(over("q", "x", 5))
	carrier.submit(over("spy", "y", 5))
	site.send("x", 9)
	if w.run(time.Second); nodesOf(home.shown("q"), "high") != "carrier" {
		t.Fatalf("the filter runs on %s", nodesOf(home.shown("q"), "high"))
	}
	site.send("x", 9, secret)
	site.send("y", 9, secret)
	w.run(10 * time.Second)
	w.countsTo("out.q", 2)
	if q := home.shown("q"); slices.Contains(q.Nodes, "carrier") || w.results[1].Offer.Confidentiality != "plant" || len(w.results) != 2 {
		t.Errorf("it runs on %v, with the results %+v", q.Nodes, w.results)
	}
	if _, err := await(w, func(done func(api.Query, error)) { carrier.Show(w.now, api.QueryRequest{Name: "q"}, done) }); codeOf(err) != api.CodeForbidden {
		t.Errorf("the outsider's show gave %v", err)
	}
}

func TestAHostThatMissedAStopCatchesUp(t *testing.T) {
	w := newWorld(t, 1, "home", "site")
	home, site := w.node("home"), w.node("site")
	home.submit(fmt.Sprintf(pinned, "q", ""))
	site.side = 1
	home.stopQuery("q")
	home.crash()
	home.start()
	site.side = 0
	if w.run(2 * time.Minute); site.Status().Operators > 0 || len(site.disk)+len(home.disk) > 0 {
		t.Errorf("the site has %+v, and the records %q and %q", site.Status(), sortedKeys(site.disk), sortedKeys(home.disk))
	}
}

// FuzzPeer has another node say anything, as a message and as a frame.
func FuzzPeer(f *testing.F) {
	f.Add(wire.Bytes(&wire.EngineMessage{Kind: &wire.EngineMessage_Acks{Acks: &wire.EdgeAcks{Acks: []*wire.EdgeAcks_Ack{{Taken: 1 << 60, ResendAfter: new(uint64(1))}}}}}))
	f.Add(wire.Bytes(&wire.EngineMessage{Home: "home", Query: "count", Kind: &wire.EngineMessage_Sighting{Sighting: &wire.Sighting{Source: "a"}}}))
	f.Add(wire.Bytes(&wire.EngineMessage{Home: "a", Query: "q", Epoch: 1, Kind: &wire.EngineMessage_Commit{Commit: &wire.Plan{Text: over("q", "x", 1), Tasks: []*wire.PlannedTask{{}}}}}))
	f.Add(wire.Bytes(&wire.EdgeFrame{Runs: []*wire.EdgeRun{{Run: 1, First: 9, Kept: 2, Entries: []*wire.EdgeRun_Entry{{Item: []byte{1}}}}}}))
	f.Fuzz(func(t *testing.T, message []byte) {
		w := newWorld(t, 1, "home", "a", "b")
		home := w.node("home")
		home.submit(counting + exactlyOnce)
		stop := w.feed(kept)
		w.run(300 * ms)
		var frame wire.EdgeFrame
		if frame.UnmarshalVT(message) == nil && len(frame.Runs) > 0 { // the fuzzer could never guess these
			frame.Runs[0].Task += sortedKeys(home.readers)[frame.Runs[0].Task%uint64(len(home.readers))]
		}
		for _, n := range w.nodes {
			for _, from := range []string{"home", "a", "b"} {
				if from != n.config.Name {
					n.Hear(w.now, from, message)
					n.Receive(w.now, from, wire.Bytes(&frame), 0)
				}
			}
		}
		stop()
		w.run(3 * time.Second)
		for _, n := range w.nodes {
			if s := n.Status(); s.BufferedBytes < 0 || s.Instances < 0 {
				t.Fatalf("%s has %+v", n.config.Name, s)
			}
		}
	})
}
