package mesh

import (
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/placement"
)

func (n *Node) startOverlay() {
	n.overlay = placement.New(n.now, placement.Config{Name: n.name(), Rand: n.config.Rand, Send: func(peer string, message []byte) {
		if c := n.peers[peer].conn; c != nil {
			n.sendOverlay(c, message)
		}
	}, Busy: func(peer string) bool {
		c := n.peers[peer].conn
		return c != nil && (len(c.overlay) > 0 || c.link.Backlog() > 0)
	}})
}

// shareLink tells the overlay of any change to a link.
func (n *Node) shareLink(p *peer) {
	var l placement.Link
	if p.state == up && p.conn != nil && !p.conn.elder() && !n.retiring {
		l = placement.Link{Peer: p.name, Delay: p.overlayDelay(n.now), Costly: n.linkCost(p) > 0, Refresh: probesPerRenewal * n.probeOf(p.conn)}
	}
	switch was := p.shared; {
	case l == was:
	case l.Peer == "":
		p.shared = l
		n.overlay.DropLink(n.now, p.name)
	default:
		p.shared = l
		n.overlay.SetLink(n.now, l)
	}
}

func pointOf(position []int64) (p placement.Point, ok bool) {
	if len(position) != len(p) {
		return p, false
	}
	for i := range p {
		p[i] = time.Duration(min(max(position[i], -1<<50), 1<<50))
	}
	return p, true
}

// refreshPosition brings the position in our record up to date, for a node that may need it to find us again.
func (n *Node) refreshPosition() {
	listed, _ := pointOf(n.self.record.Position)
	if p, ok := n.overlay.Position(); ok && p != listed {
		n.publishRecord()
	}
}

// Site is not ok until the node has a position in the cost space.
func (n *Node) Site() (placement.Site, bool) {
	p, ok := n.overlay.Position()
	return placement.Site{Name: n.name(), Position: p}, ok
}

// Nearest finds the k nodes nearest a point, the nearest first.
func (n *Node) Nearest(now time.Duration, p placement.Point, k int, done func([]placement.Site, error)) {
	n.now = now
	n.overlay.Nearest(now, p, k, done)
}

// Quiet reports whether the node has nothing left to do for its map, the overlay and its queries, but to renew them.
func (n *Node) Quiet() bool {
	for _, q := range n.quests {
		if q.stage != resting || q.waits() {
			return false
		}
	}
	return (n.engine == nil || n.engine.Quiet()) && n.overlay.Settled() && !n.horizonStale && !n.cardLags() && len(n.own.changed) == 0 && len(n.own.riding) == 0 &&
		!slices.ContainsFunc(n.conns, func(c *Conn) bool { return c.state < linked || len(c.marks) > 0 || len(c.overlay) > 0 })
}

func (n *Node) overlayStatus(s placement.Status) *api.Overlay {
	p, ok := n.overlay.Position()
	if !ok {
		return nil
	}
	o := &api.Overlay{
		PositionMS: [3]float64{milliseconds(p[0]), milliseconds(p[1]), milliseconds(p[2])}, Neighbours: []api.OverlayNeighbour{}, Relayed: s.Relayed,
	}
	for _, other := range s.Neighbours {
		o.Neighbours = append(o.Neighbours, api.OverlayNeighbour{
			Node: other.Name, Path: append([]string{n.name()}, other.Path...), DelayMS: milliseconds(other.Delay), DistanceMS: milliseconds(p.Distance(other.Position)),
		})
	}
	return o
}
