package mesh

import (
	"strings"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/pki"
	"github.com/weir-mesh/weir/internal/wire"
)

// authority issues credentials at the world's time.
type authority struct {
	t   *testing.T
	dir string
}

func newAuthority(t *testing.T) authority {
	a := authority{t, t.TempDir()}
	if _, err := pki.Init(a.dir, epoch); err != nil {
		t.Fatal(err)
	}
	return a
}

func (a authority) issue(validity time.Duration, groups ...string) func(*site, *Config) {
	return func(_ *site, c *Config) {
		issued, err := pki.Issue(a.dir, pki.Request{Name: c.Name, Groups: groups, Validity: validity}, epoch)
		if err != nil {
			a.t.Fatal(err)
		}
		c.Creds = pki.NewHolder(issued.Creds)
	}
}

func (a authority) member(groups ...string) func(*site, *Config) {
	return a.issue(pki.DefaultValidity, groups...)
}

func (a authority) renew(s *site, groups ...string) {
	issued, err := pki.Renew(a.dir, pki.Request{Name: s.name(), Groups: groups, Validity: pki.DefaultValidity}, s.Wall())
	if err == nil {
		err = s.Renew(s.clock(), issued.Creds)
	}
	if err != nil {
		a.t.Fatal(err)
	}
}

// securedLine is a and b of group ops, with the outsider x between them. xb is its cable to b.
type securedLine struct {
	*world
	authority
	a, x, b *site
	ax, xb  *cable
}

func newSecuredLine(t *testing.T) securedLine {
	l := securedLine{world: newWorld(t, 1), authority: newAuthority(t)}
	l.a, l.x, l.b = l.add("a", l.member("ops"), withDisk(nil, 0)), l.add("x", l.member("carrier")), l.add("b", l.member("ops"), withDisk(nil, 0))
	l.ax, l.xb = l.join(l.a, l.x, 2*ms), l.join(l.x, l.b, 2*ms)
	l.ax.tapped, l.xb.tapped = true, true
	l.run(time.Second)
	l.a.meet(l.b)
	return l
}

// say sends b a QMEvent of x's making.
func (l securedLine) say(qm *wire.QMEvent) {
	l.x.Node.send(l.xb.ends[0].conn, qm)
	l.run(50 * ms)
}

func (l securedLine) copyOfRecord(name string) *wire.Record {
	r := new(wire.Record)
	if err := r.UnmarshalVT(wire.Bytes(l.x.members[name].record)); err != nil {
		l.world.t.Fatalf("%v", err)
	}
	r.Version++
	return r
}

func TestANodeCannotSpeakForAnother(t *testing.T) {
	for name, forge := range map[string]func(securedLine) *wire.QMEvent{
		"a changed record": func(l securedLine) *wire.QMEvent {
			r := l.copyOfRecord("a")
			r.Links = nil
			return recordEvent(r)
		},
		"a record under its own certificate": func(l securedLine) *wire.QMEvent {
			r := l.copyOfRecord("a")
			r.Signature = nil
			l.x.vouchForRecord(r)
			return recordEvent(r)
		},
		"a record that would lock the receiver's name out": func(l securedLine) *wire.QMEvent {
			r := l.copyOfRecord("b")
			r.Life.Generation, r.Life.Instance = ^uint64(0), 7
			return recordEvent(r)
		},
		"a new subscription": func(l securedLine) *wire.QMEvent {
			a := l.x.members["a"]
			return interestEvent(&wire.Interest{Life: a.life, Base: a.version, Version: a.version + 1, Signature: a.signature,
				Set: []*wire.Subscription{{Id: 1, Subject: ">"}}})
		},
		"the end of its subscriptions": func(l securedLine) *wire.QMEvent {
			a := l.x.members["a"]
			return interestEvent(&wire.Interest{Life: a.life, Version: a.version + 1, Signature: a.signature})
		},
		"a wave": func(l securedLine) *wire.QMEvent { return waveEvent(&wire.Wave{Life: l.a.self.life, Number: 1 << 60}) },
		"a renewal with another's certificate": func(l securedLine) *wire.QMEvent {
			return &wire.QMEvent{Kind: &wire.QMEvent_Renewal{Renewal: &wire.Renewal{Certificate: l.a.self.peer.Certificate}}}
		},
	} {
		l := newSecuredLine(t)
		l.a.subscribe(Subscription{Subject: "x"})
		record, interest := l.b.members["a"].record, l.b.members["a"].version
		qm := forge(l)
		l.say(qm)
		mayBeHonest := qm.GetInterest() != nil || qm.GetWave() != nil
		if a := l.b.members["a"]; (l.xb.ends[1].conn.err == nil) != mayBeHonest || a.wave.number > 1 || a.record != record || a.version != interest || len(a.subscriptions) != 1 {
			t.Errorf("%s: the link's error is %v, and b now has %v", name, l.xb.ends[1].conn.err, a.record)
		}
	}
}

func TestANodeCannotLinkUnderAnotherName(t *testing.T) {
	l := newSecuredLine(t)
	impostor := l.add("c", func(_ *site, c *Config) { c.Creds = l.x.config.Creds })
	c := l.join(impostor, l.b, ms)
	if l.run(time.Second); c.ends[1].conn.err == nil || !strings.Contains(c.ends[1].conn.err.Error(), "not the name in its certificate") {
		t.Errorf("got %v", c.ends[1].conn.err)
	}
}

func TestARelayCannotForgeOrRepeatARoutedQMEvent(t *testing.T) {
	l := newSecuredLine(t)
	r := l.b.durable("log", "x")
	removal := &wire.Routed_RemoveQuery{RemoveQuery: &wire.RemoveQuery{Subscription: r.id}}
	boxedByX := l.x.box(&wire.Routed{From: "a", To: "b", Kind: removal})
	for _, forged := range []*wire.Routed{{From: "a", To: "b", Kind: removal}, {From: "b", To: "b", Kind: removal}, boxedByX} {
		l.say(&wire.QMEvent{Kind: &wire.QMEvent_Routed{Routed: forged}})
	}
	if _, err := remove(l.x, api.RemoveRequest{Name: "log"}); err == nil || l.b.listed("log").Name == "" {
		t.Errorf("the outsider's own request got %v, and b lists %+v", err, l.b.listed("log"))
	}
	genuine := l.a.box(&wire.Routed{From: "a", To: "b", Kind: removal})
	if first, again := l.b.unbox(genuine), l.b.unbox(genuine); first.GetRemoveQuery().GetSubscription() != r.id || again != nil {
		t.Errorf("got %v and then %v", first, again)
	}
}

func TestARelayPassesOnAsAWholeTheSubscriptionsThatItGotAsChanges(t *testing.T) {
	l := newSecuredLine(t)
	gone := l.b.subscribe(Subscription{Subject: "gone"})
	r := l.b.durable("log", "x", "where", "value > 0", "order", "source")
	l.b.Unsubscribe(l.b.clock(), gone)
	r.leave()
	l.run(time.Second)
	late := l.add("late", l.member(), withDisk(nil, 0))
	l.join(late, l.x, ms)
	if l.run(time.Second); late.store(kept("x", "1", 4)).Owed != 1 || late.listed("log").State != api.DurableAway {
		t.Errorf("the late node lists %+v", late.listed("log"))
	}
}

func TestARevocationSpreadsToNodesThatWereAway(t *testing.T) {
	l := newSecuredLine(t)
	stolen := l.add("stolen", l.member("ops"))
	c := l.join(stolen, l.b, ms)
	l.run(time.Second)
	stolen.subscribe(Subscription{Subject: ">"})
	l.cut(l.xb)
	list, _, err := pki.Revoke(l.dir, "stolen", l.a.Wall())
	if err == nil {
		_, err = l.a.Revoke(l.a.clock(), list.DER())
	}
	if err != nil {
		t.Fatal(err)
	}
	l.mendCable(l.xb)
	l.run(2 * time.Second)
	for _, e := range c.ends {
		if e.conn.err == nil || !strings.Contains(e.conn.err.Error(), "revoked") {
			t.Errorf("%s: got %v", e.site.name(), e.conn.err)
		}
	}
	for _, s := range []*site{l.a, l.x, l.b} {
		if s.members["stolen"] != nil || s.status().Subscriptions.Remote != 0 {
			t.Errorf("%s still knows it", s.name())
		}
	}
}

func TestARenewalKeepsTheLinkThatAnExpiryWouldEnd(t *testing.T) {
	w, keys := newWorld(t, 1), newAuthority(t)
	hub := w.add("hub", keys.member())
	renewed, neglected := w.add("renewed", keys.issue(20*time.Second, "ops", "old")), w.add("neglected", keys.issue(20*time.Second))
	kept, lost := w.join(renewed, hub, ms), w.join(neglected, hub, ms)
	w.run(2 * time.Second)
	if problems := strings.Join(hub.status().Problems, "\n"); !strings.Contains(problems, "weir keys renew DIR neglected") ||
		!strings.Contains(neglected.notices[0].Reason, "weir keys renew") {
		t.Errorf("the hub warns of %q, and the node itself of %+v", problems, neglected.notices)
	}
	keys.renew(renewed, "ops") // which revokes its old certificate
	w.run(30 * time.Second)
	if err := kept.ends[1].conn.err; err != nil || hub.pathTo("renewed") == "" || hub.revocations() != 1 || hub.members["renewed"].reads("old") {
		t.Errorf("the renewed node's link has the error %v, and the hub the list %d", err, hub.revocations())
	}
	if err := lost.ends[1].conn.err; err == nil || !strings.Contains(err.Error(), "expired") {
		t.Errorf("the neglected node's link has the error %v", err)
	}
}
