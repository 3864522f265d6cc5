package mesh

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/signing"
	"github.com/weir-mesh/weir/internal/timer"
	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/qos"
)

const (
	// reportEvery is the least time between two reports on one binding.
	reportEvery = time.Second
	// A redundant publisher reports every heartbeat, and another that is held back every reminder.
	heartbeat = 5 * time.Second
	reminder  = 10 * time.Minute
	// crowdedBytes of QMEvents waiting for a link put reports off.
	crowdedBytes = 64 << 10

	// A publisher of which only some events fail counts as delivering until none
	// has passed for patience. A filter that wants rare events gets longer.
	patience       = 2 * time.Second
	filterPatience = 30 * time.Second
	// noteFor is how long its reason is still mentioned.
	noteFor = time.Minute

	// A node reports drops five times a second, and those of one kind for one binding every dropsEvery.
	dropReportCost  = time.Second / 5
	dropReportBurst = 4 * time.Second
	dropsEvery      = 5 * time.Second

	someHeldBack = "some are held back: "

	longAgo = -event.Century
)

// standing is what the publisher's node makes of a binding's recent events, and what it has told.
type standing struct {
	objection            qos.Verdict
	objectedAt, passedAt time.Duration
	told                 told
	toldAt               time.Duration
	retell               timer.Timer
	// owed is set by a change of state, even if it changes back: the other node goes by events, too.
	owed bool
}

// told holds what is worth another report when it changes.
type told struct {
	state          qos.State
	cause, fault   string
	route          *route
	returns        int
	quality, noise float64
}

func newStanding() standing { return standing{objectedAt: longAgo, passedAt: longAgo, toldAt: longAgo} }

func (s *standing) object(now time.Duration, v qos.Verdict) { s.objection, s.objectedAt = v, now }

// verdict smooths the verdicts on single events into one on their publisher.
func (b *binding) verdict(now time.Duration) qos.Verdict {
	v, p := b.objection, b.publisher
	wait := time.Duration(0)
	switch v.Cause {
	case "where":
		wait = filterPatience
	case "filter-fault", "min-quality", "max-age", string(signing.Unsigned), string(signing.Signer), string(signing.Altered), string(signing.Moved):
		wait = patience
	}
	rejected := v.State == qos.Rejected && b.objectedAt >= b.passedAt+wait && b.objectedAt > b.passedAt
	switch {
	case p.silent && p.period > 0 && (!rejected || wait > 0):
		return missedPeriod(p.period)
	case rejected:
		return v
	case p.silent && b.subscription.need.Sources > 0:
		return qos.Verdict{State: qos.Rejected, Rule: qos.PS, Cause: "silent", Reason: "it has sent nothing for " + p.patience().Round(time.Millisecond).String()}
	case now-b.objectedAt > noteFor || v.State == qos.Rejected && wait == 0:
		return qos.Verdict{}
	case v.State == qos.Rejected:
		v.State, v.Reason = qos.Delivering, someHeldBack+v.Reason
	}
	return v
}

// tell reports to the subscriber's node, if there is news.
func (n *Node) tell(b *binding) {
	s, p := b.subscription, b.publisher
	v := b.verdict(n.now)
	redundant := s.need.Sources > 0
	if b.toldAt == longAgo && v.Cause == "" && !redundant && s.need.Period == 0 {
		return // its events say it all
	}
	news := told{state: v.State, cause: v.Cause, returns: s.owner.returns, quality: p.quality, noise: p.noise}
	if !s.owner.reads(p.group) { // a quality may come from the data
		news.quality, news.noise = 0, 0
	}
	if v.Cause == "filter-fault" {
		news.fault = b.objection.Reason
	}
	if b.way != nil {
		news.route = b.way.route
	}
	// A failover waits for this one.
	urgent := redundant && news.state != b.told.state
	if redundant && p.silent {
		// No event will make up for a lost report, and until one gets through it keeps its place.
		defer func() { n.timers.By(&b.retell, max(b.toldAt+heartbeat, n.now+reportEvery)) }()
	}
	b.owed = b.owed || news.state != b.told.state
	switch since := n.now - b.toldAt; {
	case !b.owed && !news.differs(b.told, redundant) && since < reminder && (!redundant || since < heartbeat):
		return
	case !urgent && since < reportEvery && (v.Cause != "missed-period" || b.told.cause == v.Cause):
		n.timers.By(&b.retell, b.toldAt+reportEvery)
		return
	case !urgent && n.crowded(s.owner):
		n.timers.By(&b.retell, n.now+reportEvery)
		return
	}
	b.told, b.toldAt, b.owed = news, n.now, false
	r := &wire.Report{
		Binding: &wire.Binding{Subscription: s.Id, Publisher: p.hash, Subject: p.subject}, Source: p.source,
		State: uint32(v.State), Rule: string(v.Rule), Cause: v.Cause, Reason: v.Reason,
		Quality: float32(news.quality), Noise: float32(news.noise), PeriodUs: wire.Micros(p.period), Muted: n.now < b.mutedUntil, Group: p.group,
	}
	if w := news.route; w != nil && w.Links > 0 {
		r.Path, r.DelayUs, r.Cost = w.path[:w.Links-1], wire.Micros(w.Delay), uint64(w.Cost)
	}
	n.post(&wire.Routed{To: s.owner.name(), Kind: &wire.Routed_Report{Report: r}})
}

// eachBinding visits what this node's publishers keep for another's subscriptions.
func (m *member) eachBinding(visit func(*binding)) {
	for _, id := range slices.Sorted(maps.Keys(m.subscriptions)) {
		if s := m.subscriptions[id].sender; s != nil {
			for _, series := range slices.Sorted(maps.Keys(s.bindings)) {
				visit(s.bindings[series])
			}
		}
	}
}

func (t told) differs(old told, redundant bool) bool {
	if t.state != old.state || t.cause != old.cause || t.fault != old.fault || t.returns != old.returns {
		return true
	}
	if t.route != old.route && (t.route == nil || old.route == nil || !slices.Equal(t.route.path, old.route.path) ||
		t.route.Cost != old.route.Cost || (t.route.Delay-old.route.Delay).Abs() > old.route.Delay/5+time.Millisecond) {
		return true
	}
	return redundant && (math.Abs(t.quality-old.quality) > qualityMargin/2+t.noise || t.noise < old.noise/2 && old.noise > qualityMargin)
}

func (n *Node) crowded(to *member) bool {
	if to.route == nil || to == n.self {
		return !to.reachable
	}
	c := n.peers[to.route.path[0]].conn
	return c == nil && !to.reachable || c != nil && c.link.Backlog() > crowdedBytes
}
