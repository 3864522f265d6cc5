package mqtt

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/weir-mesh/weir/internal/attrs"
	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/mqtt/packet"
	"github.com/weir-mesh/weir/internal/retained"
)

// retainHeader marks an event that its node has retained, with the QoS and the stamp.
// By it the nodes that have subscribers keep their copies fresh, at no further cost.
const retainHeader = "Weir-Retained"

// maxReplayBytes is how far retained messages may fill what waits for a client.
const maxReplayBytes = 256 << 10

// WithoutRetainMark keeps a publisher from forging the header.
func WithoutRetainMark(header []byte) []byte {
	if !bytes.Contains(header, []byte(retainHeader)) {
		return header
	}
	return append(attrs.AppendOpenHeader(nil, header, func(name []byte) bool { return string(name) == retainHeader }), "\r\n"...)
}

func messageOf(e *event.Event, qos byte, stamp int64) retained.Message {
	return retained.Message{Subject: e.Subject, Group: e.Group, Payload: bytes.Clone(e.Body), QoS: qos, Stamp: stamp, Expires: e.Expires()}
}

// prepareToRetain returns what to call once the event is taken for good. At QoS 0
// nothing is promised, so a message that cannot be retained is still delivered.
func (s *Server) prepareToRetain(p publishing, t *Taken) (retain func(), err error) {
	stamp, err := s.retained.Reserve(s.host.Now(), s.host.Wall(), t.Subject, len(t.Body))
	switch {
	case err != nil && (p.QoS == 0 || p.will):
		s.Refused("MQTT message not retained", p.from.user, p.from.id, fmt.Errorf("its message on %.200q is delivered, but not retained: %w", p.Topic, err))
		return func() {}, nil
	case errors.Is(err, retained.ErrFull):
		t.Why = drop.Full
		return nil, err
	case err != nil:
		t.Why = drop.Oversized
		return nil, err
	}
	qos := byte(slices.Index(guarantees[:], t.Offer.Delivery))
	t.Header = fmt.Appendf(nil, "NATS/1.0\r\n%s: %d%s\r\n\r\n", retainHeader, qos, strconv.FormatInt(stamp, 36))
	return func() {
		if s.retained.Set(messageOf(t.Event, qos, stamp)); p.QoS > 0 {
			s.saveRetained(t.Subject, p.hold())
		}
	}, nil
}

func (p *part) overhear(e *event.Event) {
	s := p.session.server
	if len(e.Via) == 0 {
		return
	}
	for name, value := range attrs.Headers(e.Header) {
		if string(name) != retainHeader || len(value) < 2 || value[0] < '0' || value[0] > '2' {
			continue
		}
		if stamp, err := strconv.ParseInt(string(value[1:]), 36, 64); err == nil {
			s.retained.Overhear(s.host.Now(), p.want, e.Via[0], messageOf(e, value[0]-'0', stamp))
		}
	}
}

func (s *Server) shedCopy() {
	s.dropped[drop.Shed]++
	s.host.Warn("MQTT clients subscribe to more retained messages of other nodes than this one can hold, and miss some; narrow their filters")
}

// replay holds the subjects whose retained messages a client has yet to be sent.
// Each is looked up when its turn comes, so none is older than an event before it.
type replay struct {
	subjects []string
	qos      map[string]byte
	// out counts those that await their acknowledgement.
	out int
}

func (r *replay) add(subject string, qos byte) {
	if r.qos == nil {
		r.qos = map[string]byte{}
	}
	old, waits := r.qos[subject]
	if r.qos[subject] = max(old, qos); !waits {
		r.subjects = append(r.subjects, subject)
	}
}

// tell has a retained message sent to the part's client.
func (p *part) tell(subject string) {
	if matches, allowed := p.mayHave(subject); matches && allowed {
		p.session.conn.replay.add(subject, p.qos)
		p.session.conn.pump()
	}
}

// pump sends retained messages as fast as the client takes them.
func (c *Conn) pump() {
	s, r := c.server, &c.replay
	for len(r.subjects) > 0 && !c.closing && r.out < window && c.waitingBytes() < maxReplayBytes {
		name := r.subjects[0]
		if m := s.retained.Get(s.host.Now(), name); m != nil && c.user.MayRead(name) {
			qos := min(r.qos[name], m.QoS)
			if !c.send(cargo{retained: name}, packet.Message{Topic: packet.Topic(name), Payload: m.Payload, QoS: qos, Retain: len(m.Payload) > 0}) {
				return
			}
			r.out += int(min(qos, 1))
		}
		delete(r.qos, name)
		r.subjects = r.subjects[1:]
	}
}
