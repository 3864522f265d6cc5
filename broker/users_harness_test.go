package broker

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/api"
)

var everything = []string{">"}

// user logs in with its name as its token.
func user(name string, publish, subscribe []string) User {
	return User{Name: name, TokenHash: fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(name))), Publish: Subjects{Allow: publish}, Subscribe: Subjects{Allow: subscribe}}
}

// guarded starts a node whose own client is admin, who may do everything.
func guarded(t *testing.T, config Config) *site {
	t.Helper()
	config.Users = append(config.Users, user("admin", everything, everything))
	return startSite(t, config, time.Now)
}

// as is the same node, with a client of another user.
func (s *site) as(name string) *site {
	s.t.Helper()
	other := *s
	other.nc = s.connect(nats.Token(name))
	return &other
}

// listen returns once the server, though perhaps not the mesh, has the subscription.
func (s *site) listen(subject, queue string) *nats.Subscription {
	s.t.Helper()
	sub, err := s.nc.QueueSubscribeSync(subject, queue)
	must(s.t, err)
	must(s.t, s.nc.Flush())
	return sub
}

// refused makes a request that must fail with a code, and returns the reason.
func refused[Request any](s *site, code api.Code, subject string, request Request) string {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	_, err := api.Call[api.OK](ctx, s.nc, subject, request)
	refusal, ok := errors.AsType[*api.Error](err)
	if !ok || refusal.Code != code {
		s.t.Fatalf("%s %+v gave %v, want the code %s", subject, request, err, code)
	}
	return refusal.Message
}

// expectRefusal publishes with no reply subject, and learns the reason as weir pub does.
func (s *site) expectRefusal(m *nats.Msg, code api.Code, says string) {
	s.t.Helper()
	before := call[api.FlushReply](s, api.SubjectFlush, nil).Refusals
	must(s.t, s.nc.PublishMsg(m))
	got := call[api.RefusalsReply](s, api.SubjectRefusals, api.RefusalsRequest{After: before}).Refusals
	if len(got) != 1 || got[0].Code != code || !strings.Contains(got[0].Reason, says) {
		s.t.Fatalf("on %s the refusals are %+v, want one with %s and %q", m.Subject, got, code, says)
	}
}

// expectNothing looks after a round trip through the subscriber's tap, behind all that the node has written.
func (s *site) expectNothing(sub *nats.Subscription) {
	s.t.Helper()
	s.flush()
	if n, _, _ := sub.Pending(); n > 0 {
		m := next(s.t, sub)
		s.t.Fatalf("on %s came %s %q, want nothing", sub.Subject, m.Subject, m.Data)
	}
}
