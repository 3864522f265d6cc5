package mesh

import (
	"maps"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/wire"
)

// A scout traces the route to a far node, and puts the nodes on it on the maps of both ends.
// Each of those nodes then sends both its new records, back along the trail, until the lease ends.

const (
	// A watch lasts for so many renewals, and no longer than maxLease.
	leaseRenewals = 3
	maxLease      = 7 * 24 * time.Hour
	// maxWatchers bounds the far nodes that hear of a change to our record.
	maxWatchers = 1 << 12
)

// watch is our standing with a member that a scout has passed.
type watch struct {
	watchedUntil time.Duration
	// trail is the path by which its news comes, reversed. It is nil once that has been broken.
	trail []string
	// talksUntil is set if it was the other end of a scout, and knowsUsUntil if it has our record.
	talksUntil, knowsUsUntil time.Duration
	// lastDelay is that of its latest route.
	lastDelay time.Duration
}

// watcher is a node that has us on its map through a scout.
type watcher struct {
	path  []string
	until time.Duration
}

// acquainted reports whether a node has our record, which it needs to open what we seal or box.
func (n *Node) acquainted(m *member) bool {
	return n.whole || m != nil && (n.now < m.knowsUsUntil || n.linkTo(m.name()) != nil)
}

// launch sends a scout, whose Routed says which way.
func (n *Node) launch(q *quest, r *wire.Routed, s *wire.Scout) {
	n.refreshPosition()
	s.LeaseMs = uint64((leaseRenewals * n.renewEvery()).Milliseconds())
	s.Full = s.Full || !n.acquainted(n.members[q.name])
	r.From, r.To, r.Kind = n.name(), q.name, &wire.Routed_Scout{Scout: s}
	n.receiveScout(r, s)
}

func (n *Node) receiveScout(r *wire.Routed, s *wire.Scout) {
	switch {
	case s == nil:
	case len(s.Trail) > 0:
		n.returnScout(r, s)
	case len(s.Records) > event.MaxHops:
		n.control.dropped[lostHops]++
	default:
		n.advanceScout(r, s)
	}
}

func (n *Node) advanceScout(r *wire.Routed, s *wire.Scout) {
	if i := slices.Index(r.Via, n.name()); i >= 0 {
		r.Via = r.Via[:i]
		s.Records = slices.DeleteFunc(s.Records, func(record *wire.Record) bool { return !slices.Contains(r.Via, record.GetLife().GetName()) })
	}
	if s.Full || !n.watchedBy(r.From) || !n.watchedBy(r.To) {
		s.Records = append(s.Records, n.self.record)
	}
	if r.To != n.name() && n.passRouted(r) {
		return
	}
	s.Trail, s.Arrived = append(slices.Clip(r.Via), n.name()), r.To == n.name()
	if s.Arrived {
		s.Arrived = n.absorb(s, wayBack(r.Via))
	}
	n.returnScout(&wire.Routed{From: n.name(), To: r.From, Ask: r.Ask, Path: wayBack(r.Via), Kind: r.Kind}, &wire.Scout{
		LeaseMs: s.LeaseMs, Records: s.Records, Trail: s.Trail, Arrived: s.Arrived,
	})
}

func (n *Node) returnScout(r *wire.Routed, s *wire.Scout) {
	here := slices.Index(s.Trail, n.name())
	if here < 0 {
		return
	}
	if s.Arrived {
		n.addWatcher(wayBack(s.Trail[:here]), s)
		n.addWatcher(slices.Clone(s.Trail[here+1:]), s)
	}
	if r.Kind, r.Via = (&wire.Routed_Scout{Scout: s}), nil; here > 0 {
		n.passRouted(r)
		return
	}
	if s.Arrived {
		n.scoutReturned(r, s, n.absorb(s, slices.Clone(s.Trail[1:])))
		return
	}
	for _, record := range s.Records { // they may show why
		n.receiveNews(record)
	}
	n.scoutReturned(r, s, false)
}

func leaseOf(s *wire.Scout) time.Duration {
	return time.Duration(min(s.LeaseMs, uint64(maxLease.Milliseconds()))) * time.Millisecond
}

// absorb puts the nodes of a path on the map, and reports whether it has them all.
func (n *Node) absorb(s *wire.Scout, path []string) (complete bool) {
	gathered := make(map[string]*wire.Record, len(s.Records))
	for _, r := range s.Records {
		gathered[r.GetLife().GetName()] = r
	}
	complete = len(path) > 0
	for i, name := range path {
		r := gathered[name]
		if r != nil {
			n.hearOf(r, path[:i+1])
		}
		m := n.members[name]
		if m == nil || m == n.self || r == nil && m.trail == nil || r != nil && compareLives(r.Life, m.life) != 0 {
			complete = false
			continue
		}
		if m.trail == nil {
			n.mapChanged, n.healthChanged = true, true
		}
		m.trail, m.watchedUntil, m.seenAt = path[:i+1], max(m.watchedUntil, n.now+leaseOf(s)), n.now
		if n.chart(m); i == len(path)-1 {
			if m.talksUntil = m.watchedUntil; !m.announced {
				n.heard = append(n.heard, m)
			}
			// It renews its watch by the same scout, so ours must end first.
			m.knowsUsUntil = max(m.knowsUsUntil, n.now+leaseOf(s)*5/6)
		}
	}
	return complete
}

// hearOf takes a record that no relay has checked. If its node has been overruled, that is told along the path.
func (n *Node) hearOf(r *wire.Record, path []string) {
	if n.learn(r, nil) != nil {
		n.control.dropped[lostMalformed]++
		return
	}
	m := n.members[r.Life.Name]
	switch {
	case m == nil || m == n.self:
	case compareLives(r.Life, m.life) < 0:
		n.sendNews(m.record, path)
	case !m.charted:
		if m.seenAt = n.now; !m.reachable && !hasCard(m.record) {
			n.heardAnew(m)
		}
	}
}

func (n *Node) receiveNews(r *wire.Record) {
	if n.members[r.GetLife().GetName()] != nil && n.learn(r, nil) != nil {
		n.control.dropped[lostMalformed]++
	}
}

func (n *Node) sendNews(r *wire.Record, path []string) {
	if len(path) > 0 {
		n.passRouted(&wire.Routed{From: n.name(), To: path[len(path)-1], Path: path, Kind: &wire.Routed_News{News: r}})
	}
}

// watchedBy is true of this node itself.
func (n *Node) watchedBy(name string) bool {
	return name == n.name() || n.now < n.watchers[name].until
}

func (n *Node) addWatcher(path []string, s *wire.Scout) {
	if len(path) == 0 {
		return
	}
	name := path[len(path)-1]
	old, known := n.watchers[name]
	if !known && len(n.watchers) >= maxWatchers {
		n.control.dropped[lostWatchers]++
		return
	}
	n.watchers[name] = watcher{path, max(old.until, n.now+leaseOf(s))}
	i := slices.IndexFunc(s.Records, func(r *wire.Record) bool { return r.GetLife().GetName() == n.name() })
	if i >= 0 && s.Records[i].Version != n.self.record.Version || i < 0 && !slices.Equal(old.path, path) {
		n.newsFor = append(n.newsFor, name)
	}
}

// tellWatchers waits for the end of the call, since a link may be half set up.
func (n *Node) tellWatchers() {
	n.newsFor = append(n.newsFor[:0], slices.Sorted(maps.Keys(n.watchers))...)
}

func (n *Node) sendDueNews() {
	names := n.newsFor
	n.newsFor = nil
	for _, name := range names {
		if w := n.watchers[name]; n.now < w.until {
			n.sendNews(n.self.record, w.path)
		}
	}
}

// checkTrails follows a change in a member's links. News that should have come through a broken one is lost.
func (n *Node) checkTrails(changed *member) {
	for _, m := range n.charted {
		i := slices.Index(m.trail, changed.name())
		if m.trail == nil || i < 0 && changed != n.self {
			continue
		}
		before := n.name()
		if i > 0 {
			before = m.trail[i-1]
		}
		if i >= 0 && !works(changed.linkTo(before)) || i+1 < len(m.trail) && !works(changed.linkTo(m.trail[i+1])) {
			m.trail = nil
		}
	}
}

func (n *Node) expireWatch(m *member) {
	if m.watchedUntil > 0 && n.now >= m.watchedUntil {
		m.watchedUntil, m.trail, n.mapChanged, n.healthChanged = 0, nil, true, true
		n.chart(m)
	}
}

func (n *Node) forgetWatchers() {
	maps.DeleteFunc(n.watchers, func(_ string, w watcher) bool { return n.now >= w.until })
}
