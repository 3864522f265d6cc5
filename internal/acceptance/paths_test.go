package acceptance

import (
	"slices"
	"testing"
	"time"

	"github.com/weir-mesh/weir/broker"
	"github.com/weir-mesh/weir/client"
	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/lab"
	"github.com/weir-mesh/weir/internal/netem"
	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/internal/topology"
	"github.com/weir-mesh/weir/qos"
)

const (
	slowDelay = 300 * time.Millisecond
	// bound lies between the delays of a diamond's sides.
	bound = 200 * time.Millisecond
	// Of a diamond's sides, only the wide one carries this.
	megabit = 1e6 / 8
)

// startDiamond joins field and control by a fast, thin side and a slow, wide one.
func startDiamond(t *testing.T) mesh {
	t.Helper()
	return start(t, lab.Options{},
		link("field", "fast", 0), topology.Link{A: "fast", B: "control", Delay: 2 * time.Millisecond, BitsPerSecond: 256e3},
		link("field", "wide", 0), topology.Link{A: "wide", B: "control", Delay: slowDelay, BitsPerSecond: 10e6})
}

// expectPath requires that the next events all take one of two relays.
func (m mesh) expectPath(sub *subscriber, s sensor, taken, other string) {
	m.t.Helper()
	stop := s.run(50*time.Millisecond, 0)
	defer stop()
	sub.awaitWhy(verdict{source: s.source, state: qos.Delivering, path: "field " + taken + " control"})
	sub.next()
	takenBefore, otherBefore := m.sentTo(taken), m.sentTo(other)
	testmesh.Eventually(m.t, "events by "+taken, func() bool { return m.sentTo(taken) >= takenBefore+10 })
	if strays := m.sentTo(other) - otherBefore; strays > 0 {
		m.t.Errorf("%d events went by %s, want none", strays, other)
	}
}

func TestMaxLatencyTakesTheFastSide(t *testing.T) {
	m := startDiamond(t)
	sub := m.subscribe("control", "soon", "x", qos.Requirement{MaxLatency: bound})
	m.expectPath(sub, m.sensor("field", "/gauge", "x", nil), "fast", "wide")
}

func TestMinBandwidthTakesTheWideSide(t *testing.T) {
	m := startDiamond(t)
	sub := m.subscribe("control", "much", "x", qos.Requirement{MinBandwidth: megabit})
	m.expectPath(sub, m.sensor("field", "/camera", "x", nil), "wide", "fast")
}

func TestSubscribersOnDifferentPathsEachGetEveryEventOnce(t *testing.T) {
	m := startDiamond(t)
	soon := m.subscribe("control", "soon", "x", qos.Requirement{WarnLatency: bound})
	much := m.subscribe("control", "much", "x", qos.Requirement{MinBandwidth: megabit})
	s := m.sensor("field", "/camera", "x", nil)
	stop := s.run(50*time.Millisecond, 0)
	much.next()
	stop()
	s.send(ramp(10000, 10050, 0)...)
	for _, sub := range []*subscriber{soon, much} {
		sub.until("10000")
		sub.expect(ids(10001, 10050, 1)...)
	}
	soon.awaitWhy(verdict{source: "/camera", state: qos.Delivering, path: "field fast control"})
}

func TestWhatNoPathKeepsIsRejectedUntilOneCan(t *testing.T) {
	m := startDiamond(t)
	sub := m.subscribe("control", "both", "x", qos.Requirement{MaxLatency: bound, MinBandwidth: megabit})
	s := m.sensor("field", "/camera", "x", nil)
	s.sendValues(-1)
	sub.awaitExplained(verdict{source: "/camera", state: qos.Rejected, rule: qos.PS, says: []string{"the path's"}})
	m.awaitWithheld("field", "rejected", 1)

	m.Link("wide", "control").SetShape(netem.Shape{Delay: 2 * time.Millisecond, BitsPerSecond: 10e6})
	m.expectPath(sub, s, "wide", "fast")
}

func TestThinPathIsRejectedUntilItWidens(t *testing.T) {
	m := startThin(t)
	sub := m.subscribe("control", "much", "x", qos.Requirement{MinBandwidth: megabit})
	m.sensor("field", "/camera", "x", nil).run(200*time.Millisecond, 0)
	sub.awaitExplained(verdict{source: "/camera", state: qos.Rejected, rule: qos.PS, cause: "min-bandwidth", says: []string{"kbit/s", "1 Mbit/s"}})

	m.Link("field", m.hub).SetShape(netem.Shape{Delay: time.Millisecond, BitsPerSecond: 10e6})
	sub.next()
}

func TestSlowPathRejectsWarnsOrExpires(t *testing.T) {
	m := start(t, lab.Options{}, link("field", "control", slowDelay))
	strict := m.subscribe("control", "strict", "x", qos.Requirement{MaxLatency: bound})
	warned := m.subscribe("control", "warned", "x", qos.Requirement{WarnLatency: bound})
	m.sensor("field", "/brief", "x", offer{"validity": "100ms"}).sendValues(0)
	m.sensor("field", "/gauge", "x", nil).sendValues(1, 2)

	warned.expect("1", "2")
	warned.awaitExplained(verdict{source: "/gauge", state: qos.Delivering, cause: "warn-latency", says: []string{"200ms"}})
	warned.awaitExplained(verdict{source: "/brief", state: qos.Rejected, rule: qos.GD, cause: "validity", says: []string{"100ms"}})
	strict.awaitExplained(verdict{source: "/gauge", state: qos.Rejected, rule: qos.PS, cause: "max-latency", path: m.pathFrom("field"), says: []string{"200ms"}})
	if got := m.status("control").Events.Delivered; got != 2 {
		t.Errorf("%d events were delivered, want 2", got)
	}
}

func TestEventThatQueuedPastMaxLatencyIsDropped(t *testing.T) {
	const events = 30 // which take over two seconds
	m := startThin(t)
	sub := m.subscribe("control", "soon", "x", qos.Requirement{MaxLatency: time.Second})
	m.sensor("field", "/gauge", "x", nil).send(ramp(0, events, 1024)...)
	var late uint64
	testmesh.Eventually(t, "each event to be delivered or dropped as late", func() bool {
		late = 0
		for _, node := range m.Names() {
			late += m.status(node).Dropped["late"]
		}
		return late+m.status("control").Events.Delivered == events
	})
	if late == 0 {
		t.Error("no event was dropped as late")
	}
	testmesh.Eventually(t, "advice of the late events", func() bool {
		return slices.ContainsFunc(sub.advice(), func(v client.Verdict) bool { return v.Cause == "max-latency" })
	})
}

func TestCostlyLinkIsUsedOnlyWhenNothingElseWillDo(t *testing.T) {
	m := start(t, lab.Options{Configure: func(c *broker.Config) {
		if c.Name == "field" {
			c.LinkCosts = map[string]int64{"metered": 10}
		}
	}}, link("field", "metered", 0), link("metered", "control", 0), link("field", "free", 0), link("free", "control", slowDelay))
	for node, peer := range map[string]string{"field": "metered", "metered": "field"} {
		m.awaitCount(node, "as the cost", 10, func(s api.Status) uint64 {
			return uint64(s.Links[slices.IndexFunc(s.Links, func(l api.Link) bool { return l.Peer == peer })].Cost)
		})
	}
	for _, c := range []struct {
		name         string
		need         qos.Requirement
		taken, other string
	}{
		{"any", qos.Requirement{}, "free", "metered"},
		{"max", qos.Requirement{MaxLatency: bound}, "metered", "free"},
		{"warn", qos.Requirement{WarnLatency: bound}, "metered", "free"},
	} {
		m.expectPath(m.subscribe("control", c.name, c.name, c.need), m.sensor("field", "/gauge", c.name, nil), c.taken, c.other)
	}
}

func TestTwoPathsSurviveTheLossOfEither(t *testing.T) {
	const batch = 100
	for _, side := range []string{"left", "right"} {
		for failure, cut := range map[string]func(*netem.Link){"silent": (*netem.Link).Stall, "closed": (*netem.Link).Close} {
			t.Run(side+"-"+failure, func(t *testing.T) {
				m := start(t, lab.Options{},
					link("field", "left", time.Millisecond), link("left", "control", 10*time.Millisecond),
					link("field", "right", time.Millisecond), link("right", "control", 30*time.Millisecond))
				sub, s := m.subscribe("control", "alarms", "x", qos.Requirement{}), m.sensor("field", "/gauge", "x", offer{"paths": "2"})
				// When the faster path returns, its events overtake. Only an order hides that.
				ordered := m.subscribe("control", "ordered", "x", qos.Requirement{Order: qos.BySource, Slack: time.Minute})
				s.send(ramp(0, batch, 0)...)
				sub.expectInAnyOrder(ids(0, batch, 1))
				m.awaitCount("control", "redundant copies", batch, func(s api.Status) uint64 { return s.Events.Redundant })

				uplink := m.Link(side, "control")
				for n, r := range ramp(batch, 3*batch, 0) {
					if n == batch/2 {
						cut(uplink)
					}
					s.send(r)
					time.Sleep(5 * time.Millisecond)
				}
				sub.expectInAnyOrder(ids(batch, 3*batch, 1))

				// What a silent link held now arrives, and must not be delivered again.
				uplink.Resume()
				for _, r := range ramp(3*batch, 4*batch, 0) {
					s.send(r)
					time.Sleep(5 * time.Millisecond)
				}
				sub.expectInAnyOrder(ids(3*batch, 4*batch, 1))
				ordered.expect(ids(0, 4*batch, 1)...)
			})
		}
	}
}
