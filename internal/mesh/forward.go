package mesh

import (
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/courier"
	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/event"
)

const (
	lastMileShare = 20
	maxLastMile   = 100 * time.Millisecond
)

// lastMile is how early an event should reach its last node, to leave time for
// the way to the client. Under overload all that get through are at this limit.
func lastMile(e *event.Event) time.Duration { return min(e.Validity/lastMileShare, maxLastMile) }

// stale reports whether an event has used up half of that too.
func (n *Node) stale(e *event.Event) bool { return n.now > e.Expires()-lastMile(e)/2 }

// arrive takes an event from a link.
func (n *Node) arrive(c event.Copy) {
	n.refresh()
	if !c.Marker && slices.ContainsFunc(c.Targets, func(t event.Target) bool { return len(t.Path) > 0 }) {
		n.tally.Relayed++
	}
	targets := n.mend(c.Event, c.Targets)
	n.handedOver = nil
	if n.dispatch(c.Event, targets); len(c.Targets) == 1 && goesOnAlone(c.Event, targets) {
		c.Sole()
	}
	if n.handedOver == c.Event && len(c.Targets) == 1 && ordinary(c.Event) {
		c.Sole()
		n.config.Events.Done(c.Event)
	}
}

// ordinary is true of an event that no store, cipher or span has a hold on.
func ordinary(e *event.Event) bool { return !e.Kept && !e.Marker && e.Group == "" && e.Trace == nil }

// goesOnAlone reports whether dispatching an event leaves it in one link's queue, and nowhere else.
func goesOnAlone(e *event.Event, targets []event.Target) bool {
	return len(targets) == 1 && len(targets[0].Path) > 0 && ordinary(e)
}

// dispatch delivers an event here, and queues one copy for each next hop.
func (n *Node) dispatch(e *event.Event, targets []event.Target) {
	if e.Group != "" && !e.Sealed {
		e, targets = n.sealFor(e, targets)
	}
	for len(targets) > 0 {
		if len(targets[0].Path) == 0 {
			n.reach(e, targets[0])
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

func (n *Node) reach(e *event.Event, t event.Target) {
	if e.Sealed {
		opened, err := n.unseal(e, t)
		if err != nil {
			n.dropped(n.copyOf(e, []event.Target{t}), "", drop.Confidential, err.Error())
			return
		}
		e = opened
	} else if e.Kept && !n.proven(e, t) {
		n.dropped(n.copyOf(e, nil), "", drop.Malformed, "")
		return
	}
	switch {
	case e.Kept:
		n.collect(courier.Arrival{Event: e, Target: t})
	case e.Marker:
		n.answerMarker(e)
	case len(e.Via) == 0:
		n.deliver(e, t, nil)
	default:
		n.mergeIn(e, t)
	}
}

func (n *Node) enqueue(p *peer, c event.Copy) {
	if c.RouteBytes() > event.MaxRouteBytes {
		n.dropped(n.copyOf(c.Event, nil), p.name, drop.Oversized, "it has too many subscriptions and queue groups to list on a link")
		return
	}
	if (c.Kept || c.Sealed) && !n.keeps(p.name) { // it would pass it on as an ordinary event
		n.dropped(c, p.name, drop.Confidential, "the release of node "+p.name+" cannot carry it; upgrade that node")
		return
	}
	sendBy := c.Expires()
	if sendBy != event.Never {
		sendBy -= lastMile(c.Event) + n.onward(p, c.Targets)
	}
	p.queue.Push(n.now, c, sendBy)
	if p.conn != nil {
		n.wake(p.conn)
	}
}

// onward is the delay from a neighbour to the nearest of the targets behind it.
func (n *Node) onward(p *peer, targets []event.Target) time.Duration {
	from := n.charted[p.name]
	if from == nil {
		return 0
	}
	least := event.Never
	for _, t := range targets {
		least = min(least, n.follow(from, t.Path[1:]).Delay)
	}
	return least
}

// detour returns the path that a target should take instead of its own, if
// that is broken and there is a better one. It is not ok if no path is left.
//
// Our own events also follow their way when that changes. Left behind, they
// would be overtaken by the next.
func (n *Node) detour(e *event.Event, t event.Target) (path []string, ok bool) {
	if len(t.Path) == 0 {
		return nil, true
	}
	if len(e.Via) == 0 && !e.Twice {
		if to := n.members[t.Path[len(t.Path)-1]]; to.routed() {
			if w := n.wayTo(to, t.Need); w.sound() && !slices.Equal(w.path, t.Path) {
				return w.path, true
			}
		}
	}
	if !n.broken(t.Path) {
		return nil, true
	}
	next := n.peers[t.Path[0]]
	canGoOn := next != nil && next.state != gone
	r := n.routeTo(t.Path[len(t.Path)-1])
	if r != nil && e.Group != "" {
		r = n.wayTo(n.members[t.Path[len(t.Path)-1]], event.Need{Group: e.Group}).route
	}
	if (r == nil || r.degraded()) && !n.whole && (next == nil || next.state != up) {
		n.find(destinationOf(t))
	}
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
		path, ok := n.detour(e, t)
		if !ok || looping && len(t.Path) > 0 {
			if looping || !n.parkStranded(e, t) {
				n.noRoute(e, t.Path[0], destinationOf(t))
			}
			continue
		}
		if path != nil {
			t = withPath(t, path)
		}
		mended = append(mended, t)
	}
	return mended
}

func withPath(t event.Target, path []string) event.Target {
	route := *t.Route
	route.Path, t.Route = path, &route
	return t
}

func (n *Node) needsMending(c event.Copy) bool {
	for _, t := range c.Targets {
		if path, ok := n.detour(c.Event, t); !ok || path != nil {
			return true
		}
	}
	return false
}

// reroute moves the events that wait for the wrong path onto the right one,
// with those that have not been acknowledged ahead of them.
func (n *Node) reroute() {
	for _, p := range n.neighbours {
		var moving []event.Copy
		if p.conn != nil {
			moving = p.conn.link.Recall(n.needsMending)
		}
		for _, c := range append(moving, p.queue.Extract(n.needsMending)...) {
			n.dispatch(c.Event, n.mend(c.Event, c.Targets))
		}
	}
}
