package mesh

import (
	"fmt"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/qos"
)

const (
	// leaseFor is how long a publisher stays muted unless its heartbeats are answered.
	leaseFor = 6 * heartbeat
	// qualityMargin, and the two publishers' noise, is a tie in quality.
	qualityMargin = 0.005
	// nearMargin, and a tenth of the delay, is a tie in distance.
	nearMargin = 500 * time.Microsecond
)

// contest is a sighting's part in the choice among redundant publishers.
type contest struct {
	winning bool
	// ruling is the verdict of Rule_app or Rule_net on it, if they had a say.
	ruling qos.Verdict
	// displacedAt is when it last lost its place to a better one.
	displacedAt, leasedAt time.Duration
	deliveredWhenChosen   uint64
}

// eligible is true of the publishers that the first two rules have left.
func (s *sighting) eligible() bool {
	return !s.cutOff && !s.missed && s.report.GetState() == uint32(qos.Delivering)
}

func (s *sighting) candidate(self string) qos.Candidate {
	path := qos.Path{Exists: true, Delay: wire.Duration(s.report.GetDelayUs()), Cost: int64(s.report.GetCost())}
	if s.node != self {
		path.Links = len(s.between) + 1
	}
	return qos.Candidate{Name: s.source + " on node " + s.node, Quality: float64(s.report.GetQuality()), Path: path}
}

// rule applies Rule_app and then Rule_net to a publisher and its rival. With
// clearly, the rival must be better beyond any doubt.
func (n *Node) rule(publisher, rival *sighting, clearly bool) qos.Verdict {
	a, b := publisher.candidate(n.name()), rival.candidate(n.name())
	noise := float64(publisher.report.GetNoise() + rival.report.GetNoise())
	tie, near := qualityMargin+noise, nearMargin+min(a.Path.Delay, b.Path.Delay)/10
	margin := tie
	if clearly {
		margin, near = 10*qualityMargin+3*noise, 10*time.Millisecond+5*near
	}
	if v := qos.RuleApp(a, b, margin); v.State == qos.Standby || qos.RuleApp(b, a, tie).State == qos.Standby {
		return v
	}
	return qos.RuleNet(a, b, near)
}

func (n *Node) beats(a, b *sighting, clearly bool) bool {
	return n.rule(b, a, clearly).State == qos.Standby
}

// best is the sighting that no later one beats, or the worst, which beats no later one.
func (n *Node) best(among []*sighting, worst bool) *sighting {
	pick := among[0]
	for _, s := range among[1:] {
		if worst && n.beats(pick, s, false) || !worst && n.beats(s, pick, false) {
			pick = s
		}
	}
	return pick
}

// chooseSources fills the subscription's places for a subject. A winner keeps
// its place against an equal, and for the dwell against the one that it
// displaced, unless that is clearly better. A free place is filled at once.
func (n *Node) chooseSources(r *receiver, subject string) {
	var winners, others []*sighting
	for _, s := range r.rivals[subject] {
		switch {
		case !s.eligible():
			s.winning, s.ruling = false, qos.Verdict{}
		case s.winning:
			winners = append(winners, s)
		default:
			others = append(others, s)
		}
	}
	move := func(s *sighting, from, to *[]*sighting) {
		*from, *to = slices.DeleteFunc(*from, func(other *sighting) bool { return other == s }), append(*to, s)
	}
	for len(winners) < r.need.Sources && len(others) > 0 {
		move(n.best(others, false), &others, &winners)
	}
	// Margins could let publishers beat each other in a circle.
	for swaps := 0; swaps < r.need.Sources && len(others) > 0; swaps++ {
		weakest := n.best(winners, true)
		challengers := slices.DeleteFunc(slices.Clone(others), func(s *sighting) bool { return !n.beats(s, weakest, n.now-s.displacedAt < dwell) })
		if len(challengers) == 0 {
			break
		}
		if weakest.winning && weakest.report != nil {
			weakest.displacedAt = n.now
		}
		move(weakest, &winners, &others)
		move(n.best(challengers, false), &others, &winners)
	}

	for _, s := range winners {
		s.ruling = qos.Verdict{}
		if len(others) > 0 {
			s.ruling = qos.Verdict{Rule: n.standby(n.best(others, false), s).Rule, Reason: fmt.Sprintf("it is among the best %d of %d", len(winners), len(winners)+len(others))}
		}
		n.place(s, true)
	}
	for _, s := range others {
		s.ruling = n.standby(s, n.best(winners, true))
		n.place(s, false)
	}
	for _, s := range r.rivals[subject] {
		n.advise(s)
	}
}

func (n *Node) standby(s, winner *sighting) qos.Verdict {
	if v := n.rule(s, winner, false); v.State == qos.Standby {
		return v
	}
	v := qos.Verdict{State: qos.Standby, Rule: qos.Net, Cause: "tie", Reason: "it is as good as " + winner.candidate("").Name + ", which keeps its place"}
	if against := n.rule(winner, s, false); against.State == qos.Standby {
		v.Rule, v.Reason = against.Rule, "it is a little better than "+winner.candidate("").Name+", which displaced it less than "+dwell.String()+" ago"
	}
	return v
}

func (n *Node) place(s *sighting, winning bool) {
	was := s.winning
	switch s.winning = winning; {
	case winning && !was:
		// Its first event may need a round trip.
		s.arrivedAt, s.deliveredWhenChosen = n.now+2*wire.Duration(s.report.GetDelayUs()), s.delivered
		n.expect(s)
		if s.leasedAt != longAgo {
			n.lease(s, 0)
		}
	case !winning && (was || s.leasedAt == longAgo):
		n.lease(s, leaseFor)
	}
}

// renewLease answers a report. It also mends a lease that was lost on the way.
func (n *Node) renewLease(s *sighting, muted bool) {
	switch since := n.now - s.leasedAt; {
	case s.winning && muted:
		n.lease(s, 0)
	case s.ruling.State == qos.Standby && (since > leaseFor/2 || !muted && since > reportEvery):
		n.lease(s, leaseFor)
	}
}

func (n *Node) lease(s *sighting, mute time.Duration) {
	if s.leasedAt = n.now; mute == 0 {
		s.leasedAt = longAgo
	}
	if mute > 0 {
		// It reports only when it publishes, so a slow one needs longer.
		mute = max(mute, 3*wire.Duration(s.report.GetPeriodUs()))
	}
	n.post(&wire.Routed{To: s.node, Kind: &wire.Routed_Lease{Lease: &wire.Lease{
		Binding: &wire.Binding{Subscription: s.receiver.Id, Publisher: s.publisher, Subject: s.subject}, MuteUs: wire.Micros(mute),
	}}})
}

// chosen reports whether an event comes from one of the subscription's best publishers.
func (n *Node) chosen(s *sighting, a *arrival) bool {
	if s.receiver.need.Sources == 0 || s.winning {
		return true
	}
	// Its node may have stopped since it sent this, with nobody else to take its place.
	if !s.eligible() && !slices.ContainsFunc(s.receiver.rivals[s.subject], func(rival *sighting) bool { return rival.winning }) {
		return true
	}
	a.withhold(drop.Standby, "a better publisher is sending")
	n.renewLease(s, false)
	return false
}
