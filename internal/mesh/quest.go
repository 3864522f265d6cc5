package mesh

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/timer"
	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/placement"
)

const (
	maxQuests = maxMembers
	// A route is kept for useFor after its last event.
	useFor = rememberPublishers
	// Soft state is renewed once in so many probes of an idle link.
	probesPerRenewal = 120
	// firstRenewal comes soon, since a route that is found in a hurry may be a long way round.
	firstRenewal = 5 * time.Second
	// While nothing waits for it, a route is scouted so many times before it is sought: the overlay may be mending too.
	patientScouts = 3
	scoutPause    = 500 * time.Millisecond
	// firstPause and lastPause bound the time between two searches that fail.
	firstPause, lastPause = 2 * time.Second, 2 * time.Minute
	// maxPressing bounds the nodes that routes are kept to before any event needs one.
	maxPressing = 8
)

type questStage uint8

const (
	resting questStage = iota
	scouting
	seeking
)

// quest is the effort to have a route to one node in a mesh that is not whole.
type quest struct {
	name string
	// usedAt is when our events last went there, wantedAt when anything else needed
	// a route, and readiedAt when one was last kept ready for a first event.
	usedAt, wantedAt, readiedAt time.Duration
	// hint is where it is said to be, for want of its record.
	hint placement.Point
	// checking is set while all that we want to know is whether it is there.
	checking bool

	stage questStage
	// scout is the Ask of the scout that the stage waits for, and deadline the end of the stage, or of the rest.
	scout    uint64
	deadline time.Duration
	scouts   int
	pause    time.Duration
	// found is set if the seek has been answered.
	found bool

	renewAt, renewPause time.Duration
	parking
	wake  timer.Timer
	isDue bool
}

func (q *quest) searching() bool { return q != nil && q.stage != resting }

// forgive lets the search begin afresh, unless it has failed too often to be worth hurrying.
func (q *quest) forgive() {
	if q.pause <= 2*firstPause {
		q.stage, q.scouts, q.deadline = resting, 0, 0
	}
}

func (n *Node) renewEvery() time.Duration {
	probe := n.config.Probe
	for _, p := range n.neighbours {
		if p.conn != nil {
			probe = max(probe, n.probeOf(p.conn))
		}
	}
	return probesPerRenewal * probe
}

// questFor is nil if there are too many.
func (n *Node) questFor(name string) *quest {
	q := n.quests[name]
	if q == nil && len(n.quests) < maxQuests {
		q = &quest{name: name, usedAt: longAgo, wantedAt: longAgo, readiedAt: longAgo, parking: parking{streams: map[uint64]int{}}}
		q.wake.Fire = func() { n.hurry(q) }
		n.quests[name] = q
	}
	return q
}

// hurry has a quest pursued at the end of the call. It may be nil.
func (n *Node) hurry(q *quest) {
	if q != nil && !q.isDue {
		q.isDue, n.dueQuests = true, append(n.dueQuests, q)
	}
}

// use says that our events go to a member, so its route is to be found and kept.
func (n *Node) use(m *member) *quest {
	q := n.questFor(m.name())
	if q == nil {
		return nil
	}
	if n.now-q.usedAt > time.Second || !m.routed() && q.stage == resting && m.reachable {
		n.hurry(q)
	}
	q.usedAt = n.now
	return q
}

// find says that a route is needed now, but need not be kept.
func (n *Node) find(name string) *quest {
	q := n.questFor(name)
	if q != nil {
		if q.wantedAt = n.now; q.stage == resting && n.now >= q.deadline {
			n.hurry(q)
		}
	}
	return q
}

// check doubts a card if no scout gets to its node.
func (n *Node) check(m *member) {
	if m == n.self || n.whole || !hasCard(m.record) || m.doubted {
		return
	}
	if q := n.questFor(m.name()); q != nil {
		q.checking = true
		n.hurry(q)
	}
}

func (n *Node) inUse(q *quest) bool { return n.now-max(q.usedAt, q.readiedAt) < useFor }

// estimate is a guess at the delay to a member, which may be nil.
func (n *Node) estimate(m *member) (delay time.Duration) {
	for _, p := range n.neighbours {
		if p.state == up {
			delay = max(delay, p.delay)
		}
	}
	if m == nil {
		return delay
	}
	own, placed := n.overlay.Position()
	if p, ok := pointOf(m.record.Position); ok && placed {
		delay = max(delay, own.Distance(p))
	}
	return min(max(delay, m.lastDelay), maxLinkDelay)
}

func (n *Node) scoutTime(m *member) time.Duration { return 100*time.Millisecond + 4*n.estimate(m) }

// searchTime allows for the slowest way off the map, since positions say little while two meshes join.
func (n *Node) searchTime(m *member) time.Duration {
	return time.Second + 8*max(n.estimate(m), n.slowestExit)
}

func (n *Node) pursue(q *quest) {
	n.refresh()
	m := n.members[q.name]
	switch {
	case n.whole || m == n.self:
		q.stage, q.checking = resting, false
	case m.routed():
		if q.stage != resting || q.scouts > 0 {
			q.renewPause, q.renewAt = firstRenewal, n.now+firstRenewal
		}
		q.stage, q.deadline, q.scouts, q.pause = resting, 0, 0, 0
		if q.checking = false; n.inUse(q) {
			n.tendWays(q, m)
			n.renew(q, m)
		}
	case n.now < q.deadline && (q.stage != resting || q.scouts == 0 || !n.urgent(q, m)):
		n.timers.By(&q.wake, q.deadline)
	default:
		n.search(q, m)
	}
	n.releaseWaiting(q)
	for _, c := range n.creditorsOn(q.name) {
		if c.unrouted {
			n.reviewPath(c)
		} else if c.surveying {
			n.markDue(c.account)
		}
	}
}

// urgent is true if something waits that no relay will send round the break.
func (n *Node) urgent(q *quest, m *member) bool {
	return q.waits() || n.now-q.wantedAt < scoutPause+n.scoutTime(m)
}

// search takes the next step towards a route: scouts, then a seek, then a rest.
func (n *Node) search(q *quest, m *member) {
	urgent, used := n.urgent(q, m), n.now-q.usedAt < useFor
	after := func(stage questStage, wait time.Duration) {
		q.stage, q.deadline = stage, n.now+wait
		n.timers.By(&q.wake, q.deadline)
	}
	// One that has no card cannot answer a doubt, so only another search shows that it is back.
	hope := n.reaches(q.name) || m != nil && m.missed && urgent
	wanted := urgent || m != nil && (q.checking || n.inUse(q))
	// Only a route that something needs is worth a flood.
	exhausted := q.stage == seeking || q.scouts >= patientScouts && !urgent && !used
	patient := !urgent && q.scouts < patientScouts
	switch {
	case !hope || !wanted:
		q.stage, q.checking = resting, false
	case q.stage == seeking && q.found: // the scout that followed was lost, or is slow on a thin link
		q.scouts, q.pause = 1, min(max(2*q.pause, firstPause), lastPause)
		after(scouting, q.pause)
	case exhausted:
		q.scouts, q.checking, q.pause = 0, false, min(max(2*q.pause, firstPause), lastPause)
		after(resting, q.pause)
		if m != nil {
			n.miss(m)
		}
	case q.stage == scouting && patient:
		after(resting, time.Duration(q.scouts)*scoutPause)
	case q.scouts == 0 || patient:
		q.scouts++
		after(scouting, n.scoutTime(m))
		n.lastAsk++
		if q.scout = n.lastAsk; !n.scoutToward(q, m, true) {
			q.deadline = n.now
			n.hurry(q)
		}
	case n.seek(&wire.Seek{To: q.name}):
		q.found = false
		after(seeking, n.searchTime(m))
	default: // too many seeks of late
		after(scouting, seekBurst/4)
	}
}

// scoutToward reports false if it cannot tell which way.
func (n *Node) scoutToward(q *quest, m *member, full bool) bool {
	if m != nil && m.wave.parent != nil && q.scouts == 1 {
		n.launch(q, &wire.Routed{Ask: q.scout}, &wire.Scout{Full: full, ByWave: true})
		return true
	}
	p, ok := q.hint, q.hint != placement.Point{}
	if m != nil && len(m.record.Position) > 0 {
		p, ok = pointOf(m.record.Position)
	}
	if ok {
		n.launch(q, &wire.Routed{Ask: q.scout, Course: placement.Toward(placement.Site{Name: q.name, Position: p})}, &wire.Scout{Full: full})
	}
	return ok
}

// renew looks for a better route now and then, which also renews the watch on the present one if that is the same.
func (n *Node) renew(q *quest, m *member) {
	if n.now >= q.renewAt && !m.near {
		q.renewPause = min(max(4*q.renewPause, firstRenewal), n.renewEvery())
		q.renewAt = n.now + q.renewPause
		n.scoutToward(q, m, false)
	}
}

func (n *Node) pathFound(q *quest, path []string) {
	if m := n.members[q.name]; m != nil && m.doubted { // its new card is on the way, and may be slow
		m.answerBy = max(m.answerBy, n.now+holdFor+n.searchTime(m))
		n.reviewLater(m, n.now)
	}
	q.found = true
	n.launch(q, &wire.Routed{Path: path}, &wire.Scout{Full: true})
}

func (n *Node) scoutReturned(r *wire.Routed, s *wire.Scout, complete bool) {
	last := s.Trail[len(s.Trail)-1]
	for _, q := range []*quest{n.quests[last], n.questOf(r.Ask)} {
		if q != nil && q.stage == scouting && q.scout == r.Ask {
			q.deadline = n.now
		}
		n.hurry(q)
	}
	if q := n.quests[last]; q != nil && s.Arrived && !complete && len(s.Records) < len(s.Trail) {
		n.launch(q, &wire.Routed{Path: s.Trail[1:]}, &wire.Scout{Full: true})
	}
}

func (n *Node) questOf(scout uint64) *quest {
	for _, q := range n.quests {
		if q.scout == scout && q.stage == scouting {
			return q
		}
	}
	return nil
}

// pressing is true of a requirement that a first event could miss while it waits for a route.
func (s *subscription) pressing() bool {
	return s.need.MaxLatency > 0 || s.need.WarnLatency > 0 || s.need.MinBandwidth > 0
}

// ready keeps a route to a member with such a subscription, if it is among the first few.
func (n *Node) ready(m *member) {
	ahead := 0
	for name := range n.pressed {
		if name < m.name() {
			ahead++
		}
	}
	if n.whole || n.pressed[m.name()] != m || ahead >= maxPressing {
		return
	}
	if q := n.questFor(m.name()); q != nil {
		q.readiedAt = n.now - useFor + 2*sweepEvery
		n.hurry(q)
	}
}

// tidyQuests runs once a second.
func (n *Node) tidyQuests() {
	if _, placed := n.overlay.Position(); placed && !n.whole && n.overlay.Settled() {
		for _, m := range sorted(n.pressed)[:min(len(n.pressed), maxPressing)] {
			if len(m.record.Position) > 0 {
				n.ready(m)
			}
		}
	}
	for _, q := range n.quests {
		if q.stage == resting && !q.waits() && !q.checking && !n.inUse(q) && n.now-q.wantedAt > lastPause && !q.isDue {
			n.timers.Stop(&q.wake)
			delete(n.quests, q.name)
		}
	}
	n.hurryQuests()
}

func (n *Node) hurryQuests() {
	for _, q := range n.sortedQuests() {
		n.hurry(q)
	}
}

func (n *Node) sortedQuests() []*quest {
	return slices.SortedFunc(maps.Values(n.quests), func(a, b *quest) int { return cmp.Compare(a.name, b.name) })
}
