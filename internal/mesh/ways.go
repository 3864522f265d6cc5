package mesh

import (
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/timer"
)

const (
	// dwell is how long a choice of path or publisher stands against one that is only a little better.
	dwell = time.Minute
	// maxWays bounds the choices that are remembered.
	maxWays = 1 << 12
)

type wayKey struct {
	to   *member
	need event.Need
}

// way is the path that this node's events take to another for one need. Unlike
// a route it has a memory, so that noise does not move it back and forth.
type way struct {
	*route
	wayKey
	// settledAt ends its dwell, and review fires then if a better path waits for that.
	settledAt time.Duration
	review    timer.Timer
	// pair holds two disjoint paths, or nothing if there are none. paired says that it is known.
	pair   []*route
	paired bool
	surveys
}

func keeps(m measure, need event.Need) bool {
	return m.Exists && m.Bandwidth >= need.BytesPerSecond && (need.Latency == 0 || m.Delay <= need.Latency)
}

// wayTo needs a member that has a route.
func (n *Node) wayTo(to *member, need event.Need) *way {
	if len(to.ways) > 0 && to.ways[0].need == need { // most have only the one
		to.ways[0].usedAt = n.now
		return to.ways[0]
	}
	key := wayKey{to, need}
	w := n.ways[key]
	if w == nil {
		if len(n.ways) >= maxWays {
			for key := range n.ways {
				key.to.ways = nil
			}
			clear(n.ways)
			clear(n.choices)
		}
		w = &way{route: n.bestRoute(key), wayKey: key, surveys: surveys{twiceAt: longAgo}}
		n.ways[key], to.ways = w, append(to.ways, w)
		n.hurry(n.quests[to.name()])
	}
	w.usedAt = n.now
	return w
}

// bestRoute is the cheapest path that keeps a need, inside its group if any does. If none does it is the one
// that comes closest: the fastest of those that are wide enough, or else the widest.
func (n *Node) bestRoute(key wayKey) *route {
	if key.need.Group != "" {
		for _, r := range n.choicesOver(restriction{key.need.BytesPerSecond, key.need.Group})[key.to] {
			if r.sound() && keeps(r.measure, key.need) {
				return r
			}
		}
	}
	choices := n.choicesOver(restriction{bytesPerSecond: key.need.BytesPerSecond})[key.to]
	if len(choices) == 0 || choices[0].degraded() && !key.to.route.degraded() {
		widest := key.to.route
		for widest.Links > 0 {
			wider := n.choicesOver(restriction{bytesPerSecond: widest.Bandwidth + 1})[key.to]
			if len(wider) == 0 || wider[0].degraded() || wider[0].Bandwidth <= widest.Bandwidth {
				break
			}
			widest = wider[0]
		}
		return widest
	}
	if i := slices.IndexFunc(choices, func(r *route) bool { return keeps(r.measure, key.need) }); i >= 0 {
		return choices[i]
	}
	return choices[len(choices)-1]
}

// reviewWays reports whether any has changed its path.
func (n *Node) reviewWays(healthChanged bool) (switched bool) {
	for key, w := range n.ways {
		if key.to.route == nil {
			delete(n.ways, key)
			key.to.ways = nil
			continue
		}
		best, present := n.bestRoute(key), n.follow(n.self, w.path)
		better := best.Cost < present.Cost || shorter(best.measure, present, 20, hopDelay/2)
		w.pair, w.paired = nil, false
		switch {
		case slices.Equal(best.path, w.path):
			w.route = best
			continue
		case n.staysIn(best.path, key.need.Group) != n.staysIn(w.path, key.need.Group):
		case !present.sound() || !keeps(present, key.need) || clearlyBetter(best.measure, present, key.need):
		case better && (healthChanged || n.now >= w.settledAt):
			if !healthChanged {
				w.settledAt = n.now + dwell
			}
		default:
			if w.route = (&route{measure: present, path: w.path}); better {
				w.review.Fire = func() { n.mapChanged = true }
				n.timers.By(&w.review, w.settledAt)
			}
			continue
		}
		if !keeps(present, key.need) && present.sound() {
			w.settledAt = n.now + dwell // it may be just at the limit
		}
		w.route, switched = best, true
		if !present.sound() { // what was found wanting is no longer the same
			w.better, w.second = survey{}, survey{}
		}
	}
	return switched
}

func (n *Node) staysIn(path []string, group string) bool {
	return group == "" || !slices.ContainsFunc(path, func(name string) bool { return n.members[name] == nil || !n.members[name].reads(group) })
}

// clearlyBetter is true of a path that is much shorter, or cheaper and well within the need.
func clearlyBetter(best, present measure, need event.Need) bool {
	roomy := event.Need{Latency: need.Latency * 3 / 4, BytesPerSecond: need.BytesPerSecond + need.BytesPerSecond/5}
	return best.Cost < present.Cost && keeps(best, roomy) || shorter(best, present, 3, 5*time.Millisecond)
}

// shorter reports whether a costs no more than b, and saves a share of its length and a margin besides.
func shorter(a, b measure, share, margin time.Duration) bool {
	return a.Cost <= b.Cost && a.length() < b.length()-b.length()/share-margin
}

// twoPaths is the paths for an event that goes twice. It is the way alone if
// no second path keeps the need.
func (n *Node) twoPaths(w *way) []*route {
	if !w.paired {
		w.paired = true
		w.pair = slices.DeleteFunc(n.disjointPaths(w.to, w.need.BytesPerSecond), func(r *route) bool { return !keeps(r.measure, w.need) })
		if len(w.pair) < 2 {
			others := slices.DeleteFunc(w.pair, func(r *route) bool { return slices.Equal(r.path, w.path) })
			w.pair = append([]*route{w.route}, others...)
		}
	}
	return w.pair
}
