package mesh

import (
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/timer"
	"github.com/weir-mesh/weir/internal/wire"
)

// reach is whether a member can be reached, as far as we can tell. A map with
// no way off it is proof. Otherwise a member with no route is taken to be
// there until a search for it has failed.
type reach struct {
	reachable bool
	// returns counts the times that it became so, and lostAt is when it last lost its route.
	returns int
	lostAt  time.Duration
	// wasRouted is what routed said at the last review.
	wasRouted bool
	// exposed is set if it is on the map with no route, but may have one off the map.
	exposed bool
	// missed is set if it has no card, and has been looked for in vain.
	missed bool
	// awaited is set for holdFor after the last way off the map has failed, if it lay beyond.
	// Events then wait for it, as they would for that link if it had a route.
	awaited bool
	// announced is set from the notice that it is up until the one that it is lost.
	announced bool
	review    timer.Timer
}

// extent is what the map says of the mesh as a whole.
type extent struct {
	// closed is set if no working link leads off the map.
	closed bool
	// whole is set if, besides, the mesh fits every node's horizon. Then nothing needs to be looked for.
	whole bool
}

// reviewReach needs the routes.
func (n *Node) reviewReach(uncharted []*member) {
	was, members := n.extent, sorted(n.charted)
	n.extent, n.slowestExit = n.measureExtent(members)
	n.markExposed(members)
	if was.whole && !n.whole {
		n.lacks, n.forgotCard = n.lacks || n.forgotCard, false
		for _, m := range members {
			if m.wasRouted { // it has our record, and is slow to forget
				m.knowsUsUntil = max(m.knowsUsUntil, n.now+rememberMembers/2)
			}
		}
	}
	if members = append(members, uncharted...); was.closed != n.closed {
		members = n.sortedMembers()
	}
	changed := false
	for _, m := range members {
		changed = n.updateReach(m) || changed
	}
	if changed {
		n.reviewSightings()
	}
}

func (n *Node) measureExtent(charted []*member) (e extent, slowestExit time.Duration) {
	if len(n.elders) > 0 { // it would not pass a search on
		return extent{true, true}, 0
	}
	closed, count, room := true, 0, MaxHorizon
	for _, m := range charted {
		if !m.routed() {
			continue
		}
		links := 0
		for _, l := range m.record.Links {
			if !works(l) {
				continue
			}
			if links++; !n.charted[l.Peer].routed() {
				closed, slowestExit = false, max(slowestExit, delayOf(l, l))
			}
		}
		closed, count, room = closed && m.current(), count+1, min(room, 1+links+int(min(m.record.GetHorizon(), MaxHorizon)))
	}
	return extent{closed, closed && count <= room}, slowestExit
}

// markExposed finds the members with no route whose links lead to where the map cannot be relied on.
func (n *Node) markExposed(charted []*member) {
	var exposed []*member
	expose := func(m *member) {
		if m != nil && !m.exposed && !m.routed() {
			m.exposed, exposed = true, append(exposed, m)
		}
	}
	for _, m := range charted {
		m.exposed = false
	}
	for _, m := range charted {
		for _, l := range m.record.Links {
			switch other := n.charted[l.Peer]; {
			case !m.routed() && (other == nil || other.routed() && !other.current()):
				expose(m)
			case m.routed() && works(l):
				expose(other)
			}
		}
	}
	for i := 0; i < len(exposed); i++ {
		for _, l := range exposed[i].record.Links {
			expose(n.charted[l.Peer])
		}
	}
}

// updateReach reports whether it has changed.
func (n *Node) updateReach(m *member) bool {
	if n.members[m.name()] != m {
		return false
	}
	routed, was := m.routed(), m.reachable
	switch {
	case routed:
		m.missed = false
	case m.wasRouted:
		// Whoever sends to us will look for a new way. If none comes, it is cut off.
		if m.lostAt = n.now; m.charted && n.now < m.talksUntil {
			n.reviewLater(m, n.now+n.repairTime(m))
		}
	}
	m.wasRouted = routed
	m.reachable = routed || !n.closed && (m.exposed || !m.charted) && !m.missed && (!m.doubted || n.now < m.answerBy)
	switch {
	case m == n.self:
		return false
	case routed && !m.announced && (m.near || n.now < m.talksUntil):
		m.announced = true
		n.notify(Notice{Kind: NodeUp, Peer: m.name()})
	case !m.reachable && m.announced:
		m.announced = false
		n.notify(Notice{Kind: NodeLost, Peer: m.name(), Reason: "no working link leads to it"})
	}
	if m.reachable == was {
		return false
	}
	n.hurry(n.quests[m.name()])
	switch {
	case m.reachable:
		m.awaited = false
		m.returns++
		m.eachBinding(n.tell)
	case !m.charted:
		m.lostAt = n.now
		if m.awaited = n.closed && len(m.subscriptions) > 0; m.awaited {
			n.reviewLater(m, n.now+holdFor)
		}
	}
	return true
}

// reviewMember follows news of one member that the map does not show.
func (n *Node) reviewMember(m *member) {
	if n.refresh(); n.updateReach(m) {
		n.forgetPlans()
		n.reviewSightings()
		for _, c := range n.creditorsOn(m.name()) {
			n.reviewPath(c)
		}
	}
}

func (n *Node) reviewLater(m *member, at time.Duration) {
	m.review.Fire = func() {
		if m.charted && !m.routed() && n.now < m.talksUntil && !n.quests[m.name()].searching() {
			if due := m.lostAt + n.repairTime(m); n.now < due {
				n.timers.By(&m.review, due)
			} else if m.reachable {
				n.miss(m)
			}
		}
		if m.awaited && n.now < m.lostAt+holdFor {
			n.timers.By(&m.review, m.lostAt+holdFor)
		} else if m.awaited {
			m.awaited = false
			n.forgetPlans()
			n.hurry(n.quests[m.name()])
		}
		if m.doubted && n.now < m.answerBy {
			n.timers.By(&m.review, m.answerBy)
		}
		n.reviewMember(m)
	}
	n.timers.By(&m.review, at)
}

// repairTime is how long another node may take to find a new way to us.
func (n *Node) repairTime(m *member) time.Duration {
	return patientScouts*(scoutPause+n.scoutTime(m)) + n.searchTime(m)
}

// miss follows a search in vain. A member with a card is doubted instead, so that it speaks up as soon as it can.
func (n *Node) miss(m *member) {
	switch {
	case !hasCard(m.record):
		m.missed = true
		n.reviewMember(m)
	case !m.doubted:
		n.raiseDoubt(m, nil)
	}
}

// heardAnew follows a sign that a member is there, though we may have given it up.
func (n *Node) heardAnew(m *member) {
	if m.missed || m.doubted {
		m.lostAt = n.now
	}
	m.doubt, m.missed = doubt{}, false
	if q := n.quests[m.name()]; q != nil {
		q.forgive()
		n.hurry(q)
	}
	n.heard = append(n.heard, m)
}

// reaches takes a node that it has never heard of to be beyond the horizon, if there is a beyond.
func (n *Node) reaches(name string) bool {
	if m := n.members[name]; m != nil {
		return m.reachable
	}
	return !n.closed
}

// leadsOff reports whether links of some kind lead from a member to where the map cannot be relied on.
func (n *Node) leadsOff(from *member, admits func(*wire.Record_Link) bool) bool {
	found := []*member{from}
	for i := 0; i < len(found); i++ {
		for _, l := range found[i].record.Links {
			switch m := n.charted[l.Peer]; {
			case !works(l) || !admits(l):
			case m == nil || !m.current():
				return true
			case admits(m.linkTo(found[i].name())) && !slices.Contains(found, m):
				found = append(found, m)
			}
		}
	}
	return false
}
