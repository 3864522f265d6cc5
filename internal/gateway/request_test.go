package gateway_test

import (
	"net/http"
	"strconv"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/broker"
)

// respond serves a subject from a plain NATS client.
func (s *site) respond(subject string, answer func(*nats.Msg) *nats.Msg, options ...nats.Option) {
	s.t.Helper()
	nc := s.nats(options...)
	_, err := nc.Subscribe(subject, func(request *nats.Msg) {
		if reply := answer(request); reply != nil {
			_ = request.RespondMsg(reply) // the request then times out
		}
	})
	must(s.t, err)
	s.spread(nc, subject)
}

func echo(request *nats.Msg) *nats.Msg { return &nats.Msg{Data: request.Data} }

func TestEachRequestGetsItsOwnReply(t *testing.T) {
	users := []broker.User{tokenUser("ann", []string{"*"}, []string{"*"}), tokenUser("bob", nil, []string{"*"})}
	for _, config := range []broker.Config{{}, {Users: users}} {
		a, b := pair(t, config)
		b.respond("far", echo)
		a.respond("own", echo, nats.Token("ann"))
		a.respond("other", echo, nats.Token("bob"))
		var requests sync.WaitGroup
		for i := range 24 {
			requests.Go(func() {
				subject, delivery := []string{"far", "own", "other"}[i%3], []string{"ce-priority: 9", guaranteed}[i%2]
				r := a.do("POST /v1/requests/"+subject+"?timeout=2m", strconv.Itoa(i), "Authorization: Bearer ann", delivery).is(http.StatusOK)
				if r.body != strconv.Itoa(i) || r.header.Get("Content-Type") != "application/json" {
					t.Errorf("request %d on %s got %q %v", i, subject, r.body, r.header)
				}
			})
		}
		requests.Wait()
	}
}

func TestAReplyKeepsItsAttributesAndAFailureIsAProblem(t *testing.T) {
	a, b := pair(t, broker.Config{})
	b.respond("page", func(request *nats.Msg) *nats.Msg {
		return &nats.Msg{Data: []byte("<p>"), Header: nats.Header{
			"ce-specversion": {"1.0"}, "ce-id": {"7"}, "ce-source": {"/site"}, "ce-type": {"page"}, "ce-subject": {"a%0D%0Ab"},
			"ce-datacontenttype": {"text/html"}, "Set-Cookie": {"x"}, "traceparent": request.Header["traceparent"],
		}}
	})
	r := a.do("POST /v1/requests/page?timeout=2m", "", "traceparent: "+parent).is(http.StatusOK, "<p>")
	for name, want := range map[string]string{"ce-id": "7", "ce-subject": "a%0D%0Ab", "Content-Type": "text/html", "Set-Cookie": "", "traceparent": parent, "ce-traceparent": ""} {
		if got := r.header.Get(name); got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}

	b.respond("echo", echo)
	b.respond("mute", func(*nats.Msg) *nats.Msg { return nil })
	const ask = "POST /v1/requests/echo?timeout=2m"
	a.do(ask, `{"error":"the queue is full","code":"limit"}`).asksToRetry("the queue is full")
	a.do(ask, `{"error":"who?","code":"unauthorized"}`).is(http.StatusBadGateway, "who?")
	a.do(ask, "", inBinaryMode(guaranteed)...).is(http.StatusOK)
	a.do(ask, "", inBinaryMode(guaranteed)...).is(http.StatusConflict, "new id")
	a.do(ask, "", "ce-replyto: elsewhere").is(http.StatusBadRequest, "replyto")
	a.do(ask, "[]", batched).is(http.StatusUnsupportedMediaType)
	a.do("POST /v1/requests/nobody", "").is(http.StatusServiceUnavailable, "no responders")
	a.do("POST /v1/requests/mute?timeout=10ms", "").is(http.StatusGatewayTimeout, "10ms")
	a.do("POST /v1/requests/mute?timeout=2h", "").is(http.StatusBadRequest, "at most")
}
