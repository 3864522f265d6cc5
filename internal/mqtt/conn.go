package mqtt

import (
	"errors"
	"fmt"

	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/mqtt/packet"
)

const (
	maxClientIDBytes = 256
	// A client is read no further while so many of its packets, or so much data, await their answers.
	maxUnanswered, maxUnansweredBytes = 1024, 4 << 20
	// maxOutBytes bounds what waits to be written to a client. Half of it is kept for urgent events.
	maxOutBytes    = 16 << 20
	urgentPriority = 7
)

// Conn is one client's connection.
type Conn struct {
	server *Server
	user   User
	// wake asks for Next to be called, and for Congested to be asked again.
	wake func()
	key  clientKey
	// session is nil before the client is accepted, and after End.
	session *session
	will    *will

	out []byte
	// answers keeps the order of the client's packets, and deliveries that of ours.
	answers, deliveries line
	// subscribing counts the SUBSCRIBEs that wait for the mesh.
	subscribing int
	replay      replay
	// stalled holds the topics on which a message is refused, and so never acknowledged.
	stalled map[string]drop.Reason
	// closing is set once nothing more is taken from the client.
	closing bool
}

// Connect answers a CONNECT. The user is nil if its login has failed. With a fault, the packet could not be read.
func (s *Server) Connect(hello packet.Hello, fault error, user User, address string, wake func()) *Conn {
	c := &Conn{server: s, user: user, wake: wake, key: clientKey{id: hello.ClientID}}
	if user != nil {
		c.key.user = user.Name()
	}
	code, err := packet.BadVersion, fault
	switch {
	case fault == nil:
		code, err = c.admit(hello)
	case hello.Level == 5:
		code = packet.BadVersion5
	}
	if err == nil {
		c.accept(hello)
		return c
	}
	if c.closing = true; fault == nil || errors.Is(fault, packet.ErrVersion) {
		c.write(packet.AppendConnAck(c.out, code, false))
	}
	if c.key.id == "" {
		c.key.id = address
	}
	s.Refused("MQTT client refused", c.key.user, c.key.id, err)
	return c
}

func (c *Conn) admit(hello packet.Hello) (packet.Code, error) {
	switch s := c.server; {
	case c.user == nil:
		return packet.BadLogin, errors.New("its login failed; give the name and password of one of the node's users, a user's token as the password, or a user's certificate and no password")
	case s.stopped:
		return packet.Unavailable, errors.New("the node is shutting down")
	case len(hello.ClientID) > maxClientIDBytes:
		return packet.BadClientID, fmt.Errorf("its client id has %d bytes; shorten it to %d", len(hello.ClientID), maxClientIDBytes)
	case hello.ClientID == "" && !hello.Clean:
		return packet.BadClientID, errors.New("it asks for a persistent session, and has no client id; give it one")
	case s.sessions[c.key] == nil && len(s.sessions) >= s.config.MaxSessions:
		return packet.Unavailable, fmt.Errorf("the node has %d MQTT sessions, persistent ones with no client included; raise limits.connections", len(s.sessions))
	case hello.Will == nil:
		return packet.Accepted, nil
	}
	name, err := packet.Subject(hello.Will.Topic)
	if err == nil {
		err = c.user.CheckPublish(name)
	}
	if err != nil {
		return packet.NotAuthorized, fmt.Errorf("its will could not be published: %w", err)
	}
	return packet.Accepted, nil
}

func (c *Conn) accept(hello packet.Hello) {
	s := c.server
	if c.key.id == "" {
		c.key.id = fmt.Sprintf("auto-%016x", s.config.Rand.Uint64())
	}
	s.publishOrphans(c.key)
	if old := s.sessions[c.key]; old != nil && old.conn != nil {
		old.conn.End(errors.New("another connection has come with the same client id; if that is another device, give each its own"))
	}
	connAck, first := c.answers.add(c, 0), c.deliveries.add(c, 0)
	// A disk that fails keeps no client out: it may be the one to empty it.
	saved := func() func(error) {
		release := connAck.hold()
		return func(error) { release(nil) }
	}
	ses := s.sessions[c.key]
	if ses != nil && (hello.Clean || ses.lapsed()) {
		ses.end(saved())
		ses = nil
	}
	connAck.packet = packet.AppendConnAck(nil, packet.Accepted, ses != nil && hello.Level > 3)
	connAck.then = func() { first.release(nil) }
	if ses == nil {
		ses = s.newSession(c.key, !hello.Clean)
		ses.save(saved())
	}
	if hello.Will != nil {
		c.will = s.keepWill(c.key, *hello.Will, saved())
	}
	c.session = ses
	if err := ses.resume(c); err != nil {
		connAck.packet = packet.AppendConnAck(nil, packet.Unavailable, false)
		c.End(err)
	}
	connAck.release(nil)
}

// Handle takes a packet from the client. It keeps no part of it.
func (c *Conn) Handle(p *packet.Packet) {
	if c.closing {
		return
	}
	switch p.Type {
	case packet.Publish:
		c.publish(p.ID, p.Message)
	case packet.PubRel:
		c.release(p.ID)
	case packet.PubAck, packet.PubRec, packet.PubComp:
		c.progress(p.Type, p.ID)
	case packet.Subscribe:
		c.subscribe(p.ID, p.Filters)
	case packet.Unsubscribe:
		c.unsubscribe(p.ID, p.Filters)
	case packet.PingReq:
		c.answers.send(c, packet.AppendPingResp(nil))
	case packet.Disconnect:
		if c.will != nil {
			c.will.forget()
			c.will = nil
		}
		c.End(nil)
	}
}

// End lets go of the session, and publishes the will. The answers that are due
// are still sent. With a reason, it is the node that hangs up.
func (c *Conn) End(why error) {
	s, ses := c.server, c.session
	if ses == nil {
		return
	}
	if errors.Is(why, packet.ErrTooLarge) {
		s.dropped[drop.Oversized]++
	}
	if why != nil {
		s.Refused("MQTT client disconnected", c.key.user, c.key.id, why)
	}
	s.acknowledge()
	delete(s.hangUpAt, c)
	c.closing, c.session, c.replay = true, nil, replay{}
	c.deliveries.close()
	ses.suspend()
	if c.will != nil {
		c.will.publish()
	}
	c.wake()
}

// fail is End for when the mesh may be in the middle of a call.
func (c *Conn) fail(why error) {
	c.closing = true
	c.server.later(func() { c.End(why) })
}

// Closing reports whether the client need be read no further.
func (c *Conn) Closing() bool { return c.closing }

// Congested reports whether the client should be read no further for now.
func (c *Conn) Congested() bool {
	return !c.closing && (len(c.answers.gates)+c.subscribing >= maxUnanswered || c.answers.bytes >= maxUnansweredBytes || len(c.out) > 2*maxOutBytes)
}

// Next returns what to write, and goes on with spare as its buffer. With last, the connection is then to be closed.
func (c *Conn) Next(spare []byte) (out []byte, last bool) {
	if c.Congested() {
		c.wake()
	}
	out, c.out = c.out, spare[:0]
	c.pump()
	return out, c.closing && c.session == nil && len(c.answers.gates) == 0
}

// write takes out with something appended.
func (c *Conn) write(out []byte) {
	if len(c.out) == 0 {
		c.wake()
	}
	c.out = out
}

func (c *Conn) waitingBytes() int { return len(c.out) + c.deliveries.bytes }
