package mesh

import (
	"container/list"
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
	// inLine is its place among the untold of the subscriber's node, or nil.
	inLine *list.Element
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

// verdict smooths the verdicts on single events into one on their publisher. With some, its Reason holds only for some of them.
func (b *binding) verdict(now time.Duration) (v qos.Verdict, some bool) {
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
		return missedPeriod(p.period), false
	case rejected:
		return v, false
	case p.silent && b.subscription.need.Sources > 0:
		return qos.Verdict{State: qos.Rejected, Rule: qos.PS, Cause: "silent", Reason: "it has sent nothing for " + p.patience().Round(time.Millisecond).String()}, false
	case now-b.objectedAt > noteFor || v.State == qos.Rejected && wait == 0:
		return qos.Verdict{}, false
	case v.State == qos.Rejected:
		v.State, some = qos.Delivering, true
	}
	return v, some
}

// tell reports to the subscriber's node, if there is news.
func (n *Node) tell(b *binding) {
	s, p := b.subscription, b.publisher
	v, some := b.verdict(n.now)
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
		defer func() { n.retell(b, max(b.toldAt+heartbeat, n.now+reportEvery)) }()
	}
	b.owed = b.owed || news.state != b.told.state
	switch since := n.now - b.toldAt; {
	case !b.owed && !news.differs(b.told, redundant) && since < reminder && (!redundant || since < heartbeat):
		return
	case !urgent && since < reportEvery && (v.Cause != "missed-period" || b.told.cause == v.Cause):
		n.retell(b, b.toldAt+reportEvery)
		return
	case !urgent && n.crowded(s.owner):
		n.joinLine(b)
		return
	}
	if b.told, b.toldAt, b.owed = news, n.now, false; some {
		v.Reason = someHeldBack + v.Reason
	}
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

func (n *Node) retell(b *binding, at time.Duration) {
	if b.retell.Fire == nil {
		b.retell.Fire = func() { n.tell(b) }
	}
	n.timers.By(&b.retell, at)
}

// untold holds the bindings whose reports wait for room on the way to one node. They share a timer, as they may be very many.
type untold struct {
	bindings list.List
	retry    timer.Timer
}

func (n *Node) joinLine(b *binding) {
	if b.inLine != nil {
		return
	}
	to := b.subscription.owner
	if to.untold == nil {
		to.untold = &untold{retry: timer.Timer{Fire: func() { n.tellUntold(to) }}}
	}
	b.inLine = to.untold.bindings.PushBack(b)
	n.timers.By(&to.untold.retry, n.now+TickEvery)
}

func (b *binding) leaveLine() {
	if b.inLine != nil {
		b.subscription.owner.untold.bindings.Remove(b.inLine)
		b.inLine = nil
	}
}

// tellUntold takes as many as come to about crowdedBytes, since they reach the link only at the end of the call.
func (n *Node) tellUntold(to *member) {
	const atOnce = 512
	line, wait := &to.untold.bindings, TickEvery
	for told := 0; told < atOnce && line.Len() > 0 && !n.crowded(to); told++ {
		b := line.Front().Value.(*binding)
		b.leaveLine()
		n.tell(b)
	}
	if !to.reachable {
		wait = reportEvery
	}
	if line.Len() > 0 {
		n.timers.By(&to.untold.retry, n.now+wait)
	}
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
