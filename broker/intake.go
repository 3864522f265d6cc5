package broker

import (
	"cmp"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/access"
	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/attrs"
	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/leaf"
	"github.com/weir-mesh/weir/internal/mesh"
	"github.com/weir-mesh/weir/internal/mqtt"
	"github.com/weir-mesh/weir/internal/subject"
	"github.com/weir-mesh/weir/qos"
)

var (
	errDraining    = errors.New("the node is shutting down; publish to another, or wait for it to come back")
	errHiddenFault = errors.New("the cause is not shown, as it may quote a confidential event")
	errExpired     = errors.New("its expirytime had passed when its node took it; check both clocks, or give a validity instead")
)

// take handles a message from a client. NATS has given it to the plain
// subscribers in its room already.
func (c *core) take(r *room, op *leaf.Op) {
	s, from := c.intake.lookUp(op.Subject), asker{r, string(op.Reply)}
	offer, most := mesh.Offered{Offer: s.topic.offer, Wall: c.wallOfMessage(), Sole: true}, s.topic.mostPriority
	back, forbidden := c.wayBackOf(r, s.name)
	switch {
	case back != nil:
		most = back.mostPriority
		offer.Priority, offer.Confidentiality = min(back.Priority, most), back.Group
	case strings.HasPrefix(s.name, api.Prefix):
		c.serve(s.name, from, op.Body)
		return
	case staysLocal(s.name), strings.HasPrefix(s.name, "$KV."), strings.HasPrefix(s.name, "$OBJ."):
		if from.reply != "" && len(c.seatsIn(r, s.name)) == 0 {
			c.noResponders(s.name, from)
		}
		return
	default:
		forbidden = r.checkPublish(s.name)
	}

	e, found, err := c.newEvent(s, most, &offer, op)
	if err = cmp.Or(forbidden, err); err == nil {
		err = c.admit(from, e, found, offer.Delivery > qos.AtMostOnce)
	}
	switch {
	case err != nil:
		c.refuse(from, e, found.Source, err)
	case back != nil && offer.Delivery > qos.AtMostOnce:
		c.refuse(from, e, found.Source, errKeptAnswer)
	case back != nil:
		c.mesh.Answer(e, &offer, back.Return)
	case offer.Delivery > qos.AtMostOnce:
		e.Evictable = s.topic.DropOldest
		c.catchUp(r, e.Subject)
		c.keep(from, e, &offer, found)
	default:
		c.catchUp(r, e.Subject)
		if !c.mesh.Publish(e, &offer) && from.reply != "" {
			c.noResponders(e.Subject, from)
		}
		c.share(r, e)
	}
}

// wallOfMessage reads the clock once in a turn, whose messages came together. They stay a nanosecond apart.
func (c *core) wallOfMessage() time.Time {
	if in := &c.intake; in.wallAt != c.now {
		in.wall, in.wallAt = c.wall(), c.now
	} else {
		in.wall = in.wall.Add(1)
	}
	return c.intake.wall
}

// admit applies the limits, and gives an event the subject that a responder
// answers to. The reply subject of one that is kept is for the acknowledgement.
func (c *core) admit(from asker, e *event.Event, found attrs.Attrs, kept bool) (err error) {
	size := len(e.Header) + len(e.Body)
	if err := cmp.Or(c.limits.checkSize(size, found), from.checkReplyTo(found)); err != nil {
		return err
	}
	if e.Reply, err = c.meshReply(from.room, "reply subject", from.reply); err == nil && kept {
		e.Reply, err = c.meshReply(from.room, "replyto", string(found.ReplyTo))
	}
	if err = cmp.Or(err, c.checkAnswerIsConfined(e)); err != nil {
		return err
	}
	return c.checkRate(from.room, e.Priority, size)
}

// newEvent returns an event that the mesh has taken, even with an error.
func (c *core) newEvent(s knownSubject, mostPriority int, offer *mesh.Offered, op *leaf.Op) (*event.Event, attrs.Attrs, error) {
	e := c.events.New(mqtt.WithoutRetainMark(op.Header), op.Body)
	e.Subject = s.name
	within := offer.Confidentiality
	found, err := attrs.Read(e.Header, e.Body, &offer.Offer)
	err = cmp.Or(c.confine(e, within, offer.Confidentiality), err)
	if offer.Priority > mostPriority {
		offer.Priority = mostPriority
		c.capped++
	}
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
	}
	return e, found, err
}

func (c *core) qualityOf(e *event.Event, topic *topic) qos.Quality {
	figure, err := topic.quality.Number(mesh.Input(e, c.name))
	if err != nil {
		if e.Group != "" {
			err = errHiddenFault
		}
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

func reasonOf(refusal error) drop.Reason {
	switch {
	case errors.Is(refusal, qos.ErrUnsupported), errors.Is(refusal, mesh.ErrNoStore):
		return drop.Unsupported
	case errors.Is(refusal, errOversized), errors.Is(refusal, errOversizedKept):
		return drop.Oversized
	case errors.Is(refusal, access.ErrForbidden):
		return drop.Forbidden
	case errors.Is(refusal, errRate), errors.Is(refusal, errOverloaded):
		return drop.Limited
	case errors.Is(refusal, errExpired):
		return drop.Expired
	case errors.Is(refusal, errDraining):
		return drop.Shutdown
	case codeOf(refusal) == api.CodeFull:
		return drop.Full
	}
	return drop.Malformed
}

func (c *core) refuse(from asker, e *event.Event, source []byte, err error) {
	e.Subject = strings.ToValidUTF8(e.Subject[:min(len(e.Subject), subject.MaxBytes)], "?")
	c.mesh.Refuse(e, reasonOf(err), err.Error())
	c.warn("event refused", slog.String("subject", e.Subject), slog.Any("error", err))
	if from.canBeTold() {
		c.fail(from, err)
	} else {
		from.refusals.note(e.Subject, source, err)
	}
}

// noResponders does what the server would, were the tap not always a subscriber.
func (c *core) noResponders(subject string, to asker) {
	if to.canBeTold() {
		c.tell(to.room, leaf.Message{Subject: to.reply, Header: []byte("NATS/1.0 503\r\nNats-Subject: " + subject + "\r\n\r\n")})
	}
}
