package placement

import (
	"time"

	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/placement/internal/delaunay"
	"github.com/weir-mesh/weir/placement/internal/space"
)

const (
	maxCourseBytes = 32 << 10
	// Paths that are not known tend to bend, so distance onward is overrated.
	// On real maps, anything from 110 to 125 saves up to 1% of delay over 100.
	onwardPercent = 115
)

// Course is the state of a message that is forwarded greedily. It travels with the message.
type Course []byte

// Toward starts a Course to a node, or with no name to the node nearest a point.
func Toward(to Site) Course {
	encoded, _ := courseTo(to.Name, to.Position.exact()).MarshalVT() // never fails
	return encoded
}

func courseTo(name string, p delaunay.Point) *wire.OverlayCourse {
	return &wire.OverlayCourse{Name: name, X: p[0], Y: p[1], Z: p[2]}
}

// Steer names the neighbour that takes a message on, or none if it ends here:
// at its target, or at a dead end while the overlay is mending.
func (o *Overlay) Steer(c Course) (peer string, next Course) {
	var w wire.OverlayCourse
	if len(c) > maxCourseBytes || w.UnmarshalVT(c) != nil || !validCourse(&w) {
		o.dropped[unreadable]++
		return "", nil
	}
	l, _ := o.steer(&w)
	if l == nil {
		return "", nil
	}
	next, _ = w.MarshalVT() // never fails
	return l.peer, next
}

func validCourse(c *wire.OverlayCourse) bool {
	return c != nil && (c.Name == "" || validName(c.Name)) && validHops(c.Path) &&
		(c.Reached == nil || validName(c.Reached.Name)) && (c.Waypoint == nil || validName(c.Waypoint.Name))
}

// A plan is a way to a waypoint, and an estimate of the delay from here to the target.
type plan struct {
	waypoint site
	path     []*wire.OverlayHop
	estimate time.Duration
}

// steer is GDV (Qian and Lam): of the nodes that are nearer the target than
// the message has been, it takes the least known delay plus distance onward.
//
// Nothing loops, whatever the nodes believe. At each hop, either the message
// has come nearer than before, or a path has failed for the first time since
// then, or it is newly bound for the target itself, or the estimate falls.
func (o *Overlay) steer(c *wire.OverlayCourse) (next *link, arrived bool) {
	if c.Name == o.self.name {
		return nil, true
	}
	target := space.Clamp(c.X, c.Y, c.Z)
	o.advance(c, target)

	var best *plan
	switch {
	case c.Waypoint == nil:
	case o.usable(c.Path[0].Name) != nil:
		best = &plan{siteOf(c.Waypoint), c.Path, onward(c, target, siteOf(c.Waypoint))}
		for _, h := range c.Path {
			best.estimate += legOf(h).cost()
		}
	case c.Detour:
		o.dropped[noRoute]++
		return nil, false
	default:
		c.Detour = true
	}
	if best == nil || !c.Detour {
		best = o.improve(c, target, best)
	}
	switch {
	case best == nil && c.Name == "":
		return nil, true
	case best == nil:
		o.dropped[noRoute]++
		return nil, false
	case c.Hops >= maxHops:
		o.dropped[tooFar]++
		return nil, false
	}
	// Building it anew leaves behind any fields that this release does not know.
	path := make([]*wire.OverlayHop, len(best.path)-1)
	for i, h := range best.path[1:] {
		path[i] = legOf(h).wire()
	}
	*c = wire.OverlayCourse{
		Name: c.Name, X: c.X, Y: c.Y, Z: c.Z, Hops: c.Hops + 1,
		Reached: c.Reached, Waypoint: best.waypoint.wire(), Path: path, Detour: c.Detour,
	}
	return o.links[best.path[0].Name], false
}

// advance notes how near the message has come, and drops a waypoint that has served.
func (o *Overlay) advance(c *wire.OverlayCourse, target delaunay.Point) {
	if c.Reached != nil {
		c.Reached = siteOf(c.Reached).wire()
	}
	reach := func(s site) {
		if c.Reached == nil || compare(target, s, siteOf(c.Reached)) < 0 {
			c.Reached, c.Detour = s.wire(), false
		}
	}
	if c.Waypoint != nil && len(c.Path) == 0 {
		// It counts where it was thought to be, or it could be chosen again.
		reach(siteOf(c.Waypoint))
		c.Waypoint = nil
	}
	if o.self.placed {
		reach(o.self.site)
	}
	if w := c.Waypoint; w != nil && w.Name != c.Name && c.Reached != nil && compare(target, siteOf(w), siteOf(c.Reached)) >= 0 {
		c.Waypoint = nil
	}
}

func onward(c *wire.OverlayCourse, target delaunay.Point, from site) time.Duration {
	if from.name == c.Name {
		return 0
	}
	return distance(from.at, target) * onwardPercent / 100
}

// improve returns the best plan that this node knows, which may be the one given, or nil.
func (o *Overlay) improve(c *wire.OverlayCourse, target delaunay.Point, given *plan) *plan {
	var best *node
	least := space.Never
	if given != nil {
		least = given.estimate
	}
	direct := given != nil && given.waypoint.name == c.Name
	if n := o.graph.nodes[c.Name]; n != nil && n.hops > 0 && o.usable(n.first.name) != nil {
		// If the target is not where the message thinks, distances only mislead.
		moved := !direct && n.placed && n.at != target
		if moved || n.cost < least {
			best, least = n, n.cost
		}
		direct = direct || moved
	}
	if !direct {
		reached := siteOf(c.Reached)
		for _, n := range o.graph.known {
			if !n.placed || n.hops == 0 || n.cost >= least {
				continue
			}
			estimate := n.cost + onward(c, target, n.site)
			if estimate < least && (c.Reached == nil || compare(target, n.site, reached) < 0) && o.usable(n.first.name) != nil {
				best, least = n, estimate
			}
		}
	}
	if best == nil {
		return given
	}
	p := &plan{waypoint: best.site, estimate: least}
	for _, l := range best.route()[1:] {
		p.path = append(p.path, l.wire())
	}
	return p
}
