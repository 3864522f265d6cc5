package gateway_test

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"go.uber.org/goleak"

	"github.com/weir-mesh/weir/broker"
	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/testmesh"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// site is a node, and an HTTP client of it.
type site struct {
	*broker.Node
	t      testing.TB
	client *http.Client
}

func start(t testing.TB, config broker.Config) *site {
	t.Helper()
	config.Listen, config.LinkListen, config.HTTP = "127.0.0.1:0", "127.0.0.1:0", cmp.Or(config.HTTP, "127.0.0.1:0")
	config.Name, config.Logger = cmp.Or(config.Name, "a"), cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	node, err := broker.Start(context.Background(), config)
	must(t, err)
	s := &site{node, t, &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}}
	t.Cleanup(func() {
		s.client.CloseIdleConnections()
		must(t, node.Close())
	})
	return s
}

// pair is two linked nodes. The configuration is the first one's.
func pair(t testing.TB, config broker.Config) (a, b *site) {
	t.Helper()
	config.Store = t.TempDir()
	a = start(t, config)
	b = start(t, broker.Config{Name: "b", Store: t.TempDir(), Peers: []string{a.LinkAddr()}})
	testmesh.AwaitRoutes(t, b.Node)
	var login []string
	if len(config.Users) > 0 {
		login = []string{"Authorization: Bearer " + config.Users[0].Name}
	}
	testmesh.Eventually(t, "a route back", func() bool { return len(a.status(login...).Routes) > 0 })
	return a, b
}

func (s *site) nats(options ...nats.Option) *nats.Conn {
	s.t.Helper()
	nc, err := nats.Connect(s.URL(), append(options, nats.Timeout(testmesh.Patience))...)
	must(s.t, err)
	s.t.Cleanup(nc.Close)
	return nc
}

// listen returns once every node knows the plain subscription.
func (s *site) listen(subject string, options ...nats.Option) (next func() *nats.Msg) {
	s.t.Helper()
	nc := s.nats(options...)
	sub, err := nc.SubscribeSync(subject)
	must(s.t, err)
	s.spread(nc, subject)
	return func() *nats.Msg {
		s.t.Helper()
		msg, err := sub.NextMsg(testmesh.Patience)
		must(s.t, err)
		return msg
	}
}

// spread waits for a later subscription of the same client to be ready.
func (s *site) spread(nc *nats.Conn, subject string) {
	s.t.Helper()
	later, err := nc.SubscribeSync(nc.NewInbox())
	must(s.t, err)
	_, err = api.Call[api.SubReply](testmesh.Context(s.t), nc, api.SubjectSub, api.SubRequest{Subject: subject, Deliver: later.Subject})
	must(s.t, err)
	must(s.t, later.Unsubscribe())
	_, err = api.Call[api.FlushReply](testmesh.Context(s.t), nc, api.SubjectFlush, nil)
	must(s.t, err)
}

func (s *site) status(headers ...string) (status api.Status) {
	s.t.Helper()
	must(s.t, json.Unmarshal([]byte(s.do("GET /v1/status", "", headers...).body), &status))
	return status
}

const (
	structured = "Content-Type: application/cloudevents+json"
	batched    = "Content-Type: application/cloudevents-batch+json"
	guaranteed = "ce-delivery: at-least-once"
)

// eventJSON has more members after the required ones.
func eventJSON[ID int | string](id ID, more ...string) string {
	return fmt.Sprintf(`{"specversion":"1.0","id":"%v","source":"/test","type":"reading"%s}`, id, strings.Join(append([]string{""}, more...), ","))
}

func batchOf(events ...string) string { return "[" + strings.Join(events, ",") + "]" }

// numbered is a batch of events with the ids from first up to end.
func numbered(first, end int, more ...string) string {
	var events []string
	for id := first; id < end; id++ {
		events = append(events, eventJSON(id, more...))
	}
	return batchOf(events...)
}

// stream reads server-sent events as a browser would.
type stream struct {
	t       testing.TB
	body    io.ReadCloser
	lines   *bufio.Reader
	lastID  string
	notices []string
}

func (s *site) subscribe(subject string, headers ...string) *stream {
	s.t.Helper()
	r, err := s.client.Do(s.request("GET /v1/events/"+subject, "", headers...))
	must(s.t, err)
	s.t.Cleanup(func() { r.Body.Close() })
	if r.StatusCode != http.StatusOK || r.Header.Get("Content-Type") != "text/event-stream" {
		text, _ := io.ReadAll(r.Body)
		s.t.Fatalf("subscribing to %s gave %d %s", subject, r.StatusCode, text)
	}
	st := &stream{t: s.t, body: r.Body, lines: bufio.NewReader(r.Body)}
	st.notice("ready")
	return st
}

// block reads up to a blank line. It is not ok at the end of the stream.
func (s *stream) block() (data string, ok bool) {
	id, kind := s.lastID, ""
	for {
		line, err := s.lines.ReadString('\n')
		if err != nil {
			return "", false
		}
		switch name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": "); {
		case line == "\n":
			s.lastID = id
			return data, true
		case name == "":
			s.notices = append(s.notices, value)
		case name == "id":
			id = value
		case name == "event":
			kind = value
		case name == "data" && kind != "":
			s.notices = append(s.notices, "event "+kind+" "+value)
		case name == "data":
			data = value
		}
	}
}

type members map[string]json.RawMessage

func (m members) text(name string) (text string) {
	if json.Unmarshal(m[name], &text) != nil {
		return string(m[name])
	}
	return text
}

// poll is nil at the end of the stream.
func (s *stream) poll() (event members) {
	s.t.Helper()
	for {
		data, ok := s.block()
		if data != "" {
			must(s.t, json.Unmarshal([]byte(data), &event))
		}
		if data != "" || !ok {
			return event
		}
	}
}

func (s *stream) next() members {
	s.t.Helper()
	event := s.poll()
	if event == nil {
		s.t.Fatalf("the stream ended, after the notices %q", s.notices)
	}
	return event
}

// expect takes the next events, and checks one of their members.
func (s *stream) expect(member string, values ...string) {
	s.t.Helper()
	for _, want := range values {
		if got := s.next(); got.text(member) != want {
			s.t.Fatalf("got the %s %.80s, want %.80s", member, got.text(member), want)
		}
	}
}

// notice skips events until a notice has started so.
func (s *stream) notice(start string) {
	s.t.Helper()
	for ok := true; ok; _, ok = s.block() {
		if slices.ContainsFunc(s.notices, func(n string) bool { return strings.HasPrefix(n, start) }) {
			return
		}
	}
	s.t.Fatalf("the stream ended with the notices %q, and no %q", s.notices, start)
}

// tokenUser logs in with its name as its token.
func tokenUser(name string, publish, subscribe []string) broker.User {
	return broker.User{
		Name: name, TokenHash: fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(name))),
		Publish: broker.Subjects{Allow: publish}, Subscribe: broker.Subjects{Allow: subscribe},
	}
}

type response struct {
	t      testing.TB
	asked  string
	status int
	header http.Header
	body   string
}

// request takes "METHOD PATH", and headers as "Name: value".
func (s *site) request(line, body string, headers ...string) *http.Request {
	s.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	r, err := http.NewRequestWithContext(testmesh.Context(s.t), method, s.HTTPURL()+path, strings.NewReader(body))
	must(s.t, err)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		if r.Header.Add(name, value); name == "Host" {
			r.Host = value
		}
	}
	return r
}

func (s *site) do(line, body string, headers ...string) response {
	s.t.Helper()
	return s.send(s.request(line, body, headers...))
}

func (s *site) send(request *http.Request) response {
	s.t.Helper()
	r, err := s.client.Do(request)
	must(s.t, err)
	defer r.Body.Close()
	text, err := io.ReadAll(r.Body)
	must(s.t, err)
	got := response{s.t, fmt.Sprintf("%s %s %.300s", request.Method, request.URL.RequestURI(), fmt.Sprint(request.Header)), r.StatusCode, r.Header, string(text)}
	checkAgainstDocument(s.t, request, got)
	return got
}

// is checks the status and some of the body, and that a failure is a problem.
func (r response) is(status int, parts ...string) response {
	r.t.Helper()
	text := r.body
	if r.status >= http.StatusBadRequest {
		var p struct {
			Status       int
			Detail, Code string
		}
		if json.Unmarshal([]byte(r.body), &p) != nil || p.Status != r.status || p.Detail == "" || r.header.Get("Content-Type") != "application/problem+json" {
			r.t.Errorf("%s gave %v %.300s, want a problem", r.asked, r.header, r.body)
		}
		text = p.Code + ": " + p.Detail
	}
	if r.status != status {
		r.t.Errorf("%s gave %d %.300s, want %d", r.asked, r.status, text, status)
	}
	for _, part := range parts {
		if !strings.Contains(text, part) {
			r.t.Errorf("%s gave %.500s, want %q in it", r.asked, text, part)
		}
	}
	return r
}
