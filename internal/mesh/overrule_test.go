package mesh

import (
	"testing"
	"time"
)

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
