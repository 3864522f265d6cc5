package mesh

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/weir-mesh/weir/internal/courier"
	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/runs"
	"github.com/weir-mesh/weir/internal/store"
	"github.com/weir-mesh/weir/internal/timer"
	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/qos"
)

// outflow is one lane of a creditor's queue, on its way.
type outflow struct {
	courier.Sender
	lane int
	// Events numbered up to backlog were waiting when the last outage ended.
	backlog uint64
	wake    timer.Timer
	// route was made for way.
	way   *route
	route *event.Route
}

// remittance is an event that is about to go to one creditor.
type remittance struct {
	*event.Event
	order   uint64
	targets []event.Target
}

func (n *Node) outflowOf(c *creditor, lane int) *outflow {
	if c.flows[lane] == nil {
		f := &outflow{lane: lane}
		f.wake.Fire = func() { n.watchOutflow(c, f) }
		c.flows[lane] = f
	}
	return c.flows[lane]
}

// resume follows an outage. Unless the subscriber wants them in order, new events will go before those that wait now.
func (n *Node) resume(c *creditor) {
	for lane := range c.flows {
		if last := c.queue.Last(lane); last > 0 {
			f := n.outflowOf(c, lane)
			if f.Resume(); !c.inOrder() {
				f.backlog = last
			}
		}
	}
	n.markDue(c.account)
}

// recall gives up on all that is on the way.
func (n *Node) recall(c *creditor) {
	for lane, f := range c.flows {
		if f != nil {
			c.queue.PutBack(lane, f.Recall())
			n.timers.Stop(&f.wake)
			f.way = nil
		}
	}
}

// remit sends what the windows allow. The links' queues put the priorities in order.
func (n *Node) remit(c *creditor) {
	c.barred, c.surveying = "", false
	n.wantRoute(c)
	for lane := qos.MaxPriority; lane >= 0 && c.open(); lane-- {
		if c.queue.Last(lane) > 0 {
			f := n.outflowOf(c, lane)
			n.remitRange(c, f, f.backlog+1, store.End)
			n.remitRange(c, f, 1, f.backlog)
			n.timers.By(&f.wake, f.Due(n.now))
		}
	}
}

// wantRoute has the route to a creditor found and kept, if it is owed anything.
func (n *Node) wantRoute(c *creditor) {
	if m := n.members[c.node]; !n.whole && !c.unreachable && m != nil && (c.queue.Len() > 0 || c.stated.untold) {
		if n.use(m); c.unrouted {
			n.find(c.node)
		}
	}
}

func (n *Node) remitRange(c *creditor, f *outflow, first, last uint64) {
	to, backlog := n.members[c.node], last != store.End
	for {
		w, _ := c.queue.First(f.lane, first, last)
		if w.Item == nil || !f.Open(n.now, backlog) {
			return
		}
		if !to.reads(w.Group) {
			c.barred = fmt.Sprintf("the next is kept within group %s, which node %s has left; give it the group again, or remove the subscription", w.Group, c.node)
			return
		}
		first = w.Number + 1
		way := n.keptWay(c, to, w.Event)
		if n.mayImprove(way, w.Event) {
			c.surveying = true
			return
		}
		if n.now+way.Delay > w.Expires()-lastMile(w.Event) {
			c.queue.Lose(f.lane, w.Number, drop.Expired)
			continue
		}
		e, order := w.Event, w.Order
		if backlog {
			behind := *e
			behind.Backlog, behind.Demotion, behind.Excess = true, event.MaxDemotion, false
			e, order = &behind, 0
		}
		w.TakeOut()
		f.Send(n.now, e, w.Number)
		n.remits = append(n.remits, remittance{e, order, n.keptTargets(c, f, way, e, w.Number)})
	}
}

func (n *Node) keptWay(c *creditor, to *member, e *event.Event) *way {
	w := n.wayTo(to, pathNeed(c.need, e.Need()))
	if e.Need() != (event.Need{}) && n.oldNodeOn(w.path) != "" {
		return n.wayTo(to, pathNeed(c.need, event.Need{}))
	}
	return w
}

func (n *Node) keptTargets(c *creditor, f *outflow, w *way, e *event.Event, number uint64) []event.Target {
	if f.way != w.route || f.route.Need != w.need {
		f.way, f.route = w.route, &event.Route{Path: w.path, Need: w.need, Flow: c.queue.ID() + uint64(f.lane), InOrder: c.inOrder()}
		switch s := c.subscription(); {
		case s.Private:
			f.route.Subscriptions = []uint64{s.Id}
		case s.Queue != "":
			f.route.Queues = []string{s.Queue}
		default:
			f.route.Plain = true
		}
	}
	t := event.Target{Route: f.route, Seq: number, Skip: number - 1 - c.queue.Before(f.lane, number)}
	if n.config.Creds != nil && e.Group == "" && (w.Links > 1 || e.Twice) {
		t.Proof = n.prove(e, w.to, t)
	}
	if e.Twice {
		return n.appendBothPaths(nil, w, t)
	}
	return []event.Target{t}
}

// dispatchRemits sends one copy of an event that goes to several creditors at once.
func (n *Node) dispatchRemits() {
	remits := n.remits
	slices.SortStableFunc(remits, func(a, b remittance) int { return cmp.Compare(a.order, b.order) })
	for i := 0; i < len(remits); {
		r := remits[i]
		for i++; i < len(remits) && remits[i].Event == r.Event; i++ {
			r.targets = append(r.targets, remits[i].targets...)
		}
		n.dispatch(r.Event, r.targets)
	}
	clear(remits)
	n.remits = remits[:0]
}

func (n *Node) watchOutflow(c *creditor, f *outflow) {
	if n.refresh(); !c.open() || !n.isOpen(c.account) {
		return
	}
	n.markDue(c.account) // which sets the timer again
	oldest, serial, ok := f.Mark(n.now)
	if !ok {
		return
	}
	// It has the event's place in every queue: the same publisher, priority and path.
	marker := &event.Event{
		Profile: event.Profile{Instance: oldest.Instance, Priority: oldest.Priority, Demotion: oldest.Demotion, Kept: true, Marker: true},
		Subject: oldest.Subject, Publisher: oldest.Publisher, Serial: serial, Taken: n.now, Arrived: n.now,
	}
	n.dispatch(marker, n.keptTargets(c, f, n.keptWay(c, n.members[c.node], oldest.Event), marker, oldest.Number))
}

func (n *Node) receiveReceipt(from string, r *wire.Receipt) {
	lane := int(r.Flow % store.Lanes)
	a := n.accounts[r.Flow-uint64(lane)]
	if a == nil || a.creditor == nil || a.creditor.node != from || lane > qos.MaxPriority || a.creditor.flows[lane] == nil {
		return
	}
	path := noLinks
	if route := n.routeTo(from); route != nil {
		path = route.measure
	}
	f := a.creditor.flows[lane]
	arrived, lost := f.Receive(n.now, 2*path.Delay, courier.Receipt{
		Numbers: runs.Decode(r.Runs), Marker: r.Marker, Refusal: label([]byte(r.Refusal)), Held: wire.Duration(r.HeldUs),
	})
	a.queue.Done(lane, arrived)
	a.queue.PutBack(lane, lost)
	if n.markDue(a); a.queue.Len() == 0 && a.creditor.stated.waiting > 0 {
		n.state(a.creditor)
	}
}
