package acceptance

import (
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir-mesh/weir/client"
	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/qos"
)

// subscriber is a named subscription with the verdicts that it was advised of.
type subscriber struct {
	*client.Subscription
	t      *testing.T
	client *client.Client
	name   string

	mu      sync.Mutex
	advised []client.Verdict
}

func (m mesh) subscribe(node, name, pattern string, need qos.Requirement) *subscriber {
	m.t.Helper()
	s := &subscriber{t: m.t, client: m.connect(node), name: name}
	var err error
	s.Subscription, err = s.client.Subscribe(testmesh.Context(m.t), pattern,
		client.WithName(name), client.WithRequirement(need), client.WithVerdicts(s.advise))
	must(m.t, err)
	return s
}

func (s *subscriber) advise(v client.Verdict) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.advised = append(s.advised, v)
}

func (s *subscriber) advice() []client.Verdict {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.advised)
}

func (s *subscriber) next() *client.Message {
	s.t.Helper()
	msg, err := s.Next(testmesh.Context(s.t))
	if err != nil {
		s.t.Fatalf("%s got no event: %v; its verdicts are %+v", s.name, err, s.why())
	}
	return msg
}

// until lists the ids of the next events, up to and including last.
func (s *subscriber) until(last string) []string {
	s.t.Helper()
	var got []string
	for len(got) == 0 || got[len(got)-1] != last {
		got = append(got, s.next().Event.ID())
	}
	return got
}

// expect requires that exactly these events come next.
func (s *subscriber) expect(want ...string) {
	s.t.Helper()
	for i, id := range want {
		if got := s.next().Event.ID(); got != id {
			s.t.Fatalf("%s got event %s after %v, want %s", s.name, got, want[max(i-5, 0):i], id)
		}
	}
}

// expectInAnyOrder requires that the next events are these, each once.
func (s *subscriber) expectInAnyOrder(want []string) {
	s.t.Helper()
	for len(want) > 0 {
		got := s.next().Event.ID()
		i := slices.Index(want, got)
		if i < 0 {
			s.t.Fatalf("%s got event %s, want one of %v", s.name, got, want)
		}
		want = slices.Concat(want[:i], want[i+1:])
	}
}

func (s *subscriber) why() []client.Verdict {
	s.t.Helper()
	verdicts, err := s.client.Why(testmesh.Context(s.t), s.name)
	must(s.t, err)
	return verdicts
}

// verdict describes a client.Verdict. An empty rule, cause or path matches any.
type verdict struct {
	source string
	state  qos.State
	rule   qos.Rule
	cause  string
	path   string   // joined by spaces
	says   []string // parts of the reason
}

func (want verdict) matches(v client.Verdict) bool {
	return v.Source == want.source && v.State == want.state && v.Reason != "" &&
		(want.rule == "" || v.Rule == want.rule) && (want.cause == "" || v.Cause == want.cause) &&
		(want.path == "" || strings.Join(v.Path, " ") == want.path) &&
		!slices.ContainsFunc(want.says, func(part string) bool { return !strings.Contains(v.Reason, part) })
}

// awaitWhy waits until one answer holds all the wanted verdicts.
func (s *subscriber) awaitWhy(wanted ...verdict) {
	s.t.Helper()
	s.await("why", s.why, wanted)
}

func (s *subscriber) awaitAdvice(wanted ...verdict) {
	s.t.Helper()
	s.await("advice", s.advice, wanted)
}

// awaitExplained waits for a verdict both as advice and as an answer.
func (s *subscriber) awaitExplained(want verdict) {
	s.t.Helper()
	s.awaitAdvice(want)
	s.awaitWhy(want)
}

func (s *subscriber) await(what string, list func() []client.Verdict, wanted []verdict) {
	s.t.Helper()
	ctx := testmesh.Context(s.t)
	for {
		got := list()
		if !slices.ContainsFunc(wanted, func(want verdict) bool { return !slices.ContainsFunc(got, want.matches) }) {
			return
		}
		select {
		case <-time.After(20 * time.Millisecond):
		case <-ctx.Done():
			s.t.Fatalf("%s of %s: got %+v, want %+v", what, s.name, got, wanted)
		}
	}
}
