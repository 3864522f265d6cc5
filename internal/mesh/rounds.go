package mesh

import (
	"slices"
	"time"
)

// fewLinks are all looked at on every tick.
const fewLinks = 4

// rounds keeps the cost of an idle link from being paid on every tick. While nothing is amiss and
// the map stands still, a node with many looks at those in use, and at the rest at one a tick.
type rounds struct {
	// lively have carried something since they were last found idle.
	lively []*Conn
	// amiss is set while a connection is no link, or a link does not work.
	amiss   bool
	roundAt time.Duration
}

func (n *Node) stir(c *Conn) {
	if !c.lively {
		c.lively, n.lively = true, append(n.lively, c)
	}
}

func (n *Node) watchLinks() (all bool) {
	if all = n.amiss || n.now >= n.roundAt || len(n.neighbours) <= fewLinks || n.mapChanged || n.horizonStale || n.now < n.refreshAt; all {
		n.makeRound()
	}
	for i := 0; i < len(n.lively) && !all; i++ {
		if c := n.lively[i]; c.peer != nil {
			n.watchPeer(c.peer)
			n.watchConn(c)
		}
	}
	n.lively = slices.DeleteFunc(n.lively, func(c *Conn) bool {
		c.lively = c.peer != nil && (c.link.Window().InFlight()+c.link.Backlog()+c.overlayBytes+c.peer.queue.Len() > 0 || c.digest != nil)
		return !c.lively
	})
	return all
}

func (n *Node) makeRound() {
	n.roundAt = n.now + min(time.Duration(len(n.neighbours))*TickEvery, rollEvery)
	for _, c := range slices.Clone(n.conns) {
		n.watchConn(c)
	}
	for _, p := range n.neighbours {
		n.shareLink(p)
		n.watchPeer(p)
	}
	n.watchDelays()
	n.amiss = slices.ContainsFunc(n.conns, func(c *Conn) bool { return c.state != linked }) ||
		slices.ContainsFunc(n.neighbours, func(p *peer) bool { return p.state == down || p.state == suspect })
}
