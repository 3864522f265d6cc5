package mesh

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/link"
	"github.com/weir-mesh/weir/internal/sched"
	"github.com/weir-mesh/weir/placement"
)

const (
	// holdFor is how long events wait for a closed link, if they have no other way.
	holdFor = 10 * time.Second
	// A lost neighbour stays in the status for rememberPeers, if there are at most maxPeers.
	rememberPeers = 24 * time.Hour
	maxPeers      = 1024
	// redialAfter is how long a link may be silent before a new connection is tried beside it.
	redialAfter = 2 * time.Second
)

type peerState uint8

const (
	gone    peerState = iota
	down              // closed less than holdFor ago
	suspect           // open, but silent
	up
)

// peer is a neighbour. Its queue outlives its connections.
type peer struct {
	name, address string
	conn          *Conn // nil unless suspect or up
	state         peerState
	since         time.Duration
	queue         *sched.Queue
	counts        link.Counts
	// delay and bytesPerSecond are what our record says of the link.
	delay          time.Duration
	bytesPerSecond int64
	delays         delays
	trial          trial
	// shared is what the overlay has been told of it.
	shared placement.Link
}

// A link lags with more than laggingBytes waiting. Many more small events would not stay in the processor's cache.
const laggingBytes = 256 << 10

// Lagging reports whether events pile up for a link that is so fast that only
// the processor can be holding it back.
func (n *Node) Lagging() bool {
	return slices.ContainsFunc(n.neighbours, func(p *peer) bool { return p.state == up && p.queue.Bytes() > laggingBytes && p.isLocal() })
}

// isLocal needs a connection. One whose rate is unknown counts as fast enough.
func (p *peer) isLocal() bool {
	w := p.conn.link.Window()
	return w.LeastRoundTrip() < link.LocalRoundTrip && (w.Measured() == 0 || w.Measured() >= link.LocalRate)
}

// busy reports whether events wait for the link, or for their acknowledgement.
func (p *peer) busy() bool { return p.queue.Len() > 0 || p.conn != nil && !p.conn.link.Settled() }

// NoticeKind is what happened. It is part of the subject that a Notice is published on.
type NoticeKind string

// The kinds of Notice.
const (
	LinkUp        NoticeKind = "LINK.UP"
	LinkLost      NoticeKind = "LINK.LOST"
	NodeUp        NoticeKind = "NODE.UP"
	NodeLost      NoticeKind = "NODE.LOST"
	PeriodMissed  NoticeKind = "PERIOD.MISSED"
	StoreFull     NoticeKind = "STORE.FULL"
	StoreDamaged  NoticeKind = "STORE.DAMAGED"
	SubExpired    NoticeKind = "SUB.EXPIRED"
	CredsExpiring NoticeKind = "CREDS.EXPIRING"
)

// Notice tells of a link to, or the reach of, another node, or of a publisher on this one or its store.
type Notice struct {
	Kind            NoticeKind
	Peer            string
	Source, Subject string
	// Name is that of a durable subscription.
	Name   string
	Reason string
}

// Wants reports whether it is worth dialling the node of that name.
func (n *Node) Wants(now time.Duration, name string) bool {
	p := n.peers[name]
	return !n.retiring && now >= n.clash.asideUntil && (p == nil || p.state < suspect || p.state == suspect && now-p.since > redialAfter)
}

func (n *Node) peerNamed(name string) *peer {
	if p := n.peers[name]; p != nil {
		return p
	}
	p := &peer{name: name}
	p.queue = sched.New(n.config.QueueBytes, func(c event.Copy, why drop.Reason) {
		n.dropped(c, name, why, "")
		n.config.Events.Done(c.Event)
	})
	n.peers[name] = p
	i, _ := slices.BinarySearchFunc(n.neighbours, name, func(p *peer, name string) int { return strings.Compare(p.name, name) })
	n.neighbours = slices.Insert(n.neighbours, i, p)
	return p
}

func (n *Node) setState(p *peer, state peerState, cause error) {
	was := p.state
	p.state, p.since, n.amiss = state, n.now, true
	if (was == up) != (state == up) || (was == gone) != (state == gone) {
		n.publishRecord()
	}
	if m := n.members[p.name]; m != nil {
		if n.chart(m); state == gone && was != gone {
			n.check(m)
		}
	}
	n.shareLink(p)
	switch {
	case state == up && was != up:
		n.notify(Notice{Kind: LinkUp, Peer: p.name})
	case state != up && was == up:
		n.notify(Notice{Kind: LinkLost, Peer: p.name, Reason: cause.Error()})
		n.excuseFromWaves(p)
	}
}

// unlink takes a connection from its peer. What it did not get through goes
// back to the head of the queue; the receiver drops what it has seen.
func (n *Node) unlink(c *Conn) {
	p := c.peer
	if p == nil {
		return
	}
	c.peer, p.conn = nil, nil
	if !errors.Is(c.err, ErrLeaving) || n.leaving {
		n.setState(p, down, c.err)
	} else {
		n.setState(p, gone, fmt.Errorf("node %q shut down", p.name))
	}
	if unconfirmed := c.link.Recall(everything); !n.leaving {
		for _, waiting := range append(unconfirmed, p.queue.Extract(everything)...) {
			n.enqueue(p, waiting)
		}
	}
}

func (n *Node) watchPeer(p *peer) {
	p.queue.Expire(n.now)
	if p.conn != nil {
		p.conn.noteJam(n.now)
	}
	switch {
	case p.state == up && p.conn.link.Silent(n.now):
		n.setState(p, suspect, errors.New("it acknowledges nothing"))
	case p.state == suspect && p.conn.link.Confirmed() > p.since && !p.conn.link.Silent(n.now):
		n.setState(p, up, nil) // something sent since has got through
	case p.state == suspect:
		p.conn.link.Probe(n.now)
		n.wake(p.conn)
	case p.state == down && n.now-p.since > holdFor:
		n.setState(p, gone, nil)
	}
}

func (n *Node) forgetPeers() {
	n.neighbours = slices.DeleteFunc(n.neighbours, func(p *peer) bool {
		forget := p.state == gone && (n.now-p.since > rememberPeers || len(n.peers) > maxPeers)
		if forget {
			delete(n.peers, p.name)
		}
		return forget
	})
}
