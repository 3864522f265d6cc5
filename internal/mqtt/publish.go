package mqtt

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/mqtt/packet"
	"github.com/weir-mesh/weir/internal/recent"
	"github.com/weir-mesh/weir/internal/subject"
	"github.com/weir-mesh/weir/qos"
)

// After a refusal a client keeps its connection for stallFor, or until maxStalled topics have had one.
const (
	stallFor   = 2 * time.Second
	maxStalled = 64
)

var guarantees = [...]qos.Delivery{qos.AtMostOnce, qos.AtLeastOnce, qos.ExactlyOnce}

// publishing is one message on its way into the mesh.
type publishing struct {
	packet.Message
	from clientKey
	user User
	will bool
	// retry is the key of the publish that it repeats, if it is known to.
	retry recent.Key
	// hold returns what to call once a write that it has begun is on disk, or has failed.
	hold func() func(error)
}

// publish acknowledges what is on disk, and nothing else. MQTT 3.1.1 has no
// refusal but to hang up, after which the client sends the message again.
func (c *Conn) publish(id uint16, m packet.Message) {
	s := c.server
	if why, stalled := c.stalled[m.Topic]; stalled && m.QoS > 0 {
		s.dropped[why]++
		return
	}
	var g *gate
	open := func() *gate {
		if g == nil {
			g = c.answers.add(c, len(m.Payload))
		}
		return g
	}
	p := publishing{Message: m, from: c.key, user: c.user, hold: func() func(error) { return open().hold() }}
	var exchange recent.Key
	var digest int
	if m.QoS == 2 && s.config.Store != nil {
		exchange, digest = c.session.exchange(id), digestOf(m)
		if held, _ := s.config.Store.Recognises(exchange); held == digest {
			p.retry = exchange
		}
	}
	switch why := s.publish(p); {
	case m.QoS == 0:
	case why != drop.None:
		c.stall(m.Topic, why)
	case m.QoS == 1:
		open().packet = packet.AppendAck(nil, packet.PubAck, id)
	default:
		open().packet = packet.AppendAck(nil, packet.PubRec, id)
		if exchange != (recent.Key{}) {
			s.config.Store.Put(nil, nil, exchange.With(digest))
			s.mesh.WhenStored(g.hold())
		}
	}
	if g != nil {
		g.release(nil)
	}
}

// stall puts off hanging up, so that an alarm which the client sends behind the refused
// message gets through. Nothing on the same topic may overtake that message.
func (c *Conn) stall(topic string, why drop.Reason) {
	if c.stalled == nil {
		c.stalled, c.server.hangUpAt[c] = map[string]drop.Reason{}, c.server.host.Now()+stallFor
	}
	if c.stalled[topic] = why; len(c.stalled) >= maxStalled {
		c.End(nil)
	}
}

// exchange names a packet id among the store's remembered ids. From a PUBLISH at QoS 2
// until its PUBREL, the count there is the message's digest. That is written in the
// event's own commit, so no crash can leave one without the other.
func (ses *session) exchange(id uint16) recent.Key {
	return recent.KeyOf("", ses.nonce, binary.BigEndian.AppendUint16(nil, id))
}

// digestOf is never 0. It keeps a client that has lost its state, and so uses
// an id again, from having a new message taken for the old one.
func digestOf(m packet.Message) int {
	return int((xxhash.Sum64String(m.Topic)^xxhash.Sum64(m.Payload))%0xffff) + 1
}

// release takes a PUBREL. The id is free for a new message once no crash can bring back the old one's digest.
func (c *Conn) release(id uint16) {
	g := c.answers.add(c, 0)
	g.packet = packet.AppendAck(nil, packet.PubComp, id)
	kept := c.server.config.Store
	if kept == nil {
		g.release(nil)
		return
	}
	err := kept.Failure()
	if err == nil {
		if kept.Put(nil, nil, c.session.exchange(id).With(0)); c.session.persistent {
			kept.WhenStored(g.hold())
		}
	}
	g.release(err)
}

// publish returns a refusal that is known at once. An event that had expired counts as dealt with.
func (s *Server) publish(p publishing) (refusal drop.Reason) {
	name, fault := packet.Subject(p.Topic)
	if fault != nil {
		name = p.Topic
	}
	t, err := p.user.Take(Publication{Subject: name, Payload: p.Payload, Least: guarantees[p.QoS], Will: p.will})
	if fault != nil {
		t.Why, err = drop.Malformed, fault
	}
	retain := func() {}
	if err == nil && p.Retain {
		retain, err = s.prepareToRetain(p, &t)
	}
	about := func(err error) error {
		return fmt.Errorf("its message on %.200q at QoS %d is refused: %w", p.Topic, p.QoS, err)
	}
	note := func(err error) { s.Refused("event refused", p.from.user, p.from.id, about(err)) }
	switch {
	case err != nil:
		t.Subject = clip(t.Subject, subject.MaxBytes)
		s.mesh.Refuse(t.Event, t.Why, err.Error())
		if note(err); t.Why == drop.Expired {
			return drop.None
		}
		return t.Why
	case t.Offer.Delivery == qos.AtMostOnce:
		retain()
		s.mesh.Publish(t.Event, &t.Offer)
		s.host.Share(t.Event)
		return drop.None
	}

	release, returned := p.hold(), false
	s.mesh.Keep(t.Event, &t.Offer, cmp.Or(p.retry, t.Key), func(stored api.Stored, err error) {
		switch {
		case err == nil:
			// A crash may have come between the event's write and this one, so a retry is retained too.
			if retain(); !stored.Duplicate {
				s.host.Share(t.Event)
			}
		case !returned || p.QoS == 0 || p.will:
			note(err)
			refusal, err = drop.Full, nil
		default:
			err = about(err)
		}
		release(err)
	})
	returned = true
	return refusal
}
