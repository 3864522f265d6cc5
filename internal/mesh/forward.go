package mesh

import (
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/event"
)

// An event must reach its last node a twentieth of its validity early, at most
// maxLastMile, to leave time for the way to the client. Under overload all
// events that get through are at this limit.
const (
	lastMileShare = 20
	maxLastMile   = 100 * time.Millisecond
)

// arrive takes an event from a link.
func (n *Node) arrive(c event.Copy) {
	n.refresh()
	if !c.Marker && slices.ContainsFunc(c.Targets, func(t event.Target) bool { return len(t.Path) > 0 }) {
		n.tally.Relayed++
	}
	n.dispatch(c.Event, n.mend(c.Event, c.Targets))
}

// dispatch delivers an event here, and queues one copy for each next hop.
func (n *Node) dispatch(e *event.Event, targets []event.Target) {
	for len(targets) > 0 {
		if len(targets[0].Path) == 0 {
			n.deliver(e, targets[0])
			targets = targets[1:]
			continue
		}
		hop := targets[0].Path[0]
		elsewhere := func(t event.Target) bool { return len(t.Path) == 0 || t.Path[0] != hop }
		together := targets
		if targets = nil; slices.ContainsFunc(together, elsewhere) {
			all := together
			together = slices.DeleteFunc(slices.Clone(all), elsewhere)
			targets = slices.DeleteFunc(slices.Clone(all), func(t event.Target) bool { return !elsewhere(t) })
		}
		n.enqueue(n.peers[hop], n.copyOf(e, together))
	}
}

func (n *Node) enqueue(p *peer, c event.Copy) {
	sendBy := c.Expires()
	if sendBy != event.Never {
		sendBy -= min(c.Validity/lastMileShare, maxLastMile) + n.onward(p, c.Targets)
	}
	p.queue.Push(n.now, c, sendBy)
	if p.conn != nil {
		n.wake(p.conn)
	}
}

// onward is the delay from a neighbour to the nearest of the targets behind it.
func (n *Node) onward(p *peer, targets []event.Target) time.Duration {
	from := n.members[p.name]
	if from == nil {
		return 0
	}
	least := event.Never
	for _, t := range targets {
		delay, _ := n.follow(from, t.Path[1:])
		least = min(least, delay)
	}
	return least
}

// detour returns the path that a target should take instead of its own, if
// that is broken and there is a better one. It is not ok if no path is left.
func (n *Node) detour(t event.Target) (path []string, ok bool) {
	if _, sound := n.follow(n.self, t.Path); sound {
		return nil, true
	}
	next := n.peers[t.Path[0]]
	canGoOn := next != nil && next.state != gone
	r := n.routeTo(t.Path[len(t.Path)-1])
	switch {
	case r != nil && (!r.degraded() || !canGoOn):
		return append([]string{}, r.path...), true
	default:
		// The origin may know more than our map does yet.
		return nil, canGoOn
	}
}

// mend repairs the targets whose paths are broken, and drops those beyond repair.
func (n *Node) mend(e *event.Event, targets []event.Target) []event.Target {
	looping := len(e.Via) >= event.MaxHops
	if !looping && !n.needsMending(event.Copy{Event: e, Targets: targets}) {
		return targets
	}
	mended := make([]event.Target, 0, len(targets))
	for _, t := range targets {
		path, ok := n.detour(t)
		if !ok || looping && len(t.Path) > 0 {
			n.dropped(n.copyOf(e, nil), t.Path[0], drop.NoRoute, "no path leads to node "+t.Path[len(t.Path)-1])
			continue
		}
		if path != nil {
			route := *t.Route
			route.Path = path
			t.Route = &route
		}
		mended = append(mended, t)
	}
	return mended
}

func (n *Node) needsMending(c event.Copy) bool {
	for _, t := range c.Targets {
		if path, ok := n.detour(t); !ok || path != nil {
			return true
		}
	}
	return false
}

// reroute moves the events that wait for a broken path onto a working one,
// with those that a silent link has not acknowledged ahead of them.
func (n *Node) reroute() {
	for _, p := range n.neighbours {
		var moving []event.Copy
		if p.state == suspect {
			moving = p.conn.link.Recall(n.needsMending)
		}
		for _, c := range append(moving, p.queue.Extract(n.needsMending)...) {
			n.dispatch(c.Event, n.mend(c.Event, c.Targets))
		}
	}
}

func (n *Node) deliver(e *event.Event, t event.Target) {
	if e.Marker {
		n.answerMarker(e)
		return
	}
	why := drop.None
	if len(e.Via) > 0 {
		why = n.flowOf(e).admit(n.now, t.Seq, e.Series())
	}
	if why == drop.None && n.now > e.Expires() {
		why = drop.Expired
	}
	if why == drop.None {
		why = n.driver.Deliver(e, t.Route)
	}
	if why == drop.None {
		n.delivered(e)
	} else {
		n.dropped(n.copyOf(e, nil), "", why, "")
	}
}
