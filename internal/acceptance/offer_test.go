package acceptance

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/weir-mesh/weir/broker"
	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/lab"
	"github.com/weir-mesh/weir/qos"
)

func TestOfferMustMeetTheRequirement(t *testing.T) {
	precise, err := qos.ParseQuality("precision=0.9")
	must(t, err)
	for name, c := range map[string]struct {
		need      qos.Requirement
		bad, good offer
		cause     string
		says      []string
	}{
		"quality":     {qos.Requirement{MinQuality: qos.OverallQuality(0.8)}, offer{"quality": "0.7"}, offer{"quality": "0.8"}, "min-quality", []string{"0.7", "0.8"}},
		"dimension":   {qos.Requirement{MinQuality: precise}, offer{"quality": "precision=0.5,completeness=1"}, offer{"quality": "precision=0.9,completeness=0"}, "min-quality", []string{"precision=0.5", "precision=0.9"}},
		"long-period": {qos.Requirement{Period: time.Hour}, offer{"period": "2h"}, offer{"period": "1h"}, "period", []string{"2h", "1h"}},
		"no-period":   {qos.Requirement{Period: time.Hour}, nil, offer{"period": "30m"}, "period", []string{"no period"}},
	} {
		t.Run(name, func(t *testing.T) {
			m := startPair(t)
			sub := m.subscribe("control", name, "x", c.need)
			m.sensor("field", "/bad", "x", c.bad).sendValues(1, 2)
			m.sensor("field", "/good", "x", c.good).sendValues(3, 4)
			sub.expect("3", "4")
			sub.awaitExplained(verdict{source: "/bad", state: qos.Rejected, rule: qos.PS, cause: c.cause, says: c.says})
			sub.awaitWhy(verdict{source: "/good", state: qos.Delivering, path: "field control"})
			m.awaitWithheld("field", "rejected", 2)
			if got := m.sentTo("control"); got != 2 {
				t.Errorf("%d events crossed the link, want 2", got)
			}
		})
	}
}

func TestTopicComputesQualityFromTheData(t *testing.T) {
	m := start(t, lab.Options{Configure: func(c *broker.Config) {
		c.Topics = []broker.Topic{{Subject: "x", Quality: "value < 0 ? 0 : 1"}}
	}}, link("field", "control", 0))
	sub := m.subscribe("control", "sound", "x", qos.Requirement{MinQuality: qos.OverallQuality(0.5)})
	m.sensor("field", "/gauge", "x", nil).sendValues(1, -200, 2, -200, 3)
	sub.expect("1", "2", "3")
}

func TestStrongerDeliveryRejectsEveryPublisher(t *testing.T) {
	m := startPair(t)
	sub := m.subscribe("control", "sure", "x", qos.Requirement{Delivery: qos.AtLeastOnce})
	m.sensor("field", "/gauge", "x", nil).sendValues(1)
	sub.awaitExplained(verdict{source: "/gauge", state: qos.Rejected, rule: qos.PS, cause: "delivery", says: []string{"at-most-once", "at-least-once"}})
	m.awaitWithheld("field", "rejected", 1)
}

func TestMaxAgeAdmitsOnlyRecentEvents(t *testing.T) {
	m := startPair(t)
	sub, s := m.subscribe("control", "fresh", "x", qos.Requirement{MaxAge: time.Hour}), m.sensor("field", "/log", "x", nil)
	sendAged := func(id string, age time.Duration) {
		e := s.event(id, []byte("1"))
		e.SetTime(time.Now().Add(-age))
		s.publish(e)
	}
	sendAged("old", 2*time.Hour)
	sub.awaitExplained(verdict{source: "/log", state: qos.Rejected, rule: qos.PS, cause: "max-age", says: []string{"2h", "1h"}})
	sendAged("recent", 30*time.Minute)
	sendAged("older", 61*time.Minute)
	s.sendValues(1)
	sub.expect("recent", "1")
}

func TestMissedPeriodIsReported(t *testing.T) {
	m := startPair(t)
	sub := m.subscribe("control", "steady", "x", qos.Requirement{Period: 200 * time.Millisecond})
	notices := m.subscribe("control", "notices", api.EventPrefix+"PERIOD.>", qos.Requirement{})
	s := m.sensor("field", "/gauge", "x", offer{"period": "100ms"})
	s.sendValues(1)
	sub.expect("1")
	sub.awaitExplained(verdict{source: "/gauge", state: qos.Rejected, cause: "missed-period"})

	msg := notices.next()
	var notice api.Notice
	must(t, json.Unmarshal(msg.Event.Data(), &notice))
	if msg.Subject != api.EventPrefix+"PERIOD.MISSED.field" || msg.Event.Type() != "weir.period.missed" || notice.Source != "/gauge" || notice.Subject != "x" {
		t.Errorf("got %+v of type %s on %s, want the missed period of /gauge on x", notice, msg.Event.Type(), msg.Subject)
	}
	s.sendValues(2)
	sub.expect("2")
}
