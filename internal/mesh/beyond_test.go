package mesh

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/link"
	"github.com/weir-mesh/weir/internal/wire"
)

// farLine is a line of nodes with a horizon of 0, the last of which subscribes to everything.
func farLine(t *testing.T, count int) (w *world, s []*site, cables []*cable, sub *client) {
	w = ownHorizon(t)
	s, cables = w.chain(nil, nil, "n", count, 2*ms)
	w.run(time.Second)
	return w, s, cables, s[count-1].require("*")
}

// say sends a QMEvent from one end of a cable.
func (e *cableEnd) say(qm *wire.QMEvent) { e.site.Node.send(e.conn, qm) }

func routedEvent(r *wire.Routed) *wire.QMEvent {
	return &wire.QMEvent{Kind: &wire.QMEvent_Routed{Routed: r}}
}

func (w *world) checkNoLinkWasLost() {
	w.t.Helper()
	for _, s := range w.sites {
		if i := slices.IndexFunc(s.notices, func(n Notice) bool { return n.Kind == LinkLost }); i >= 0 {
			w.t.Fatalf("%s gave the notice %+v", s.name(), s.notices[i])
		}
	}
}

func TestALeafKeepsFarSubscribersAndTheirEventsThroughAShortOutage(t *testing.T) {
	w, s, cables, sub := farLine(t, 4)
	w.fastForward(rememberMembers + time.Minute)
	far := s[0].members["n3"]
	cables[0].silent = true
	w.until("the link is missed", func() bool { return s[0].closed })
	s[0].send("alarm", "1")
	w.run(rollEvery + time.Second)
	cables[0].silent = false
	if w.run(3 * time.Second); s[0].members["n3"] != far || sub.bodies() != "1" {
		t.Errorf("the subscriber got %q; was its node forgotten: %v", sub.bodies(), s[0].members["n3"] != far)
	}
}

func TestEventsForFarSubscribersAreDroppedOnceAnOutageLasts(t *testing.T) {
	w, s, cables, _ := farLine(t, 4)
	cables[0].silent = true
	w.until("the link is missed", func() bool { return s[0].closed })
	s[0].send("x", "1")
	w.run(holdFor + time.Second)
	s[0].send("x", "2")
	if got := s[0].status(); got.Dropped["no_route"] != 2 || got.Map.WaitingEvents != 0 {
		t.Errorf("%d events wait, and the drops are %v", got.Map.WaitingEvents, got.Dropped)
	}
	checkBalance(t, s[0].status())
}

func TestGuaranteedEventsOutlastALongPartitionThatAnotherLinkHeals(t *testing.T) {
	for _, restart := range []bool{false, true} {
		w := ownHorizon(t)
		from, to := w.add("from", withHorizon(0), withDisk(nil, 0)), w.add("to", withHorizon(0), withDisk(nil, 0))
		s, cables := w.chain(from, to, "n", 5, 0)
		w.run(time.Second)
		durable, ordinary := to.durable("log", "x"), to.require("x")
		cables[2].silent = true
		from.store(kept("x", "1", 4))
		if w.fastForward(rememberMembers + 2*time.Minute); restart {
			from = w.reboot(from, from.disk.Crash())
		}
		if len(from.seeks) > 0 {
			t.Error("it still floods the mesh for a node that it has forgotten")
		}
		from.store(kept("x", "2", 4))
		w.join(s[0], s[3], ms)
		w.run(10 * time.Second)
		from.store(kept("x", "3", 4))
		if w.run(time.Second); durable.bodies() != "1 2 3" || ordinary.bodies() != "1 2 3" {
			t.Errorf("with restart %v they got %q and %q", restart, durable.bodies(), ordinary.bodies())
		}
	}
}

func TestADigestThatComesToACrowdedLinkIsAnsweredLater(t *testing.T) {
	w, s, cables, _ := farLine(t, 4)
	cables[0].bitsPerSecond = 1e6
	s[0].forgetMember(s[0].members["n3"])
	cables[0].ends[1].say(routedEvent(&wire.Routed{To: "n0", Kind: &wire.Routed_Boxed{Boxed: make([]byte, 8*crowdedBytes)}}))
	s[0].lacks = true
	if w.run(15 * time.Second); s[0].members["n3"] == nil {
		t.Error("the subscriber stays forgotten")
	}
}

func TestAHoleThatNoNeighbourFillsIsAskedAboutEverMoreSeldom(t *testing.T) {
	w, s, cables, _ := farLine(t, 3)
	cables[0].ends[1].say(interestEvent(&wire.Interest{Life: s[2].self.life, Base: 1 << 40, Version: 1 << 41}))
	w.fastForward(5 * time.Minute)
	if ago := s[0].clock() - s[0].askedAt; ago < time.Minute || ago > 4*time.Minute {
		t.Errorf("it last asked %v ago", ago)
	}
}

func TestADoubtIsReturnedToANeighbourThatFeedsTheCard(t *testing.T) {
	w := ownHorizon(t)
	s, cables := w.chain(nil, nil, "n", 3, ms, withHorizon(1))
	w.run(time.Second)
	s[2].require("x")
	m := s[0].members["n2"]
	m.doubt = doubt{doubted: true, doubtedAt: s[0].clock()} // the others had forgotten both card and doubt
	cables[0].ends[1].say(fedEvent(m.record))
	if w.run(time.Second); m.doubted {
		t.Error("the doubt stays, and this node alone would forget the card")
	}
}

func TestARelayThatAnswersADoubtIsReachableAtOnce(t *testing.T) {
	s := newSides(t, plain, plain, plain)
	relay := s.fast[3].ends[1].site
	s.to.require("x")
	sub := relay.require("y")
	s.from.send("x", "")
	s.run(time.Second)
	s.fast[1].silent, s.slow[1].silent = true, true
	s.run(40 * time.Second)
	s.from.check(s.from.members[relay.name()])
	s.run(10 * time.Second)
	s.mendCable(s.slow[1])
	s.until("the doubt is answered", func() bool { return !s.from.members[relay.name()].doubted })
	s.from.send("y", "1")
	if s.run(3 * time.Second); sub.bodies() != "1" {
		t.Errorf("got %q, with the drops %v", sub.bodies(), s.from.status().Dropped)
	}
}

func TestAnAlarmPassesAnotherPublishersEventsThatWaitForASurvey(t *testing.T) {
	s := newSides(t, plain, plain, plain)
	for _, c := range slices.Concat(s.fast, s.slow) {
		c.bitsPerSecond = 20e6
	}
	s.to.require("video", "min-bandwidth", "50Mbit")
	alarms := s.to.require("alarm", "order", "source")
	s.from.meet(s.to)
	began := s.now
	if s.from.send("video", ""); s.from.parkedEvents != 1 {
		t.Fatalf("%d events wait", s.from.parkedEvents)
	}
	s.from.send("alarm", "", "priority", "9")
	if s.run(time.Second); alarms.got()[0].at-began > 20*ms {
		t.Errorf("it took %v", alarms.got()[0].at-began)
	}
}

func TestANodeThatIsKnownOnlyByAQMEventCanBeAnswered(t *testing.T) {
	w, s, _, _ := farLine(t, 4)
	s[0].sendRouted(&wire.Routed{To: "n3", Path: []string{"n1", "n2", "n3"}, Kind: &wire.Routed_Drained{Drained: &wire.Drained{}}})
	if w.run(100 * ms); s[3].members["n0"] == nil || !s[3].reaches("n0") {
		t.Error("it is taken to be cut off")
	}
}

func TestAFullTableOfNodesCostsNoLink(t *testing.T) {
	w, s, cables, _ := farLine(t, 3)
	for i := range maxMembers {
		name := "ghost" + strconv.Itoa(i)
		ghost := &wire.Record{Life: &wire.Life{Name: name, Instance: 1}, Version: 1, Horizon: new(uint32(0))}
		cables[0].ends[0].say(routedEvent(&wire.Routed{From: name, To: "n1", Sender: ghost, Kind: &wire.Routed_Found{Found: &wire.Found{}}}))
	}
	w.until("they have come", func() bool { return cables[0].ends[0].conn.link.Backlog() == 0 })
	late, _ := w.chain(s[2], nil, "late", 1, ms)
	w.run(time.Second)
	sub := late[0].require("y")
	s[1].send("y", "1")
	if w.run(time.Second); sub.bodies() != "1" || len(s[1].members) > maxMembers {
		t.Errorf("got %q, and the relay knows %d nodes", sub.bodies(), len(s[1].members))
	}
	w.checkNoLinkWasLost()
}

func TestARecordThatCouldNotBeFedOnIsRefused(t *testing.T) {
	r := &wire.Record{Life: &wire.Life{Name: "a"}, Groups: []string{strings.Repeat("g", link.MaxQMEventBytes-20)}}
	if checkShape(r) == nil {
		t.Error("it is taken")
	}
}

func TestARoutedQMEventWithAnEndlessPathIsDropped(t *testing.T) {
	w, s, cables, _ := farLine(t, 3)
	var names []string
	for i := range 1000 {
		names = append(names, strconv.Itoa(i))
	}
	for _, r := range []*wire.Routed{{Via: names}, {Path: names}, {Via: []string{strings.Repeat("n", 1000)}}, {From: strings.Repeat("n", 1000)}} {
		r.To, r.Kind = "n1", &wire.Routed_Scout{Scout: &wire.Scout{}}
		cables[0].ends[0].say(routedEvent(r))
	}
	if w.run(100 * ms); s[1].Control().Dropped["malformed"] != 4 {
		t.Errorf("it dropped %v", s[1].Control().Dropped)
	}
	w.checkNoLinkWasLost()
}

func TestWhatWaitsIsDroppedInTheSameOrderEveryTime(t *testing.T) {
	n := ownHorizon(t).add("a")
	var order []string
	for _, name := range strings.Split("bcdefghijklm", "") {
		n.park(n.questFor(name), new(event.Event), nil, nil, func(drop.Reason) { order = append(order, name) })
	}
	if n.dropWaiting(drop.Shutdown); !slices.IsSorted(order) {
		t.Errorf("got %v", order)
	}
}

// A site of two nodes joins a mesh with credentials, whose records take a third of a second each on its link.
func TestAThinLinkComesToRestAfterAJoinAndAReset(t *testing.T) {
	w, authority := newWorld(t, 1), newAuthority(t)
	var s []*site
	for i := range 16 {
		if s = append(s, w.add("n"+strconv.Itoa(i), authority.member())); i > 0 {
			w.join(s[i], s[(i-1)/2], time.Duration(1+i%8)*ms)
		}
	}
	w.run(2 * time.Second)
	var subs []*client
	for _, i := range []int{9, 11, 12, 14} {
		subs = append(subs, s[i].require("x"))
	}
	gate, pump := w.add("gate", authority.member()), w.add("pump", authority.member())
	w.join(gate, pump, ms)
	thin := w.join(gate, s[15], 300*ms)
	thin.bitsPerSecond = 9600
	for _, after := range []string{"join", "reset"} {
		run := func(d time.Duration) {
			w.during(d, time.Second, func() { pump.send("x", "", "priority", "9") })
		}
		run(130 * time.Second)
		bytes, events := thin.ends[0].bytes+thin.ends[1].bytes, len(subs[0].got())
		run(20 * time.Second)
		if bytes, events = thin.ends[0].bytes+thin.ends[1].bytes-bytes, len(subs[0].got())-events; bytes > 12_000 || events < 19 {
			t.Errorf("long after the %s, 20 s carry %d bytes and %d events", after, bytes, events)
		}
		if after == "join" {
			w.checkNoLinkWasLost()
			w.reset(thin)
		}
	}
}

func TestANodeThatIsFedButBeyondTheHorizonIsNotAskedForAgainAndAgain(t *testing.T) {
	w := ownHorizon(t)
	s, _ := w.chain(nil, nil, "n", 7, 0, withHorizon(1))
	w.run(time.Second)
	w.fastForward(rememberMembers + time.Minute)
	for _, n := range s {
		if n.askedAt > n.started+time.Minute {
			t.Errorf("%s sent a digest after %v", n.name(), n.askedAt-n.started)
		}
	}
}

func TestNoiseInTheDelayOfAnIdleLinkSoonStopsBeingNews(t *testing.T) {
	w := ownHorizon(t)
	a, b := w.add("a"), w.add("b")
	c := w.join(a, b, ms)
	w.run(5 * time.Second)
	b.require("x")
	version, overlay := a.self.record.Version, a.Control().Overlay.SentBytes
	for range 6 {
		c.delay = 30 * ms
		w.run(30 * time.Second)
		c.delay = ms
		w.run(10 * time.Second)
	}
	if records, bytes := a.self.record.Version-version, a.Control().Overlay.SentBytes-overlay; records > 2 || bytes > 0 {
		t.Errorf("it cost %d records, and %d bytes for the overlay", records, bytes)
	}

	c.delay = 300 * ms
	if w.run(30 * time.Second); a.peers["b"].delay < 300*ms {
		t.Errorf("after a rise that is no noise, the delay stays %v", a.peers["b"].delay)
	}
	c.delay = ms
	w.run(10 * time.Second)
	c.delay = 30 * ms
	if w.during(5*time.Second, 100*ms, a.counting("x")); a.peers["b"].delay < 30*ms {
		t.Errorf("with events on it, the delay stays %v", a.peers["b"].delay)
	}
	if w.run(overlayTrustsAfter); a.peers["b"].shared.Delay < 30*ms {
		t.Errorf("the overlay's delay stays %v", a.peers["b"].shared.Delay)
	}
}
