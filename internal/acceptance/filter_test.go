package acceptance

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/weir-mesh/weir/client"
	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/qos"
)

func TestFilterKeepsUnwantedBytesOffTheLink(t *testing.T) {
	const events = 2000
	m := startPair(t)
	carried := func(subject string, need qos.Requirement, step int) int64 {
		before := m.uplinkBytes("field")
		sub := m.subscribe("control", subject, subject, need)
		m.sensor("field", "/gauge", subject, nil).send(ramp(1, events+1, 1024)...)
		sub.expect(ids(step, events+1, step)...)
		return m.uplinkBytes("field") - before
	}
	some, all := carried("some", qos.Requirement{Where: "value % 50 == 0"}, 50), carried("all", qos.Requirement{}, 1)
	if 100*some > 6*all {
		t.Errorf("2%% of the events took %d bytes and all took %d, want 6%% at most", some, all)
	}
	m.awaitWithheld("field", "filtered", events*98/100)
}

func TestSubscribersOfOneNodeShareOneCopy(t *testing.T) {
	m := startPair(t)
	even := m.subscribe("control", "even", "x", qos.Requirement{Where: "value % 2 == 0"})
	thirds := m.subscribe("control", "thirds", "x", qos.Requirement{Where: "value % 3 == 0"})
	steps := m.subscribe("control", "steps", "x", qos.Requirement{Deadband: 12})
	// Its next turn is more than a day away.
	slow := m.subscribe("control", "slow", "x", qos.Requirement{MaxRate: 1e-5})

	m.sensor("field", "/gauge", "x", nil).send(ramp(0, 61, 0)...)
	even.expect(ids(0, 61, 2)...)
	thirds.expect(ids(0, 61, 3)...)
	steps.expect(ids(0, 61, 12)...)
	slow.expect("0")
	if got := m.sentTo(m.hub); got != 41 {
		t.Errorf("%d events crossed the link, want the 41 that are even or a multiple of 3", got)
	}
	if got := slow.why(); len(got) != 1 || got[0].Delivered != 1 {
		t.Errorf("the verdicts of slow are %+v, want 1 event delivered", got)
	}
}

func TestRequirementsHoldWithinOneNode(t *testing.T) {
	m := startPair(t)
	sub := m.subscribe("control", "near", "x", qos.Requirement{Where: "value > 0", Deadband: 2, MaxLatency: time.Minute, MinBandwidth: megabit, Sources: 1})
	m.sensor("control", "/gauge", "x", nil).sendValues(-1, 1, 2, 3)
	sub.expect("1", "3")
	sub.awaitWhy(verdict{source: "/gauge", state: qos.Delivering, path: "control"})
	m.awaitWithheld("control", "filtered", 2)
}

func TestNodesGetOnlyWhatTheirOwnSubscribersWant(t *testing.T) {
	m := startLine(t)
	even := m.subscribe("relay", "even", "x", qos.Requirement{Where: "value % 2 == 0"})
	thirds := m.subscribe("control", "thirds", "x", qos.Requirement{Where: "value % 3 == 0"})
	m.awaitRoute("field", "control") // an event that waits for a route travels in a copy of its own
	m.sensor("field", "/gauge", "x", nil).send(ramp(0, 61, 0)...)
	even.expect(ids(0, 61, 2)...)
	thirds.expect(ids(0, 61, 3)...)
	if first, second := m.sentTo("relay"), m.status("relay").Events.Relayed; first != 41 || second != 21 {
		t.Errorf("%d events crossed the first link and %d the second, want 41 and 21", first, second)
	}
}

func TestFilterThatFailsOnTheDataIsExplained(t *testing.T) {
	m := startPair(t)
	sub := m.subscribe("control", "high", "x", qos.Requirement{Where: "value > 3"})
	for source, data := range map[string]string{"/missing": `{"level":4}`, "/text": `{"value":"four"}`, "/low": `{"value":2}`} {
		s := m.sensor("field", source, "x", nil)
		s.publish(s.event("held", []byte(data)))
	}
	sub.awaitExplained(verdict{source: "/missing", state: qos.Rejected, rule: qos.PS, cause: "filter-fault", says: []string{"value"}})
	sub.awaitExplained(verdict{source: "/text", state: qos.Rejected, rule: qos.PS, cause: "filter-fault", says: []string{"value", "number"}})
	sub.awaitExplained(verdict{source: "/low", state: qos.Rejected, rule: qos.PS, cause: "where", says: []string{"value > 3"}})

	m.sensor("field", "/missing", "x", nil).sendValues(4)
	sub.expect("4")
	sub.awaitWhy(verdict{source: "/missing", state: qos.Delivering, path: m.pathFrom("field")})
}

func TestBadFilterIsRefusedWithItsPosition(t *testing.T) {
	m := startPair(t)
	c := m.connect("control")
	for where, want := range map[string]string{
		"value > > 3":     "column 9",
		"value > 3 &&\n(": "2:2",
		"value + 1":       "column",
		strings.Repeat("value > 3 && ", 1000) + "true":            "longer than",
		strings.Repeat("[", 100) + "1" + strings.Repeat("]", 100): "column",
		"all(1..1000000000, {all(1..1000000000, {# > 0})})":       "column",
		`len(repeat("x", 1000000000)) > 0`:                        "column",
	} {
		_, err := c.Subscribe(testmesh.Context(t), "x", client.WithRequirement(qos.Requirement{Where: where}))
		if refusal, ok := errors.AsType[*api.Error](err); !ok || refusal.Code != api.CodeBadRequest || !strings.Contains(refusal.Message, want) {
			t.Errorf("%.40q: got %v, want a bad request with %q", where, err, want)
		}
	}
}

func TestCostlyFilterIsStoppedAndSparesOthers(t *testing.T) {
	const events = 50
	m := startPair(t)
	costly := m.subscribe("control", "costly", "x", qos.Requirement{Where: "any(samples, {# + 1 in samples})"})
	plain := m.subscribe("control", "plain", "x", qos.Requirement{})

	s, data := m.sensor("field", "/wave", "x", nil), `{"samples":[`+strings.Repeat("0,", 50_000)+`0]}`
	for _, id := range ids(0, events, 1) {
		s.publish(s.event(id, []byte(data)))
	}
	plain.expect(ids(0, events, 1)...)
	costly.awaitExplained(verdict{source: "/wave", state: qos.Rejected, cause: "filter-fault"})
}
