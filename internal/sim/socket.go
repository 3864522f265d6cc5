package sim

import (
	"errors"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/mesh"
)

const (
	// framingBytes is what the leaf protocol adds to a message, as link.Counts has it.
	framingBytes = 14
	// segmentBytes and headerBytes are those of TCP over IPv4 and Ethernet, with timestamps.
	segmentBytes = 1448
	headerBytes  = 52
	// A lost packet is sent again after a round trip and minRetry, and then at
	// twice that each time, as on Linux. With fastRetry others behind it, a round trip is enough.
	minRetry  = 200 * time.Millisecond
	maxRetry  = 2 * time.Minute
	fastRetry = 3
	// socketBytes bounds what a connection holds on its way.
	socketBytes = 16 << 20
	// trickleEvery is how often a real node tells its core that part of a message has come.
	trickleEvery = 200 * time.Millisecond
)

var errHungUp = errors.New("the other end hung up")

type packetKind uint8

const (
	whole   packetKind = iota // the last byte of a message
	trickle                   // an earlier part of one
	hangUp
)

type packet struct {
	at    time.Duration
	bytes int32
	kind  packetKind
	tries uint8
}

// socket is one end of a TCP connection, with what it has sent that has yet to arrive.
type socket struct {
	cable *cable
	node  *node
	peer  *socket
	// conn is nil once the socket is closed.
	conn *mesh.Conn
	// linked is set if it ever became a link.
	linked bool
	// hungUp is set once the peer is being told of the end.
	hungUp bool
	woken  bool
	// onClose may be nil.
	onClose func()

	packets fifo[packet]
	data    fifo[byte]
	// inPieces is set between the frames of one QMEvent, while hops are counted.
	inPieces bool

	again, arrival alarm
}

func newSocket(c *cable, n *node) *socket {
	s := &socket{cable: c, node: n}
	s.again.ring, s.arrival.ring = s.wake, s.arrive
	s.conn = n.core.Connect(n.enter(), c.other(n).name, nil)
	n.sockets[s.conn] = s
	s.wake()
	return s
}

func (s *socket) wake() {
	if m := s.cable.world; !s.woken {
		s.woken, m.woken = true, append(m.woken, s)
	}
}

// pump sends all that the core has for the connection.
func (s *socket) pump() {
	s.woken = false
	for n := s.node; s.conn != nil && s.data.len() < socketBytes; {
		before := len(s.data.all)
		out, again, err := n.core.Next(n.enter(), s.conn, s.data.all)
		switch s.data.all = out; {
		case err != nil:
			s.close()
			s.hangUp()
		case len(out) > before:
			s.send(len(out) - before)
		default:
			n.world.set(&s.again, n.local(again))
			return
		}
	}
}

func (s *socket) send(bytes int) {
	c, m, side := s.cable, s.cable.world, s.cable.side(s.node)
	m.messages++
	s.node.done.carry(bytes)
	c.sent[side].messages++
	c.sent[side].bytes += uint64(bytes + framingBytes)
	began := max(c.freeAt[side], m.now)
	c.freeAt[side] = began + c.sendTime(bytes+framingBytes)
	every := max(trickleEvery, c.sendTime(segmentBytes))
	for at := began + every; at < c.freeAt[side]; at += every {
		s.push(packet{at: at + c.delay, kind: trickle})
	}
	s.push(packet{at: c.freeAt[side] + c.delay, bytes: int32(bytes)})
}

func (s *socket) push(p packet) {
	if s.packets.all = append(s.packets.all, p); s.packets.len() == 1 {
		s.cable.world.set(&s.arrival, p.at)
	}
}

func (s *socket) hangUp() {
	if !s.hungUp && s.peer.conn != nil {
		s.hungUp = true
		s.push(packet{at: s.cable.world.now + s.cable.delay, kind: hangUp})
	}
}

// arrive has the first packet reach the peer, or be lost on the way and hold up the rest.
func (s *socket) arrive() {
	c, m := s.cable, s.cable.world
	p := &s.packets.rest()[0]
	if silent := c.silent(); silent || c.loses(int(p.bytes)) {
		wait := min((minRetry+2*c.delay)<<min(p.tries, 10), maxRetry)
		if !silent && p.tries == 0 && s.packets.len() > fastRetry {
			wait = 2 * c.delay
		}
		p.at, p.tries = p.at+wait, min(p.tries+1, 100)
		m.set(&s.arrival, p.at)
		return
	}
	if s.data.len() >= socketBytes {
		s.wake()
	}
	kind, bytes := p.kind, int(p.bytes)
	if s.packets.drop(1); s.packets.len() > 0 {
		m.set(&s.arrival, s.packets.rest()[0].at)
	}
	if kind == hangUp {
		s.peer.disconnect()
		return
	}
	message := s.data.rest()[:bytes]
	if m.hops.counting && kind == whole {
		m.hops.read(message, &s.inPieces)
	}
	s.peer.receive(kind, message)
	s.data.drop(bytes)
}

func (s *socket) receive(kind packetKind, message []byte) {
	switch n := s.node; {
	case s.conn == nil:
		s.hangUp() // a host answers for a connection that it does not know
	case kind == trickle:
		n.core.Trickling(n.enter(), s.conn)
	default:
		n.done.carry(len(message))
		n.core.Receive(n.enter(), s.conn, message)
		s.linked = s.linked || s.conn.Linked()
	}
}

// disconnect tells the core that the connection broke.
func (s *socket) disconnect() {
	if n := s.node; s.conn != nil {
		_ = n.core.Disconnect(n.enter(), s.conn, errHungUp) // a simulated node keeps no log of reasons
		s.close()
	}
}

// abandon forgets the connection and all that it had sent, as a host that loses power does.
func (s *socket) abandon() {
	s.onClose, s.hungUp = nil, false
	s.forgetSent()
	s.close()
}

func (s *socket) close() {
	if s.conn == nil {
		return
	}
	c := s.cable
	delete(s.node.sockets, s.conn)
	s.conn = nil
	c.world.stop(&s.again)
	if s.peer.conn == nil {
		s.forgetSent()
		s.peer.forgetSent()
		c.sockets = slices.DeleteFunc(c.sockets, func(other *socket) bool { return other == s || other == s.peer })
	}
	if s.onClose != nil {
		s.onClose()
	}
}

func (s *socket) forgetSent() {
	s.cable.world.stop(&s.arrival)
	s.packets, s.data = fifo[packet]{}, fifo[byte]{}
}
