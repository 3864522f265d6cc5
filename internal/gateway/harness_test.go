package gateway_test

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/weir-mesh/weir/broker"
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
