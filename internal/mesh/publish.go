package mesh

import (
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/qos"
)

// Offered is what the publisher's node knows of an event beyond its envelope.
// The mesh keeps no part of it.
type Offered struct {
	qos.Offer
	// Source and Time are its attributes, if it has them.
	Source, Time []byte
	// Wall is the time of day.
	Wall time.Time
	// Sole is set if the driver keeps no part of the event beyond its call to Publish, and what it does straight after.
	Sole bool
}

// Take makes an event this node's own. With giveID it gets a Serial.
func (n *Node) Take(now time.Duration, e *event.Event, giveID bool) {
	n.now = now
	e.Instance, e.Taken, e.Arrived = n.self.life.Instance, now, now
	if giveID {
		n.serial++
		e.Serial = n.serial
	}
	n.tally.Taken++
}

// Refuse counts an event that was taken, but may go nowhere, and tells those who would have got it.
func (n *Node) Refuse(e *event.Event, why drop.Reason, detail string) {
	n.refuse(e, why, detail)
	n.flushPost()
}

func (n *Node) refuse(e *event.Event, why drop.Reason, detail string) {
	n.refresh()
	n.dropped(n.copyOf(e, nil), "", why, detail)
	for _, d := range n.planFor(e.Subject).destinations {
		if !d.member.reads(e.Group) && d.member != n.self {
			continue
		}
		n.reportLoss(event.Copy{Event: e, Targets: []event.Target{{Route: d.everyone()}}}, why, func() string {
			return "node " + n.name() + " refuses its events: " + detail
		})
	}
}

// Wanted reports whether a subject has subscribers that NATS serves on this
// node, and whether it has any others that can be reached.
func (n *Node) Wanted(subject string) (plainHere, others bool) {
	n.refresh()
	p := n.planFor(subject)
	return p.servedLocally, len(p.destinations) > 0 || len(n.watched.Match(subject, nil)) > 0
}

// Publish sends an event that was taken to its subscribers, and reports whether any will get it.
func (n *Node) Publish(e *event.Event, o *Offered) bool {
	p := n.prepare(e, o)
	var j *judgement
	if p.demanding || o.Period > 0 {
		j = n.hear(e, o, p.redundant, p.timely)
	}
	queried := n.queried(e)
	sent, alone := n.sendByPlan(e, p, j, queried)
	alone = alone && !j.holdsEvent()
	n.endJudgement(j)
	if n.engine != nil && n.engine.Offer(n.now, e) {
		alone = false
	}
	if alone && o.Sole {
		e.Sole()
	}
	n.flushPost()
	return sent
}

// prepare completes an event's envelope.
func (n *Node) prepare(e *event.Event, o *Offered) *plan {
	n.refresh()
	if e.Reply != "" {
		n.SpreadInterest(n.now) // the responder's node must know who awaits the answer
	}
	n.activity.note(n.now, e)
	p := n.planOf(e)
	e.Demotion, e.Twice, e.Excess = p.demotion, o.Paths == 2, o.Bandwidth > 0 && n.exceeds(e, o.Bandwidth)
	return p
}

// sendByPlan needs a judgement if the plan is demanding. With counted, the event has had an outcome already.
// It is alone if it has gone into one link's queue, and waits for nothing else.
func (n *Node) sendByPlan(e *event.Event, p *plan, j *judgement, counted bool) (sent, alone bool) {
	queues, pools := n.pickMembers(p), n.pickPools(p, j)
	var targets []event.Target
	if e.Group == "" { // else they would keep it in memory beside its sealed copy
		targets, _ = e.Room()
	}
	targets = slices.Grow(targets, len(p.destinations))
	parked := false
	for i, d := range p.destinations {
		var groups []string
		if queues != nil {
			groups = queues[i]
		}
		if len(p.shares) > 0 {
			if d = d.only(pools); len(d.demanding) == 0 && !d.wantsAll(groups) {
				continue
			}
		}
		if q := n.awaits(d.member, e, d.demanding); q != nil {
			parked = n.sendLater(q, e, j, d, groups) || parked
		} else {
			targets = n.targetsFor(targets, e, j, d, groups)
		}
	}
	n.dispatch(e, targets)
	if p.servedLocally && !slices.ContainsFunc(targets, func(t event.Target) bool { return len(t.Path) == 0 }) {
		n.delivered(e, "")
	}

	alone = !parked && goesOnAlone(e, targets)
	sent = p.servedLocally || len(targets) > 0 || parked
	stranded := p.stranded != "" && (p.strandedAlways || !sent)
	switch {
	case stranded:
		n.noRoute(e, "", p.stranded)
	case !sent && !p.demanding && !counted:
		n.unwanted(e)
	}
	if p.demanding {
		j.counted = j.counted || counted || sent || stranded
		sent = sent || len(j.holders) > 0 || j.parked > 0
		n.account(j.parcel)
	}
	return sent, alone
}

// targetsFor adds those that take an event to one destination.
func (n *Node) targetsFor(targets []event.Target, e *event.Event, j *judgement, d destination, queues []string) []event.Target {
	if d.member.route == nil {
		if n.noRoute(e, "", d.member.name()); j != nil {
			j.counted = true
		}
		return targets
	}
	route := n.usualRoute(e, d, queues)
	if len(d.demanding) == 0 {
		return n.appendTargets(targets, e, d.member, route, nil)
	}
	var few [4]*binding
	return n.address(targets, j.parcel, d.member, route, n.judgeAll(few[:0], j, d.demanding))
}

// sendLater parks an event for one destination, and reports whether it is sure to be sent there.
func (n *Node) sendLater(q *quest, e *event.Event, j *judgement, d destination, queues []string) bool {
	sure, judged := d.wantsAll(queues), len(d.demanding) > 0
	if !sure && !judged {
		return false
	}
	if j != nil {
		j.putOff = true
	}
	if judged {
		j.parked++
	}
	n.park(q, e, d.demanding, func() bool { return n.mustWait(d.member, e, d.demanding) }, func(why drop.Reason) {
		d.demanding = slices.DeleteFunc(slices.Clone(d.demanding), func(s *subscription) bool { return d.member.subscriptions[s.Id] != s })
		route := *d.route
		route.Path, d.route = n.usualPath(d.member), &route
		if why == drop.None {
			n.dispatch(e, n.targetsFor(nil, e, j, d, queues))
		} else {
			n.dropped(n.copyOf(e, []event.Target{{Route: d.everyone()}}), "", why, waitedFor(d.member.name()))
		}
		if judged {
			j.parked, j.counted = j.parked-1, j.counted || why != drop.None
			n.account(j.parcel)
		}
	})
	return sure
}

// pickMembers picks a node for each queue group, and lists the groups by destination.
func (n *Node) pickMembers(p *plan) [][]string {
	if len(p.groups) == 0 {
		return nil
	}
	queues := make([][]string, len(p.destinations))
	for i := range p.groups {
		g := &p.groups[i]
		chosen := g.pick(n.config.Rand.IntN(g.total))
		queues[chosen] = append(queues[chosen], g.name)
	}
	return queues
}

// usualRoute serves the subscribers that require nothing. It is nil if the node has none for this event.
func (n *Node) usualRoute(e *event.Event, d destination, queues []string) *event.Route {
	switch {
	case !d.wantsAll(queues):
		return nil
	case len(queues) == 0 && e.Need() == event.Need{}:
		return d.route
	}
	route := *d.route
	route.Queues, route.Need = queues, e.Need()
	if route.Path = n.wayTo(d.member, route.Need).path; e.Group != "" {
		route.Lane = laneOf(route.Path, n.wayTo(d.member, event.Need{Latency: e.MaxLatency}).path)
	}
	return &route
}

// address adds the targets that take an event to one node: by the usual route,
// which may be nil, and to the demanding subscriptions that it has passed.
// Those whose paths agree share a target.
func (n *Node) address(targets []event.Target, p *parcel, to *member, usual *event.Route, passed []*binding) []event.Target {
	if len(passed) == 0 && usual == nil {
		return targets
	}
	type numbered struct {
		event.Route
		ordinals []uint64
	}
	routes := make([]numbered, 0, 2)
	find := func(path []string) int {
		for i := range routes {
			if slices.Equal(routes[i].Path, path) {
				return i
			}
		}
		return -1
	}
	add := func(b *binding) {
		r := &routes[find(b.way.path)]
		r.Prompt = r.Prompt || b.way.need.Latency > 0
		if s := b.subscription; s.need.Order == qos.BySource {
			r.Ordered, r.ordinals = append(r.Ordered, s.Id), append(r.ordinals, s.sender.nextOrdinal(p.Stream()))
		} else {
			r.Subscriptions = append(r.Subscriptions, s.Id)
		}
	}
	if usual != nil {
		routes = append(routes, numbered{Route: *usual})
		routes[0].Subscriptions = slices.Clip(usual.Subscriptions) // the plan shares them
	}
	usualPath := n.wayTo(to, event.Need{Latency: p.MaxLatency}).path
	for _, b := range passed {
		if w := b.way; find(w.path) < 0 {
			routes = append(routes, numbered{Route: event.Route{Path: w.path, Need: w.need, Lane: laneOf(w.path, usualPath)}})
		}
		add(b)
	}
	// Where it crosses anyway, it serves those that were holding it for later.
	// Their own node makes them wait. In an order it would pass those ahead of it.
	for _, b := range slices.Clone(p.holders) {
		if b.subscription.owner == to && b.spare != p && b.subscription.need.Order == "" && find(b.way.path) >= 0 {
			n.ungate(b)
			add(b)
		}
	}
	for i := range routes {
		var route *event.Route
		if len(passed) > 0 {
			route = passed[0].subscription.sender.share(routes[i].Route)
		} else {
			route = new(routes[i].Route)
		}
		targets = n.appendTargets(targets, p.Event, to, route, routes[i].ordinals)
	}
	p.counted = true
	return targets
}

func laneOf(path, usual []string) (lane uint32) {
	if slices.Equal(path, usual) {
		return 0
	}
	for _, name := range path {
		lane = 31*lane + uint32(xxhash.Sum64String(name))
	}
	return lane | 1
}

// appendTargets numbers an event for a route, unless that is nil. An event that
// goes twice has one number on both paths.
func (n *Node) appendTargets(targets []event.Target, e *event.Event, to *member, route *event.Route, ordinals []uint64) []event.Target {
	if route == nil {
		return targets
	}
	t := event.Target{Route: route, Seq: n.number(to.name(), e.Priority), Ordinals: ordinals}
	if !e.Twice {
		return append(targets, t)
	}
	return n.appendBothPaths(targets, n.wayTo(to, route.Need), t)
}

func (n *Node) appendBothPaths(targets []event.Target, w *way, t event.Target) []event.Target {
	if n.now-w.twiceAt > useFor {
		n.hurry(n.quests[w.to.name()])
	}
	w.twiceAt = n.now
	for _, r := range n.twoPaths(w) {
		targets = append(targets, withPath(t, r.path))
	}
	return targets
}
