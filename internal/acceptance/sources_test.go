package acceptance

import (
	"testing"
	"time"

	"github.com/weir-mesh/weir/broker"
	"github.com/weir-mesh/weir/internal/lab"
	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/qos"
)

// gaugePeriod is long enough that a loaded machine does not miss it by accident.
const gaugePeriod = "2s"

// startGauges runs a gauge of the given quality on each of the nodes near, mid and far.
func startGauges(t *testing.T, options lab.Options, quality map[string]string) (m mesh, stop map[string]func()) {
	t.Helper()
	m = start(t, options, link("near", "control", time.Millisecond), link("mid", "control", 100*time.Millisecond), link("far", "control", 200*time.Millisecond))
	stop = map[string]func(){}
	for node, q := range quality {
		stop[node] = m.sensor(node, "/"+node, "level", offer{"quality": q, "period": gaugePeriod}).run(20*time.Millisecond, 1024)
	}
	return m, stop
}

// awaitOnly waits for an unbroken run of events from one node.
func (s *subscriber) awaitOnly(node string) {
	s.t.Helper()
	for run, began := 0, time.Now(); run < 25; {
		if run++; s.next().Node != node {
			run = 0
		}
		if time.Since(began) > testmesh.Patience {
			s.t.Fatalf("%s does not get events from %s alone; its verdicts are %+v", s.name, node, s.why())
		}
	}
}

func TestBestSourceWinsAndTheOthersAreMuted(t *testing.T) {
	m, _ := startGauges(t, lab.Options{}, map[string]string{"near": "0.6", "mid": "0.9", "far": "0.9"})
	sub := m.subscribe("control", "level", "level", qos.Requirement{Sources: 1})
	sub.awaitWhy(
		verdict{source: "/mid", state: qos.Delivering, path: m.pathFrom("mid")},
		verdict{source: "/near", state: qos.Standby, rule: qos.App, cause: "quality", says: []string{"0.6", "0.9"}},
		verdict{source: "/far", state: qos.Standby, rule: qos.Net, cause: "distance", says: []string{"/mid"}})
	sub.awaitAdvice(verdict{source: "/near", state: qos.Standby, cause: "quality"})
	for _, node := range []string{"near", "far"} {
		testmesh.Eventually(t, node+" to be muted, and to have sent its backlog", func() bool {
			s := m.status(node)
			return s.Withheld["standby"] > 0 && s.Links[0].QueuedEvents == 0 && s.Links[0].InFlightBytes == 0
		})
	}
	sub.awaitOnly("mid")

	before := map[string]int64{}
	for _, node := range []string{"near", "mid", "far"} {
		before[node] = m.uplinkBytes(node)
	}
	// The subscriber may be behind, so it is the winner's node that counts them.
	sent := func() uint64 { return m.status("mid").Links[0].SentEvents }
	for end := sent() + 150; sent() < end; {
		if msg := sub.next(); msg.Node != "mid" {
			t.Fatalf("got an event from %s, want only those from mid", msg.Node)
		}
	}
	winner := m.uplinkBytes("mid") - before["mid"]
	for _, node := range []string{"near", "far"} {
		if standby := m.uplinkBytes(node) - before[node]; 100*standby > 15*winner {
			t.Errorf("the link of %s carried %d bytes and the winner's %d, want 15%% at most", node, standby, winner)
		}
	}
}

func TestStandbyTakesOverAndGivesWayAgain(t *testing.T) {
	m, stop := startGauges(t, lab.Options{}, map[string]string{"near": "0.9", "mid": "0.5", "far": "0.7"})
	sub := m.subscribe("control", "level", "level", qos.Requirement{Sources: 1})
	sub.awaitOnly("near")

	stop["near"]()
	sub.awaitOnly("far")
	m.Link("far", m.hub).Close()
	sub.awaitOnly("mid")

	m.sensor("near", "/near", "level", offer{"quality": "0.9", "period": gaugePeriod}).run(20*time.Millisecond, 0)
	sub.awaitOnly("near")
}

func TestTwoSourcesOfThree(t *testing.T) {
	m, _ := startGauges(t, lab.Options{}, map[string]string{"near": "0.5", "mid": "0.7", "far": "0.9"})
	m.subscribe("control", "level", "level", qos.Requirement{Sources: 2}).awaitWhy(
		verdict{source: "/far", state: qos.Delivering},
		verdict{source: "/mid", state: qos.Delivering},
		verdict{source: "/near", state: qos.Standby, rule: qos.App})
}

func TestCheaperSourceBeatsTheNearer(t *testing.T) {
	m, _ := startGauges(t, lab.Options{Configure: func(c *broker.Config) {
		if c.Name == "near" {
			c.LinkCosts = map[string]int64{hubOf(t): 5}
		}
	}}, map[string]string{"near": "0.9", "mid": "0.9"})
	sub := m.subscribe("control", "level", "level", qos.Requirement{Sources: 1})
	sub.awaitWhy(verdict{source: "/near", state: qos.Standby, rule: qos.Net, cause: "cost", says: []string{"5"}})
	sub.awaitOnly("mid")
}

func TestEachSubjectHasItsOwnBestSource(t *testing.T) {
	m := startPair(t)
	sub := m.subscribe("control", "levels", "level.*", qos.Requirement{Sources: 1})
	m.sensor("field", "/good", "level.1", offer{"quality": "0.9"}).sendValues(1)
	sub.expect("1")
	m.sensor("field", "/poor", "level.2", offer{"quality": "0.1"}).sendValues(2)
	sub.expect("2")
}
