package mesh

import (
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/wire"
)

// twoNodes are joined by one cable.
func twoNodes(t failer, delay time.Duration) (w *world, a, b *site, c *cable) {
	w = newWorld(t, 1)
	a, b = w.add("a"), w.add("b")
	c = w.join(a, b, delay)
	w.run(2 * time.Second)
	return w, a, b, c
}

func TestANodeThatOnlyOneHasForgottenComesBackWithItsSubscriptions(t *testing.T) {
	w, a, b, c := twoNodes(t, ms)
	b.subscribe(Subscription{Subject: "x"})
	c.silent = true
	w.run(rememberMembers / 2)
	late := w.add("late")
	w.join(a, late, ms)
	w.run(rememberMembers * 3 / 4)
	w.join(late, b, ms)
	w.run(2 * askEvery)
	a.publish(event.Event{Subject: "x"})
	w.run(time.Second)
	if len(b.got) != 1 {
		t.Errorf("%d events came; a counts %+v", len(b.got), a.status().Events)
	}
}

func TestAClosingConnectionAcknowledgesNothingThatItDiscards(t *testing.T) {
	w, a, b, c := twoNodes(t, 5*ms)
	b.subscribe(Subscription{Subject: "x"})
	a.publish(event.Event{Subject: "x"})
	w.run(5 * ms)
	b.hangUp(c.ends[1].conn, wire.Close_CAUSE_ERROR, errors.New("any"))
	w.run(100 * ms)
	w.reset(c)
	w.run(time.Second)
	if len(b.got) != 1 {
		t.Errorf("%d events came, and %d were dropped", len(b.got), w.dropped())
	}
}

func TestRoutesTooLargeForAFrameCostOnlyTheirEvent(t *testing.T) {
	w, a, b, _ := twoNodes(t, ms)
	for i := range 1100 {
		if _, err := b.Subscribe(b.clock(), 0, Subscription{Subject: "x", Queue: strconv.Itoa(i) + strings.Repeat("q", 1000), Members: 1}); err != nil {
			t.Fatal(err)
		}
	}
	b.subscribe(Subscription{Subject: "other"})
	a.publish(event.Event{Subject: "x"})
	a.publish(event.Event{Subject: "other"})
	w.run(time.Second)
	if len(b.got) != 1 || a.status().Dropped["oversized"] != 1 {
		t.Errorf("%d events came, and a dropped %v", len(b.got), a.status().Dropped)
	}
}

func TestDigestsDoNotPileUpAnswers(t *testing.T) {
	_, _, b, c := twoNodes(t, ms)
	for i := range 1000 {
		if _, err := b.Subscribe(b.clock(), 0, Subscription{Subject: strconv.Itoa(i) + strings.Repeat("s", 1000)}); err != nil {
			t.Fatal(err)
		}
	}
	b.subscribe(Subscription{Subject: "last"})
	digest := wire.Wrap(nil, "s", 1, &wire.Frame{QmEvent: wire.Bytes(&wire.QMEvent{Kind: &wire.QMEvent_Digest{Digest: &wire.Digest{}}})})
	for range 100 {
		b.Receive(b.clock(), c.ends[1].conn, digest)
	}
	if waiting := c.ends[1].conn.link.Backlog(); waiting > 2<<20 {
		t.Errorf("%d bytes wait, want one answer", waiting)
	}
}

func TestABacklogMovesToABetterPath(t *testing.T) {
	w, a, b, c := twoNodes(t, 20*ms)
	c.bitsPerSecond = 50e3
	b.subscribe(Subscription{Subject: "x"})
	for range 1000 {
		a.publish(event.Event{Subject: "x", Body: make([]byte, 1000)})
	}
	relay := w.add("relay")
	w.join(a, relay, ms)
	w.join(relay, b, ms)
	w.run(2 * time.Second)
	a.publish(event.Event{Subject: "x"})
	w.run(5 * time.Second)
	if len(b.got) != 1001 {
		t.Errorf("%d events came; b dropped %v", len(b.got), b.status().Dropped)
	}
}

func TestAFasterPathOvertakesNothing(t *testing.T) {
	w, from, to, fast, _ := diamond(t, nil)
	sub := to.require("x")
	fast[1].silent = true
	w.run(10 * time.Second)
	from.meet(to)
	publish := from.counting("x")
	w.during(time.Second, 5*ms, publish)
	fast[1].silent = false
	w.during(time.Second, 5*ms, publish)
	w.run(time.Second)
	if got := sub.relays(); len(sub.got()) != 400 || !strings.HasPrefix(got, "wide") || !strings.HasSuffix(got, "thin") {
		t.Fatalf("%d of 400 events came; %v", len(sub.got()), to.status().Dropped)
	}
	for _, d := range sub.got() {
		if took := d.at - time.Unix(0, d.UnixNano).Sub(epoch); took > 105*ms {
			t.Errorf("event %s took %v, and the slow path only 80ms", d.Body, took)
		}
	}
}
