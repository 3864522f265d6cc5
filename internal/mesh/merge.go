package mesh

import (
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/timer"
)

// When a flow moves to a faster path, its first events there would overtake
// the last on the old one, which would then be dropped. So they wait for them,
// but only about as long as they would have taken by the old path themselves.
// After an outage they wait for those that a relay is sending round another way.
const (
	outage         = 500 * time.Millisecond
	maxMergeWait   = 250 * time.Millisecond
	maxMergeEvents = 4096
)

// merge is a flow's memory of its path.
type merge struct {
	via     []string
	latency time.Duration
	// early holds the events that came by a new path while the old one has a gap.
	early []early
	over  timer.Timer
}

type early struct {
	event  *event.Event
	target event.Target
}

// mergeIn takes an event that has come over a link to one of its destinations.
func (n *Node) mergeIn(e *event.Event, t event.Target) {
	f := n.flowOf(e)
	m := &f.merge
	latency, wait := n.now-e.Taken, time.Duration(0)
	switch {
	case t.Seq <= f.highest+1 || f.count == 0 || slices.Equal(e.Via, m.via):
	case n.now-f.usedAt > outage:
		wait = maxMergeWait
	case latency < m.latency:
		wait = min(m.latency+m.latency/4-latency, maxMergeWait)
	}
	switch {
	case n.hurries(e, t):
		n.deliver(e, t, f)
	case len(m.early) > 0 && slices.Equal(e.Via, m.early[0].event.Via):
		m.early = append(m.early, early{e, t})
		n.timers.By(&m.over, e.Expires()-2*lastMile(e))
	case len(m.early) == 0 && wait > 0:
		m.early, m.over.Fire = []early{{e, t}}, func() { n.endMerge(f) }
		n.timers.By(&m.over, min(n.now+wait, e.Expires()-2*lastMile(e)))
	default:
		m.via, m.latency = e.Via, latency
		n.deliver(e, t, f)
	}
	if len(m.early) > 0 && (m.early[0].target.Seq <= f.highest+1 || len(m.early) >= maxMergeEvents) {
		n.endMerge(f)
	}
}

// hurries is true of an event that has a path of its own, or a bound on its latency.
func (n *Node) hurries(e *event.Event, t event.Target) bool {
	return e.Twice || e.MaxLatency > 0 || t.Lane != 0 || slices.ContainsFunc(t.Subscriptions, func(id uint64) bool {
		r := n.own.receivers[id]
		return r != nil && r.boundsLatency()
	})
}

func (r *receiver) boundsLatency() bool { return r.need.MaxLatency > 0 || r.need.WarnLatency > 0 }

// spareUrgent narrows the target of an overtaken event to those who get it all the same, if there are any.
// A bound on latency let its successor pass without waiting, and must not cost an alarm. But a subscription
// that thins, or has a deadband, counts on the last event being the newest.
func (n *Node) spareUrgent(e *event.Event, t event.Target) (event.Target, drop.Reason) {
	spared, lost := event.Route{Ordered: t.Ordered}, event.Route{}
	if e.MaxLatency > 0 {
		spared.Plain, spared.Queues = t.Plain, t.Queues
	}
	for _, id := range t.Subscriptions {
		if r := n.own.receivers[id]; r != nil && (e.MaxLatency > 0 || r.boundsLatency()) && r.gate == nil && r.need.Deadband == 0 {
			spared.Subscriptions = append(spared.Subscriptions, id)
		} else {
			lost.Subscriptions = append(lost.Subscriptions, id)
		}
	}
	if !spared.Plain && len(spared.Queues)+len(spared.Subscriptions) == 0 {
		return t, drop.Overtaken
	}
	c := event.Copy{Event: e, Targets: []event.Target{{Route: &lost}}}
	n.reportLoss(c, drop.Overtaken, func() string { return n.dropReason(c, "", drop.Overtaken) })
	t.Route = &spared
	return t, drop.None
}

func (n *Node) endMerge(f *flow) {
	m := &f.merge
	waited := m.early
	m.early = nil
	n.timers.Stop(&m.over)
	for _, w := range waited {
		m.via, m.latency = w.event.Via, w.event.Arrived-w.event.Taken
		n.deliver(w.event, w.target, f)
	}
}
