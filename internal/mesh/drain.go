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
				targets = append(targets, event.Target{Route: &event.Route{Path: d.route.Path}})
			}
		}
		n.dispatch(marker, targets)
	}
	n.closeIfAnswered(id)
	return nil
}

func (n *Node) answerMarker(marker *event.Event) {
	n.sendRouted(&wire.Routed{
		To: marker.Origin(n.name()), Ask: marker.Serial,
		Kind: &wire.Routed_Drained{Drained: &wire.Drained{}},
	})
}
