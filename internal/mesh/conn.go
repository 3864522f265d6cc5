package mesh

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/link"
	"github.com/weir-mesh/weir/internal/wire"
)

const (
	// DefaultProbe is how seldom an idle link is probed. That is how long a silent one may go unnoticed.
	DefaultProbe = link.ProbeEvery
	// MinProbe is the least that may be set.
	MinProbe = time.Second
	// MaxProbe is the most.
	MaxProbe = 10 * time.Minute
	// A connection is closed when a probe has been overdue for the longer of these.
	deadAfter      = 15 * time.Second
	deadRoundTrips = 8
	// handshakeLimit ends a handshake that trickles on.
	handshakeLimit = 5 * time.Minute
	// farewellLimit is how long a Close may wait for the window.
	farewellLimit = time.Second
	// maxBacklogBytes bounds the QMEvents that wait for one link. Past it the
	// link is closed, and the digests of the next one make up for them.
	maxBacklogBytes = 4 * link.MaxQMEventBytes
)

// Errors with which a connection ends when nothing is wrong.
var (
	ErrLeaving   = errors.New("the node is shutting down")
	ErrRedundant = errors.New("the two nodes have a working link already")
)

type connState uint8

const (
	greeting   connState = iota // waiting for Hello
	waiting                     // for the peer's Accept
	contending                  // for the present link to that name to answer or fall silent
	linked
	closing // sending Close
	closed
)

// Conn is a connection to another node, from its first byte on.
type Conn struct {
	address string
	link    *link.Link
	state   connState
	// since is when it opened, began to contend, or began to close.
	since         time.Duration
	woken, lively bool
	err           error

	// secured is nil unless this node has credentials.
	secured *Secured

	hello  *wire.Hello
	digest *wire.Digest // the peer's latest, until it is answered
	peer   *peer        // while linked
	feed
	jam
	asides asides
}

// Peer is the name that the other end gave, if it has.
func (c *Conn) Peer() string { return c.hello.GetName() }

// Linked reports whether the connection is the link to its peer.
func (c *Conn) Linked() bool { return c.state == linked }

// Connect starts the protocol on a new connection, which is secured if this node has credentials.
func (n *Node) Connect(now time.Duration, address string, secured *Secured) *Conn {
	n.now = now
	c := &Conn{address: address, since: now, secured: secured}
	c.link = link.New(now, link.Options{
		Source:   strconv.FormatUint(uint64(n.config.Rand.Uint32()), 36),
		Compress: n.config.Compress,
		Events:   n.config.Events,
		Sent:     func(sent event.Copy, began time.Duration) { n.forwarded(sent, c.Peer(), began) },
		Stale:    func(qm []byte) bool { return c.state == linked && n.hasInterest(qm) },
	})
	n.conns, n.amiss = append(n.conns, c), true
	n.send(c, &wire.QMEvent{Kind: &wire.QMEvent_Hello{Hello: &wire.Hello{
		Protocol: wire.Protocol, OldestProtocol: wire.OldestProtocol, Name: n.name(), Instance: n.self.life.Instance,
		Horizon: new(uint32(n.config.Horizon)), ProbeMs: uint64(n.config.Probe.Milliseconds()),
	}}})
	if n.retiring {
		n.hangUp(c, wire.Close_CAUSE_LEAVING, ErrLeaving)
	}
	return c
}

// Next appends to dst the message to send on a connection. With none to send
// it says when to call again, unless Wake comes first. An error says why the
// driver must now close the connection.
func (n *Node) Next(now time.Duration, c *Conn, dst []byte) (out []byte, again time.Duration, err error) {
	n.now = now
	if c.state == closing && c.link.Backlog() == 0 {
		n.end(c, c.err)
	}
	if c.state == closed {
		return dst, event.Never, c.err
	}
	n.releaseOverlay(c)
	asideAt := n.releaseAside(c)
	out, again = c.link.Next(now, dst)
	if c.woken = len(out) > len(dst); c.woken {
		n.stir(c)
	}
	return out, min(again, asideAt), nil
}

// Receive takes a message from a connection, and keeps no part of it. It returns
// how many events that brought.
func (n *Node) Receive(now time.Duration, c *Conn, message []byte) (events int) {
	n.now = now
	if c.state == closed {
		return 0
	}
	err := c.link.Receive(now, message, &n.inbox)
	n.wake(c)
	if c.state == closing {
		return 0
	}
	if err == nil && n.inbox.QMEvent != nil {
		err = n.receiveQM(c, n.inbox.QMEvent)
	}
	for _, arrived := range n.inbox.Events {
		n.arrive(arrived)
	}
	if err != nil {
		n.hangUp(c, wire.Close_CAUSE_ERROR, err)
	}
	n.flushPost()
	return len(n.inbox.Events)
}

// Trickling reports that part of a message has come on a connection, a while after the one before.
func (n *Node) Trickling(now time.Duration, c *Conn) {
	n.now = now
	c.link.Trickling(now)
	n.wake(c)
}

// Disconnect reports that a connection broke. It returns the first reason
// that the connection had to end, which may be an earlier one.
func (n *Node) Disconnect(now time.Duration, c *Conn, cause error) error {
	n.now = now
	n.end(c, cause)
	n.flushPost()
	return c.err
}

func (n *Node) receiveQM(c *Conn, qm *wire.QMEvent) error {
	switch kind := qm.Kind.(type) {
	case *wire.QMEvent_Close:
		n.receiveClose(c, kind.Close)
		return nil
	case *wire.QMEvent_Hello:
		return n.receiveHello(c, kind.Hello)
	case *wire.QMEvent_Accept:
		return n.receiveAccept(c, kind.Accept)
	case *wire.QMEvent_Renewal:
		return n.receiveRenewal(c, kind.Renewal)
	}
	if c.state != linked {
		return errors.New("a QMEvent came before the handshake was over")
	}
	switch kind := qm.Kind.(type) {
	case *wire.QMEvent_Digest:
		c.digest = kind.Digest
		n.answerWhenFree(c)
	case *wire.QMEvent_Record:
		return n.receiveRecord(c, kind.Record, qm.Fed)
	case *wire.QMEvent_Feed:
		return n.receiveFeed(c, kind.Feed)
	case *wire.QMEvent_Doubt:
		n.receiveDoubt(c, kind.Doubt)
	case *wire.QMEvent_Seek:
		n.receiveSeek(kind.Seek)
	case *wire.QMEvent_Overlay:
		return n.overlay.Receive(n.now, c.Peer(), kind.Overlay)
	case *wire.QMEvent_Interest:
		return n.receiveInterest(c, kind.Interest)
	case *wire.QMEvent_Wave:
		return n.receiveWave(c, kind.Wave)
	case *wire.QMEvent_Routed:
		n.receiveRouted(kind.Routed)
	case *wire.QMEvent_Revocations:
		return n.receiveRevocations(c, kind.Revocations.List)
	}
	return nil
}

func (n *Node) receiveClose(c *Conn, m *wire.Close) {
	switch m.Cause {
	case wire.Close_CAUSE_REDUNDANT:
		n.end(c, ErrRedundant)
	case wire.Close_CAUSE_LEAVING:
		n.end(c, ErrLeaving)
	default:
		n.end(c, fmt.Errorf("the other end hung up, saying: %.400s", m.Text))
	}
}

func (n *Node) send(c *Conn, qm *wire.QMEvent) {
	n.sendBytes(c, wire.Bytes(qm), n.usageOf(qm))
}

func (n *Node) sendBytes(c *Conn, qm []byte, usage *api.Usage) {
	countSent(usage, qm)
	c.link.Send(qm)
	n.wake(c)
}

// flood sends a QMEvent on every link but the one that it came by.
func (n *Node) flood(except *Conn, qm *wire.QMEvent) {
	serialized := wire.Bytes(qm)
	for _, p := range n.neighbours {
		if p.conn != nil && p.conn != except {
			n.sendBytes(p.conn, serialized, n.usageOf(qm))
		}
	}
}

func (n *Node) wake(c *Conn) {
	if n.stir(c); !c.woken {
		c.woken = true
		n.driver.Wake(c)
	}
}

// hangUp tells the peer why the connection ends, if it can.
func (n *Node) hangUp(c *Conn, cause wire.Close_Cause, err error) {
	if c.state >= closing {
		return
	}
	c.state, c.since, c.err, n.amiss = closing, n.now, err, true
	n.unlink(c)
	c.link.SendLast(&wire.QMEvent{Kind: &wire.QMEvent_Close{Close: &wire.Close{Cause: cause, Text: err.Error()}}})
	n.wake(c)
}

func (n *Node) end(c *Conn, err error) {
	if c.state == closed {
		return
	}
	if c.state = closed; c.err == nil {
		c.err = err
	}
	n.unlink(c)
	n.conns = slices.DeleteFunc(n.conns, func(other *Conn) bool { return other == c })
	n.driver.Ended(c)
}

// CheckProbe says what is wrong with a Config's Probe that is given.
func CheckProbe(every time.Duration) error {
	if every < MinProbe || every > MaxProbe {
		return fmt.Errorf("probe is %v; give a duration from 1s to 10m, such as 60s for a metered link", every)
	}
	return nil
}

// probeOf is what the two ends of a connection agree on. An elder has no say, and keeps to the default.
func (n *Node) probeOf(c *Conn) time.Duration {
	if c.state < linked || c.elder() {
		return DefaultProbe
	}
	theirs := time.Duration(min(c.hello.ProbeMs, uint64(MaxProbe.Milliseconds()))) * time.Millisecond
	if theirs == DefaultProbe || n.config.Probe == DefaultProbe { // what was set wins over what was not
		return max(theirs+n.config.Probe-DefaultProbe, MinProbe)
	}
	return max(theirs, n.config.Probe)
}

func (n *Node) watchConn(c *Conn) {
	dead := n.probeOf(c) + max(deadAfter, deadRoundTrips*c.link.Window().RoundTrip())
	switch {
	case c.state == closing && n.now-c.since > farewellLimit:
		n.end(c, c.err)
	case n.now-c.link.HeardAt() > dead:
		n.end(c, fmt.Errorf("nothing came for %v", dead.Round(time.Second)))
	case c.state < linked && n.now-c.since > handshakeLimit:
		n.end(c, fmt.Errorf("the handshake took more than %v", handshakeLimit))
	case c.link.Backlog()+c.overlayBytes > maxBacklogBytes:
		n.hangUp(c, wire.Close_CAUSE_ERROR, errors.New("subscriptions change faster than the link can carry the news"))
	case c.state == contending:
		n.judge(c)
	case c.state == linked:
		n.answerWhenFree(c)
	}
}
