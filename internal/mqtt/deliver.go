package mqtt

import (
	"cmp"
	"maps"
	"slices"

	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/mqtt/packet"
)

// maxFlights bounds a session's deliveries that await their acknowledgement.
const maxFlights = 8192

// cargo names what a flight carries: an event by its receipt, or else a retained message by its subject.
type cargo struct{ receipt, retained string }

// flight is a delivery at QoS 1 or 2 that the client has not completed.
//
// In a persistent session one at QoS 2 is on disk before its PUBLISH is sent, and again
// before its PUBREL. So after a crash it goes on under the same id, and from the same step.
type flight struct {
	cargo
	id    uint16
	order uint64
	qos   byte
	// awaits is the client's next packet, or 0 if this connection expects none.
	awaits   packet.Type
	received bool
}

type flights struct {
	byID map[uint16]*flight
	// grounded holds those of an earlier connection, until their cargo comes again. If that has expired it never does.
	grounded map[cargo]*flight
	lastID   uint16
	count    uint64
}

func (fs *flights) add(f *flight) {
	if fs.byID == nil {
		fs.byID = map[uint16]*flight{}
	}
	fs.count++
	f.order, fs.byID[f.id] = fs.count, f
}

func byOrder(a, b *flight) int { return cmp.Compare(a.order, b.order) }

func (fs *flights) inOrder() []*flight { return slices.SortedFunc(maps.Values(fs.byID), byOrder) }

// board returns nil if there are too many.
func (fs *flights) board(what cargo, qos byte) (f *flight, again bool) {
	if f = fs.grounded[what]; f != nil {
		delete(fs.grounded, what)
		return f, true
	}
	if len(fs.byID) >= maxFlights {
		if len(fs.grounded) == 0 {
			return nil, false
		}
		oldest := slices.MinFunc(slices.Collect(maps.Values(fs.grounded)), byOrder)
		delete(fs.grounded, oldest.cargo)
		delete(fs.byID, oldest.id)
	}
	for fs.lastID++; fs.lastID == 0 || fs.byID[fs.lastID] != nil; {
		fs.lastID++
	}
	f = &flight{cargo: what, id: fs.lastID, qos: qos}
	fs.add(f)
	return f, false
}

// resumeFlights returns the receipts of the events that the client is known to have.
func (c *Conn) resumeFlights() (processed []string) {
	fs := &c.session.flights
	fs.grounded = map[cargo]*flight{}
	for _, f := range fs.inOrder() {
		if f.awaits = 0; f.received {
			c.sendRelease(f)
		} else if fs.grounded[f.cargo] == nil {
			fs.grounded[f.cargo] = f
		} else {
			delete(fs.byID, f.id) // the same retained message, sent twice
		}
		switch {
		case f.received && f.receipt != "":
			processed = append(processed, f.receipt)
		case f.received && f.retained != "":
			c.replay.out++
		case f.retained != "":
			c.replay.add(f.retained, f.qos)
		}
	}
	c.server.later(c.pump)
	return processed
}

// DeliverTo takes an event that nothing is kept for, and sends it at QoS 0.
func (s *Server) DeliverTo(e *event.Event, subscription uint64) drop.Reason {
	p := s.parts[subscription]
	if p == nil {
		return drop.Unsubscribed
	}
	p.overhear(e)
	c, room := p.session.conn, maxOutBytes/2
	if e.Priority >= urgentPriority {
		room = maxOutBytes
	}
	switch matches, allowed := p.mayHave(e.Subject); {
	case !matches:
		return drop.Unsubscribed
	case !allowed:
		return drop.Forbidden
	case c.waitingBytes() > room:
		return drop.Shed
	}
	c.send(cargo{}, packet.Message{Topic: packet.Topic(e.Subject), Payload: e.Body})
	return drop.None
}

// HandOver takes an event that is kept until the client has acknowledged it. With a reason, the event comes again.
func (s *Server) HandOver(e *event.Event, subscription uint64, receipt string) drop.Reason {
	p := s.parts[subscription]
	if p == nil {
		return drop.Unsubscribed
	}
	p.overhear(e)
	c := p.session.conn
	if matches, allowed := p.mayHave(e.Subject); !matches || !allowed {
		if s.landed = append(s.landed, landing{receipt: receipt}); matches {
			s.dropped[drop.Forbidden]++
		}
		return drop.None
	}
	if c.waitingBytes() > maxOutBytes || !c.send(cargo{receipt: receipt}, packet.Message{Topic: packet.Topic(e.Subject), Payload: e.Body, QoS: p.qos}) {
		return drop.Shed
	}
	return drop.None
}

// send is not ok if too many deliveries await their acknowledgement.
func (c *Conn) send(what cargo, m packet.Message) (ok bool) {
	var id uint16
	if m.QoS > 0 {
		f, again := c.session.flights.board(what, m.QoS)
		if f == nil {
			return false
		}
		if id, m.QoS, m.Dup, f.awaits = f.id, f.qos, again, packet.PubAck; f.qos == 2 {
			f.awaits = packet.PubRec
		}
	}
	mustSave := m.QoS == 2 && c.session.persistent
	if !mustSave && len(c.deliveries.gates) == 0 && !c.deliveries.closed {
		c.write(packet.AppendPublish(c.out, id, m))
		return true
	}
	g := c.deliveries.add(c, len(m.Topic)+len(m.Payload))
	if g.packet = packet.AppendPublish(nil, id, m); mustSave {
		c.session.save(g.hold())
	}
	g.release(nil)
	return true
}

func (c *Conn) sendRelease(f *flight) {
	f.received, f.awaits = true, packet.PubComp
	g := c.deliveries.add(c, 0)
	g.packet = packet.AppendAck(nil, packet.PubRel, f.id)
	c.session.save(g.release)
}

// progress takes the client's answer to a delivery.
func (c *Conn) progress(answer packet.Type, id uint16) {
	ses := c.session
	f := ses.flights.byID[id]
	switch {
	case f == nil && answer == packet.PubRec: // it must still be told to let go of the id
		c.answers.send(c, packet.AppendAck(nil, packet.PubRel, id))
		return
	case f == nil || f.awaits != answer:
		return
	case answer == packet.PubRec:
		c.sendRelease(f)
		return
	}
	f.awaits = 0
	l := landing{receipt: f.receipt}
	if f.receipt != "" && f.qos == 2 && ses.persistent {
		l.session, l.flight = ses, f
	} else {
		ses.forget(f)
	}
	if f.receipt != "" {
		c.server.landed = append(c.server.landed, l)
	} else {
		c.replay.out--
	}
	c.pump()
}

func (ses *session) forget(f *flight) {
	if ses.flights.byID[f.id] == f {
		if delete(ses.flights.byID, f.id); f.qos == 2 {
			ses.save(nil)
		}
	}
}

// landing is an event that a client has dealt with. A flight stays until the store has let go of it.
type landing struct {
	receipt string
	session *session
	flight  *flight
}

func (s *Server) acknowledge() {
	landed := s.landed
	s.landed = nil
	for batch := range slices.Chunk(landed, maxFlights) {
		receipts := make([]string, len(batch))
		for i, l := range batch {
			receipts[i] = l.receipt
		}
		_ = s.mesh.Acknowledge(s.host.Now(), receipts, nil, func(err error) { // the receipts are its own
			for _, l := range batch {
				if err == nil && l.flight != nil && l.flight.awaits == 0 {
					l.session.forget(l.flight)
				}
			}
		})
	}
}
