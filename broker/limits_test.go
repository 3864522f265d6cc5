package broker

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/api"
)

func TestEventsPastALimitAreRefused(t *testing.T) {
	s := startSite(t, Config{Limits: Limits{EventBytes: 1000, Attributes: 3, AttributeBytes: 100}}, time.Now)
	sub, long := s.private("x"), strings.Repeat("a", 100)
	s.expectRefusal(message("x", make([]byte, 1001)), api.CodeLimit, "limits.event-size is 1000")
	s.expectRefusal(message("x", nil, "a", "1", "b", "2", "c", "3", "d", "4"), api.CodeLimit, "limits.attributes is 3")
	s.expectRefusal(message("x", []byte(`{"specversion":"1.0","a":1,"b":2,"c":3}`)), api.CodeLimit, "limits.attributes is 3")
	s.expectRefusal(message("x", nil, "a", long), api.CodeLimit, "limits.attribute-size is 100")
	s.expectRefusal(message("x", []byte(`{"specversion":"1.0","a":"`+long+`"}`)), api.CodeLimit, "limits.attribute-size is 100")
	for _, body := range []string{strings.Repeat(long, 10), `{"specversion":"1.0","a":1,"b":2,"data":"` + long + `"}`} {
		s.publish("x", []byte(body))
		expect(t, sub, body)
	}
	if got := s.status().Dropped["oversized"]; got != 5 {
		t.Errorf("%d events are counted as oversized, want 5", got)
	}
}

func TestAFloodStopsNeitherAlarmsNorOtherUsers(t *testing.T) {
	// The first event uses up hours.
	s := guarded(t, Config{Users: []User{user("pump", plant, nil)}, Limits: Limits{BytesPerSecond: 1}})
	pump, sub, flood := s.as("pump"), s.private("plant.x"), strings.Repeat("a", 10_000)
	pump.publish("plant.x", []byte(flood))
	pump.expectRefusal(message("plant.x", []byte("more")), api.CodeLimit, "limits.bandwidth is 1")
	pump.publish("plant.x", []byte("alarm"), "ce-priority", "7")
	expect(t, sub, flood, "alarm")
	s.publish("plant.x", []byte("another user"))
	expect(t, sub, "another user")
	if got := call[api.FlushReply](s, api.SubjectFlush, nil).Refusals; got != 0 || s.status().Dropped["limited"] != 1 {
		t.Errorf("the other user has %d refusals, and the drops are %v", got, s.status().Dropped)
	}
}

func TestRefusalsAreBoundedAndSaySo(t *testing.T) {
	s := newSite(t, "a")
	const count = 4 * maxRefusals
	for i := range count {
		s.publish("x."+strconv.Itoa(i), nil, "ce-priority", "high")
	}
	all := call[api.RefusalsReply](s, api.SubjectRefusals, nil)
	last := call[api.RefusalsReply](s, api.SubjectRefusals, api.RefusalsRequest{After: count - 1})
	if len(all.Refusals) > maxRefusals || !all.Incomplete || last.Incomplete || len(last.Refusals) != 1 || last.Refusals[0].Subject != fmt.Sprint("x.", count-1) {
		t.Errorf("%d are kept, incomplete: %v; the last are %+v", len(all.Refusals), all.Incomplete, last)
	}
}

func TestSubscriptionsAndConnectionsAreBounded(t *testing.T) {
	config := Config{Store: t.TempDir(), Limits: Limits{Subscriptions: 3, Connections: 2}}
	s := startSite(t, config, time.Now)
	durable := func(inbox *nats.Subscription, name string) api.SubRequest {
		return api.SubRequest{Subject: "x", Deliver: inbox.Subject, Name: name, Require: api.Require{"delivery": "at-least-once"}}
	}
	inbox := s.listen(nats.NewInbox(), "")
	for _, name := range []string{"a", "b", "c"} {
		call[api.SubReply](s, api.SubjectSub, durable(inbox, name))
	}
	s.kill()
	s = startSite(t, config, time.Now)
	inbox = s.listen(nats.NewInbox(), "")
	refused(s, api.CodeLimit, api.SubjectSub, durable(inbox, "d"))
	refused(s, api.CodeLimit, api.SubjectSub, api.SubRequest{Subject: "x", Deliver: inbox.Subject})
	call[api.SubReply](s, api.SubjectSub, durable(inbox, "a"))

	second := *s
	second.nc = s.connect()
	for i := range 4 {
		second.listen("y."+strconv.Itoa(i), "")
	}
	if err := second.nc.LastError(); !errors.Is(err, nats.ErrMaxSubscriptionsExceeded) {
		t.Errorf("a fourth subscription gave %v", err)
	}
	s.listen("z", "")
	s.awaitLog("limits.subscriptions is 3")
	if nc, err := nats.Connect(s.URL()); err == nil {
		nc.Close()
		t.Error("a third connection is let in")
	}
}

func TestMaxPriorityHoldsForEventsAndAnswers(t *testing.T) {
	topics := []Topic{{Subject: "log.>", MaxPriority: new(2)}}
	a := startSite(t, Config{Name: "a", Topics: topics, Store: t.TempDir()}, time.Now)
	b := startSite(t, Config{Name: "b", Topics: topics, Peers: []string{a.LinkAddr()}}, time.Now)
	settle(a, b)
	requests, alarms, answers := b.subscribe("log.x"), b.subscribe("alarm"), a.listen(nats.NewInbox(), "")
	a.publish("log.x", nil)
	next(t, requests)
	must(t, a.nc.PublishMsg(&nats.Msg{Subject: "log.x", Reply: answers.Subject, Header: nats.Header{"ce-priority": {"9"}}}))
	ticket := next(t, requests).Reply
	b.publish(ticket, []byte("answer"), "ce-priority", "9")
	expect(t, answers, "answer")
	a.publish("log.x", nil, "ce-delivery", "at-least-once", "ce-replyto", answers.Subject)
	next(t, requests)
	b.publish(answers.Subject, []byte("to replyto"), "ce-priority", "9")
	expect(t, answers, "to replyto")
	b.expectRefusal(message(strings.Replace(ticket, "weir.2", "weir.9", 1), nil), api.CodeForbidden, "return address")
	b.expectRefusal(message("_INBOX.weir.9.a.x", nil), api.CodeForbidden, "return address")
	a.publish("alarm", nil, "ce-priority", "9")
	next(t, alarms)

	for s, want := range map[*site]string{a: "capped 1, 2 at 2", b: "capped 2, 3 at 2, 1 at 9"} {
		status := s.status()
		got := fmt.Sprint("capped ", status.Events.Capped)
		for _, l := range status.Latency {
			got += fmt.Sprintf(", %d at %d", l.Count, l.Priority)
		}
		if got != want {
			t.Errorf("node %s has %s, want %s", s.Name(), got, want)
		}
	}
}

func TestConfidentialTopicIsListedAndKeepsItsDataFromTheLog(t *testing.T) {
	s := startSite(t, Config{Groups: []string{"plant/north"}, Topics: []Topic{{Subject: "x", Confidentiality: "plant", Quality: "float(value)"}}}, time.Now)
	got := call[api.TopicsReply](s, api.SubjectTopics, nil)
	if len(got.Topics) != 1 || got.Topics[0].Confidentiality != "plant" || !slices.Equal(got.Groups, []string{"plant/north"}) {
		t.Errorf("got %+v", got)
	}
	s.publish("x", []byte(`{"value":"the-recipe"}`))
	if s.awaitLog("quality fails"); strings.Contains(s.log.String(), "the-recipe") {
		t.Error("the log quotes the data")
	}
}
