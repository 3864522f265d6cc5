package mesh

import (
	"crypto/ed25519"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/link"
	"github.com/weir-mesh/weir/internal/wire"
)

func TestANodeThatChangesItsKeyDoesNotCostARelayItsLinks(t *testing.T) {
	l := newSecuredLine(t)
	l.a.subscribe(Subscription{Subject: "x"})
	_, l.a.signKey, _ = ed25519.GenerateKey(nil)
	l.a.publishRecord()
	l.run(time.Second)
	late := l.add("late", l.member())
	c := l.join(late, l.b, ms)
	if l.run(time.Second); c.ends[0].conn.err != nil {
		t.Errorf("the late node hung up on b: %v", c.ends[0].conn.err)
	}
}

func TestANodeThatTellsTwoStoriesDoesNotCostARelayItsLinks(t *testing.T) {
	l := newSecuredLine(t)
	ab := l.join(l.a, l.b, 2*ms)
	l.run(time.Second)
	l.a.subscribe(Subscription{Subject: "x"})
	version, sum := l.a.self.version, l.a.self.sum
	tell := func(c *cable, id uint64, subject string) {
		i := &wire.Interest{Life: l.a.self.life, Base: version, Version: version + 1, Set: []*wire.Subscription{{Id: id, Subject: subject}}}
		l.a.self.sum = sum
		l.a.vouchForInterest(i)
		l.a.Node.send(c.ends[0].conn, interestEvent(i))
	}
	tell(ab, 1, "one")
	tell(l.ax, 1, "other")
	l.run(time.Second)
	version, sum = version+1, l.a.self.sum
	tell(l.ax, 2, "next")
	if l.run(time.Second); l.xb.ends[1].conn.err != nil {
		t.Errorf("b hung up on the relay: %v", l.xb.ends[1].conn.err)
	}
}

func TestSubscriptionsThatGrowDoNotCostARelayItsLinks(t *testing.T) {
	l := newSecuredLine(t)
	l.ax.tapped, l.xb.tapped = false, false
	ids := []uint64{l.a.require("x").id, l.a.require("y").id}
	for _, id := range ids {
		unknown := protowire.AppendBytes(protowire.AppendTag(nil, 99, protowire.BytesType), make([]byte, maxInterestBytes*2/3))
		l.a.self.subscriptions[id].ProtoReflect().SetUnknown(unknown)
		l.a.markChanged(id)
		l.run(3 * time.Second)
	}
	late := l.add("late", l.member())
	c := l.join(late, l.b, ms)
	if l.run(5 * time.Second); c.ends[0].conn.err != nil {
		t.Errorf("the late node hung up on b: %v", c.ends[0].conn.err)
	}
}

// A life is repeated in every digest, and so in every handshake.
func TestALargeRecordDoesNotKeepOthersFromLinking(t *testing.T) {
	l := newSecuredLine(t)
	l.ax.tapped, l.xb.tapped = false, false
	l.a.self.life = &wire.Life{Name: "a", Generation: l.a.self.life.Generation + 1, Instance: l.a.self.life.Instance}
	l.a.self.life.ProtoReflect().SetUnknown(protowire.AppendBytes(protowire.AppendTag(nil, 99, protowire.BytesType), make([]byte, 2<<20)))
	l.a.publishRecord()
	l.run(3 * time.Second)
	late := l.add("late", l.member())
	c := l.join(late, l.b, ms)
	if l.run(3 * time.Second); late.pathTo("b") == "" {
		t.Errorf("the late node has no link: %v", c.ends[0].conn.err)
	}
}

func TestARelayDoesNotGrowARoutedQMEventPastTheLimit(t *testing.T) {
	l := newSecuredLine(t)
	l.ax.tapped, l.xb.tapped = false, false
	qm := &wire.QMEvent{Kind: &wire.QMEvent_Routed{Routed: &wire.Routed{From: "a", To: "b"}}}
	boxed := make([]byte, link.MaxQMEventBytes)
	for qm.GetRouted().Kind = (&wire.Routed_Boxed{Boxed: boxed}); qm.SizeVT() > link.MaxQMEventBytes; boxed = boxed[1:] {
		qm.GetRouted().Kind = &wire.Routed_Boxed{Boxed: boxed}
	}
	l.a.Node.send(l.ax.ends[0].conn, qm)
	if l.run(10 * time.Second); l.xb.ends[1].conn.err != nil {
		t.Errorf("b hung up on the relay: %v", l.xb.ends[1].conn.err)
	}
}

func TestANodeThatOverrulesItsFormerLifeSignsWhatItSends(t *testing.T) {
	l := newSecuredLine(t)
	former := l.a
	l.crash(former)
	l.run(30 * time.Second)
	a := l.add("a", func(_ *site, c *Config) { c.Creds, c.Generation = former.config.Creds, 1 })
	c := l.join(a, l.x, 2*ms)
	l.during(100*ms, ms, func() {
		if _, err := a.Subscribe(a.clock(), 0, Subscription{Subject: "x"}); err != nil {
			t.Fatal(err)
		}
	})
	if l.run(time.Second); c.ends[1].conn.err != nil || len(l.b.members["a"].subscriptions) != 100 {
		t.Errorf("the link's error is %v, and b knows %d subscriptions", c.ends[1].conn.err, len(l.b.members["a"].subscriptions))
	}
}

// passing is the event that a sends, as the relay has it.
func (l securedLine) passing(send func()) event.Copy {
	l.xb.silent = true
	send()
	l.run(20 * ms)
	c := l.xb.ends[0].conn.link.Recall(everything)[0]
	l.xb.silent = false
	l.x.dispatch(c.Event, c.Targets)
	l.run(time.Second)
	return c
}

func TestARelayCannotRepeatAGuaranteedConfidentialEventUnderAnotherSubscription(t *testing.T) {
	l := newSecuredLine(t)
	member, other := l.b.require("x", "confidential", "ops"), l.b.durable("log", "y")
	c := l.passing(func() { l.a.keep(secret("hush")) })
	route := *c.Targets[0].Route
	route.Subscriptions = []uint64{other.id}
	moved := c.Targets[0]
	moved.Route = &route
	for _, target := range []event.Target{moved, c.Targets[0]} {
		l.x.dispatch(c.Event, []event.Target{target})
		l.run(100 * ms)
	}
	if member.bodies() != "hush" || other.bodies() != "" {
		t.Errorf("its subscriber got %q, and the subscriber to another subject %q", member.bodies(), other.bodies())
	}
}

func TestARelayCannotRepeatAConfidentialEventOnceItsFlowIsIdle(t *testing.T) {
	l := newSecuredLine(t)
	member := l.b.require("x", "confidential", "ops")
	c := l.passing(func() { l.a.publish(secret("hush")) })
	l.b.forgetFlowsIdleFor(0)
	l.x.dispatch(c.Event, c.Targets)
	l.a.publish(secret("more"))
	if l.run(time.Second); member.bodies() != "hush more" {
		t.Errorf("got %q", member.bodies())
	}
}

func TestARelaysMarkerCannotEndAConfidentialFlowInSilence(t *testing.T) {
	l := newSecuredLine(t)
	r := l.b.durable("log", "x", "confidential", "ops")
	c := l.passing(func() { l.a.keep(secret("1")) })
	marker, target := *c.Event, c.Targets[0]
	marker.Marker, marker.Sealed, marker.Group, marker.Body = true, false, "", nil
	route := *target.Route
	route.Grant = nil
	target.Route, target.Seq, target.Skip = &route, 1<<62, 1<<62-1
	l.x.dispatch(&marker, []event.Target{target})
	l.run(time.Second)
	l.cut(l.xb)
	l.join(l.a, l.b, ms)
	l.a.store(secret("2"))
	if l.run(5 * time.Second); r.bodies() != "1 2" {
		t.Errorf("got %q, was told %+v, and the origin keeps %d", r.bodies(), r.advised, l.a.listed("log").Backlog)
	}
}

func TestARelayCannotChangeAGuaranteedEvent(t *testing.T) {
	l := newSecuredLine(t)
	r := l.b.durable("log", "x")
	c := l.passing(func() { l.a.keep(kept("x", "1", 4)) })
	changed, target := *c.Event, c.Targets[0]
	changed.Body = []byte("forged")
	target.Seq++
	l.x.dispatch(&changed, []event.Target{target})
	l.x.dispatch(c.Event, []event.Target{target})
	l.run(time.Second)
	l.a.store(kept("x", "2", 4))
	if l.run(time.Second); r.bodies() != "1 2" || l.b.status().Events.Deferred != 2 {
		t.Errorf("got %q, and %+v", r.bodies(), l.b.status().Events)
	}
}
