package broker

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/qos"
)

var plant = []string{"plant.>"}

// viewer may read the plant, but for its recipes.
func viewer() User {
	u := user("viewer", nil, plant)
	u.Subscribe.Deny = []string{"plant.recipe.>"}
	return u
}

func TestServerRefusesWhatIsNotListed(t *testing.T) {
	pump := user("pump", plant, nil)
	pump.Publish.Deny = []string{"plant.*.valve"}
	admin := guarded(t, Config{Users: []User{pump}})
	all := admin.subscribe(">")
	violates := func(s *site, subject string) {
		t.Helper()
		must(t, s.nc.Flush())
		if err := s.nc.LastError(); !errors.Is(err, nats.ErrPermissionViolation) || !strings.Contains(err.Error(), subject) {
			t.Errorf("after %s the last error is %v", subject, err)
		}
	}
	s := admin.as("pump")
	for _, subject := range []string{"office.door", "plant.a.valve"} {
		s.publish(subject, nil)
		violates(s, subject)
	}
	s.listen("plant.level", "")
	violates(s, "plant.level")
	for _, subject := range []string{"$SYS.REQ.SERVER.PING", "$JS.API.INFO", api.EventPrefix + "LINK.LOST.a"} {
		other := admin.as("admin")
		other.publish(subject, nil)
		violates(other, subject)
	}
	s.publish("plant.a.level", []byte("allowed"))
	m := next(t, all)
	for staysLocal(m.Subject) { // the user's own requests
		m = next(t, all)
	}
	if string(m.Data) != "allowed" {
		t.Errorf("%s came through", m.Subject)
	}
}

func TestDeniedSubjectsNeverArriveUnderAWildcard(t *testing.T) {
	a := guarded(t, Config{Name: "a", Users: []User{viewer()}})
	b := newSite(t, "b", a.LinkAddr())
	settle(a, b)
	v := a.as("viewer")
	verdicts, named := v.listen(nats.NewInbox(), ""), v.listen(nats.NewInbox(), "")
	subs := []*nats.Subscription{v.listen("plant.>", ""), v.listen("plant.>", "workers"), v.private("plant.>")}
	call[api.SubReply](v, api.SubjectSub, api.SubRequest{
		Subject: "plant.>", Deliver: named.Subject, Advise: verdicts.Subject, Name: "picky", Require: api.Require{"min-quality": "0.9"},
	})
	for _, from := range []*site{a, b} {
		from.publish("plant.recipe.1", []byte("secret"), "ce-source", "s", "ce-quality", "0.1")
		from.publish("plant.level", []byte("open"), "ce-source", "s", "ce-quality", "0.1")
		for _, sub := range subs {
			expect(t, sub, "open")
		}
		if got := string(next(t, verdicts).Data); !strings.Contains(got, "plant.level") {
			t.Errorf("the verdict is %s", got)
		}
	}
	for who, want := range map[*site]int{v: 2, a: 4} {
		eventually(t, "a verdict for each publisher that it may see", func() bool {
			return len(call[api.WhyReply](who, api.SubjectWhy, api.WhyRequest{Name: "picky"}).Verdicts) == want
		})
	}
}

func TestEventsPassBetweenUsersOnceAndOnlyIfTaken(t *testing.T) {
	s := guarded(t, Config{Store: t.TempDir(), Users: []User{user("pump", plant, plant)}})
	pump := s.as("pump")
	own, other := pump.listen("plant.x", ""), s.listen("plant.>", "")
	pump.expectRefusal(message("plant.y", []byte("bad"), "ce-priority", "high"), api.CodeBadRequest, "0 to 9")
	for range 2 {
		_, err := pump.nc.RequestMsg(message("plant.y", []byte("kept"), "ce-delivery", "exactly-once", "ce-source", "s", "ce-id", "1"), patience)
		must(t, err)
	}
	pump.publish("plant.x", []byte("plain"))
	if m := next(t, other); string(m.Data) != "kept" || m.Reply != "" {
		t.Errorf("got %q with the reply subject %q", m.Data, m.Reply)
	}
	expect(t, other, "plain")
	expect(t, own, "plain")
	pump.expectNothing(own)
	s.expectNothing(other)
}

func TestAFlushedSubscriptionGetsAnotherUsersNextEvent(t *testing.T) {
	s := guarded(t, Config{Users: []User{user("pump", plant, nil)}})
	pump := s.as("pump")
	for i := range 300 {
		subject := "plant." + strconv.Itoa(i)
		sub := s.listen(subject, [...]string{"", "workers"}[i%2])
		pump.publish(subject, []byte(subject))
		expect(t, sub, subject)
		must(t, sub.Unsubscribe())
	}
}

func TestQueueGroupHasOneMemberAcrossUsers(t *testing.T) {
	a := guarded(t, Config{Name: "a", Users: []User{user("one", plant, plant), user("two", nil, plant)}})
	b := newSite(t, "b", a.LinkAddr())
	settle(a, b)
	one, two := a.as("one"), a.as("two")
	subs := []*nats.Subscription{one.listen("plant.job", "workers"), two.listen("plant.job", "workers")}
	one.flush()
	two.flush()
	seen := a.subscribe("plant.job")
	const count = 100
	for _, from := range []*site{a, b, one} {
		for range count {
			from.publish("plant.job", nil)
		}
		expect(t, seen, make([]string, count)...)
		from.flush()
		one.flush()
		two.flush()
		var got [2]int
		for i, sub := range subs {
			got[i], _, _ = sub.Pending()
			expect(t, sub, make([]string, got[i])...)
		}
		if got[0]+got[1] != count || from != one && min(got[0], got[1]) == 0 {
			t.Errorf("the members got %v of %d", got, count)
		}
	}
}

func TestRequestsAreAnsweredBetweenUsersAndNodes(t *testing.T) {
	users := []User{user("asker", plant, nil), user("valve", nil, plant), user("idle", nil, nil)}
	a := guarded(t, Config{Name: "a", Store: t.TempDir(), Users: users})
	b := guarded(t, Config{Name: "b", Store: t.TempDir(), Users: users, Peers: []string{a.LinkAddr()}})
	open := newSiteWithStore(t, "open", a.LinkAddr())
	settle(a, b, open)
	idle := a.as("idle")
	overheard := idle.listen("_INBOX.>", "")
	for i, responder := range []*site{a.as("valve"), b.as("valve"), open, a} {
		subject := "plant." + strconv.Itoa(i)
		requests := responder.private(subject)
		for j, requester := range []*site{a.as("asker"), open, a} {
			answers := requester.listen(nats.NewInbox(), "")
			must(t, requester.nc.PublishRequest(subject, answers.Subject, nil))
			must(t, next(t, requests).Respond([]byte("by reply")))
			expect(t, answers, "by reply")

			requester.publish(subject, nil, "ce-delivery", "at-least-once", "ce-replyto", answers.Subject, "ce-id", strconv.Itoa(j))
			responder.publish(next(t, requests).Header.Get("ce-replyto"), []byte("by replyto"))
			expect(t, answers, "by replyto")
			responder.flush()
			requester.expectNothing(answers)
		}
	}
	if _, err := a.as("asker").nc.Request("plant.nobody", nil, patience); !errors.Is(err, nats.ErrNoResponders) {
		t.Errorf("got %v, want no responders", err)
	}
	idle.publish("_INBOX.own", []byte("first"))
	expect(t, overheard, "first")
}

func newSiteWithStore(t *testing.T, name string, peers ...string) *site {
	return startSite(t, Config{Name: name, Peers: peers, Store: t.TempDir()}, time.Now)
}

func TestOnlyWhoWasAskedCanAnswer(t *testing.T) {
	a := guarded(t, Config{Name: "a", Users: []User{user("valve", nil, plant), user("other", everything, nil)}})
	open := newSite(t, "open", a.LinkAddr())
	settle(a, open)
	valve, other := a.as("valve"), a.as("other")
	requests, answers := valve.private("plant.x"), a.listen("_INBOX.mine.*", "")
	must(t, a.nc.PublishRequest("plant.x", "_INBOX.mine.1", nil))
	ticket := next(t, requests).Reply

	other.publish("_INBOX.mine.1", []byte("raw"))
	other.expectRefusal(message(ticket, []byte("borrowed")), api.CodeForbidden, "no request gave")
	valve.expectRefusal(message(strings.Replace(ticket, "mine.1", "mine.2", 1), nil), api.CodeForbidden, "no request gave")
	valve.expectRefusal(message("_INBOX.weir.4.open.x", nil), api.CodeForbidden, "no request gave")
	open.publish("_INBOX.weir.4.a.mine.1", []byte("unstamped"))
	eventually(t, "the unstamped answer is dropped", func() bool { return a.status().Dropped["forbidden"] == 4 })
	valve.publish(ticket, []byte("asked"))
	expect(t, answers, "asked")
}

func TestAnAnswerOutlivesARestartOfTheRequestersNode(t *testing.T) {
	b := newSite(t, "b")
	config := Config{Name: "a", Store: t.TempDir(), Peers: []string{b.LinkAddr()}}
	a := guarded(t, config)
	settle(a, b)
	requests := b.subscribe("x")
	must(t, a.nc.PublishRequest("x", "_INBOX.mine", nil))
	request := next(t, requests)
	a.kill()
	a = guarded(t, config)
	answers := a.listen("_INBOX.mine", "")
	settle(a, b)
	a.spread()
	must(t, request.Respond([]byte("late")))
	expect(t, answers, "late")
}

func TestNobodyIsMadeToPublishForARequester(t *testing.T) {
	s := guarded(t, Config{Store: t.TempDir(), Users: []User{user("asker", plant, []string{"valve", "plant.>"})}})
	asker := s.as("asker")
	requests, target, own := s.listen("plant.x", ""), s.listen("valve", ""), asker.listen("valve", "")
	for _, m := range []*nats.Msg{
		{Subject: "plant.x", Reply: "valve"},
		{Subject: "plant.x", Reply: api.SubjectSubRemove},
		message("plant.x", nil, "ce-replyto", "valve"),
		message("plant.x", nil, "ce-replyto", "valve", "ce-delivery", "at-least-once"),
		message("plant.x", []byte(`{"specversion":"1.0","replyto":"valve"}`)),
	} {
		asker.expectRefusal(m, api.CodeForbidden, "may not publish")
	}
	asker.expectRefusal(message("plant.x", nil, "ce-replyto", "valve", "ce-replyto", "_INBOX.a"), api.CodeBadRequest, "several")
	must(t, asker.nc.PublishRequest(api.SubjectStatus, "valve", nil))
	refused(asker, api.CodeForbidden, api.SubjectSub, api.SubRequest{Subject: "plant.>", Deliver: "valve"})
	refused(asker, api.CodeForbidden, api.SubjectSub, api.SubRequest{Subject: "plant.>", Deliver: asker.listen(nats.NewInbox(), "").Subject, Advise: "valve"})
	asker.expectNothing(own)
	s.expectNothing(requests)

	open := newSite(t, "open", s.LinkAddr())
	settle(s, open)
	s.spread()
	must(t, open.nc.PublishMsg(&nats.Msg{Subject: "plant.x", Reply: api.SubjectSubRemove, Header: nats.Header{"Nats-Trace-Dest": {"valve"}, "A": {"b"}}}))
	if m := next(t, requests); m.Reply != "" || len(m.Header) != 1 {
		t.Errorf("it came with the reply subject %q and %v", m.Reply, m.Header)
	}
	s.expectNothing(target)
}

func TestAPIKeepsWithinTheUsersSubjects(t *testing.T) {
	planner := user("planner", nil, nil)
	planner.Queries = true
	s := guarded(t, Config{Store: t.TempDir(), Users: []User{viewer(), planner}, Topics: []Topic{{Subject: "plant.>", Trace: new(1.0), Delivery: qos.AtLeastOnce}}})
	v := s.as("viewer")
	durable := func(who *site, name, subject string) api.SubRequest {
		return api.SubRequest{Subject: subject, Name: name, Deliver: who.listen(nats.NewInbox(), "").Subject, Require: api.Require{"delivery": "at-least-once"}}
	}
	recipes, kept := durable(s, "recipes", "plant.recipe.>"), s.listen(nats.NewInbox(), "")
	recipes.Deliver = kept.Subject
	call[api.SubReply](s, api.SubjectSub, recipes)
	call[api.SubReply](v, api.SubjectSub, durable(v, "levels", "plant.level"))
	s.publish("plant.recipe.1", nil)
	s.publish("plant.level", nil)
	receipt := next(t, kept).Header.Get(api.HeaderReceipt)

	inbox := v.listen(nats.NewInbox(), "").Subject
	for _, request := range []api.SubRequest{
		{Subject: ">", Deliver: inbox}, {Subject: "plant.recipe.1", Deliver: inbox}, {Subject: api.EventPrefix + ">", Deliver: inbox},
		{Subject: "plant.>", Deliver: inbox, Require: api.Require{"where": "value > 1"}},
		durable(v, "all", "plant.>"), durable(v, "recipes", "plant.recipe.>"), durable(v, "recipes", "plant.level"),
		{Subject: "plant.level", Deliver: inbox, Name: "more", Require: recipes.Require, Processed: []string{receipt}},
	} {
		refused(v, api.CodeForbidden, api.SubjectSub, request)
	}
	refused(v, api.CodeBadRequest, api.SubjectSub, api.SubRequest{Subject: "plant.level", Deliver: kept.Subject})
	refused(v, api.CodeForbidden, api.SubjectAck, api.AckRequest{Receipts: []string{strings.ToUpper(receipt)}})
	refused(v, api.CodeForbidden, api.AckPrefix+receipt, api.OK{})
	refused(v, api.CodeNotFound, api.SubjectSubRemove, api.RemoveRequest{Name: "recipes"})
	refused(v, api.CodeNotFound, api.SubjectWhy, api.WhyRequest{Name: "recipes"})
	if reason := refused(v, api.CodeNotFound, api.SubjectWhy, api.WhyRequest{Name: "absent"}); strings.Contains(reason, "recipes") {
		t.Errorf("the error names another's subscription: %s", reason)
	}
	refused(v, api.CodeForbidden, api.SubjectTrace, api.TraceRequest{Subject: "plant.recipe.>"})
	refused(v, api.CodeForbidden, api.SubjectFlush, api.FlushRequest{Subjects: []string{"plant.level"}})
	refused(v, api.CodeForbidden, api.SubjectQuery+".LS", api.OK{})
	refused(s.as("planner"), api.CodeUnsupported, api.SubjectQuery+".LS", api.OK{})

	for who, want := range map[*site][]string{v: {"plant.level"}, s: {"plant.level", "plant.recipe"}} {
		for what, text := range map[string][]byte{
			"the list": toJSON(call[api.DurableList](who, api.SubjectSubList, nil)), "the status": toJSON(who.status()),
			"the trace": toJSON(call[api.TraceReply](who, api.SubjectTrace, api.TraceRequest{Subject: ">"})),
		} {
			got := slices.DeleteFunc([]string{"plant.level", "plant.recipe"}, func(subject string) bool { return !strings.Contains(string(text), subject) })
			if !slices.Equal(got, want) {
				t.Errorf("%s names %v, want %v", what, got, want)
			}
		}
	}
	if got := call[api.TopicsReply](v, api.SubjectTopics, nil); len(got.Topics) > 0 || got.Publish == nil {
		t.Errorf("a user that may not publish is told %+v", got)
	}
	call[api.OK](s, api.AckPrefix+receipt, nil)
	call[api.RemoveReply](v, api.SubjectSubRemove, api.RemoveRequest{Name: "levels"})
}
