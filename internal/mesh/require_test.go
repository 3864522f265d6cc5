package mesh

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/qos"
)

// client is a named private subscription.
type client struct {
	site    *site
	id      uint64
	name    string
	advised []api.Verdict
}

// require subscribes with flags, given as names and values in turn.
func (s *site) require(subject string, flags ...string) *client {
	s.world.t.Helper()
	c := &client{site: s, name: "sub" + strconv.FormatUint(s.own.lastID, 10)}
	sub := Subscription{Subject: subject, Private: true, Name: c.name, Advise: func(v api.Verdict) { c.advised = append(c.advised, v) }}
	for i := 0; i < len(flags); i += 2 {
		if err := sub.Need.Set(flags[i], flags[i+1]); err != nil {
			s.world.t.Fatalf("%v", err)
		}
	}
	c.id = s.subscribe(sub)
	return c
}

func (c *client) got() []delivery {
	return slices.DeleteFunc(slices.Clone(c.site.got), func(d delivery) bool { return d.to != c.id })
}

func (c *client) bodies() string {
	var bodies []string
	for _, d := range c.got() {
		bodies = append(bodies, string(d.Body))
	}
	return strings.Join(bodies, " ")
}

// why has a line for each verdict.
func (c *client) why() string {
	var lines []string
	c.site.Why(c.site.clock(), c.name, func(reply api.WhyReply, _ error) {
		for _, v := range reply.Verdicts {
			lines = append(lines, fmt.Sprintf("%s %s %s %s %v: %s", v.Node, v.State, v.Rule, v.Cause, v.Path, v.Reason))
		}
	})
	return strings.Join(lines, "\n")
}

func (c *client) explains(t *testing.T, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if why := c.why(); !strings.Contains(why, part) {
			t.Errorf("why says\n%s\nwant %q in it", why, part)
		}
	}
}

func (c *client) wasAdvised(cause string) bool {
	return slices.ContainsFunc(c.advised, func(v api.Verdict) bool { return v.Cause == cause })
}

// send publishes with offers, given as names and values in turn.
func (s *site) send(subject, body string, offers ...string) {
	s.world.t.Helper()
	o := Offered{Offer: qos.Offer{Priority: qos.DefaultPriority}}
	for i := 0; i < len(offers); i += 2 {
		if offers[i] == "source" {
			o.Source = []byte(offers[i+1])
		} else if err := o.Set(offers[i], offers[i+1]); err != nil {
			s.world.t.Fatalf("%v", err)
		}
	}
	profile := event.Profile{Priority: o.Priority, MaxLatency: o.MaxLatency, Validity: o.Validity}
	s.offer(event.Event{Profile: profile, Subject: subject, Body: []byte(body)}, o)
}

// counting returns a function that publishes 0, 1, 2 and so on.
func (s *site) counting(subject string, offers ...string) func() {
	next := 0
	return func() {
		s.send(subject, strconv.Itoa(next), offers...)
		next++
	}
}

func TestSubscribersGetTheirOwnEventsFromOneCopy(t *testing.T) {
	w, a, b, _ := twoNodes(t, 10*ms)
	clients := map[*client]string{
		b.require("x", "where", "value % 3 == 0"): "0 3 6 9 12 15 18",
		b.require("x", "where", "value >= 17"):    "17 18 19",
		b.require("x", "deadband", "7"):           "0 7 14",
		b.require("x", "every", "550ms"):          "0 5 10 16 19",
		b.require("x", "max-rate", "1.05"):        "0 9 19",
		b.require("x", "max-bandwidth", "1"):      "0 9 19",
		b.require("x", "where", "value < 0"):      "",
		b.require("x"):                            "0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19",
	}
	w.during(2*time.Second, 100*ms, a.counting("x"))
	w.run(3 * time.Second)
	for c, want := range clients {
		if got := c.bodies(); got != want {
			t.Errorf("%v got %q, want %q", b.self.subscriptions[c.id].Require, got, want)
		}
	}
	if sent := a.status().Links[0].SentEvents; sent != 20 {
		t.Errorf("%d events crossed, want each once", sent)
	}
}

func TestThinningHappensBeforeTheLinkAndKeepsEachSubjectsNewest(t *testing.T) {
	w, a, b, _ := twoNodes(t, 10*ms)
	c := b.require("*", "max-rate", "10")
	busy, rare := a.counting("busy"), a.counting("rare")
	w.during(10*time.Second, time.Second, func() {
		rare()
		w.during(999*ms, 3*ms, busy)
	})
	w.run(time.Second)
	count, last := map[string]int{}, map[string]string{}
	for _, d := range c.got() {
		count[d.Subject]++
		last[d.Subject] = string(d.Body)
	}
	if count["rare"] != 10 || last["busy"] != "3329" || count["busy"] < 85 || count["busy"] > 93 {
		t.Errorf("it got %v, ending with %v", count, last)
	}
	if s := a.status(); int(s.Links[0].SentEvents) != len(c.got()) || s.Withheld["thinned"]+s.Links[0].SentEvents != s.Events.Taken {
		t.Errorf("a sent %d and withheld %v of %d", s.Links[0].SentEvents, s.Withheld, s.Events.Taken)
	}
	c.explains(t, "a delivering ps thinned [a b]: it is thinned to max-rate 10")
}

func TestAFilterThatWantsLittleLetsLittleCross(t *testing.T) {
	bytesFor := func(flags ...string) int {
		w, a, b, c := twoNodes(t, 10*ms)
		b.require("x", flags...)
		before := c.ends[0].bytes + c.ends[1].bytes
		w.during(20*time.Second, 10*ms, a.counting("x"))
		return c.ends[0].bytes + c.ends[1].bytes - before
	}
	if all, few := bytesFor(), bytesFor("where", "value % 50 == 49"); few > all*6/100 {
		t.Errorf("%d bytes crossed for 2%% of the events, and %d for all", few, all)
	}
}

func TestWhyExplainsWhatIsHeldBack(t *testing.T) {
	for _, c := range []struct {
		flags, offers []string
		body, want    string
	}{
		{nil, nil, "1", "a delivering ps  [a b]: its offer meets the requirement"},
		{[]string{"where", "value > 5"}, nil, "1", "a rejected ps where [a b]: its events do not pass the filter value > 5"},
		{[]string{"where", "level > 5"}, nil, `{"value":1}`, "a rejected ps filter-fault [a b]: the filter fails on its data: "},
		{[]string{"deadband", "1"}, nil, `{"value":"high"}`, "a rejected ps filter-fault [a b]: the deadband fails"},
		{[]string{"min-quality", "0.9"}, []string{"quality", "0.5"}, "1", "its quality is 0.5, but min-quality is 0.9"},
		{[]string{"min-quality", "0.9"}, nil, "1", "a delivering"},
		{[]string{"period", "1s"}, []string{"period", "2s"}, "1", "it offers a period of 2s, but 1s is required"},
		{[]string{"delivery", "at-least-once"}, nil, "1", "it offers delivery at-most-once, but at-least-once is required"},
		{[]string{"max-latency", "5ms"}, nil, "1", "a rejected ps max-latency [a b]: the path's latency is 20"},
		{[]string{"warn-latency", "5ms"}, nil, "1", "a delivering ps warn-latency [a b]: an event took 2"},
		{[]string{"max-age", "1ms"}, nil, "1", "a rejected ps max-age"},
		{[]string{"max-rate", "5"}, []string{"validity", "5ms"}, "1", "a rejected gd validity [a b]: its events are valid for 5ms"},
		{nil, []string{"validity", "5ms"}, "1", "a rejected gd expired [a b]: events expire at node a, waiting for the link to b"},
	} {
		w, a, b, _ := twoNodes(t, 20*ms)
		sub := b.require("x", c.flags...)
		sub.explains(t, " rejected gd no-publisher []: no publisher has sent on x")
		a.send("x", c.body, c.offers...)
		w.run(time.Second)
		sub.explains(t, c.want)
		if delivers := strings.HasPrefix(sub.why(), "a delivering"); delivers != (len(sub.got()) == 1) || !delivers && len(sub.advised) != 1 {
			t.Errorf("%v: %d events came with the advice %v, and why says %s", c.flags, len(sub.got()), sub.advised, sub.why())
		}
	}
}

func TestWhyExplainsEventsThatTheirNodeRefuses(t *testing.T) {
	w, a, b, _ := twoNodes(t, 10*ms)
	simple, demanding := b.require("x"), b.require("*", "max-rate", "1")
	e := &event.Event{Subject: "x"}
	a.Take(a.clock(), e, true)
	a.Refuse(e, drop.Malformed, "priority is high")
	w.run(time.Second)
	for _, c := range []*client{simple, demanding} {
		c.explains(t, "a rejected gd malformed [a b]: node a refuses its events: priority is high")
	}
}

func TestWhyExplainsALostRouteAndAMissedPeriod(t *testing.T) {
	w, a, b, c := twoNodes(t, 10*ms)
	sub := b.require("x", "period", "100ms")
	publish := a.counting("x", "period", "100ms")
	w.during(time.Second, 100*ms, publish)
	sub.explains(t, "a delivering")

	w.run(300 * ms)
	sub.explains(t, "a rejected ps missed-period [a b]: it missed its period of 100ms")
	if got := a.notices[len(a.notices)-1]; got.Kind != PeriodMissed || got.Subject != "x" || len(sub.advised) != 1 {
		t.Errorf("a's last notice is %+v, and the advice %v", got, sub.advised)
	}
	w.during(2*time.Second, 100*ms, publish)
	sub.explains(t, "a delivering")

	c.silent = true
	w.during(300*ms, 100*ms, publish)
	sub.explains(t, "missed-period")
	w.during(7*time.Second, 100*ms, publish)
	sub.explains(t, "a rejected gd route []: no route leads from its node, a, to this one, b")
	c.silent = false
	w.during(3*time.Second, 100*ms, publish)
	sub.explains(t, "a delivering")
}

func TestARelayReportsWhatItSheds(t *testing.T) {
	w, field, relay, _ := twoNodes(t, ms)
	control := w.add("control")
	relay.config.QueueBytes = 100_000
	w.join(relay, control, 10*ms).bitsPerSecond = 100e3
	w.run(2 * time.Second)
	sub := control.require("x")
	w.during(3*time.Second, 5*ms, func() { field.send("x", strings.Repeat("1", 1000)) })
	sub.explains(t, "a delivering gd shed [a b control]: events of priority 4 are shed at node b, waiting for the link to control")
}

func TestAPublisherOverItsBandwidthIsShedFirst(t *testing.T) {
	w, a, b, c := twoNodes(t, 10*ms)
	c.bitsPerSecond = 200e3
	greedy, modest := b.require("greedy"), b.require("modest")
	body := strings.Repeat("1", 1000)
	w.during(20*time.Second, 100*ms, func() {
		a.send("modest", body, "priority", "1", "bandwidth", "11kB")
		for range 5 {
			a.send("greedy", body, "priority", "8", "bandwidth", "5kB")
		}
	})
	w.run(2 * time.Second)
	if len(modest.got()) != 200 || len(greedy.got()) < 100 || len(greedy.got()) > 350 {
		t.Errorf("%d modest and %d greedy events came, want all 200 and what room was left", len(modest.got()), len(greedy.got()))
	}
	greedy.explains(t, "the publisher is over its bandwidth")
}

func TestASubscriptionsPriorityRanksItAmongItsNodesOthers(t *testing.T) {
	w, a, b, c := twoNodes(t, 10*ms)
	c.bitsPerSecond = 200e3
	first, second, alarm := b.require("first", "priority", "9"), b.require("second", "priority", "2"), b.require("alarm", "priority", "0")
	body := strings.Repeat("1", 1000)
	for range 50 {
		a.send("second", body)
		a.send("first", body)
	}
	a.send("alarm", body, "priority", "5")
	w.run(10 * time.Second)
	if f, s := first.got(), second.got(); len(f) != 50 || len(s) != 50 || f[49].at > s[0].at || alarm.got()[0].at > f[0].at {
		t.Errorf("%d and %d events came, out of rank", len(f), len(s))
	}
}

func TestOrderBySourceUndoesPrioritiesAndWaitsForAGapOnlySoLong(t *testing.T) {
	w, a, b, _ := twoNodes(t, 10*ms)
	ordered, plain := b.require("*", "order", "source", "slack", "500ms"), b.require("*")
	a.send("x", "1", "source", "/s", "priority", "1")
	a.send("y", "2", "source", "/s", "priority", "9")
	a.send("x", "lost", "source", "/s", "validity", "10300us")
	a.send("x", "3", "source", "/s")
	w.run(400 * ms)
	if ordered.bodies() != "1 2" || plain.bodies() != "2 3 1" {
		t.Errorf("it got %q, and a plain one %q", ordered.bodies(), plain.bodies())
	}
	if w.run(200 * ms); ordered.bodies() != "1 2 3" {
		t.Errorf("after the slack it has %q", ordered.bodies())
	}
}

func TestOrderByTimeMergesPublishers(t *testing.T) {
	w, near, b, _ := twoNodes(t, ms)
	far := w.add("far")
	w.join(far, b, 200*ms)
	w.run(3 * time.Second)
	sub := b.require("x", "order", "time")
	dated := func(from *site, body string, offset time.Duration) {
		from.offer(event.Event{Subject: "x", Body: []byte(body), UnixNano: epoch.Add(w.now + offset).UnixNano()}, Offered{})
	}
	for i, from := range []*site{far, near, far, near} {
		dated(from, strconv.Itoa(i), 0)
		w.run(10 * ms)
	}
	dated(near, "years-ahead", 1e5*time.Hour)
	w.run(2 * time.Second)
	dated(near, "straggler", -time.Minute)
	dated(near, "4", 0)
	w.run(2 * time.Second)
	if got := sub.bodies(); got != "0 1 2 3 years-ahead 4" || !sub.wasAdvised("order") {
		t.Errorf("it got %q, with the advice %v", got, sub.advised)
	}
}

func TestACancelledSubscriptionLeavesNothingBehind(t *testing.T) {
	w, a, b, _ := twoNodes(t, ms)
	sub := b.require("x", "every", "1m", "sources", "1", "order", "time", "min-bandwidth", "1kB")
	publish := a.counting("x")
	w.during(3*time.Second, 100*ms, publish)
	b.Unsubscribe(b.clock(), sub.id)
	w.during(time.Second, 100*ms, publish)
	w.run(2 * time.Second)
	if a.bindings+b.own.sightings+len(a.wide) != 0 || a.timers.Due() != event.Never || b.timers.Due() != event.Never || a.status().Links[0].SentEvents != 1 {
		t.Errorf("%d bindings and %d sightings are left, and a sent %d", a.bindings, b.own.sightings, a.status().Links[0].SentEvents)
	}
}

func TestACostlyFilterIsHeldToItsShare(t *testing.T) {
	w, a, b, _ := twoNodes(t, ms)
	costly, cheap := b.require("large", "where", `text matches "(a|b)*c"`), b.require("small", "where", "value >= 0")
	body := `{"text":"` + strings.Repeat("a", 100_000) + `"}`
	for i := range 200 {
		a.send("large", body)
		a.send("small", strconv.Itoa(i))
	}
	w.run(2 * time.Second)
	costly.explains(t, "use more than their share")
	if len(cheap.got()) != 200 {
		t.Errorf("the cheap filter passed %d events", len(cheap.got()))
	}
}

func TestOrderedThinningServesEverySubjectInOrder(t *testing.T) {
	w, a, b, _ := twoNodes(t, 10*ms)
	sub := b.require("*", "max-rate", "2", "order", "source")
	w.during(3*time.Second, 100*ms, func() {
		for _, subject := range []string{"x", "y", "z"} {
			a.send(subject, subject, "source", "/s")
		}
	})
	if got := sub.bodies(); got != "x y z x y z" {
		t.Errorf("it got %q", got)
	}
}

func TestAnOrderDoesNotHoldAnEventPastItsValidity(t *testing.T) {
	w, a, b, _ := twoNodes(t, 10*ms)
	sub := b.require("x", "order", "time", "slack", "5s")
	a.send("x", "lasting")
	w.during(300*ms, 100*ms, a.counting("x", "validity", "1s"))
	if w.run(time.Second); sub.bodies() != "lasting 0 1 2" {
		t.Errorf("it got %q; why says %s", sub.bodies(), sub.why())
	}
}
