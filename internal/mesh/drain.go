package mesh

import (
	"time"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/wire"
)

// Lane names the events of a publisher on one subject.
type Lane struct {
	Subject   string
	Publisher uint64
	Priority  int
}

// WhenDrained calls done once the events so far in these lanes have left every
// queue on the way to their subscribers, or after wait. It finds out by
// sending markers behind them, which never overtake their publisher's events.
func (n *Node) WhenDrained(now time.Duration, lanes []Lane, wait time.Duration, done func(drained bool)) error {
	n.now = now
	a := &ask{done: func(silent []string) { done(len(silent) == 0) }}
	id, err := n.open(wait, a)
	if err != nil {
		return err
	}
	type trail struct {
		stream             uint64
		priority, demotion int
		to                 *member
	}
	marked := map[trail]bool{}
	for _, lane := range lanes {
		plan := n.planFor(lane.Subject)
		marker := &event.Event{
			Profile: event.Profile{Instance: n.self.life.Instance, Priority: lane.Priority, Demotion: plan.demotion, Marker: true},
			Subject: lane.Subject, Publisher: lane.Publisher, Serial: id, Taken: now, Arrived: now,
		}
		var targets []event.Target
		for _, d := range plan.destinations {
			if w := (trail{marker.Stream(), lane.Priority, plan.demotion, d.member}); d.member != n.self && !marked[w] {
				marked[w] = true
				a.awaited[d.member.name()]++
				send := func() []event.Target { return []event.Target{{Route: &event.Route{Path: n.usualPath(d.member)}}} }
				if n.awaits(d.member, marker, nil) == nil && d.member.route != nil {
					targets = append(targets, send()...)
				} else {
					n.whenRouted(d.member, marker, func() { n.dispatch(marker, send()) })
				}
			}
		}
		n.dispatch(marker, targets)
	}
	n.closeIfAnswered(id)
	n.flushPost()
	return nil
}

func (n *Node) answerMarker(marker *event.Event) {
	question := &wire.Routed{From: marker.Origin(n.name()), Ask: marker.Serial, Via: marker.Via}
	n.answer(question, &wire.Routed{Kind: &wire.Routed_Drained{Drained: &wire.Drained{}}})
}
