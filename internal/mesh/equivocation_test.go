package mesh

import (
	"crypto/ed25519"
	"testing"
	"time"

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
