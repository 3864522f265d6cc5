package mesh

import (
	"testing"
	"time"
)

// Every call of Deliver reaches the plain subscribers, whatever queue groups it names.
func TestAPlainSubscriberBesideAQueueGroupGetsAGuaranteedEventOnce(t *testing.T) {
	w, a, b, c := storedPair(t)
	b.subscribe(Subscription{Subject: "x"})
	workers := b.subscribe(Subscription{Subject: "x", Queue: "workers", Members: 1})
	a.store(kept("x", "1", 4))
	w.run(time.Second)
	w.cut(c)
	a.store(kept("x", "2", 4))
	b.Unsubscribe(b.clock(), workers)
	w.mendCable(c)
	w.run(time.Second)
	a.store(kept("x", "3", 4))
	if w.run(time.Second); bodiesOf(b.got) != "1 2 3" {
		t.Errorf("got %s", bodiesOf(b.got))
	}
}
