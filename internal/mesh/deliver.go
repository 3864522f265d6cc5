package mesh

import (
	"cmp"
	"slices"

	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/event"
)

// arrival is an event at its destination. It is counted once: when somebody
// gets it, or else when the last stage lets it go.
type arrival struct {
	*event.Event
	holders int
	counted bool
	// late says which subscription's bound it missed.
	late string
	// Unless it is withheld, why is the reason to drop it.
	why      drop.Reason
	withheld bool
	hold     drop.Hold
	detail   string
}

func (a *arrival) withhold(why drop.Hold, detail string) {
	a.withheld, a.hold, a.detail = true, why, detail
}

func (n *Node) release(a *arrival) {
	if a.holders--; a.holders > 0 || a.counted {
		return
	}
	if a.withheld && a.why == drop.None {
		n.withheld(a.Event, a.hold, a.detail)
	} else {
		n.countDrop(n.copyOf(a.Event, nil), "", cmp.Or(a.why, drop.Unsubscribed), a.detail)
	}
}

// deliver takes an event that has reached one of its destinations. One from this node has no flow.
func (n *Node) deliver(e *event.Event, t event.Target, f *flow) {
	why := drop.None
	if f != nil {
		why = f.admit(n.now, t.Seq, func() uint64 { return e.Series() + uint64(t.Lane) })
	}
	switch {
	case why == drop.Duplicate && e.Twice:
		n.tally.Redundant++
		return
	case why == drop.Overtaken && e.Twice:
		why = drop.None // its publisher would rather have it late than lost
	}
	if why != drop.Duplicate && n.stale(e) {
		why = drop.Expired
	}
	if why == drop.Overtaken && !e.Supersede && f.remembers(t.Seq) {
		t, why = n.spareUrgent(e, t)
	}
	if why != drop.None && (why != drop.Overtaken || len(t.Ordered) == 0) {
		n.dropped(n.copyOf(e, []event.Target{t}), "", why, "")
		return
	}
	if len(t.Subscriptions) == 1 && t.Subscriptions[0] == edges {
		n.receiveFrame(e)
		return
	}
	if len(t.Subscriptions)+len(t.Ordered) == 0 {
		n.settle(&arrival{Event: e}, n.driver.Deliver(e, t.Queues))
		n.handedOver = e
		return
	}

	a := &arrival{Event: e, holders: 1, why: why}
	if why == drop.None {
		if t.Plain || len(t.Queues) > 0 {
			n.settle(a, n.driver.Deliver(e, t.Queues))
		}
		for _, id := range t.Subscriptions {
			if !n.passOn(id, a) {
				n.receive(n.own.receivers[id], a, 0)
			}
		}
	}
	for i, id := range t.Ordered {
		n.receive(n.own.receivers[id], a, t.Ordinals[i])
	}
	if n.release(a); a.holders == 0 && len(t.Ordered) == 0 && !slices.ContainsFunc(t.Subscriptions, n.mayKeepEvents) {
		n.handedOver = e
	}
}

// mayKeepEvents is true of a subscription that may hold on to part of an event that it has let go.
func (n *Node) mayKeepEvents(id uint64) bool {
	r := n.own.receivers[id]
	return r == nil || r.Device || r.pool != nil || r.durable != nil || r.need.SignedBy != ""
}

// settle counts what the driver made of an event.
func (n *Node) settle(a *arrival, why drop.Reason) {
	if why != drop.None {
		n.countDrop(n.copyOf(a.Event, nil), "", why, "")
	} else if !a.counted {
		n.delivered(a.Event, a.late)
	}
	a.counted = true
}
