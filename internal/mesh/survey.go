package mesh

import (
	"cmp"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/wire"
)

// The map shows the routes that have been scouted, and a better one may lie off it.
// So a way that falls short of its need has the mesh searched, at intervals that grow.

const (
	firstSurvey = 4 * time.Second
	// From alarmPriority up, an event takes the path that there is.
	alarmPriority = 7
	// A need that is not met is tried again within lastSurvey, and a mere preference within so many renewals.
	lastSurvey         = 2 * time.Minute
	lastSurveyRenewals = 6
)

// survey is the search for one thing that a way lacks.
type survey struct {
	// firstUntil is when the first has had its time. It is 0 before that has begun.
	firstUntil     time.Duration
	retryAt, pause time.Duration
}

// surveys is what a way has done to keep its part of the map right.
type surveys struct {
	usedAt, twiceAt time.Duration
	better, second  survey
	// scoutAt is when its paths may be scouted again. The pause grows while no scout comes back.
	scoutAt, scoutPause time.Duration
}

func compareWays(a, b *way) int {
	return cmp.Or(cmp.Compare(a.need.Latency, b.need.Latency), cmp.Compare(a.need.BytesPerSecond, b.need.BytesPerSecond), cmp.Compare(a.need.Group, b.need.Group))
}

// tendWays needs a member that is routed and in use.
func (n *Node) tendWays(q *quest, m *member) {
	usual := n.wayTo(m, event.Need{})
	var scouted [][]string
	for _, w := range slices.SortedFunc(slices.Values(m.ways), compareWays) {
		if w != usual && n.now-w.usedAt > useFor {
			continue
		}
		routes := []*route{w.route}
		if n.now-w.twiceAt < useFor {
			routes = append(routes, n.twoPaths(w)...)
		}
		routes = slices.DeleteFunc(routes, func(r *route) bool { return !r.sound() || n.relied(m, r.path) })
		if len(routes) == 0 {
			w.scoutAt, w.scoutPause = 0, 0
		} else if n.now >= w.scoutAt {
			w.scoutPause = min(max(2*w.scoutPause, n.scoutTime(m)), lastPause)
			w.scoutAt = n.now + w.scoutPause
			for _, r := range routes {
				if !slices.ContainsFunc(scouted, func(p []string) bool { return slices.Equal(p, r.path) }) {
					scouted = append(scouted, r.path)
				}
			}
		}
		if n.now-q.usedAt < useFor {
			n.surveyFor(q, w)
		}
	}
	for _, path := range scouted {
		stale := slices.ContainsFunc(path, func(name string) bool { return n.members[name].trail == nil })
		n.launch(q, &wire.Routed{Path: path}, &wire.Scout{Full: stale})
	}
}

// relied reports whether we will hear of the changes to a path for a good while, and its far end knows us.
func (n *Node) relied(to *member, path []string) bool {
	soon := n.now + min(n.renewEvery(), rememberMembers/4)
	return (soon < to.knowsUsUntil || n.linkTo(to.name()) != nil) && !slices.ContainsFunc(path, func(name string) bool {
		m := n.members[name]
		return !m.near && (m.trail == nil || m.watchedUntil < soon)
	})
}

func (n *Node) surveyFor(q *quest, w *way) {
	terms := func() *wire.Seek {
		return &wire.Seek{To: q.name, BytesPerSecond: uint64(w.need.BytesPerSecond), WithinUs: wire.Micros(w.need.Latency)}
	}
	wide := func(l *wire.Record_Link) bool { return l.GetBytesPerSecond() >= uint64(w.need.BytesPerSecond) }
	anyLink := func(*wire.Record_Link) bool { return true }
	cheap := func(l *wire.Record_Link) bool { return int64(l.GetCost()) < w.Cost }
	patience := lastSurveyRenewals * n.renewEvery()
	switch s := terms(); {
	case n.now < w.better.retryAt:
	case !keeps(w.measure, w.need):
		n.survey(q, &w.better, s, n.leadsOff(n.self, anyLink), lastSurvey)
	case !n.staysIn(w.path, w.need.Group):
		s.Group = w.need.Group
		n.survey(q, &w.better, s, n.leadsOff(n.self, wide), patience)
	case w.Cost > 0:
		s.CostBelow = uint64(w.Cost)
		n.survey(q, &w.better, s, n.leadsOff(n.self, cheap) && n.leadsOff(w.to, cheap), patience)
	default:
		w.better = survey{}
	}
	if n.now-w.twiceAt >= useFor || n.now < w.second.retryAt {
		return
	}
	if pair := n.twoPaths(w); len(pair) == 2 && !slices.ContainsFunc(pair[0].path[:pair[0].Links-1], func(name string) bool { return slices.Contains(pair[1].path, name) }) {
		w.second = survey{}
		return
	}
	s := terms()
	s.Avoid = append([]string{n.name()}, w.path...)
	n.survey(q, &w.second, s, n.leadsOff(n.self, wide), patience)
}

// survey seeks only if the map leaves any hope.
func (n *Node) survey(q *quest, v *survey, s *wire.Seek, hope bool, longest time.Duration) {
	wait := time.Duration(0)
	if hope {
		if !n.seek(s) {
			return
		}
		wait = 2 * max(n.scoutTime(n.members[q.name]), 2*wire.Duration(s.WithinUs))
		if s.Group != "" || s.CostBelow > 0 { // such a path may be far longer than any that we know
			wait = max(wait, n.searchTime(n.members[q.name]))
		}
		v.pause = min(max(4*v.pause, firstSurvey), longest)
	}
	v.firstUntil, v.retryAt = cmp.Or(v.firstUntil, n.now+min(wait, holdFor)), n.now+max(v.pause, firstSurvey)
	if v.firstUntil > n.now {
		n.timers.By(&q.wake, v.firstUntil)
	}
}

// beingSurveyed reports whether it is too early to say that no path keeps a way's need.
func (n *Node) beingSurveyed(w *way) bool {
	return !n.closed && !keeps(w.measure, w.need) && w.better.pending(n.now)
}

func (v *survey) pending(now time.Duration) bool { return v.firstUntil == 0 || now < v.firstUntil }

// mayImprove reports whether an event that is in no hurry should wait for a path inside its group, or a cheaper one.
func (n *Node) mayImprove(w *way, e *event.Event) bool {
	return !n.closed && e.Priority < alarmPriority && w.need.Latency == 0 && w.sound() && w.better.pending(n.now) && (w.Cost > 0 || !n.staysIn(w.path, w.need.Group))
}
