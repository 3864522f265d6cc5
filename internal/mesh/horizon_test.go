package mesh

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/wire"
)

func withHorizon(nodes int) func(*site, *Config) {
	return func(_ *site, c *Config) { c.Horizon = nodes }
}

// ownHorizon is a world for a test that sets every horizon itself, and so need run only once.
func ownHorizon(t *testing.T) *world {
	if *horizon == 0 {
		t.Skip("it does not depend on the horizon")
	}
	return newWorld(t, 1)
}

// chain joins new sites in a line between two others, either of which may be nil.
func (w *world) chain(from, to *site, prefix string, count int, delay time.Duration, options ...func(*site, *Config)) (sites []*site, cables []*cable) {
	for i := range count {
		sites = append(sites, w.add(prefix+strconv.Itoa(i), append([]func(*site, *Config){withHorizon(0)}, options...)...))
	}
	all := slices.DeleteFunc(slices.Concat([]*site{from}, sites, []*site{to}), func(s *site) bool { return s == nil })
	for i := range all[1:] {
		cables = append(cables, w.join(all[i], all[i+1], delay))
	}
	return sites, cables
}

func (s *site) mapped() string {
	var names []string
	for _, r := range s.status().Routes {
		names = append(names, r.To)
	}
	return strings.Join(names, " ")
}

func TestAMapHoldsTheNearestNodesAndHearsOfNoOtherLinks(t *testing.T) {
	w := ownHorizon(t)
	s, cables := w.chain(nil, nil, "n", 10, 3*ms, withHorizon(2))
	spare := w.join(s[7], s[9], 20*ms)
	w.run(10 * time.Second)
	for i, want := range map[int]string{0: "n1 n2 n3", 4: "n2 n3 n5 n6", 9: "n5 n6 n7 n8"} {
		if got := s[i].mapped(); got != want || len(s[i].members) > 7 {
			t.Errorf("n%d has %q on its map, and knows %d nodes; want %q", i, got, len(s[i].members), want)
		}
	}
	sent := s[1].Control().Map.SentMessages
	for range 5 {
		w.reset(spare)
		w.run(2 * time.Second)
	}
	if more := s[1].Control().Map.SentMessages - sent; more > 0 {
		t.Errorf("a link far away flapped, and n1 sent %d messages for the map", more)
	}

	cables[3].silent = true
	if w.run(40 * time.Second); s[4].mapped() != "n5 n6 n7" {
		t.Errorf("cut off on one side, n4 has %q on its map", s[4].mapped())
	}
}

func TestARecordThatIsNoLongerFedLeavesTheMap(t *testing.T) {
	w := ownHorizon(t)
	a, b, gate, far := w.add("a"), w.add("b"), w.add("gate", withHorizon(1)), w.add("far")
	w.join(a, b, ms)
	w.join(a, gate, ms)
	w.join(b, gate, ms)
	relay, _ := w.chain(gate, far, "relay", 1, 20*ms, withHorizon(DefaultHorizon))
	if w.run(5 * time.Second); a.pathTo("far") == "" {
		t.Fatalf("a has only %q on its map", a.mapped())
	}
	w.join(relay[0], w.add("nearer"), ms)
	if w.run(10 * time.Second); a.mapped() != "b gate nearer relay0" {
		t.Errorf("a and b keep each other's stale record: a has %q", a.mapped())
	}
}

// sides are two long ways between the same ends, of which a scout finds only the fast one.
type sides struct {
	*world
	from, to   *site
	fast, slow []*cable
}

func newSides(t *testing.T, ends, fast, slow func(*site, *Config)) sides {
	s := sides{world: ownHorizon(t)}
	s.from, s.to = s.add("from", withHorizon(0), ends), s.add("to", withHorizon(0), ends)
	_, s.fast = s.chain(s.from, s.to, "fast", 4, 2*ms, fast)
	_, s.slow = s.chain(s.from, s.to, "slow", 4, 10*ms, slow)
	s.run(10 * time.Second)
	return s
}

func plain(*site, *Config) {}

func TestAWideEnoughPathIsFoundBeyondTheHorizonForTheFirstEvent(t *testing.T) {
	s := newSides(t, plain, plain, plain)
	for _, c := range slices.Concat(s.fast, s.slow) {
		c.bitsPerSecond = 20e6
	}
	s.fast[2].bitsPerSecond = 1e6
	broad, huge := s.to.require("x", "min-bandwidth", "5Mbit"), s.to.require("y", "min-bandwidth", "50Mbit")
	s.during(30*ms, 10*ms, s.from.counting("x"))
	s.from.send("y", "")
	if s.run(2 * time.Second); broad.relays() != "slow3 slow3 slow3" || broad.bodies() != "0 1 2" {
		t.Errorf("%q came by %q", broad.bodies(), broad.relays())
	}
	huge.explains(t, "from rejected ps min-bandwidth")
	checkBalance(t, s.from.status())
}

func TestACheaperPathIsFoundBeyondTheHorizon(t *testing.T) {
	s := newSides(t, plain, func(_ *site, c *Config) { c.LinkCosts = map[string]int64{"fast2": 5} }, func(_ *site, c *Config) { c.LinkCosts = map[string]int64{"slow2": 1} })
	anyhow, urgent := s.to.require("x"), s.to.require("y", "max-latency", "30ms")
	s.during(2*time.Second, 500*ms, s.from.counting("x"))
	s.during(2*time.Second, 500*ms, s.from.counting("y"))
	if s.run(time.Second); anyhow.relays() != "slow3 slow3 slow3 slow3" || urgent.relays() != "fast3 fast3 fast3 fast3" {
		t.Errorf("they came by %q and %q", anyhow.relays(), urgent.relays())
	}
}

func TestAPathInsideTheGroupIsFoundBeyondTheHorizon(t *testing.T) {
	s := newSides(t, inGroups("ops"), plain, inGroups("ops"))
	sub := s.to.require("x")
	s.during(2*time.Second, 500*ms, func() { s.from.publish(secret("hush")) })
	if s.run(time.Second); sub.bodies() != "hush hush hush hush" || sub.relays() != "slow3 slow3 slow3 slow3" {
		t.Errorf("%q came by %q", sub.bodies(), sub.relays())
	}
}

func TestASecondPathIsFoundBeyondTheHorizon(t *testing.T) {
	s := newSides(t, plain, plain, plain)
	sub, publish := s.to.require("x"), s.from.counting("x", "paths", "2")
	s.during(time.Second, 10*ms, publish)
	s.fast[2].silent = true
	s.during(3*time.Second, 10*ms, publish)
	s.run(time.Second)
	for i, d := range sub.got() {
		if i > 0 && d.at-sub.got()[i-1].at > 100*ms {
			t.Fatalf("event %s came after a gap", d.Body)
		}
	}
	if len(sub.got()) != 400 {
		t.Errorf("%d of 400 events came", len(sub.got()))
	}
}

func TestAFarFlowSurvivesTheLossOfAnyLinkAndReturns(t *testing.T) {
	for hop := range 5 {
		authority := newAuthority(t)
		s := newSides(t, func(s *site, c *Config) { authority.member("ops")(s, c); withDisk(nil, 0)(s, c) }, authority.member(), authority.member())
		sub, durable := s.to.require("live"), s.to.durable("log", "x", "order", "source")
		live, count := s.from.counting("live"), 0
		publish := func() {
			live()
			s.from.keep(kept("x", strconv.Itoa(count), 4))
			count++
		}
		s.during(time.Second, 10*ms, publish)
		s.fast[hop].silent = true
		s.during(4*time.Second, 10*ms, publish)
		s.fast[hop].silent = false
		s.during(3*time.Second, 10*ms, publish)
		s.run(2 * time.Second)

		for _, got := range [][]delivery{sub.got(), durable.events} {
			for i, d := range got {
				if string(d.Body) != strconv.Itoa(i) || i > 0 && d.at-got[i-1].at > 2*time.Second {
					t.Fatalf("hop %d: event %s of %s came as number %d, %v after the one before", hop, d.Body, d.Subject, i, d.at-got[max(i-1, 0)].at)
				}
			}
			if len(got) != count {
				t.Errorf("hop %d: %d of %d events came", hop, len(got), count)
			}
		}
		if path := s.from.pathTo("to"); !strings.Contains(path, "fast") {
			t.Errorf("hop %d: the path is %q after the link came back", hop, path)
		}
	}
}

func TestTheFirstAlarmFromAFarNodeWaitsForNoRoute(t *testing.T) {
	w := ownHorizon(t)
	s, _ := w.chain(nil, nil, "n", 6, 10*ms)
	w.run(500 * ms)
	alarms := s[5].require("alarm", "warn-latency", "1s")
	late, _ := w.chain(s[0], nil, "late", 1, 10*ms)
	s[0].send("alarm", "")
	w.run(20 * time.Second)
	late[0].send("alarm", "")
	w.run(time.Second)
	for _, d := range alarms.got() {
		if took, least := d.at-time.Unix(0, d.UnixNano).Sub(epoch), time.Duration(len(d.Via))*11*ms; took > least+5*ms {
			t.Errorf("the alarm from %s took %v, and its path only %v", d.Via[0], took, least)
		}
	}
	if len(alarms.got()) != 2 {
		t.Errorf("%d alarms came", len(alarms.got()))
	}
}

// fastForward runs a world that is idle in long steps.
func (w *world) fastForward(d time.Duration) {
	for end := w.now + d; w.now < end; w.now += TickEvery {
		w.run(4 * ms)
	}
}

func TestARouteIsKeptWhileItIsUsedAndThenForgotten(t *testing.T) {
	w := ownHorizon(t)
	s, _ := w.chain(nil, nil, "n", 5, 0)
	w.run(time.Second)
	sub := s[4].require("x")
	s[0].send("x", "")
	for range 5 {
		if w.fastForward(useFor / 6); s[0].pathTo("n4") == "" || s[4].pathTo("n0") == "" {
			t.Fatalf("after %v the ends have %q and %q on their maps", w.now, s[0].mapped(), s[4].mapped())
		}
	}
	w.fastForward(useFor + rememberMembers)
	if got := s[4].status(); s[0].mapped() != "n1" || s[4].members["n0"] != nil && s[4].members["n0"].charted || len(s[2].watchers) > 2 {
		t.Errorf("the ends have %q and %+v on their maps, and a relay %d watchers", s[0].mapped(), got.Map, len(s[2].watchers))
	}
	if sub.wasAdvised("route") || slices.ContainsFunc(slices.Concat(s[0].notices, s[4].notices), func(n Notice) bool { return n.Kind == NodeLost }) {
		t.Errorf("a route that lapsed was taken for a loss: %v, %v", sub.advised, s[0].notices)
	}
}

func TestEveryNodeForgetsASubscriberThatHasGoneThoughNoneSentToIt(t *testing.T) {
	w := ownHorizon(t)
	s, _ := w.chain(nil, nil, "n", 7, 0)
	w.join(s[0], s[6], 0)
	w.run(time.Second)
	s[3].subscribe(Subscription{Subject: "x"})
	w.crash(s[3])
	if w.run(time.Minute); s[0].reaches("n3") {
		t.Error("n0 still takes it to be there")
	}
	w.fastForward(rememberMembers)
	for _, other := range w.sites {
		if other.members["n3"] != nil {
			t.Errorf("%s remembers it", other.name())
		}
	}
}

func TestAFalseDoubtCostsNoEvent(t *testing.T) {
	w := ownHorizon(t)
	s, cables := w.chain(nil, nil, "n", 5, 5*ms)
	w.run(5 * time.Second)
	sub := s[4].require("x")
	s[1].Node.send(cables[0].ends[1].conn, s[1].members["n4"].doubtEvent())
	s[1].Node.send(cables[1].ends[0].conn, s[1].members["n4"].doubtEvent())
	w.run(10 * ms)
	s[0].send("x", "1")
	if w.run(5 * time.Second); sub.bodies() != "1" || s[0].members["n4"].doubted {
		t.Errorf("got %q, and the doubt is %+v", sub.bodies(), s[0].members["n4"].doubt)
	}
}

func TestAFarPublisherThatIsCutOffIsExplained(t *testing.T) {
	s := newSides(t, plain, plain, plain)
	sub := s.to.require("x")
	s.from.send("x", "1")
	s.run(time.Second)
	s.fast[2].silent, s.slow[2].silent = true, true
	s.run(40 * time.Second)
	sub.explains(t, "from rejected gd route")
	s.from.send("x", "2")
	if s.run(time.Second); s.from.status().Dropped["no_route"] != 1 {
		t.Errorf("the publisher's node dropped %v", s.from.status().Dropped)
	}

	s.mendCable(s.slow[2])
	s.run(2 * time.Second)
	s.from.send("x", "3")
	if s.run(time.Second); sub.bodies() != "1 3" {
		t.Errorf("got %q", sub.bodies())
	}
	sub.explains(t, "from delivering")
}

func TestWhatWaitsForARouteIsBoundedAndShedByPriority(t *testing.T) {
	w := ownHorizon(t)
	s, _ := w.chain(nil, nil, "n", 4, 5*ms, func(_ *site, c *Config) { c.QueueBytes = 2 << 20 })
	w.run(5 * time.Second)
	sub := s[3].require("*")
	s[0].send("alarm", "first", "priority", "9")
	for range 300 {
		s[0].send("bulk", strings.Repeat("1", 10_000), "priority", "1")
	}
	if s[0].parkedBytes > 2<<20 || s[0].status().Dropped["shed"] == 0 {
		t.Errorf("%d bytes wait, with the drops %v", s[0].parkedBytes, s[0].status().Dropped)
	}
	if w.run(5 * time.Second); string(sub.got()[0].Body) != "first" || s[0].parkedBytes != 0 || !sub.wasAdvised("shed") {
		t.Errorf("%.10s came first, %d bytes still wait, and the advice is %v", sub.got()[0].Body, s[0].parkedBytes, sub.advised)
	}
	checkBalance(t, s[0].status())
}

func TestEventsThatWaitForARouteKeepTheirPublishersOrder(t *testing.T) {
	w := ownHorizon(t)
	s, _ := w.chain(nil, nil, "n", 3, 5*ms)
	w.run(5 * time.Second)
	sub := s[2].require("x", "order", "source")
	for i, priority := range []string{"1", "1", "9", "1"} {
		s[0].send("x", strconv.Itoa(i), "priority", priority)
	}
	if w.run(time.Second); sub.bodies() != "0 1 2 3" {
		t.Errorf("got %q", sub.bodies())
	}
}

func TestTwinsThatAreFarApartAreFoundOut(t *testing.T) {
	w := ownHorizon(t)
	first := w.add("pump", withHorizon(0))
	s, _ := w.chain(first, nil, "n", 7, ms)
	w.run(5 * time.Second)
	second := w.add("pump", withHorizon(0))
	w.join(s[6], second, ms)
	s[3].subscribe(Subscription{Subject: "x"})
	w.during(5*time.Second, time.Second, func() {
		first.send("x", "")
		second.send("x", "")
	})
	if len(first.status().Problems) != 0 || len(second.status().Problems) != 1 {
		t.Errorf("the older has the problems %v, and the newer %v", first.status().Problems, second.status().Problems)
	}
}

func TestTraceFindsADropOnANodeBeyondTheHorizon(t *testing.T) {
	w := ownHorizon(t)
	s, cables := w.chain(nil, nil, "n", 8, 2*ms, newAuthority(t).member())
	w.run(5 * time.Second)
	cables[5].bitsPerSecond = 50e3
	s[7].require("x")
	s[4].meet(s[7])
	for range 20 {
		s[4].send("x", strings.Repeat("1", 1000), "validity", "500ms")
	}
	w.run(3 * time.Second)
	var reply *api.TraceReply
	if err := s[0].Trace(s[0].clock(), epoch, "x", 0, func(r api.TraceReply) { reply = &r }); err != nil {
		t.Fatal(err)
	}
	w.until("the trace is answered", func() bool { return reply != nil })
	if !slices.ContainsFunc(reply.Events, func(e api.TracedEvent) bool { return e.Reason == "expired" && len(e.Hops) > 1 }) || len(reply.Unanswered) > 0 {
		t.Errorf("got %+v", reply)
	}
}

func TestAForgedRecordInAScoutIsNotBelieved(t *testing.T) {
	w := ownHorizon(t)
	s, cables := w.chain(nil, nil, "n", 3, ms, newAuthority(t).member())
	w.run(time.Second)
	forged := &wire.Record{Life: &wire.Life{Name: "ghost", Generation: 1, Instance: 1}, Version: 1, Horizon: new(uint32(0)), Certificate: s[1].self.record.Certificate}
	for _, r := range []*wire.Routed{
		{From: "ghost", To: "n2", Via: []string{"ghost", "n1"}, Kind: &wire.Routed_Scout{Scout: &wire.Scout{LeaseMs: 1e6, Records: []*wire.Record{forged, s[1].self.record}}}},
		{From: "ghost", To: "n2", Sender: forged, Kind: &wire.Routed_Found{Found: &wire.Found{}}},
	} {
		s[1].Node.send(cables[1].ends[0].conn, &wire.QMEvent{Kind: &wire.QMEvent_Routed{Routed: r}})
	}
	if w.run(time.Second); s[2].members["ghost"] != nil || s[2].Control().Dropped["malformed"] != 2 || cables[1].ends[1].conn.err != nil {
		t.Errorf("n2 dropped %v, and its link has the error %v", s[2].Control().Dropped, cables[1].ends[1].conn.err)
	}
}

func TestAProbeThatIsSetAtOneEndCountsAtBoth(t *testing.T) {
	w := ownHorizon(t)
	c := w.join(w.add("a"), w.add("b", func(_ *site, c *Config) { c.Probe = time.Minute }), 0)
	w.run(3 * time.Minute)
	before := [2]int{c.ends[0].bytes, c.ends[1].bytes}
	w.run(3 * time.Minute)
	for i, e := range c.ends {
		if bits := 8 * (e.bytes - before[i]) / 180; bits > 20 || e.over {
			t.Errorf("end %d sends %d bit/s, with the error %v", i, bits, e.conn.err)
		}
	}
}

// Whatever each node's horizon, and however long its links were out, every event arrives once they work again.
func TestMeshesOfMixedHorizonsHeal(t *testing.T) {
	ownHorizon(t)
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t, rapid.Uint64().Draw(t, "seed"))
		add := func() *site {
			return w.add("n"+strconv.Itoa(len(w.sites)), withHorizon(rapid.SampledFrom([]int{0, 0, 1, 3, DefaultHorizon}).Draw(t, "horizon")))
		}
		s := []*site{add()}
		for i := range rapid.IntRange(3, 7).Draw(t, "nodes") {
			s = append(s, add())
			for _, j := range rapid.SliceOfNDistinct(rapid.IntRange(max(0, i-3), i), 1, min(2, i+1), rapid.ID).Draw(t, "peers") {
				w.join(s[i+1], s[j], time.Duration(w.rand.IntN(20))*ms)
			}
		}
		ends := []*site{s[0], s[len(s)/2], s[len(s)-1]}
		publish := func() {
			for _, from := range ends {
				from.publish(event.Event{Subject: from.name()})
			}
		}
		subscribe := func(to *site) {
			if len(to.self.subscriptions) == 0 {
				to.subscribe(Subscription{Subject: "*", Private: true})
			}
		}
		for range rapid.IntRange(1, 4).Draw(t, "faults") {
			subscribe(rapid.SampledFrom(ends).Draw(t, "subscriber"))
			if rapid.IntRange(0, 3).Draw(t, "kind") == 0 {
				w.restart(rapid.SampledFrom(s).Draw(t, "restarted"))
			} else {
				c := rapid.SampledFrom(w.cables).Draw(t, "cable")
				c.silent = !c.silent
			}
			w.during(rapid.SampledFrom([]time.Duration{100 * ms, 2 * time.Second, 7 * time.Second}).Draw(t, "for"), 500*ms, publish)
		}
		for _, c := range w.cables {
			if c.silent = false; c.ends[0].over || c.ends[1].over {
				w.reset(c)
			}
		}
		w.run(3 * time.Second)
		for _, to := range ends {
			subscribe(to)
		}
		publish()
		w.run(2 * time.Second)
		for _, to := range ends {
			for _, from := range ends {
				if !slices.ContainsFunc(to.got, func(d delivery) bool { return d.Instance == from.self.life.Instance && d.Serial == from.serial }) {
					t.Fatalf("%s lacks the last event of %s, which dropped %v", to.name(), from.name(), from.status().Dropped)
				}
			}
		}
	})
}
