package nodeconn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/access"
	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/natsevent"
	"github.com/weir-mesh/weir/internal/subject"
	"github.com/weir-mesh/weir/qos"
)

const topicsTimeout = 10 * time.Second

// Session is what a publisher knows of its node until the connection is lost. It never changes.
type Session struct {
	epoch  Epoch
	topics subject.Trie[*topic]
	noNode error
	groups []string
	user   string
	// publish is nil if the node has no users.
	publish *access.Subjects
}

type topic struct {
	pattern    string
	guaranteed bool
	within     string // the group, if it is confidential
}

// Session asks the node for its topics, once on each connection.
func (c *Conn) Session(ctx context.Context) (*Session, error) {
	if s := c.session.Load(); s != nil && s.epoch == c.Epoch() {
		return s, nil
	}
	select {
	case c.asking <- struct{}{}:
		defer func() { <-c.asking }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	s := &Session{epoch: c.Epoch()}
	if known := c.session.Load(); known != nil && known.epoch == s.epoch {
		return known, nil
	}
	ctx, cancel := context.WithTimeout(ctx, topicsTimeout)
	defer cancel()
	reply, err := Call[api.TopicsReply](ctx, c, api.SubjectTopics, nil)
	switch refusal, refused := errors.AsType[*api.Error](err); {
	case errors.Is(err, api.ErrNotNode):
		s.noNode = err
	case refused && refusal.Code == api.CodeUnsupported: // a release with no guarantees
	case err != nil:
		return nil, fmt.Errorf("ask the node for its topics: %w", err)
	}
	for _, t := range reply.Topics {
		s.topics.Add(t.Subject, &topic{pattern: t.Subject, guaranteed: isGuarantee(t.Delivery), within: t.Confidentiality})
	}
	s.groups, s.user, s.publish = reply.Groups, reply.User, reply.Publish
	c.refusals.Store(reply.Refusals)
	c.session.Store(s)
	return s, nil
}

// Guarantees reports whether the node will store msg, which natsevent encoded, and acknowledge it.
func (s *Session) Guarantees(msg *nats.Msg) bool {
	return s.GuaranteesOn(msg.Subject, natsevent.Attribute(msg, "delivery"))
}

// GuaranteesOn is Guarantees for a subject and a delivery attribute, which is empty if there is none.
func (s *Session) GuaranteesOn(subj, delivery string) bool {
	if delivery != "" {
		return isGuarantee(delivery) && natsevent.CanBeKept(subj)
	}
	return s.topicOf(subj).guaranteed
}

// GroupOf is the group within which a subject's topic keeps it, if it does.
func (s *Session) GroupOf(subj string) string { return s.topicOf(subj).within }

// topicOf is the zero topic if none applies.
func (s *Session) topicOf(subj string) topic {
	matches := s.topics.Match(subj, nil)
	if len(matches) == 0 || !natsevent.CanBeKept(subj) {
		return topic{}
	}
	slices.SortFunc(matches, func(a, b *topic) int { return subject.CompareSpecificity(a.pattern, b.pattern) })
	found := *matches[0]
	for _, wider := range matches {
		found.within = cmp.Or(found.within, wider.within)
	}
	return found
}

// isGuarantee takes a value of a later release for one.
func isGuarantee(delivery string) bool { return strings.TrimSpace(delivery) != qos.AtMostOnce.String() }

// Epoch tells a connection from those before and after a reconnect.
type Epoch uint64

// Epoch is that of the latest connection, which may be down.
func (c *Conn) Epoch() Epoch { return Epoch(c.NATS.Stats().Reconnects) }

// IsUp reports whether the connection of that epoch is.
func (c *Conn) IsUp(epoch Epoch) bool { return c.NATS.IsConnected() && c.Epoch() == epoch }
