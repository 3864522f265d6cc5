package mesh

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/store"
	"github.com/weir-mesh/weir/internal/store/storetest"
)

// storedPair is a and b, each with a store, over 10 ms.
func storedPair(t failer) (w *world, a, b *site, c *cable) {
	w = newWorld(t, 1)
	a, b = w.addStored("a"), w.addStored("b")
	c = w.join(a, b, 10*ms)
	w.run(time.Second)
	return w, a, b, c
}

// cut silences a cable for so long that its nodes give each other up.
func (w *world) cut(c *cable) {
	c.silent = true
	w.run(35 * time.Second)
}

func (w *world) mendCable(c *cable) {
	c.silent = false
	w.reset(c)
}

func padded(number, size int) string { return fmt.Sprintf("%-*d", size, number) }

func TestAcknowledgedEventsArriveOnceAndInOrderThroughAnyFaults(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t, rapid.Uint64().Draw(t, "seed"))
		sites := []*site{w.add("a", withDisk(nil, 2<<20)), w.addStored("r"), w.add("b", withDisk(nil, 2<<20))}
		cables := []*cable{w.join(sites[0], sites[1], 3*ms), w.join(sites[1], sites[2], 8*ms)}
		w.run(200 * ms)
		r := sites[2].durable("log", "x.*", "order", "source")
		away := rapid.Bool().Draw(t, "away")
		if away {
			r.leave()
		}

		var (
			want    []string
			pending *outcome
			sentTo  *site
		)
		publish := func() {
			if pending != nil && pending.OK && pending.err == nil {
				want, pending = append(want, strconv.Itoa(len(want))), nil
			}
			if n := len(want); pending == nil || pending.answered || sentTo != sites[0] {
				pending, sentTo = sites[0].keep(kept("x."+strconv.Itoa(n%3), padded(n, 900), n%10)), sites[0]
			}
		}
		for range 8 {
			switch i := rapid.IntRange(0, 5).Draw(t, "fault"); {
			case i < 3:
				if sites[i] = w.reboot(sites[i], sites[i].disk.Crash()); i == 2 && !away {
					r.attach(sites[2])
				}
			case i < 5:
				if c := cables[i-3]; c.silent {
					w.mendCable(c)
				} else {
					c.silent = true
				}
			default:
				sites[2*rapid.IntRange(0, 1).Draw(t, "disk")].disk.FailOnce(storetest.When(rapid.Bool().Draw(t, "after")), storetest.Append)
			}
			w.during(time.Duration(rapid.IntRange(1, 1200).Draw(t, "ms"))*ms, 4*ms, publish)
		}
		for _, c := range cables {
			w.mendCable(c)
		}
		if away {
			r.attach(sites[2])
		}
		w.until("the last event is acknowledged", func() bool {
			if pending.OK && pending.err == nil {
				return true
			}
			publish()
			return false
		})
		want = append(want, strconv.Itoa(len(want)))
		r.await(len(want))
		w.until("the stores are empty", func() bool { return sites[0].status().Store.Backlog+sites[2].status().Store.Backlog == 0 })
		if got := r.bodies(); got != strings.Join(want, " ") {
			t.Fatalf("got %s, want 0 to %d", got, len(want)-1)
		}
	})
}

func TestLiveEventsAndHigherPrioritiesGoBeforeTheBacklog(t *testing.T) {
	w, a, b, c := storedPair(t)
	c.bitsPerSecond = 1e6
	r := b.durable("log", "x")
	w.cut(c)
	for i := range 2000 {
		a.keep(kept("x", padded(i, 1000), 4))
	}
	a.store(kept("x", "old-alarm", 9))
	w.mendCable(c)
	r.await(200)
	a.keep(kept("x", "live", 4))
	sent := w.now
	r.await(2002)
	position := func(body string) int {
		return slices.IndexFunc(r.events, func(d delivery) bool { return string(d.Body) == body })
	}
	if i := position("old-alarm"); i != 0 {
		t.Errorf("the alarm of the outage is event %d, want the first", i)
	}
	if took := r.events[position("live")].at - sent; took > 60*ms {
		t.Errorf("the live event took %v", took)
	}
	if share := 2000 * 1000 * 8 / (r.events[2001].at - r.events[0].at).Seconds() / c.bitsPerSecond; share < 0.85 {
		t.Errorf("the backlog drains at %.2f of the link's rate", share)
	}
	if duplicates := b.status().Dropped["duplicate"]; duplicates > 0 {
		t.Errorf("%d events crossed twice", duplicates)
	}
}

func TestAClientThatReturnsGetsWhatIsLiveAndUrgentFirst(t *testing.T) {
	w, a, b, _ := storedPair(t)
	r := b.durable("log", "x")
	r.leave()
	for i := range 1000 {
		a.keep(kept("x", strconv.Itoa(i), 4))
	}
	a.store(kept("x", "alarm", 9))
	w.run(2 * time.Second)
	r.stuck = true
	r.attach(b)
	w.run(100 * ms)
	a.store(kept("x", "live", 4))
	a.store(kept("x", "urgent", 8))
	w.run(100 * ms)
	if err := b.Acknowledge(b.clock(), []string{r.events[0].receipt, r.events[1].receipt, r.events[len(r.events)-1].receipt}, nil, func(error) {}); err != nil {
		t.Fatal(err)
	}
	w.run(100 * ms)
	if got := bodiesOf(slices.Concat(r.events[:2], r.events[api.DefaultWindow:])); got != "alarm 0 urgent live 255" {
		t.Errorf("got %s", got)
	}
}

func TestPlainAndUnnamedSubscribersGetGuaranteedEventsAfterALongOutage(t *testing.T) {
	w := newWorld(t, 1)
	a, b := w.addStored("a"), w.add("b")
	c := w.join(a, b, 10*ms)
	w.run(time.Second)
	b.subscribe(Subscription{Subject: "x.*"})
	b.subscribe(Subscription{Subject: "x.>"})
	filtered := b.require("x.*", "where", "value > 1")
	w.cut(c)
	if out := a.store(kept("x.a", "1", 4)); out.err != nil || out.Owed != 0 {
		t.Fatalf("got %+v", out)
	}
	w.run(11 * time.Minute)
	a = w.reboot(a, a.disk.Crash())
	a.store(kept("x.a", "2", 4))
	w.mendCable(c)
	w.until("nothing waits", func() bool { return a.status().Store.Backlog == 0 })
	if plain := (&client{site: b}).bodies(); plain != "1 2" || filtered.bodies() != "2" {
		t.Errorf("the plain subscribers got %q and the filter %q", plain, filtered.bodies())
	}
}

func TestNothingIsKeptForASubscriberThatHasEnded(t *testing.T) {
	for name, end := range map[string]func(w *world, b *site, id uint64){
		"unsubscribed": func(_ *world, b *site, id uint64) { b.Unsubscribe(b.clock(), id) },
		"restarted":    func(w *world, b *site, _ uint64) { w.reboot(b, b.disk.Crash()) },
	} {
		w, a, b, c := storedPair(t)
		id := b.subscribe(Subscription{Subject: "x"})
		w.cut(c)
		a.store(kept("x", "1", 4))
		end(w, b, id)
		w.mendCable(c)
		w.run(time.Second)
		if s := a.status(); s.Store.Backlog != 0 || s.Dropped["unsubscribed"] != 1 || len(s.Durable) != 0 {
			t.Errorf("%s: got %+v, %v", name, s.Durable, s.Dropped)
		}
	}
}

func TestAQueueGroupGetsEachGuaranteedEventOnceAndPrefersWhoCanBeReached(t *testing.T) {
	w, a, b, c := storedPair(t)
	d := w.add("d")
	w.join(a, d, 10*ms)
	w.run(time.Second)
	for _, s := range []*site{b, d} {
		s.subscribe(Subscription{Subject: "x", Queue: "workers", Members: 1})
	}
	for i := range 40 {
		a.store(kept("x", strconv.Itoa(i), 4))
	}
	w.cut(c)
	before := len(b.got)
	for i := range 20 {
		a.store(kept("x", strconv.Itoa(40+i), 4))
	}
	w.run(time.Second)
	if before == 0 || before == 40 || before+len(d.got) != 60 {
		t.Errorf("b got %d and d %d, of 60", before, len(d.got))
	}
}

func TestOneCopyCrossesForSeveralSubscriptions(t *testing.T) {
	_, a, b, _ := storedPair(t)
	first, second := b.durable("first", "x"), b.durable("second", "x", "order", "source")
	for i := range 50 {
		if out := a.store(kept("x", strconv.Itoa(i), 4)); out.Owed != 2 {
			t.Fatalf("got %+v", out)
		}
	}
	first.await(50)
	second.await(50)
	if sent := a.status().Links[0].SentEvents; sent != 50 {
		t.Errorf("%d events crossed", sent)
	}
}

func TestARetryIsAnsweredAsTheFirstWas(t *testing.T) {
	w, a, b, _ := storedPair(t)
	first := a.store(kept("x", "1", 4))
	r := b.durable("log", "x")
	w.run(time.Hour / 20)
	a = w.reboot(a, a.disk.Crash())
	again := a.store(kept("x", "1", 4))
	w.run(time.Second)
	if first.Duplicate || !again.Duplicate || again.Owed != 0 || len(r.events) != 0 {
		t.Errorf("got %+v and %+v, and %q was delivered", first, again, r.bodies())
	}
}

func TestASubscriptionIsOnThePublishersDiskWhenItIsReady(t *testing.T) {
	w, a, b, c := storedPair(t)
	a.syncTime = 200 * ms
	b.durable("log", "x")
	c.silent = true
	if a = w.reboot(a, a.disk.Crash()); a.store(kept("x", "1", 4)).Owed != 1 {
		t.Error("the event is owed to nobody")
	}
	(&client{site: a, name: "log"}).explains(t, "a rejected gd route", "node a keeps 1 event")
}

func TestAStaleEventIsNeverDeliveredAndItsLossIsTold(t *testing.T) {
	for _, waitsAt := range []string{"a", "b"} {
		w, a, b, c := storedPair(t)
		r := b.durable("valve", "x")
		if r.leave(); waitsAt == "a" {
			w.cut(c)
		}
		for i, validity := range []time.Duration{3 * time.Second, time.Hour} {
			e := kept("x", strconv.Itoa(i), 9)
			e.Validity = validity
			a.store(e)
		}
		w.run(time.Second)
		w.now += 5 * time.Second // both are off
		a, b = w.reboot(a, a.disk.Crash()), w.reboot(b, b.disk.Crash())
		w.mendCable(c)
		r.attach(b)
		w.run(3 * time.Second)
		if r.bodies() != "1" || !r.wasTold("expired: 1 event expired while waiting at node "+waitsAt) || a.status().Store.Backlog != 0 {
			t.Errorf("waiting at %s: got %q, and was told %+v", waitsAt, r.bodies(), r.advised)
		}
	}
}

func TestOnlyTheLatestOfASupersedingPublisherWaits(t *testing.T) {
	w, a, b, c := storedPair(t)
	r := b.durable("level", "x.*")
	w.cut(c)
	for i := range 10 {
		e := kept("x."+strconv.Itoa(i%2), strconv.Itoa(i), 4)
		e.Supersede = true
		a.store(e)
	}
	w.mendCable(c)
	w.run(2 * time.Second)
	if r.bodies() != "8 9" || b.listed("level").Lost["superseded"] != 8 {
		t.Errorf("got %q, and %+v", r.bodies(), b.listed("level"))
	}
}

func TestEventsWaitForAPathThatKeepsTheLatency(t *testing.T) {
	w, a, b, _ := storedPair(t)
	r := b.durable("quick", "x", "max-latency", "8ms")
	if out := a.store(kept("x", "1", 4)); out.Owed != 1 {
		t.Fatalf("got %+v", out)
	}
	w.run(3 * time.Second)
	r.explains(t, "rejected ps held", "node a keeps 1 event", "max-latency is 8ms")
	relay := w.add("r")
	w.join(a, relay, ms)
	w.join(relay, b, ms)
	r.await(1)
}

func TestAFullSubscribersStoreLeavesEventsAtTheirOriginAndStopsNoOther(t *testing.T) {
	w := newWorld(t, 1)
	a, b := w.addStored("a"), w.add("b", withDisk(nil, 1<<20))
	w.join(a, b, 5*ms)
	w.run(time.Second)
	stuck, healthy := b.durable("stuck", "x", "order", "source"), b.durable("healthy", "y")
	stuck.leave()
	for i := range 3000 {
		a.keep(kept("x", padded(i, 1000), 4))
	}
	w.run(10 * time.Second)
	if d := a.listed("stuck"); d.Backlog < 2000 || !strings.Contains(d.Held, "the store is full") || b.listed("stuck").Backlog != 3000 {
		t.Fatalf("the origin lists %+v, and the subscriber's node %+v", d, b.listed("stuck"))
	}
	sent := w.now
	a.keep(kept("y", "reading", 4))
	if healthy.await(1); w.now-sent > 30*ms {
		t.Errorf("the other flow's event took %v", w.now-sent)
	}
	stuck.attach(b)
	stuck.await(3000)
	for i, d := range stuck.events {
		if string(d.Body) != padded(i, 1000) {
			t.Fatalf("event %d is %.6s", i, d.Body)
		}
	}
}

func TestAFullStoreRefusesButKeepsRoomForAlarmsAndOtherFlows(t *testing.T) {
	w := newWorld(t, 1)
	a := w.add("a", withDisk(nil, 1<<20))
	a.durable("stuck", "x").leave()
	healthy := a.durable("healthy", "y")
	taken := 0
	for a.store(kept("x", padded(taken, 4000), 4)).err == nil {
		taken++
	}
	if err := a.store(kept("x", padded(-1, 4000), 4)).err; !errors.Is(err, store.ErrFull) {
		t.Errorf("got %v", err)
	}
	if err := errors.Join(a.store(kept("x", padded(-2, 4000), 9)).err, a.store(kept("y", padded(-3, 4000), 1)).err); err != nil {
		t.Fatal(err)
	}
	healthy.await(1)
	if s := a.status(); s.Store.Backlog > uint64(taken)+2 || a.listed("stuck").Backlog != uint64(taken)+1 || s.Dropped["full"] != 2 || len(s.Problems) != 1 {
		t.Errorf("after %d events: %+v, %v, %q", taken, s.Store, s.Dropped, s.Problems)
	}
}

func TestAWipedNodeRejoins(t *testing.T) {
	w, a, b, c := storedPair(t)
	r := b.durable("log", "x", "order", "source")
	a.store(kept("x", "1", 4))
	r.await(1)
	a = w.reboot(a, nil)
	w.run(time.Second)
	a.store(kept("x", "1", 4))
	r.await(2)
	w.run(time.Second)

	w.cut(c)
	a.store(kept("x", "2", 4))
	b = w.reboot(b, nil)
	w.mendCable(c)
	w.run(time.Second)
	if held := a.listed("log").Held; a.store(kept("x", "3", 4)).Owed != 1 || !strings.Contains(held, "has lost its store") {
		t.Errorf("the origin says %q", held)
	}
	r.attach(b)
	if r.await(4); r.bodies() != "1 1 2 3" {
		t.Errorf("got %s", r.bodies())
	}
}

func remove(s *site, request api.RemoveRequest) (reply api.RemoveReply, err error) {
	answered := false
	s.Remove(s.clock(), request, func(r api.RemoveReply, e error) { reply, err, answered = r, e, true })
	s.world.until("the removal is answered", func() bool { return answered })
	return reply, err
}

func TestRemovingASubscriptionFreesEveryStore(t *testing.T) {
	w, a, b, c := storedPair(t)
	b.durable("log", "x").leave()
	a.store(kept("x", "1", 4))
	w.run(time.Second)
	if reply, err := remove(a, api.RemoveRequest{Name: "log"}); err != nil || reply.Node != "b" || reply.Dropped != 1 {
		t.Errorf("from another node: got %+v, %v", reply, err)
	}

	// One that is made again while the origin is away owes it nothing.
	b.durable("log", "x").leave()
	w.cut(c)
	a.store(kept("x", "2", 4))
	if _, err := remove(a, api.RemoveRequest{Name: "log"}); !errors.Is(err, ErrNoAnswer) {
		t.Errorf("out of reach: got %v", err)
	}
	if _, err := remove(b, api.RemoveRequest{Name: "log"}); err != nil {
		t.Fatal(err)
	}
	r := b.durable("log", "x")
	w.mendCable(c)
	w.run(time.Second)
	a.store(kept("x", "3", 4))
	if w.run(time.Second); r.bodies() != "3" || len(a.status().Durable) != 1 || a.status().Store.Backlog != 0 {
		t.Errorf("got %q, and the origin has %+v", r.bodies(), a.status().Durable)
	}
}

func TestAStaleMapDoesNotEndASubscription(t *testing.T) {
	w, a, b, c := storedPair(t)
	stale := w.add("stale")
	side := w.join(stale, a, ms)
	w.run(time.Second)
	b.subscribe(Subscription{Subject: "earlier"})
	w.cut(side)
	b.durable("log", "x")
	w.cut(c)
	a.store(kept("x", "1", 4))
	a = w.reboot(a, a.disk.Crash())
	w.mendCable(side)
	if w.run(2 * time.Second); a.members["b"] == nil || a.listed("log").Backlog != 1 {
		t.Errorf("the origin lists %+v", a.listed("log"))
	}
}

func TestAnAbandonedSubscriptionExpiresAtEachEnd(t *testing.T) {
	w := newWorld(t, 1)
	brief := func(_ *site, c *Config) { c.DurableExpiry = 50 * time.Second }
	a, b := w.addStored("a"), w.add("b", withDisk(nil, 0), brief)
	c := w.join(a, b, 10*ms)
	w.run(time.Second)
	b.durable("forgotten", "x").leave()
	r := b.durable("wanted", "x")
	w.cut(c)
	a.store(kept("x", "1", 4))
	a, b = w.reboot(a, a.disk.Crash()), w.reboot(b, b.disk.Crash())
	r.attach(b)
	w.run(25 * time.Second)
	if d := a.listed("wanted"); d.State != api.DurableLapsed || a.store(kept("x", "2", 4)).Owed != 0 || b.listed("forgotten").Name != "" {
		t.Fatalf("the origin lists %+v, and the subscriber's node %+v", d, b.listed("forgotten"))
	}
	w.mendCable(c)
	w.run(time.Second)
	a.store(kept("x", "3", 4))
	if r.await(1); r.bodies() != "3" || !r.wasTold("abandoned: node a gave the subscription up") || a.listed("forgotten").Name != "" {
		t.Errorf("got %q, and was told %+v", r.bodies(), r.advised)
	}
}

func TestDamageAtTheOriginIsToldToTheSubscriber(t *testing.T) {
	w, a, b, c := storedPair(t)
	r := b.durable("log", "x", "order", "source")
	w.cut(c)
	for i := range 6000 {
		a.keep(kept("x", padded(i, 1000), 4))
	}
	w.run(2 * time.Second)
	disk := a.disk.Copy()
	disk.FlipPage(disk.Pages()[1], 9000)
	a = w.reboot(a, disk)
	w.mendCable(c)
	w.until("nothing waits", func() bool { return a.status().Store.Backlog == 0 })
	w.run(2 * time.Second)
	lost := b.listed("log").Lost["damaged"]
	if lost == 0 || len(r.events)+int(lost) != 6000 || !r.wasTold(fmt.Sprintf("damaged: %d events lost", lost)) || len(a.status().Problems) != 1 {
		t.Errorf("got %d events, %d are counted lost, and it was told %+v", len(r.events), lost, r.advised)
	}
}

func TestAGuaranteedEventByTwoPathsArrivesOnce(t *testing.T) {
	w, a, b, c := storedPair(t)
	relay := w.add("r")
	w.join(a, relay, 20*ms)
	w.join(relay, b, 20*ms)
	w.run(time.Second)
	r := b.durable("valve", "x")
	for i := range 2 {
		e := kept("x", strconv.Itoa(i), 9)
		e.Twice, c.silent = true, i == 1
		a.keep(e)
		w.run(100 * ms)
	}
	if r.bodies() != "0 1" || b.status().Events.Redundant != 1 {
		t.Errorf("got %q, and %+v", r.bodies(), b.status().Events)
	}
}

func TestALargeEventOnAThinLinkIsSentOnce(t *testing.T) {
	w, a, b, c := storedPair(t)
	c.bitsPerSecond = 64e3
	r := b.durable("log", "x")
	a.keep(event.Event{Subject: "x", Body: make([]byte, 200<<10)})
	r.await(1)
	if w.run(5 * time.Second); c.ends[0].bytes > 250<<10 || a.status().Store.Backlog != 0 {
		t.Errorf("%d bytes crossed", c.ends[0].bytes)
	}
}

func TestADurableSubscriptionRefusesWhatWouldDropEvents(t *testing.T) {
	_, a, _, _ := storedPair(t)
	r := a.durable("log", "x")
	attach := func(change func(*Subscription)) error {
		s := r.subscription
		change(&s)
		_, _, err := a.Attach(a.clock(), s, 1, nil)
		return err
	}
	if err := attach(func(*Subscription) {}); err == nil || !strings.Contains(err.Error(), "running") {
		t.Errorf("a second client: got %v", err)
	}
	r.leave()
	if err := attach(func(s *Subscription) { s.Subject = "y" }); err == nil || !strings.Contains(err.Error(), "weir sub rm log") {
		t.Errorf("another subject: got %v", err)
	}
	for flag, value := range map[string]string{"max-rate": "1", "max-bandwidth": "1kB", "every": "1s", "deadband": "1", "sources": "1", "order": "time"} {
		if err := attach(func(s *Subscription) { s.Name, _ = "new", s.Need.Set(flag, value) }); err == nil || !strings.Contains(err.Error(), flag) {
			t.Errorf("%s: got %v", flag, err)
		}
	}
}

func TestAWindowThatIsNotFixedFollowsItsClient(t *testing.T) {
	w := newWorld(t, 1)
	a := w.addStored("a")
	r := a.durable("log", "x")
	r.leave()
	for i := range 40_000 {
		a.keep(kept("x", strconv.Itoa(i), 4))
	}
	w.run(time.Second)
	r.window = 0
	r.attach(a)
	r.await(20_000)
	quick := a.durableOf(r.id).client.window
	r.stuck = true
	if w.run(3 * time.Second); quick <= api.DefaultWindow || a.durableOf(r.id).client.window != api.DefaultWindow {
		t.Errorf("the window was %d for a quick client, and is %d for one that is stuck", quick, a.durableOf(r.id).client.window)
	}
}

func TestWhyNamesWhatElseIsWrongWhileAClientIsAway(t *testing.T) {
	w, a, b, c := storedPair(t)
	r := b.durable("log", "x")
	r.leave()
	a.publish(kept("x", "not guaranteed", 4))
	w.run(time.Second)
	r.explains(t, "rejected ps delivery")
	a.store(kept("x", "1", 4))
	w.run(2 * time.Second)
	r.explains(t, "rejected gd away", "keeps 1 event for it")
	w.cut(c)
	r.explains(t, "no route leads")
}

func TestAnEventThatOutwaitsMaxAgeCountsAsLost(t *testing.T) {
	w, a, b, _ := storedPair(t)
	r := b.durable("log", "x", "max-age", "2s")
	r.leave()
	a.store(kept("x", "1", 4))
	w.run(3 * time.Second)
	r.attach(b)
	if w.run(2 * time.Second); len(r.events) > 0 || b.listed("log").Lost["expired"] != 1 || !r.wasTold("max-age is 2s") {
		t.Errorf("got %q and %+v, and it was told %+v", r.bodies(), b.listed("log"), r.advised)
	}
}
