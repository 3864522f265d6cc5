package mesh

import (
	"errors"
	"fmt"
	"strings"

	"github.com/weir-mesh/weir/internal/identity"
	"github.com/weir-mesh/weir/internal/wire"
)

// Two nodes may have several connections: each dialled the other, or one came
// back while its old connection is half open. So that both keep the same one,
// the node with the lesser name decides. It keeps a link for as long as that
// answers a probe.

// ErrNameTaken is wrapped by the errors for two nodes with one name.
var ErrNameTaken = errors.New("two nodes claim one name")

func nameTaken(name, detail string) error {
	return fmt.Errorf("%w, %q: %s; give each node its own --name, and its own --store", ErrNameTaken, name, detail)
}

func (n *Node) decides(c *Conn) bool { return n.name() < c.Peer() }

func (n *Node) receiveHello(c *Conn, h *wire.Hello) error {
	if c.state != greeting {
		return errors.New("a second Hello came")
	}
	if err := identity.CheckName(h.Name); err != nil {
		return err
	}
	switch {
	case n.config.Creds != nil && (c.secured == nil || c.secured.Peer.Name != h.Name):
		return fmt.Errorf("it calls itself %q, which is not the name in its certificate", h.Name)
	case h.Protocol < wire.OldestProtocol || h.OldestProtocol > wire.Protocol:
		return fmt.Errorf("node %q speaks link protocol %d to %d, and node %q %d to %d; upgrade the older one",
			h.Name, h.OldestProtocol, h.Protocol, n.name(), wire.OldestProtocol, wire.Protocol)
	case h.Instance == n.self.life.Instance:
		return errors.New("this node has dialled itself; remove its own address from --peer")
	case h.Name == n.name():
		return nameTaken(h.Name, "both ends of this link have it")
	case n.now < n.clash.asideUntil:
		return n.clash.err
	}
	c.hello, c.state = h, waiting
	if n.decides(c) {
		return nil
	}
	if present := n.linkTo(h.Name); present != nil && present.hello.Instance != h.Instance {
		n.contend(c, present)
	} else {
		n.proceed(c)
	}
	return nil
}

func (n *Node) receiveAccept(c *Conn, a *wire.Accept) error {
	if c.state != waiting {
		return errors.New("an Accept came out of turn")
	}
	c.digest = a.Digest
	switch present := n.linkTo(c.Peer()); {
	case !n.decides(c):
		n.adopt(c)
	case present != nil:
		n.contend(c, present)
	default:
		n.proceed(c)
	}
	return nil
}

// linkTo is the working link to a node, or nil.
func (n *Node) linkTo(name string) *Conn {
	if p := n.peers[name]; p != nil && p.state == up {
		return p.conn
	}
	return nil
}

func (n *Node) contend(c, present *Conn) {
	c.state, c.since = contending, n.now
	present.link.Probe(n.now)
	n.wake(present)
}

func (n *Node) judge(c *Conn) {
	switch present := n.linkTo(c.Peer()); {
	case present == nil:
		n.proceed(c)
	case present.link.Confirmed() < c.since:
		present.link.Probe(n.now) // the first may have found a frame in flight
		n.wake(present)
	case present.hello.Instance == c.hello.Instance:
		n.hangUp(c, wire.Close_CAUSE_REDUNDANT, ErrRedundant)
	default:
		detail := fmt.Sprintf("node %q is linked to one at %s, and refuses the one at %s", n.name(), host(present.address), host(c.address))
		n.hangUp(c, wire.Close_CAUSE_ERROR, nameTaken(c.Peer(), detail))
	}
}

// host leaves out the port, which changes with every try.
func host(address string) string {
	if colon := strings.LastIndexByte(address, ':'); colon > 0 {
		return address[:colon]
	}
	return address
}

// proceed sends our Accept.
func (n *Node) proceed(c *Conn) {
	c.state = waiting
	n.send(c, &wire.QMEvent{Kind: &wire.QMEvent_Accept{Accept: &wire.Accept{Digest: n.digest()}}})
	if n.decides(c) {
		n.adopt(c)
	}
}

// adopt makes a connection the link to its peer.
func (n *Node) adopt(c *Conn) {
	p := n.peerNamed(c.Peer())
	if p.conn != nil {
		n.hangUp(p.conn, wire.Close_CAUSE_REDUNDANT, errors.New("a new connection took its place"))
	}
	c.state, c.peer = linked, p
	c.link.Attach(p.name, p.queue, &p.counts)
	p.address, p.delay, p.trial = c.address, c.link.Window().LeastRoundTrip()/2, trial{}
	// The record that the peer gets first must list this link, or it would find us, lose us and find us again.
	n.setState(p, up, nil)
	c.link.SetProbeEvery(n.probeOf(c))
	n.beginFeed(c)
	n.answerDigest(c, c.digest)
	p.conn, c.digest = c, nil
	n.shareLink(p)
}
