package gateway_test

import (
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir-mesh/weir/broker"
	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/qos"
)

// remote is a server whose every request the test answers by hand.
type remote struct {
	*httptest.Server
	t     *testing.T
	calls chan *call
}

type call struct {
	*http.Request
	body    string
	answers chan func(http.ResponseWriter)
}

func newRemote(t *testing.T, serve func(http.Handler) *httptest.Server) *remote {
	r := &remote{t: t, calls: make(chan *call)}
	r.Server = serve(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		c := &call{request, string(body), make(chan func(http.ResponseWriter), 1)}
		select {
		case r.calls <- c:
		case <-request.Context().Done():
		}
		select {
		case answer := <-c.answers:
			answer(w)
		case <-request.Context().Done():
		}
	}))
	t.Cleanup(r.Close)
	return r
}

func (r *remote) next() *call {
	r.t.Helper()
	select {
	case c := <-r.calls:
		return c
	case <-time.After(testmesh.Patience):
		r.t.Fatal("no request came")
		return nil
	}
}

// event takes the next call, which must be for the event with that id.
func (r *remote) event(id string) *call {
	r.t.Helper()
	c := r.next()
	if got := c.Header.Get("ce-id"); got != id || c.Method != http.MethodPost {
		r.t.Fatalf("got a %s of the event %q, want a POST of %q", c.Method, got, id)
	}
	return c
}

func (c *call) answer(status int, body string, headers ...string) {
	c.answers <- func(w http.ResponseWriter) {
		for _, header := range headers {
			name, value, _ := strings.Cut(header, ": ")
			w.Header().Set(name, value)
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// adapter waits until the node's only one is so.
func (s *site) adapter(what string, is func(api.Adapter) bool, headers ...string) {
	s.t.Helper()
	testmesh.Eventually(s.t, what, func() bool { return is(s.status(headers...).Adapters[0]) })
}

func (s *site) awaitProblem(part string) {
	s.t.Helper()
	s.adapter("the problem "+part, func(a api.Adapter) bool { return strings.Contains(a.Problem, part) })
}

type logBuffer struct {
	sync.Mutex
	text strings.Builder
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.Lock()
	defer l.Unlock()
	return l.text.Write(p)
}

var atLeastOnce = qos.Requirement{Delivery: qos.AtLeastOnce}

func TestAWebhookGetsEveryGuaranteedEventThroughFailuresAndARestart(t *testing.T) {
	hook, log := newRemote(t, httptest.NewServer), new(logBuffer)
	a := start(t, broker.Config{Store: t.TempDir()})
	config := broker.Config{Name: "b", Store: t.TempDir(), Peers: []string{a.LinkAddr()}, Logger: slog.New(slog.NewTextHandler(log, nil)), Adapters: []broker.Adapter{{
		Name: "historian", Push: hook.URL + "/secret?key=secret", Subject: "plant.*", Require: atLeastOnce,
		Headers: map[string]string{"authorization": "Bearer secret"}, Timeout: testmesh.Patience,
	}}}
	b := start(t, config)
	testmesh.AwaitRoutes(t, a.Node, b.Node)
	testmesh.Eventually(t, "the subscription to spread", func() bool { return a.status().Subscriptions.Remote == 1 })
	a.do("POST /v1/events/plant.flow", numbered(1, 4, `"data":{"value":1}`, `"note":"a b"`), batched, guaranteed, "traceparent: "+parent).is(http.StatusAccepted, `"owed":1`)

	first := hook.event("1")
	for name, want := range map[string]string{
		"Authorization": "Bearer secret", "Content-Type": "application/json", "ce-note": "a%20b", "Weir-Subject": "plant.flow", "traceparent": parent,
	} {
		if got := first.Header.Get(name); got != want || first.body != `{"value":1}` {
			t.Errorf("%s is %q, want %q; the body is %s", name, got, want, first.body)
		}
	}
	first.answer(http.StatusNoContent, "")
	hook.event("2").answer(http.StatusFound, "", "Location: /login")
	hook.event("2").answer(http.StatusBadRequest, "")
	held := hook.event("2")
	shown := []string{
		b.do("GET /v1/status", "").is(http.StatusOK, `"problems":["adapter historian: `+hook.URL+` answers 400`, `"events":1,"failures":2`).body,
		a.do("GET /v1/subscriptions/historian", "").is(http.StatusOK, `"cause":"adapter"`, "dead-letter").body,
		b.do("GET /metrics", "").is(http.StatusOK, `weir_adapter_up{adapter="historian"} 0`, `weir_adapter_failures_total{adapter="historian"} 2`).body,
	}
	must(t, b.Close())
	if <-held.Context().Done(); !strings.Contains(log.text.String(), "answers 302") || strings.Contains(fmt.Sprint(shown, log.text.String()), "secret") {
		t.Errorf("the failure is not logged, or a secret is shown: %s", log.text.String())
	}

	b = start(t, config)
	hook.event("2").answer(http.StatusOK, "")
	hook.event("3").answer(http.StatusOK, "")
	testmesh.Eventually(t, "the backlog to go", func() bool { s := b.status(); return s.Store.Backlog == 0 && s.Adapters[0].Events == 2 })
}

func TestWhatAWebhookRefusesAsBadIsSetAsideOrDropped(t *testing.T) {
	hook := newRemote(t, httptest.NewServer)
	push := broker.Adapter{Name: "hook", Push: hook.URL, Subject: "x", Timeout: testmesh.Patience}
	s := start(t, broker.Config{Adapters: []broker.Adapter{push}})
	s.do("POST /v1/events/x", numbered(1, 3), batched).is(http.StatusAccepted)
	hook.event("1").answer(http.StatusServiceUnavailable, "")
	hook.event("1").answer(http.StatusUnprocessableEntity, "")
	hook.event("2").answer(http.StatusOK, "")
	s.adapter("the counts", func(a api.Adapter) bool { return a.Events == 1 && a.Dropped == 1 && a.Problem == "" })

	push.Require, push.DeadLetter, push.Structured = atLeastOnce, "dead", true
	s = start(t, broker.Config{Store: t.TempDir(), Groups: []string{"ops"}, Adapters: []broker.Adapter{push}, Topics: []broker.Topic{{Subject: "x", Confidentiality: "ops"}}})
	dead := s.subscribe("dead?name=dead&delivery=at-least-once")
	s.do("POST /v1/events/x", numbered(1, 3, `"validity":"1h"`), batched, guaranteed).is(http.StatusAccepted)
	hook.next().answer(http.StatusBadRequest, "")
	if c := hook.next(); !strings.Contains(c.body, `"id":"2"`) || "Content-Type: "+c.Header.Get("Content-Type") != structured {
		t.Errorf("the next request is %v %s", c.Header, c.body)
	} else {
		c.answer(http.StatusOK, "")
	}
	if letter := dead.next(); letter.text("id") != "1" || letter.text("deadsubject") != "x" || letter.text("confidentiality") != "ops" || letter["validity"] != nil {
		t.Errorf("the dead letter is %s", letter)
	}
	s.adapter("the counts", func(a api.Adapter) bool { return a.Events == 1 && a.DeadLetters == 1 })
}

func TestASilentWebhookTimesOutAndAnExpiredEventIsNotTriedAgain(t *testing.T) {
	hook := newRemote(t, httptest.NewServer)
	s := start(t, broker.Config{Adapters: []broker.Adapter{{Name: "hook", Push: hook.URL, Subject: "x", Timeout: 20 * time.Millisecond}}})
	s.adapter("a timeout and an expiry", func(a api.Adapter) bool {
		s.do("POST /v1/events/x", "", "ce-validity: 100ms").is(http.StatusAccepted)
		return a.Dropped > 0 && strings.Contains(a.Problem, "within 20ms")
	})
}

func TestAnAdapterWhoseSubscriptionHasChangedSaysSoAndRecovers(t *testing.T) {
	hook := newRemote(t, httptest.NewServer)
	config := broker.Config{Store: t.TempDir(), Adapters: []broker.Adapter{{Name: "hook", Push: hook.URL, Subject: "old", Require: atLeastOnce, Timeout: testmesh.Patience}}}
	must(t, start(t, config).Close())
	config.Adapters[0].Subject = "new"
	s := start(t, config)
	s.do("GET /v1/subscriptions/hook", "").is(http.StatusOK, "weir sub rm hook")
	for id := range 2 {
		failures := s.status().Adapters[0].Failures
		s.do("DELETE /v1/subscriptions/hook", "").is(http.StatusOK)
		s.adapter("a new subscription", func(a api.Adapter) bool { return a.Problem == "" && a.Failures >= failures+uint64(id) })
		s.do("POST /v1/events/new", eventJSON(id), guaranteed).is(http.StatusAccepted, `"owed":1`)
		hook.event(fmt.Sprint(id)).answer(http.StatusOK, "")
		s.adapter("the event", func(a api.Adapter) bool { return a.Events == uint64(id+1) })
	}
}

func TestAURLIsPolledIntoASubject(t *testing.T) {
	meter, elsewhere := newRemote(t, httptest.NewTLSServer), newRemote(t, httptest.NewServer)
	authority := filepath.Join(t.TempDir(), "ca.pem")
	must(t, os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: meter.Certificate().Raw}), 0o600))
	a, b := pair(t, broker.Config{Adapters: []broker.Adapter{{
		Name: "meter", Poll: meter.URL, CA: authority, Subject: "flow", Every: 10 * time.Millisecond, ChangesOnly: true, Timeout: testmesh.Patience,
	}}})
	events := b.subscribe("flow")
	const asJSON = "Content-Type: application/json"
	meter.next().answer(http.StatusOK, `{"value":1}`, asJSON)
	meter.next().answer(http.StatusOK, `{"value":1}`, asJSON)
	meter.next().answer(http.StatusNoContent, "")
	meter.next().answer(http.StatusTemporaryRedirect, "", "Location: /moved")
	meter.next().answer(http.StatusOK, numbered(1, 3, `"data":2`), batched)
	events.expect("data", `{"value":1}`, "2", "2")

	meter.next().answer(http.StatusFound, "", "Location: "+elsewhere.URL)
	a.awaitProblem("redirects")
	meter.next().answer(http.StatusOK, strings.Repeat("x", 2<<20))
	a.awaitProblem("answers with over")
	meter.next().answer(http.StatusOK, "{}", structured)
	a.awaitProblem("no valid CloudEvent")
	a.do("GET /v1/subscriptions/meter", "").is(http.StatusOK, `"state":"rejected"`, "no valid CloudEvent")
	meter.next().answer(http.StatusOK, "3", asJSON)
	events.expect("data", "3")
	a.adapter("its recovery", func(a api.Adapter) bool { return a.Problem == "" && a.Events == 4 && a.Failures == 3 })
	a.do("GET /v1/subscriptions/meter", "").is(http.StatusOK, `"state":"delivering"`)
}

func TestAnAdapterActsAsItsUserAndIsShownOnlyWithinAUsersSubjects(t *testing.T) {
	hook := newRemote(t, httptest.NewServer)
	ann := tokenUser("ann", []string{"plant.*"}, []string{"plant.*"})
	ann.Subscribe.Deny = []string{"plant.secret"}
	s := start(t, broker.Config{
		Users:    []broker.User{ann, tokenUser("bob", nil, []string{"office"}), tokenUser("admin", nil, []string{">"})},
		Adapters: []broker.Adapter{{Name: "hook", Push: hook.URL, Subject: "plant.*", User: "ann", Timeout: testmesh.Patience}},
	})
	s.do("POST /v1/events/plant.secret", eventJSON(1), "Authorization: Bearer ann").is(http.StatusAccepted)
	s.do("POST /v1/events/plant.level", eventJSON(2), "Authorization: Bearer ann").is(http.StatusAccepted)
	hook.event("2").answer(http.StatusForbidden, "", "Retry-After: 600")
	s.adapter("the problem", func(a api.Adapter) bool { return a.Problem != "" }, "Authorization: Bearer admin")
	if seen := s.status("Authorization: Bearer bob"); len(seen.Adapters)+len(seen.Problems) > 0 {
		t.Errorf("another user sees %v and %v", seen.Adapters, seen.Problems)
	}
}

func loadAdapter(t *testing.T, keys string) (broker.Config, error) {
	file := filepath.Join(t.TempDir(), "weir.yaml")
	must(t, os.WriteFile(file, []byte("adapters:\n  - {"+keys+"}\n"), 0o600))
	return broker.LoadConfig(file)
}

func TestAdaptersAreReadFromTheFile(t *testing.T) {
	hook := newRemote(t, httptest.NewServer)
	poll, push := `name: n, subject: x, poll: "`+hook.URL+`/secret"`, `name: n, subject: "x.*", push: "`+hook.URL+`/secret"`
	for keys, want := range map[string]broker.Adapter{
		poll + ", every: 1m, changes-only: yes, timeout: 2s, headers: {X-Key: 7}": {
			Name: "n", Subject: "x", Poll: hook.URL + "/secret", Every: time.Minute, ChangesOnly: true, Timeout: 2 * time.Second, Headers: map[string]string{"X-Key": "7"},
		},
		push + ", every: 1m, where: value > 3, structured: true, dead-letter: dead, user: ann": {
			Name: "n", Subject: "x.*", Push: hook.URL + "/secret", Require: qos.Requirement{Every: time.Minute, Where: "value > 3"}, Structured: true, DeadLetter: "dead", User: "ann",
		},
	} {
		if config, err := loadAdapter(t, keys); err != nil || !reflect.DeepEqual(config.Adapters, []broker.Adapter{want}) {
			t.Errorf("%s gave %+v (%v)", keys, config.Adapters, err)
		}
	}
	for keys, says := range map[string]string{
		"name: n, subject: x": "either poll or push",
		poll:                  "how often",
		poll + ", every: 5":   "duration",
		poll + ", every: 1s, delivery: exactly-once":         "topics",
		push + ", wher: 1":                                   "wher",
		push + ", where: value >":                            "where",
		push + ", changes-only: true":                        "for poll",
		push + ", dead-letter: x.dead":                       "again",
		push + ", delivery: at-least-once, max-rate: 1":      "every event",
		push + ", headers: Bearer secret":                    "no map",
		push + `, headers: {"Key secret": 1}`:                "bad name",
		push + ", ca: ca.pem":                                "https",
		`name: n, subject: x, push: "hook/secret"`:           "URL",
		strings.Replace(poll, "x", "x.*", 1) + ", every: 1s": "wildcard",
		push + "}\n  - {" + push:                             "two adapters",
	} {
		if _, err := loadAdapter(t, keys); err == nil || !strings.Contains(err.Error(), says) || !strings.Contains(err.Error(), "weir.yaml:") || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s gave %v, want %q, a line and no secret", keys, err, says)
		}
	}
	for keys, says := range map[string]string{
		push + ", delivery: at-least-once": "needs a store", push: "none of the node's", push + ", user: ann": "may not subscribe", poll + ", every: 1s, user: ann": "may not publish",
	} {
		config, err := loadAdapter(t, keys)
		must(t, err)
		config.Listen, config.HTTP, config.Users = "127.0.0.1:0", "off", []broker.User{tokenUser("ann", nil, nil)}
		if _, err := broker.Start(t.Context(), config); !errors.Is(err, broker.ErrConfig) || !strings.Contains(err.Error(), says) {
			t.Errorf("%s gave %v, want %q", keys, err, says)
		}
	}
}
