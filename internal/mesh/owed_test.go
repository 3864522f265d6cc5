package mesh

import (
	"strconv"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/api"
)

func TestASubscriberThatIsNotDurableIsToldThatItWasGivenUp(t *testing.T) {
	w := newWorld(t, 1)
	a, b := w.add("a", withDisk(nil, 0), func(_ *site, c *Config) { c.DurableExpiry = 50 * time.Second }), w.add("b")
	c := w.join(a, b, 10*ms)
	w.run(time.Second)
	r := b.require("x", "delivery", "at-least-once")
	w.cut(c)
	a.store(kept("x", "1", 4))
	w.run(time.Minute)
	w.mendCable(c)
	if w.run(30 * time.Second); !r.wasTold("abandoned") {
		t.Errorf("it was told %+v", r.advised)
	}
}

func TestALapseEndsWhenTheNodeReturnsThoughNoPathWillDo(t *testing.T) {
	w, a, b, c := storedPair(t)
	b.durable("quick", "x", "max-latency", "8ms")
	w.cut(c)
	if _, err := remove(a, api.RemoveRequest{Name: "quick", Here: true}); err != nil {
		t.Fatal(err)
	}
	w.mendCable(c)
	w.run(2 * time.Second)
	if out := a.store(kept("x", "1", 4)); out.Owed != 1 {
		t.Errorf("got %+v, and the origin lists %+v", out, a.listed("quick"))
	}
}

func TestAQueueGroupGetsWhatWasKeptForAMemberThatLeft(t *testing.T) {
	w, a, b, c := storedPair(t)
	d := w.add("d")
	w.join(b, d, ms)
	w.run(time.Second)
	b.subscribe(Subscription{Subject: "x", Queue: "workers", Members: 1})
	leaving := d.subscribe(Subscription{Subject: "x", Queue: "workers", Members: 1})
	w.cut(c)
	for i := range 40 {
		a.store(kept("x", strconv.Itoa(i), 4))
	}
	d.Unsubscribe(d.clock(), leaving)
	w.run(time.Second)
	w.mendCable(c)
	if w.run(5 * time.Second); len(b.got) != 40 {
		t.Errorf("the member that stayed got %d of 40", len(b.got))
	}
}

func TestAPlainSubscriberGetsTheFirstGuaranteedEventOfALongOutage(t *testing.T) {
	for _, restart := range []bool{false, true} {
		w, a, b, c := storedPair(t)
		b.subscribe(Subscription{Subject: "alarm"})
		if restart {
			a.store(kept("other", "1", 4)) // a store that has never been used is left alone until the last moment
		}
		if w.cut(c); restart {
			a = w.reboot(a, a.disk.Crash())
		} else {
			w.run(rememberMembers + time.Minute)
		}
		out := a.store(kept("alarm", "leak", 9))
		w.mendCable(c)
		if w.run(5 * time.Second); bodiesOf(b.got) != "leak" {
			t.Errorf("restart %v: the publisher got %+v, and the subscriber %q", restart, out, bodiesOf(b.got))
		}
	}
}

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
