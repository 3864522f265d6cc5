package mesh

import (
	"math"
	"slices"
	"time"
)

// A link's rate is unknown until it has been full. So while any subscription
// requires a bandwidth, every node tries that rate once on each of its links,
// with padding. A link that falls short is tried again only while a publisher
// is rejected for it, at intervals that double between these, and for a link
// with a cost up to the third.
const (
	firstRetry        = 4 * time.Second
	lastRetry         = 2 * time.Minute
	lastCostlyRetry   = time.Hour
	maxWaitForMeasure = 30 * time.Second
)

// trial is what has been tried on a peer's present connection.
type trial struct {
	goal           int64
	retryAt, pause time.Duration
}

// watchBandwidth starts the trials that are due, and records their results.
func (n *Node) watchBandwidth() {
	if len(n.wide) == 0 {
		return
	}
	n.refresh()
	var goal int64
	starved := false
	for s := range n.wide {
		if s.owner.reachable {
			goal, starved = max(goal, s.need.MinBandwidth), starved || s.Starved
		}
	}
	if goal == 0 {
		return
	}
	changed := false
	for _, p := range n.neighbours {
		if p.state != up || p.conn.link.Window().TrialPace() > 0 {
			continue
		}
		w := p.conn.link.Window()
		if measured := int64(w.Measured()); measured > 0 && n.worthRecording(p.bytesPerSecond, measured) {
			p.bytesPerSecond, changed = measured, true
		}
		t := &p.trial
		switch {
		case int64(w.Measured()) >= goal && p.bytesPerSecond >= goal:
			continue
		case goal > t.goal:
			t.pause = firstRetry
		case starved && n.now >= t.retryAt && n.linkCost(p) > 0:
			t.pause = min(2*t.pause, lastCostlyRetry)
		case starved && n.now >= t.retryAt:
			t.pause = min(2*t.pause, lastRetry)
		default:
			continue
		}
		t.goal, t.retryAt = goal, n.now+t.pause
		w.Try(n.now, float64(goal))
		n.wake(p.conn)
	}
	if changed {
		n.publishRecord()
	}
}

// worthRecording is true of a change by a fifth, or by a twentieth across what some subscription requires.
func (n *Node) worthRecording(recorded, measured int64) bool {
	change := math.Abs(float64(measured - recorded))
	for s := range n.wide {
		if least := s.need.MinBandwidth; (recorded >= least) != (measured >= least) && change > float64(recorded)/20 {
			return true
		}
	}
	return change > float64(recorded)/5
}

// measuring reports whether a trial of one of our links is running.
func (n *Node) measuring() bool {
	return slices.ContainsFunc(n.neighbours, func(p *peer) bool { return p.state == up && p.conn.link.Window().TrialPace() > 0 })
}

// needsBandwidth reports whether a node has a subscription that requires one.
func (n *Node) needsBandwidth(m *member) bool {
	for s := range n.wide {
		if s.owner == m {
			return true
		}
	}
	return false
}

// linkCost is the greater of what the two ends have configured.
func (n *Node) linkCost(p *peer) int64 {
	e, _ := n.edge(n.self, n.self.linkTo(p.name))
	return max(e.cost, n.config.LinkCosts[p.name])
}
