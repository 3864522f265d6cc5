package acceptance

import (
	"testing"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"

	"github.com/weir-mesh/weir/internal/lab"
	"github.com/weir-mesh/weir/internal/topology"
	"github.com/weir-mesh/weir/qos"
)

func TestOrderByTimeMergesPublishers(t *testing.T) {
	m := start(t, lab.Options{}, link("near", "control", time.Millisecond), link("far", "control", 50*time.Millisecond))
	sub := m.subscribe("control", "merged", "x.*", qos.Requirement{Order: qos.ByTime, Slack: 5 * time.Second})
	near, far, began := m.sensor("near", "/near", "x.a", nil), m.sensor("far", "/far", "x.b", nil), time.Now()
	at := func(s sensor, id string, ms int) event.Event {
		e := s.event(id, []byte("1"))
		e.SetTime(began.Add(time.Duration(ms) * time.Millisecond))
		return e
	}
	near.publish(at(near, "2", 2), at(near, "4", 4), at(near, "5", 5))
	far.publish(at(far, "1", 1), at(far, "3", 3))
	sub.expect("1", "2", "3", "4", "5")
}

// startThin starts field and control, with a link that takes about 80 ms for an event of 1 KiB.
func startThin(t *testing.T) mesh {
	t.Helper()
	return start(t, lab.Options{}, topology.Link{A: "field", B: "control", Delay: time.Millisecond, BitsPerSecond: 128e3})
}

func TestOrderBySourceHoldsBackAnEventThatOvertook(t *testing.T) {
	const events = 20
	m := startThin(t)
	sub := m.subscribe("control", "ordered", "x", qos.Requirement{Order: qos.BySource, Slack: time.Minute})
	s := m.sensor("field", "/gauge", "x", offer{"priority": "1"})
	s.send(ramp(0, events, 1024)...)
	s.offer = offer{"priority": "9"}
	s.sendValues(events)
	sub.expect(ids(0, events+1, 1)...)
}

func TestPriorityRanksTheSubscriptionsOfANode(t *testing.T) {
	m := startThin(t)
	m.subscribe("control", "low", "x.bulk", qos.Requirement{Priority: new(1)})
	high := m.subscribe("control", "high", "x.urgent", qos.Requirement{Priority: new(8)})
	bulk, urgent := m.sensor("field", "/pump", "x.bulk", nil), m.sensor("field", "/pump", "x.urgent", nil)

	// The backlog outlasts any test. With equal ranks, the two would at best take turns.
	bulk.send(ramp(0, 3000, 1024)...)
	urgent.send(ramp(0, 40, 1024)...)
	high.expect("0")
	before := m.status("control").Events.Delivered
	high.expect(ids(1, 40, 1)...)
	if both := m.status("control").Events.Delivered - before; both > 39+25 {
		t.Errorf("%d events were delivered during the 39 of the higher rank, want few others", both)
	}
}
