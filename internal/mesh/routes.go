package mesh

import (
	"cmp"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/wire"
)

const (
	// hopCost stands for a relay's own work, and keeps noise from favouring a detour.
	hopCost = 200 * time.Microsecond
	// degradedCost outweighs any path of working links.
	degradedCost = 24 * time.Hour
	// maxLinkDelay keeps a wrong record from outweighing degradedCost.
	maxLinkDelay = time.Minute
)

// route is the best path to a node.
type route struct {
	// path leaves out this node.
	path  []string
	delay time.Duration
	// cost is what the path minimises.
	cost time.Duration
}

func (r *route) degraded() bool { return r.cost >= degradedCost }

// edge is a link that both of its ends list.
type edge struct {
	to       *member
	delay    time.Duration
	degraded bool
}

func (n *Node) edge(from *member, l *wire.Record_Link) (edge, bool) {
	to := n.members[l.GetPeer()]
	if to == nil {
		return edge{}, false
	}
	back := to.linkTo(from.name())
	if back == nil {
		return edge{}, false
	}
	delay := min(wire.Duration(min(l.DelayUs, back.DelayUs)), maxLinkDelay)
	return edge{to: to, delay: delay, degraded: l.Degraded || back.Degraded}, true
}

// follow walks a path on the map, as far as the map has it. It is sound if
// every link on it works.
func (n *Node) follow(from *member, path []string) (delay time.Duration, sound bool) {
	sound = true
	for _, name := range path {
		e, ok := n.edge(from, from.linkTo(name))
		if !ok {
			return delay, false
		}
		from, delay, sound = e.to, delay+e.delay, sound && !e.degraded
	}
	return delay, sound
}

// refresh brings the routes, and all that depends on them, up to date with the map.
func (n *Node) refresh() {
	if !n.mapChanged {
		return
	}
	n.mapChanged = false
	n.findRoutes()
	n.forgetPlans()
	if !n.healthChanged {
		return
	}
	n.healthChanged = false
	for _, m := range n.sortedMembers() {
		was := m.reachable
		switch m.reachable = m.route != nil && !m.route.degraded(); {
		case m == n.self || m.reachable == was:
		case m.reachable:
			n.notify(Notice{Kind: NodeUp, Peer: m.name()})
		default:
			n.notify(Notice{Kind: NodeLost, Peer: m.name(), Reason: "no working link leads to it"})
		}
	}
	n.reroute()
}

// findRoutes is Dijkstra's algorithm. Its paths form a tree, so an event
// crosses no link twice.
func (n *Node) findRoutes() {
	for _, m := range n.members {
		m.route = nil
	}
	type candidate struct {
		to          *member
		via         *route
		delay, cost time.Duration
	}
	// The frontier is sorted with the cheapest last.
	frontier := []candidate{{to: n.self}}
	for len(frontier) > 0 {
		c := frontier[len(frontier)-1]
		if frontier = frontier[:len(frontier)-1]; c.to.route != nil {
			continue
		}
		r := &route{delay: c.delay, cost: c.cost}
		if c.via != nil {
			r.path = append(slices.Clip(c.via.path), c.to.name())
		}
		c.to.route = r
		for _, l := range c.to.record.Links {
			e, ok := n.edge(c.to, l)
			if !ok || e.to.route != nil || len(r.path) >= event.MaxHops {
				continue
			}
			next := candidate{to: e.to, via: r, delay: r.delay + e.delay, cost: r.cost + e.delay + hopCost}
			if e.degraded {
				next.cost += degradedCost
			}
			i, _ := slices.BinarySearchFunc(frontier, next.cost, func(c candidate, cost time.Duration) int { return cmp.Compare(cost, c.cost) })
			frontier = slices.Insert(frontier, i, next)
		}
	}
}

// routeTo is nil if no path leads to a node.
func (n *Node) routeTo(name string) *route {
	if m := n.members[name]; m != nil {
		return m.route
	}
	return nil
}
