package mesh

import (
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/qos"
)

const (
	// parkedOverhead is about what a parked event takes besides its own bytes.
	parkedOverhead = 400
	// maxParkedRouted bounds the QMEvents that wait for the route to one node.
	maxParkedRouted = 256
)

// parking holds what waits for a quest. All quests together hold as much as one link's queue.
type parking struct {
	events [qos.MaxPriority + 1][]parked
	count  int
	// streams counts the events of each publisher.
	streams map[uint64]int
	last    uint64
	routed  []*wire.Routed
}

// parked is an event that waits for the route to one node.
type parked struct {
	*event.Event
	since time.Duration
	// number orders it among all priorities. One that is inOrder may not pass any that came before.
	number  uint64
	inOrder bool
	// blocked says whether it must still wait. Then end sends it, unless it is given a reason to drop it.
	blocked func() bool
	end     func(drop.Reason)
}

func (w *parking) waits() bool { return w.count > 0 || len(w.routed) > 0 }

// mustWait reports whether our event cannot be sent to a member, or judged for it, with the map as it is.
func (n *Node) mustWait(to *member, e *event.Event, demanding []*subscription) bool {
	if n.whole || !to.reachable {
		return to.awaited
	}
	if to.route == nil || (e.Group != "" || e.Subject == edgeSubject && n.config.Creds != nil) && !n.acquainted(to) {
		return true
	}
	for _, s := range demanding {
		if strict := s.need.MaxLatency > 0 || s.need.MinBandwidth > 0; strict && (!to.routed() || n.beingSurveyed(n.wayTo(to, pathNeed(s.need, e.Need())))) {
			return true
		}
	}
	hurried := slices.ContainsFunc(demanding, (*subscription).pressing)
	return !hurried && n.mayImprove(n.wayTo(to, e.Need()), e)
}

// awaits is nil if our event can go to a member now. Otherwise it is the quest to park it with.
func (n *Node) awaits(to *member, e *event.Event, demanding []*subscription) *quest {
	if n.whole && !to.awaited || to == n.self {
		return nil
	}
	if q := n.use(to); q != nil && (q.precedes(e, demanding) || n.mustWait(to, e, demanding)) {
		return q
	}
	return nil
}

// precedes reports whether any event may wait that this one must not pass.
func (w *parking) precedes(e *event.Event, demanding []*subscription) bool {
	return w.count > 0 && w.streams[e.Stream()] > 0 && (len(w.events[e.Priority]) > 0 || anyInOrder(demanding))
}

func anyInOrder(subscriptions []*subscription) bool {
	return slices.ContainsFunc(subscriptions, func(s *subscription) bool { return s.need.Order == qos.BySource })
}

// park is given the subscriptions that the event has yet to be judged for.
func (n *Node) park(q *quest, e *event.Event, demanding []*subscription, blocked func() bool, end func(drop.Reason)) {
	q.last++
	q.events[e.Priority] = append(q.events[e.Priority], parked{e, n.now, q.last, anyInOrder(demanding), blocked, end})
	q.count++
	q.streams[e.Stream()]++
	n.parkedEvents++
	n.parkedBytes += e.Size() + parkedOverhead
	n.hurry(q)
	for priority := 0; n.parkedBytes > n.config.QueueBytes; {
		fullest := q
		for _, other := range n.quests {
			if more := len(other.events[priority]) - len(fullest.events[priority]); more > 0 || more == 0 && other.name < fullest.name {
				fullest = other
			}
		}
		if len(fullest.events[priority]) == 0 {
			priority++
		} else {
			n.unpark(fullest, priority).end(drop.Shed)
		}
	}
}

func (n *Node) unpark(q *quest, priority int) parked {
	p := q.events[priority][0]
	q.events[priority][0], q.events[priority] = parked{}, q.events[priority][1:]
	q.count--
	if q.streams[p.Stream()]--; q.streams[p.Stream()] == 0 {
		delete(q.streams, p.Stream())
	}
	n.parkedEvents--
	n.parkedBytes -= p.Size() + parkedOverhead
	return p
}

func (n *Node) parkRouted(r *wire.Routed) {
	if q := n.find(r.To); q != nil && len(q.routed) < maxParkedRouted {
		q.routed = append(q.routed, r)
		n.hurry(q)
	} else {
		n.control.dropped[lostCrowded]++
	}
}

// releaseWaiting sends what need wait no longer, and what has waited too long.
func (n *Node) releaseWaiting(q *quest) {
	m := n.members[q.name]
	if m.routed() || !n.reaches(q.name) {
		n.outbox, q.routed = append(n.outbox, q.routed...), nil
	} else if m == nil && !q.searching() {
		n.control.dropped[lostNoKey] += uint64(len(q.routed))
		q.routed = nil
	}
	var stuck [qos.MaxPriority + 1]bool
	for p := q.earliest(stuck); p != nil; p = q.earliest(stuck) {
		behind := p.inOrder && slices.Contains(stuck[:], true)
		if limit := p.since + holdFor + 2*n.searchTime(m); n.now < limit && (behind || p.blocked()) {
			stuck[p.Priority] = true
			n.timers.By(&q.wake, limit)
		} else {
			n.unpark(q, p.Priority).end(drop.None)
		}
	}
}

// earliest is nil if no event waits but at the priorities that are left out.
func (w *parking) earliest(without [qos.MaxPriority + 1]bool) (p *parked) {
	for priority, events := range w.events {
		if !without[priority] && len(events) > 0 && (p == nil || events[0].number < p.number) {
			p = &events[0]
		}
	}
	return p
}

// dropWaiting returns how many events that loses.
func (n *Node) dropWaiting(why drop.Reason) (lost int) {
	for _, q := range n.sortedQuests() {
		for priority := range q.events {
			for len(q.events[priority]) > 0 {
				p := n.unpark(q, priority)
				if p.end(why); !p.Kept && !p.Marker {
					lost++
				}
			}
		}
	}
	return lost
}

// whenRouted calls send once our event can go to a member, or drops it.
func (n *Node) whenRouted(to *member, e *event.Event, send func()) {
	end := func(why drop.Reason) {
		switch {
		case why != drop.None:
			n.dropped(n.copyOf(e, nil), "", why, waitedFor(to.name()))
		case to.route == nil:
			n.noRoute(e, "", to.name())
		default:
			send()
		}
	}
	if q := n.awaits(to, e, nil); q != nil {
		n.park(q, e, nil, func() bool { return n.mustWait(to, e, nil) }, end)
	} else {
		end(drop.None)
	}
}

// parkStranded keeps an event whose path has ended here, while another is looked for. It reports whether it did.
func (n *Node) parkStranded(e *event.Event, t event.Target) bool {
	to := destinationOf(t)
	if n.whole || !n.reaches(to) || n.leaving {
		return false
	}
	q := n.find(to)
	if q == nil || q.stage == resting && n.now < q.deadline && q.pause > 0 {
		return false
	}
	n.park(q, e, nil, func() bool { return !n.members[to].routed() && q.searching() }, func(why drop.Reason) {
		r := n.routeTo(to)
		switch {
		case why != drop.None:
			n.dropped(n.copyOf(e, []event.Target{t}), "", why, waitedFor(to))
		case r == nil:
			n.noRoute(e, t.Path[0], to)
		default:
			n.dispatch(e, []event.Target{withPath(t, r.path)})
		}
	})
	return true
}

func waitedFor(node string) string { return "it was waiting for a route to node " + node }
