package broker

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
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
	"github.com/weir-mesh/weir/qos"
)

var (
	errDraining  = errors.New("the node is shutting down; publish to another, or wait for it to come back")
	errExpired   = errors.New("its expirytime had passed when its node took it; check both clocks, or give a validity instead")
	errOversized = fmt.Errorf("an event may hold %d bytes; send it in parts", api.MaxEventBytes)
)

// take handles a message from a client. NATS has given it to the plain
// subscribers on this node already.
func (c *core) take(op *leaf.Op) {
	s := c.intake.lookUp(op.Subject)
	offer := mesh.Offered{Offer: s.topic.offer, Wall: c.wall()}
	back, isAnswer := mesh.ParseReturn(s.name)
	if !isAnswer {
		back, isAnswer = c.replyTo.find(s.name)
	}
	switch {
	case isAnswer:
		offer.Priority, offer.Confidentiality = back.Priority, back.Group
	case strings.HasPrefix(s.name, api.Prefix):
		c.serve(s.name, string(op.Reply), op.Body)
		return
	case staysLocal(s.name):
		if len(op.Reply) > 0 && len(c.local.index.Match(s.name, nil)) == 0 {
			c.noResponders(s.name, string(op.Reply))
		}
		return
	}

	e, found, err := c.newEvent(s, &offer, op)
	switch {
	case err != nil:
		c.refuse(e, err)
	case isAnswer && offer.Delivery > qos.AtMostOnce:
		c.refuse(e, errKeptAnswer)
	case isAnswer:
		c.mesh.Answer(e, &offer, back)
	case offer.Delivery > qos.AtMostOnce:
		e.Evictable = s.topic.DropOldest
		c.keep(e, &offer, found)
	case !c.mesh.Publish(e, &offer) && e.Reply != "":
		c.noResponders(e.Subject, e.Reply)
	}
}

// newEvent returns an event that the mesh has taken, even with an error.
func (c *core) newEvent(s knownSubject, offer *mesh.Offered, op *leaf.Op) (*event.Event, attrs.Attrs, error) {
	payload := slices.Concat(op.Header, op.Body)
	e := &event.Event{Subject: s.name, Reply: string(op.Reply), Header: payload[:len(op.Header):len(op.Header)], Body: payload[len(op.Header):]}
	within := offer.Confidentiality
	found, err := attrs.Read(e.Header, e.Body, &offer.Offer)
	err = cmp.Or(c.confine(e, within, offer.Confidentiality), err)
	offer.Source, offer.Time = found.Source, found.Time
	e.Priority, e.MaxLatency, e.Validity, e.Supersede = offer.Priority, offer.MaxLatency, offer.Validity, offer.Supersede
	e.Publisher = event.PublisherOf(found.Source)
	if !offer.ExpiryTime.IsZero() {
		if left := min(offer.ExpiryTime.Sub(offer.Wall), event.Century); left <= 0 {
			err = cmp.Or(err, errExpired)
		} else if e.Validity == 0 || left < e.Validity {
			e.Validity = left
		}
	}
	if len(found.Time) == 0 {
		e.UnixNano = c.timeOf(found.Data, s.topic, offer.Wall)
	}
	e.Trace = c.intake.sample(found.Traceparent, s.topic)
	c.mesh.Take(c.now, e, len(found.ID) == 0)
	if e.Trace != nil && e.Trace.SpanID == [8]byte{} {
		c.startTrace(e)
	}
	if s.topic.quality != nil && offer.Quality == (qos.Quality{}) && err == nil {
		offer.Quality = c.qualityOf(e, s.topic)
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
	return e, found, err
}

func (c *core) qualityOf(e *event.Event, topic *topic) qos.Quality {
	figure, err := topic.quality.Number(mesh.Input(e, c.name))
	if err != nil {
		c.warn("a topic's quality fails on an event, which gets the quality 0", slog.String("topic", topic.Subject), slog.Any("error", err))
	}
	return qos.OverallQuality(figure)
}

func (c *core) timeOf(data []byte, topic *topic, wall time.Time) int64 {
	if topic.TimeField != "" {
		if t, ok := attrs.TimeField(data, topic.TimeField); ok {
			return t.UnixNano()
		}
		c.warn("an event has no time in its time-field, so it gets the node's",
			slog.String("topic", topic.Subject), slog.String("time-field", topic.TimeField))
	}
	return wall.UnixNano()
}

func (c *core) refuse(e *event.Event, err error) {
	why := drop.Malformed
	switch {
	case errors.Is(err, qos.ErrUnsupported):
		why = drop.Unsupported
	case errors.Is(err, errOversized), errors.Is(err, errOversizedKept):
		why = drop.Oversized
	case errors.Is(err, errExpired):
		why = drop.Expired
	case errors.Is(err, errDraining):
		why = drop.Shutdown
	}
	e.Subject = strings.ToValidUTF8(e.Subject[:min(len(e.Subject), subject.MaxBytes)], "?")
	c.mesh.Refuse(e, why, err.Error())
	c.warn("event refused", slog.String("subject", e.Subject), slog.Any("error", err))
	c.fail(e.Reply, err)
}

// noResponders does what the server would, were the tap not always a subscriber.
func (c *core) noResponders(subject, reply string) {
	c.tell(leaf.Message{Subject: reply, Header: []byte("NATS/1.0 503\r\nNats-Subject: " + subject + "\r\n\r\n")})
}
