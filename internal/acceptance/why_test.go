package acceptance

import (
	"errors"
	"reflect"
	"testing"
	"time"

	"github.com/weir-mesh/weir/client"
	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/lab"
	"github.com/weir-mesh/weir/internal/netem"
	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/qos"
)

func startLine(t *testing.T) mesh {
	t.Helper()
	return start(t, lab.Options{}, link("field", "relay", time.Millisecond), link("relay", "control", time.Millisecond))
}

func TestNoPublisherAndNoRouteAreExplained(t *testing.T) {
	m := startLine(t)
	sub := m.subscribe("control", "level", "x", qos.Requirement{})
	sub.awaitWhy(verdict{state: qos.Rejected, rule: qos.GD, cause: "no-publisher"})

	m.sensor("field", "/gauge", "x", nil).run(50*time.Millisecond, 0)
	sub.awaitWhy(verdict{source: "/gauge", state: qos.Delivering, path: "field relay control"})
	if got := sub.why(); len(got) != 1 {
		t.Errorf("got %+v, want only the publisher's verdict", got)
	}

	uplink := m.Link("field", "relay")
	uplink.Stall()
	uplink.Reset()
	sub.awaitExplained(verdict{source: "/gauge", state: qos.Rejected, rule: qos.GD, cause: "route"})
	uplink.Resume()
	sub.awaitWhy(verdict{source: "/gauge", state: qos.Delivering, path: "field relay control"})
}

func TestAnyNodeSaysWhy(t *testing.T) {
	m, ctx := startLine(t), testmesh.Context(t)
	sub := m.subscribe("control", "level", "x", qos.Requirement{Where: "value > 0"})
	m.sensor("field", "/gauge", "x", nil).sendValues(1, 2)
	sub.expect("1", "2")
	want := sub.why()
	if len(want) != 1 || want[0].Node != "field" || want[0].Subject != "x" || want[0].Delivered != 2 {
		t.Fatalf("got %+v, want 2 events delivered from field on x", want)
	}
	for _, node := range m.Names() {
		c := m.connect(node)
		if got, err := c.Why(ctx, "level"); err != nil || len(got) != 1 || got[0].Delivered != 2 || !reflect.DeepEqual(got[0].Path, want[0].Path) {
			t.Errorf("%s: got %+v, %v; want %+v", node, got, err, want)
		}
		if _, err := c.Why(ctx, "other"); !hasCode(err, api.CodeNotFound) {
			t.Errorf("%s: an unknown name gives %v, want %s", node, err, api.CodeNotFound)
		}
	}
}

func hasCode(err error, code api.Code) bool {
	refusal, ok := errors.AsType[*api.Error](err)
	return ok && refusal.Code == code
}

func TestNameIsUniqueUntilItsSubscriptionEnds(t *testing.T) {
	m, ctx := startPair(t), testmesh.Context(t)
	first := m.subscribe("control", "level", "x", qos.Requirement{})
	if _, err := first.client.Subscribe(ctx, "y", client.WithName("level")); !hasCode(err, api.CodeBadRequest) {
		t.Errorf("a second subscription of the name gives %v, want %s", err, api.CodeBadRequest)
	}
	must(t, first.Close())
	for range 20 {
		again, err := first.client.Subscribe(ctx, "y", client.WithName("level"))
		must(t, err)
		must(t, again.Close())
	}
}

func TestRequirementOutlivesAReconnect(t *testing.T) {
	m, ctx := startPair(t), testmesh.Context(t)
	front := testmesh.Proxy(t, m.Node("control").URL(), netem.Shape{})
	c, err := client.Connect(front.Addr())
	must(t, err)
	defer c.Close()
	again := make(chan struct{}, 8)
	sub := &subscriber{t: t, client: c, name: "high"}
	sub.Subscription, err = c.Subscribe(ctx, "x", client.WithName(sub.name), client.WithVerdicts(sub.advise),
		client.WithRequirement(qos.Requirement{Where: "value > 3"}), client.WithResubscribed(func() { again <- struct{}{} }))
	must(t, err)

	front.Reset()
	testmesh.Eventually(t, "the new subscription", func() bool { return len(again) > 0 })
	s := m.sensor("field", "/gauge", "x", nil)
	s.sendValues(1)
	sub.awaitExplained(verdict{source: "/gauge", state: qos.Rejected, cause: "where"})
	s.sendValues(4)
	sub.expect("4")
}

func TestEndedSubscriptionStopsItsTraffic(t *testing.T) {
	for name, end := range map[string]func(*subscriber) error{
		"cancelled": func(s *subscriber) error { return s.Close() },
		"vanished":  func(s *subscriber) error { return s.client.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			m := startLine(t)
			sub, s := m.subscribe("control", name, "x", qos.Requirement{Where: "value > 0"}), m.sensor("field", "/gauge", "x", nil)
			s.sendValues(1)
			sub.expect("1")
			must(t, end(sub))
			testmesh.Eventually(t, "an event to be unwanted", func() bool {
				s.sendValues(2)
				return m.status("field").Events.Unwanted > 0
			})
			before := m.status("field").Events.Unwanted
			s.send(ramp(1, 101, 0)...)
			m.awaitCount("field", "unwanted", before+100, func(s api.Status) uint64 { return s.Events.Unwanted })
			if _, err := s.client.Why(testmesh.Context(t), name); !hasCode(err, api.CodeNotFound) {
				t.Errorf("why gives %v, want %s", err, api.CodeNotFound)
			}
		})
	}
}
