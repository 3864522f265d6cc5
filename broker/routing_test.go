package broker

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/netem"
	"github.com/weir-mesh/weir/internal/testmesh/horizon"
)

func TestBeyondTheHorizon(t *testing.T) {
	horizon.Zero(t,
		TestEveryNodeGetsEachEventOnceOnAnyTopology,
		TestBodyAndHeadersArriveAsSent,
		TestEventsGoOnlyWhereTheyAreWanted,
		TestEventsTakeThePathOfLeastDelay,
		TestRequestAndReplyCrossTheMesh,
		TestAQueueGroupGetsEachEventOnce,
		TestANewNodeLearnsOfEarlierSubscriptions,
		TestABurstLosesNothingAndKeepsItsOrder,
	)
}

func TestEveryNodeGetsEachEventOnceOnAnyTopology(t *testing.T) {
	// Node i dials the earlier nodes in its list.
	for name, dials := range map[string][][]int{
		"line": {{}, {0}, {1}, {2}, {3}},
		"star": {{}, {0}, {0}, {0}, {0}},
		"ring": {{}, {0}, {1}, {2}, {3, 0}},
		"full": {{}, {0}, {0, 1}, {0, 1, 2}, {0, 1, 2, 3}},
	} {
		t.Run(name, func(t *testing.T) {
			var sites []*site
			for i, earlier := range dials {
				var peers []string
				for _, j := range earlier {
					peers = append(peers, sites[j].LinkAddr())
				}
				sites = append(sites, newSite(t, "n"+strconv.Itoa(i), peers...))
			}
			settle(sites...)
			var subs []*nats.Subscription
			for _, s := range sites {
				subs = append(subs, s.subscribe("plant.>"))
			}
			// round returns how many events the links have carried so far.
			round := func() (crossings uint64) {
				for _, from := range sites {
					from.publish("plant.x", []byte(from.Name()))
					for _, sub := range subs {
						expect(t, sub, from.Name())
					}
				}
				for _, s := range sites {
					for _, l := range s.status().Links {
						crossings += l.SentEvents
					}
				}
				return crossings
			}
			var before uint64
			if horizon.IsZero(t) {
				before = round() // an event that waits for a route travels in a copy of its own
			}
			crossings := round() - before
			if want := uint64(len(sites) * (len(sites) - 1)); crossings != want {
				t.Errorf("links carried %d events, want %d: one for each node that it had to reach", crossings, want)
			}
		})
	}
}

func TestBodyAndHeadersArriveAsSent(t *testing.T) {
	s := line(t, "a", "b", "c")
	sub, overlapping := s[2].subscribe("plant.*.level"), s[2].subscribe("plant.>")
	for _, sent := range []*nats.Msg{
		message("plant.t1.level", nil),
		message("plant.t1.level", []byte("\r\n\x00\xff")),
		message("plant.tänk.level", []byte("1"), "X-Mixed-case", "a b", "X-Mixed-case", "again", "CE-Priority", "7"),
		message("plant.t1.level", nil, "Long", strings.Repeat("h", 20_000)),
		message("plant.t1.level", noise(api.MaxDataBytes), "ce-id", "large"),
		message("plant.t1.level", []byte(`{"specversion":"1.0","id":"1","source":"/s","type":"t","priority":9,"data":{"v":1.10}}`)),
	} {
		must(t, s[0].nc.PublishMsg(sent))
		for _, sub := range []*nats.Subscription{sub, overlapping} {
			got := next(t, sub)
			if got.Subject != sent.Subject || !bytes.Equal(got.Data, sent.Data) || !reflect.DeepEqual(got.Header, sent.Header) {
				t.Fatalf("got %s %.80v %.40q, want %s %.80v %.40q", got.Subject, got.Header, got.Data, sent.Subject, sent.Header, sent.Data)
			}
		}
	}
}

func TestEventsGoOnlyWhereTheyAreWanted(t *testing.T) {
	s := line(t, "a", "b", "c")
	near, far := s[1].subscribe("near"), s[2].subscribe("far")
	for _, subject := range []string{"nobody", "near", "far"} {
		s[0].publish(subject, []byte(subject))
	}
	expect(t, near, "near")
	expect(t, far, "far")

	must(t, far.Unsubscribe())
	s[2].spread()
	s[0].publish("far", nil)
	s[0].flush()
	if first, second := s[0].linkTo("b").SentEvents, s[1].linkTo("c").SentEvents; first != 2 || second != 1 {
		t.Errorf("the links carried %d and %d events, want 2 and 1", first, second)
	}
	if got := s[0].status().Events; got.Taken != 4 || got.Unwanted != 2 {
		t.Errorf("a counts %+v, want 4 taken and 2 unwanted", got)
	}
}

func TestEventsTakeThePathOfLeastDelay(t *testing.T) {
	c := newSite(t, "c")
	b := newSite(t, "b", via(t, c, netem.Shape{Delay: 5 * time.Millisecond}).Addr())
	a := newSite(t, "a", via(t, b, netem.Shape{Delay: 5 * time.Millisecond}).Addr(), via(t, c, netem.Shape{Delay: 150 * time.Millisecond}).Addr())
	eventually(t, "a has both links and goes by b", func() bool { return a.linkTo("c").Up && a.pathTo("c") == "a b c" })
	sub := c.subscribe("x")
	a.publish("x", []byte("1"))
	expect(t, sub, "1")
	if direct := a.linkTo("c"); direct.SentEvents != 0 || direct.DelayMS < 149 {
		t.Errorf("the slow link is %+v, want no events and a delay of 150 ms", direct)
	}
}

func TestRequestAndReplyCrossTheMesh(t *testing.T) {
	s := line(t, "a", "b", "c")
	_, err := s[2].nc.Subscribe("echo", func(m *nats.Msg) { _ = m.Respond(append([]byte("re: "), m.Data...)) })
	must(t, err)
	s[2].spread()

	custom, err := nats.Connect(s[0].URL(), nats.CustomInboxPrefix("mine"))
	must(t, err)
	defer custom.Close()
	for _, nc := range []*nats.Conn{s[0].nc, s[2].nc, custom} {
		reply, err := nc.Request("echo", []byte("hi"), patience)
		if err != nil || string(reply.Data) != "re: hi" {
			t.Fatalf("got %v, %v", reply, err)
		}
		for _, subject := range []string{"nobody", "$SYS.REQ.NOTHING"} {
			if _, err := nc.Request(subject, nil, patience); !errors.Is(err, nats.ErrNoResponders) {
				t.Errorf("a request to %s gave %v, want no responders", subject, err)
			}
		}
	}
	if got := s[1].status().Subscriptions.Remote; got != 2 {
		t.Errorf("b knows %d subscriptions, want 2: no _INBOX among them", got)
	}
}

func TestAQueueGroupGetsEachEventOnce(t *testing.T) {
	s := line(t, "a", "b", "c")
	atB, atC, plain, other := s[1].join("job", "q"), s[2].join("job", "q"), s[2].subscribe("job"), s[2].join("*", "other")
	const jobs = 200
	pending := func(sub *nats.Subscription) int {
		n, _, err := sub.Pending()
		must(t, err)
		return n
	}
	run := func() {
		for i := range jobs {
			s[0].publish("job", []byte(strconv.Itoa(i)))
		}
		for i := range jobs {
			expect(t, plain, strconv.Itoa(i))
			expect(t, other, strconv.Itoa(i))
		}
		for _, site := range s {
			site.flush()
		}
	}
	run()
	if b, c := pending(atB), pending(atC); b+c != jobs || b < jobs/5 || c < jobs/5 {
		t.Fatalf("the members got %d and %d of %d jobs", b, c, jobs)
	}

	local := s[0].join("job", "q")
	run()
	if here, there := pending(local), pending(atB)+pending(atC)-jobs; here != jobs || there != 0 {
		t.Fatalf("a local member got %d jobs and the others %d, want all and none", here, there)
	}
}

func TestPrivateSubscriptionFillsInWhatABareMessageLacks(t *testing.T) {
	b := newSite(t, "b")
	a := startSite(t, Config{Name: "a", Peers: []string{b.LinkAddr()}, Topics: []Topic{{Subject: "timed", TimeField: "ts"}}}, time.Now)
	settle(a, b)
	for _, at := range []*site{a, b} {
		sub := at.private("*")
		before := time.Now()
		a.publish("bare", []byte("1"), api.HeaderNode, "forged")
		a.publish("bare", []byte("2"))
		a.publish("whole", nil, "ce-id", "7", "ce-time", "2020-01-01T00:00:00Z")
		a.publish("timed", []byte(`{"ts":1600000000250}`))

		first, second, whole, timed := next(t, sub).Header, next(t, sub).Header, next(t, sub).Header, next(t, sub).Header
		taken, err := time.Parse(time.RFC3339Nano, first.Get(api.HeaderTime))
		if err != nil || taken.Before(before) || taken.After(time.Now()) {
			t.Errorf("its time is %v (%v), want about %v", taken, err, before)
		}
		if first.Get(api.HeaderSubject) != "bare" || fmt.Sprint(first.Values(api.HeaderNode)) != "[a]" {
			t.Errorf("its headers are %v", first)
		}
		if id := first.Get(api.HeaderID); id == "" || id == second.Get(api.HeaderID) {
			t.Errorf("two messages have the ids %q and %q", id, second.Get(api.HeaderID))
		}
		if whole.Get(api.HeaderID) != "" || whole.Get(api.HeaderTime) != "" {
			t.Errorf("an event with its own id and time got others: %v", whole)
		}
		if got := timed.Get(api.HeaderTime); got != "2020-09-13T12:26:40.25Z" {
			t.Errorf("time-field gave %s", got)
		}
		must(t, sub.Unsubscribe())
		eventually(t, "the subscription ends with its inbox", func() bool {
			return a.status().Subscriptions == api.Subscriptions{} && b.status().Subscriptions == api.Subscriptions{}
		})
	}
}

func TestANewNodeLearnsOfEarlierSubscriptions(t *testing.T) {
	s := line(t, "a", "b")
	sub := s[0].subscribe("x")
	late := newSite(t, "late", s[1].LinkAddr())
	eventually(t, "it knows the subscription", func() bool { return late.status().Subscriptions.Remote == 1 })
	late.publish("x", []byte("1"))
	expect(t, sub, "1")
}

func TestABurstLosesNothingAndKeepsItsOrder(t *testing.T) {
	s := line(t, "a", "b", "c")
	sub := s[2].subscribe("x")
	const count = 50_000
	for i := range count {
		s[0].publish("x", []byte(strconv.Itoa(i)))
	}
	for i := range count {
		expect(t, sub, strconv.Itoa(i))
	}
}
