package broker

import (
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/attrs"
	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/leaf"
	"github.com/weir-mesh/weir/internal/mesh"
	"github.com/weir-mesh/weir/internal/subject"
	"github.com/weir-mesh/weir/internal/telemetry"
	"github.com/weir-mesh/weir/qos"
)

// maxKnownSubjects bounds the subjects whose topic is remembered.
const maxKnownSubjects = 1 << 16

var errDraining = errors.New("the node is shutting down; publish to another, or wait for it to come back")

// intake turns clients' messages into events.
type intake struct {
	topics  subject.Trie[*Topic]
	known   map[string]knownSubject
	sampler telemetry.Sampler
	rand    *rand.Rand
}

// knownSubject saves the work that is the same for every event on a subject.
type knownSubject struct {
	name  string
	topic *Topic
	err   error
}

var noTopic Topic

func newIntake(topics []Topic, sampler telemetry.Sampler, random *rand.Rand) intake {
	in := intake{known: map[string]knownSubject{}, sampler: sampler, rand: random}
	for i := range topics {
		in.topics.Add(topics[i].Subject, &topics[i])
	}
	return in
}

func (in *intake) lookUp(name []byte) knownSubject {
	if s, ok := in.known[string(name)]; ok {
		return s
	}
	s := knownSubject{name: string(name), topic: &noTopic}
	if s.err = subject.CheckLiteral(s.name); s.err != nil || staysLocal(s.name) {
		return s // inboxes seldom come twice, and no topic is meant for them
	}
	if matches := in.topics.Match(s.name, nil); len(matches) > 0 {
		s.topic = slices.MinFunc(matches, func(a, b *Topic) int { return subject.CompareSpecificity(a.Subject, b.Subject) })
	}
	if len(in.known) >= maxKnownSubjects {
		clear(in.known)
	}
	in.known[s.name] = s
	return s
}

func (t *Topic) offer() qos.Offer {
	o := qos.Offer{Priority: qos.DefaultPriority, MaxLatency: t.MaxLatency, Validity: t.Validity, Supersede: t.Supersede}
	if t.Priority != nil {
		o.Priority = *t.Priority
	}
	return o
}

// take handles a message from a client. NATS has given it to the plain
// subscribers on this node already.
func (c *core) take(op *leaf.Op) {
	s := c.intake.lookUp(op.Subject)
	offer := s.topic.offer()
	back, isAnswer := mesh.ParseReturn(s.name)
	switch {
	case isAnswer:
		offer.Priority = back.Priority
	case strings.HasPrefix(s.name, api.Prefix):
		c.serve(s.name, string(op.Reply), op.Body)
		return
	case staysLocal(s.name):
		if len(op.Reply) > 0 && len(c.local.index.Match(s.name, nil)) == 0 {
			c.noResponders(s.name, string(op.Reply))
		}
		return
	}

	e, err := c.newEvent(s, offer, op)
	switch {
	case err != nil:
		c.refuse(e, err)
	case e.Validity < 0:
		e.Validity = 0
		c.mesh.Refuse(e, drop.Expired, "its expirytime had passed when its node took it")
	case isAnswer:
		c.mesh.Answer(e, back)
	case !c.mesh.Publish(e) && e.Reply != "":
		c.noResponders(e.Subject, e.Reply)
	}
}

// newEvent returns an event that the mesh has taken, even with an error. Its
// Validity is negative if it has expired.
func (c *core) newEvent(s knownSubject, offer qos.Offer, op *leaf.Op) (*event.Event, error) {
	payload := slices.Concat(op.Header, op.Body)
	e := &event.Event{Subject: s.name, Reply: string(op.Reply), Header: payload[:len(op.Header):len(op.Header)], Body: payload[len(op.Header):]}
	found, err := attrs.Read(e.Header, e.Body, &offer)
	e.Priority, e.MaxLatency, e.Validity, e.Supersede = offer.Priority, offer.MaxLatency, offer.Validity, offer.Supersede
	e.Publisher = event.PublisherOf(found.Source)
	if !offer.ExpiryTime.IsZero() {
		const century = 100 * 365 * 24 * time.Hour
		if left := min(offer.ExpiryTime.Sub(c.wall()), century); left <= 0 {
			e.Validity = -1
		} else if e.Validity == 0 || left < e.Validity {
			e.Validity = left
		}
	}
	if !found.HasTime {
		e.UnixNano = c.timeOf(found.Data, s.topic)
	}
	e.Trace = c.intake.sample(found.Traceparent, s.topic)
	c.mesh.Take(c.now, e, len(found.ID) == 0)
	if e.Trace != nil && e.Trace.SpanID == [8]byte{} {
		c.startTrace(e)
	}

	switch {
	case s.err != nil:
		err = s.err
	case c.draining:
		err = errDraining
	case len(payload) > api.MaxEventBytes:
		err = errOversized
	case err == nil && e.Reply != "":
		if err = subject.CheckLiteral(e.Reply); err != nil {
			err, e.Reply = fmt.Errorf("its reply subject is unusable: %w", err), ""
		}
	}
	return e, err
}

var errOversized = fmt.Errorf("an event may hold %d bytes; send it in parts", api.MaxEventBytes)

func (c *core) timeOf(data []byte, topic *Topic) int64 {
	if topic.TimeField != "" {
		if t, ok := attrs.TimeField(data, topic.TimeField); ok {
			return t.UnixNano()
		}
		c.warn("an event has no time in its time-field, so it gets the node's",
			slog.String("topic", topic.Subject), slog.String("time-field", topic.TimeField))
	}
	return c.wall().UnixNano()
}

// sample returns nil for an event that is not traced.
func (in *intake) sample(traceparent []byte, topic *Topic) *event.Trace {
	parent, sampled, hasParent := attrs.ParseTraceparent(traceparent)
	share := in.sampler.Share
	if topic.Trace != nil {
		share = *topic.Trace
	}
	if !hasParent || topic.Trace == nil && !in.sampler.ParentBased {
		sampled = share > 0 && in.rand.Float64() < share
	}
	if !sampled {
		return nil
	}
	trace := parent
	if !hasParent {
		binary.BigEndian.PutUint64(trace.TraceID[:8], in.rand.Uint64()|1)
		binary.BigEndian.PutUint64(trace.TraceID[8:], in.rand.Uint64())
	}
	return &trace
}

func (c *core) refuse(e *event.Event, err error) {
	why, code := drop.Malformed, api.CodeBadRequest
	switch {
	case errors.Is(err, qos.ErrUnsupported):
		why, code = drop.Unsupported, api.CodeUnsupported
	case errors.Is(err, errOversized):
		why, code = drop.Oversized, api.CodeLimit
	case errors.Is(err, errDraining):
		why, code = drop.Shutdown, api.CodeUnavailable
	}
	e.Subject = strings.ToValidUTF8(e.Subject[:min(len(e.Subject), subject.MaxBytes)], "?")
	c.mesh.Refuse(e, why, err.Error())
	c.warn("event refused", slog.String("subject", e.Subject), slog.Any("error", err))
	c.fail(e.Reply, code, err)
}

// noResponders does what the server would, were the tap not always a subscriber.
func (c *core) noResponders(subject, reply string) {
	c.tell(leaf.Message{Subject: reply, Header: []byte("NATS/1.0 503\r\nNats-Subject: " + subject + "\r\n\r\n")})
}
