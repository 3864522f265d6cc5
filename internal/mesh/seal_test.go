package mesh

import (
	"bytes"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/wire"
)

func inGroups(groups ...string) func(*site, *Config) {
	return func(_ *site, c *Config) { c.Groups = groups }
}

func secret(body string) event.Event {
	return event.Event{
		Profile: event.Profile{Group: "ops", Priority: 4}, Subject: "x", Reply: "_INBOX.hush",
		Header: []byte("NATS/1.0\r\nce-note: hush\r\n\r\n"), Body: []byte(body),
	}
}

func (l securedLine) showsNothingOf(t *testing.T, words ...string) {
	t.Helper()
	for _, word := range words {
		if bytes.Contains(l.ax.capture, []byte(word)) || bytes.Contains(l.xb.capture, []byte(word)) {
			t.Errorf("the outsider's links show %q", word)
		}
	}
}

func TestOnlyMembersGetAConfidentialEventAndARelaySeesNoneOfIt(t *testing.T) {
	l := newSecuredLine(t)
	l.x.subscribe(Subscription{Subject: "x"})
	l.x.subscribe(Subscription{Subject: "x", Queue: "workers", Members: 100})
	l.b.subscribe(Subscription{Subject: "x", Queue: "workers", Members: 1})
	outsider, member, durable := l.x.require("x"), l.b.require("x"), l.b.durable("log", "x")
	l.a.publish(secret("hush-1"))
	l.a.store(secret("hush-2"))
	l.run(time.Second)
	if worker := (&client{site: l.b}).bodies(); member.bodies() != "hush-1 hush-2" || durable.bodies() != "hush-2" || worker != "hush-1 hush-2" || len(l.x.got) > 0 {
		t.Fatalf("the member got %q, %q and %q, and the outsider %d", member.bodies(), durable.bodies(), worker, len(l.x.got))
	}
	if got, want := member.got()[0], secret("hush-1"); got.Reply != want.Reply || !bytes.Equal(got.Header, want.Header) {
		t.Errorf("got %+v", got.Event)
	}
	outsider.explains(t, "rejected gd confidentiality", "group ops")
	l.showsNothingOf(t, "hush")

	l.a.publish(event.Event{Subject: "x", Body: []byte("in the clear")})
	if l.run(100 * ms); !bytes.Contains(l.xb.capture, []byte("in the clear")) {
		t.Error("the capture misses an ordinary event too")
	}
}

func TestAnAnswerIsAsConfidentialAsItsRequest(t *testing.T) {
	l := newSecuredLine(t)
	member := l.b.require("x")
	l.a.publish(secret("question"))
	l.run(100 * ms)
	back, ok := ParseReturn(ReturnAddress(member.got()[0].Event))
	if want := (Return{Node: "a", Inbox: "_INBOX.hush", Priority: 4, Group: "ops"}); !ok || back != want {
		t.Fatalf("got %+v", back)
	}
	for _, to := range []string{"a", "x"} {
		answer := event.Event{Profile: event.Profile{Group: back.Group}, Body: []byte("whisper")}
		back.Node = to
		l.b.Take(l.b.clock(), &answer, true)
		l.b.Answer(&answer, new(Offered), back)
	}
	if l.run(100 * ms); bodiesOf(l.a.got) != "whisper" || len(l.x.got) > 0 || l.b.status().Dropped["confidential"] != 1 {
		t.Errorf("a got %q, and the outsider %q", bodiesOf(l.a.got), bodiesOf(l.x.got))
	}
	l.showsNothingOf(t, "whisper")
}

func TestAConfidentialFilterReachesOnlyMembers(t *testing.T) {
	l := newSecuredLine(t)
	flags := []string{"confidential", "ops", "where", "hushed > 5"}
	member, durable := l.b.require("x", flags...), l.b.durable("log", "x", flags...)
	for _, wait := range []time.Duration{0, 200 * ms} { // before the publisher's node has the filter, and after
		for _, value := range []string{"1", `"private"`, "9"} {
			l.a.keep(secret(`{"hushed":` + value + `,"wait":` + strconv.Itoa(int(wait/ms)) + "}"))
		}
		l.run(200 * ms)
	}
	l.a.store(event.Event{Subject: "x", Body: []byte(`{"value":9}`)})
	l.run(3 * time.Second)
	if want := `{"hushed":9,"wait":0} {"hushed":9,"wait":200}`; member.bodies() != want || durable.bodies() != want {
		t.Errorf("got %s, and %s", member.bodies(), durable.bodies())
	}
	if sent := l.a.status().Links[0].SentEvents; sent != 4 {
		t.Errorf("%d events crossed, want the first three and one more", sent)
	}

	l.a.keep(secret(`{"hushed":"private"}`))
	l.run(3 * time.Second)
	l.x.sendRouted(&wire.Routed{To: "b", Kind: &wire.Routed_FilterQuery{FilterQuery: &wire.FilterQuery{Subscription: member.id}}})
	l.x.members["b"].subscriptions[member.id].askedAt, l.x.members["b"].subscriptions[member.id].sender = l.x.clock(), new(sender)
	for s, told := range map[*site]bool{l.a: true, l.x: false} {
		var reply api.WhyReply
		s.Why(s.clock(), "log", func(r api.WhyReply, _ error) { reply = r })
		l.run(100 * ms)
		if text := reply.Require["where"] + reply.Durable.Require["where"] + reply.Verdicts[0].Reason; strings.Contains(text, "hushed") != told {
			t.Errorf("%s is told %+v", s.name(), reply)
		}
	}
	if where := l.x.members["b"].subscriptions[member.id].need.Where; where != "" {
		t.Errorf("the outsider has fetched %q", where)
	}
	l.showsNothingOf(t, "hushed", "private")
}

func TestARelayCannotChangeRepeatOrInventAConfidentialEvent(t *testing.T) {
	l := newSecuredLine(t)
	member := l.b.require("*", "confidential", "ops")
	l.xb.silent = true
	l.a.publish(secret("hush"))
	l.run(20 * ms)
	passing := l.xb.ends[0].conn.link.Recall(everything)[0]
	l.xb.silent = false
	for i, change := range []func(*event.Event, *event.Target){
		func(*event.Event, *event.Target) {},
		func(_ *event.Event, t *event.Target) { t.Seq++ },
		func(e *event.Event, _ *event.Target) { e.Subject = "y" },
		func(e *event.Event, _ *event.Target) { e.Validity = time.Hour },
		func(e *event.Event, _ *event.Target) { e.Via = []string{"c"} },
		func(e *event.Event, t *event.Target) {
			e.Group, e.Sealed, e.Body, t.Seq = "", false, []byte("plain"), 9
		},
		func(e *event.Event, t *event.Target) { e.Via, e.TimesUS, e.Sealed, t.Seq = nil, nil, false, 10 },
	} {
		e, target := *passing.Event, passing.Targets[0]
		change(&e, &target)
		l.x.dispatch(&e, []event.Target{target})
		if l.run(50 * ms); member.bodies() != "hush" {
			t.Fatalf("after change %d the member has %q", i, member.bodies())
		}
	}
	if dropped := l.b.status().Dropped; dropped["confidential"] != 5 || dropped["duplicate"] != 1 {
		t.Errorf("got %v", dropped)
	}
}

func TestAConfidentialEventStaysInsideItsGroupWhileItCan(t *testing.T) {
	w := newWorld(t, 1)
	a, b := w.add("a", inGroups("plant/north")), w.add("b", inGroups("plant"))
	inside, outside := w.add("inside", inGroups("plant/south")), w.add("outside")
	w.join(a, outside, ms)
	w.join(outside, b, ms)
	w.join(a, inside, 20*ms)
	long := w.join(inside, b, 20*ms)
	w.run(2 * time.Second)
	b.subscribe(Subscription{Subject: "x"})
	ways := func() (via []string) {
		b.got = nil
		for _, within := range []string{"plant", "", "plant/north"} {
			a.publish(event.Event{Profile: event.Profile{Group: within}, Subject: "x"})
		}
		w.run(time.Second)
		for _, d := range b.got {
			via = append(via, d.Group+":"+d.Via[1])
		}
		return via
	}
	for i, want := range []string{":outside plant:inside", "plant:outside :outside", ":outside plant:inside"} {
		if got := strings.Join(ways(), " "); got != want {
			t.Errorf("step %d: got %s, want %s", i, got, want)
		}
		if i == 0 {
			w.cut(long)
		} else {
			w.mendCable(long)
			w.run(2 * time.Second)
		}
	}
}

func TestConfidentialEventsWaitWhileTheirSubscribersNodeIsOutOfTheGroup(t *testing.T) {
	l := newSecuredLine(t)
	r := l.b.durable("log", "x")
	l.cut(l.xb)
	l.a = l.reboot(l.a, l.a.disk.Copy())
	if out := l.a.store(secret("hush")); out.Owed != 1 {
		t.Fatalf("got %+v", out)
	}
	l.renew(l.b, "other")
	l.mendCable(l.xb)
	if l.run(3 * time.Second); len(r.events) > 0 || l.a.store(secret("later")).Owed != 0 || !strings.Contains(l.a.listed("log").Held, "has left") {
		t.Fatalf("got %q, and the origin lists %+v", r.bodies(), l.a.listed("log"))
	}
	l.renew(l.b, "other", "ops")
	if r.await(1); r.bodies() != "hush" {
		t.Errorf("got %q", r.bodies())
	}
}

// A topic may compute the quality from the data.
func TestAnOutsiderIsNotToldTheQualityOfAConfidentialEvent(t *testing.T) {
	l := newSecuredLine(t)
	outsider := l.x.require("x", "sources", "1")
	var o Offered
	if err := o.Set("quality", "0.37"); err != nil {
		t.Fatal(err)
	}
	l.a.offer(secret("1"), o)
	l.run(time.Second)
	outsider.explains(t, "rejected gd confidentiality")
	for _, s := range l.x.own.receivers[outsider.id].sightings {
		if s.report.Quality != 0 {
			t.Errorf("it is told %v", s.report)
		}
	}
}

func TestAConfidentialEventIsCompressedBeforeItIsSealed(t *testing.T) {
	w := newWorld(t, 1)
	compress := func(_ *site, c *Config) { c.Compress = true }
	a, b := w.add("a", inGroups("ops"), compress), w.add("b", inGroups("ops"), compress)
	c := w.join(a, b, 10*ms)
	w.run(time.Second)
	member, body, before := b.require("x"), strings.Repeat(`{"tag":"PT-100","value":3.5},`, 300), c.ends[0].bytes
	a.publish(secret(body))
	if w.run(100 * ms); member.bodies() != body || c.ends[0].bytes-before > len(body)/10 {
		t.Errorf("%d bytes crossed, and %d of %d arrived", c.ends[0].bytes-before, len(member.bodies()), len(body))
	}
}
