package mesh

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/attrs"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/subject"
	"github.com/weir-mesh/weir/internal/timer"
	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/qos"
)

const (
	// maxSightings bounds the pairs of publisher and subscription at the subscribers' node.
	maxSightings = 1 << 18
	// maxReportBytes holds the longest subject, reason and path.
	maxReportBytes = 24 << 10
	// troubleFor is how long the loss of an event is mentioned.
	troubleFor = 3 * dropsEvery
)

type sightingKey struct {
	node      string
	publisher uint64
	subject   string
}

// sighting is what a subscriber's node knows of one publisher on one subject.
type sighting struct {
	sightingKey
	receiver *receiver
	// number tells it from the others on this node.
	number uint64
	source string
	// group is that of its latest confidential event.
	group string
	// between lists the nodes between the publisher's and ours.
	between []string
	// report is the latest from the publisher's node, or nil.
	report     *wire.Report
	reportedAt time.Duration
	// cutOff is set while its node cannot be reached, and starved while no path is wide enough.
	cutOff, starved bool

	heardAt, arrivedAt, deliveredAt time.Duration
	delivered, late                 uint64
	// lastTrouble is the latest that befell a single event.
	lastTrouble qos.Verdict
	troubledAt  time.Duration
	// missed is set while its period has passed with no event arriving.
	missed bool
	watch  timer.Timer

	advised advice
	contest
}

func compareSightings(a, b *sighting) int {
	return cmp.Or(cmp.Compare(a.subject, b.subject), cmp.Compare(a.node, b.node), cmp.Compare(a.source, b.source))
}

func (n *Node) newSighting(r *receiver, key sightingKey, source string) *sighting {
	for _, other := range r.sightings {
		if n.own.sightings < maxSightings {
			break
		}
		n.forgetSighting(other)
	}
	n.own.sightings++
	n.own.lastSighting++
	s := &sighting{
		sightingKey: key, receiver: r, number: n.own.lastSighting, source: source, cutOff: !n.reaches(key.node),
		arrivedAt: n.now, deliveredAt: longAgo, troubledAt: longAgo, contest: contest{displacedAt: longAgo, leasedAt: longAgo},
	}
	r.sightings[key] = s
	if r.need.Sources > 0 {
		r.rivals[key.subject] = append(r.rivals[key.subject], s)
	}
	return s
}

// sight notes an event's arrival.
func (n *Node) sight(r *receiver, e *event.Event) *sighting {
	key := sightingKey{e.Origin(n.name()), e.Publisher, e.Subject}
	s := r.sightings[key]
	fresh := s == nil
	if fresh {
		s = n.newSighting(r, key, n.sourceOf(e, attrs.Of(e).Source))
	}
	s.heardAt, s.arrivedAt, s.group = n.now, n.now, cmp.Or(e.Group, s.group)
	if len(e.Via) > 0 {
		s.between = e.Via[1:]
	}
	if fresh || s.missed || s.report.GetState() == uint32(qos.Rejected) {
		// An event shows that its node has changed its mind, before the report says so.
		s.missed = false
		n.clearRejection(s, e)
		n.review(s)
	}
	n.expect(s)
	return s
}

// clearRejection believes an event that is newer than the report.
func (n *Node) clearRejection(s *sighting, e *event.Event) {
	if s.report != nil && e.Taken > s.reportedAt {
		s.report.State, s.report.Rule, s.report.Cause, s.report.Reason = 0, "", "", ""
	}
}

func (n *Node) receiveReport(from string, report *wire.Report) {
	r := n.own.receivers[report.GetBinding().GetSubscription()]
	if r == nil || !plausible(report, r) {
		return
	}
	key := sightingKey{from, report.Binding.Publisher, report.Binding.Subject}
	if last := len(report.DroppedOn) - 1; last >= 0 {
		if key.node = report.DroppedOn[0]; report.DroppedOn[last] != from {
			return
		}
	}
	s := r.sightings[key]
	if s == nil {
		s = n.newSighting(r, key, label([]byte(report.Source)))
	}
	s.heardAt, s.group = n.now, cmp.Or(report.Group, s.group)
	if len(report.DroppedOn) > 0 {
		if whole := slices.Concat(report.DroppedOn, report.Path); len(whole) > 1 {
			s.between = whole[1 : len(whole)-1]
		}
		n.trouble(s, qos.Verdict{Rule: qos.GD, Cause: report.Cause, Reason: report.Reason})
		return
	}
	if s.report != nil && (s.report.State != report.State || !slices.Equal(s.report.Path, report.Path)) {
		s.troubledAt = longAgo // that was under other conditions
	}
	if s.report == nil || s.report.State != report.State || report.Muted {
		s.missed, s.arrivedAt = false, n.now
	}
	s.report, s.reportedAt, s.between = report, n.now-wire.Duration(report.DelayUs), report.Path
	n.review(s)
	n.renewLease(s, report.Muted)
	n.expect(s)
}

// plausible keeps a peer's report from costing much memory, or explaining what was never asked.
func plausible(report *wire.Report, r *receiver) bool {
	return report.SizeVT() <= maxReportBytes && subject.Matches(r.Subject, report.Binding.Subject)
}

// review draws the consequences of a change in a sighting.
func (n *Node) review(s *sighting) {
	r := s.receiver
	if starved := s.report.GetState() == uint32(qos.Rejected) && r.need.MinBandwidth > 0 &&
		(s.report.Cause == "min-bandwidth" || s.report.Cause == "max-latency"); starved != s.starved {
		n.setStarved(s, starved)
	}
	if r.need.Sources > 0 {
		n.chooseSources(r, s.subject)
	} else {
		n.advise(s)
	}
}

// setStarved tells the mesh whether its links are worth measuring again.
func (n *Node) setStarved(s *sighting, starved bool) {
	r := s.receiver
	if s.starved = starved; starved {
		r.starving++
	} else {
		r.starving--
	}
	if r.Starved != (r.starving > 0) {
		r.Starved = r.starving > 0
		n.markChanged(r.Id)
	}
}

func (r *receiver) sortedSightings() []*sighting {
	return slices.SortedFunc(maps.Values(r.sightings), compareSightings)
}

// eachSighting visits those of all subscriptions, in a fixed order.
func (n *Node) eachSighting(visit func(*sighting)) {
	for _, id := range slices.Sorted(maps.Keys(n.own.receivers)) {
		for _, s := range n.own.receivers[id].sortedSightings() {
			visit(s)
		}
	}
}

// reviewSightings follows a change in which nodes can be reached.
func (n *Node) reviewSightings() {
	n.eachSighting(func(s *sighting) {
		if cutOff := !n.reaches(s.node); cutOff != s.cutOff {
			s.cutOff, s.arrivedAt = cutOff, n.now
			n.review(s)
		}
	})
}

// doubtSightings follows a node's restart. It has forgotten its publishers, so it will never say that they are silent.
func (n *Node) doubtSightings(node string) {
	n.eachSighting(func(s *sighting) {
		if s.node == node {
			s.report = &wire.Report{State: uint32(qos.Rejected), Rule: string(qos.PS), Cause: "silent", Reason: "it has sent nothing since its node restarted"}
			s.reportedAt = n.now
			n.review(s)
		}
	})
}

// deadline is when the next event must have arrived. The publisher's node
// watches the publisher; this watches the way between, where every event takes it.
func (s *sighting) deadline() time.Duration {
	need := &s.receiver.need
	period := max(wire.Duration(s.report.GetPeriodUs()), need.Period)
	selective := need.Where != "" || need.Deadband > 0 || s.receiver.gate != nil || s.report.GetCause() != ""
	if period == 0 || selective || s.missed || need.Sources > 0 && !s.winning || need.Sources == 0 && need.Period == 0 {
		return event.Never
	}
	return s.arrivedAt + overdue(period)
}

// expect watches for the next event, if one is due by any time.
func (n *Node) expect(s *sighting) {
	if deadline := s.deadline(); deadline != event.Never {
		if s.watch.Fire == nil {
			s.watch.Fire = func() { n.watchSighting(s) }
		}
		n.timers.By(&s.watch, deadline)
	}
}

func (n *Node) watchSighting(s *sighting) {
	if deadline := s.deadline(); n.now < deadline {
		n.timers.By(&s.watch, deadline)
		return
	}
	s.missed = true
	n.review(s)
}

// trouble notes what befell one event.
func (n *Node) trouble(s *sighting, v qos.Verdict) {
	s.lastTrouble, s.troubledAt = v, n.now
	n.advise(s)
}

func (n *Node) forgetSighting(s *sighting) {
	r := s.receiver
	if s.starved {
		n.setStarved(s, false)
	}
	n.timers.Stop(&s.watch)
	delete(r.sightings, s.sightingKey)
	if r.rivals[s.subject] = slices.DeleteFunc(r.rivals[s.subject], func(other *sighting) bool { return other == s }); len(r.rivals[s.subject]) == 0 {
		delete(r.rivals, s.subject)
	}
	n.own.sightings--
}

func (n *Node) forgetSightings() {
	for _, r := range n.own.receivers {
		for _, s := range r.sightings {
			if n.now-s.heardAt > max(rememberPublishers, 2*wire.Duration(s.report.GetPeriodUs())) {
				n.forgetSighting(s)
			}
		}
	}
}
