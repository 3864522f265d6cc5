package mesh

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/recent"
	"github.com/weir-mesh/weir/internal/store"
	"github.com/weir-mesh/weir/qos"
)

// keptPlan says whom the guaranteed events on one subject are owed to.
type keptPlan struct {
	debts []*account
	// Of each of groups, one member is owed the event.
	groups [][]*creditor
	// Of each of shares, one pool is.
	shares []keptShare
	// ordinary serves the subscriptions that nothing is kept for.
	ordinary *plan
	// timely is as in a plan, for the creditors that are not on the map.
	timely bool
	// err says that somebody could not be given an account.
	err error
}

// Keep is Publish for an event with a delivery guarantee. It calls done once the
// event is on disk, or has been refused. The key is zero if the event has no id.
func (n *Node) Keep(e *event.Event, o *Offered, key recent.Key, done func(api.Stored, error)) {
	defer n.flushPost()
	s := n.config.Store
	if s == nil {
		n.refuse(e, drop.Unsupported, ErrNoStore.Error())
		done(api.Stored{}, ErrNoStore)
		return
	}
	if owed, ok := s.Recognises(key); ok {
		n.countDrop(n.copyOf(e, nil), "", drop.Duplicate, "its publisher had sent it before")
		s.WhenStored(func(err error) { done(api.Stored{OK: true, Owed: owed, Duplicate: true}, err) })
		return
	}

	if n.engine != nil {
		n.engine.Expect(n.now, e.Subject, e.Group)
	}
	p := n.prepare(e, o)
	kept := n.keptPlanOf(e)
	j := n.hear(e, o, p.redundant, p.timely || kept.timely)
	claims, owed := n.claim(j, kept)
	if err := cmp.Or(kept.err, s.Room(e, claims)); err != nil {
		n.noticeFull(err)
		n.refuse(e, drop.Full, err.Error())
		done(api.Stored{}, err)
		return
	}
	e.Kept = true
	s.Put(e, claims, key.With(owed))
	for _, key := range j.signatures {
		s.Put(e, nil, key.With(0))
	}
	s.WhenStored(func(err error) {
		if err != nil {
			n.countDrop(n.copyOf(e, nil), "", drop.Full, err.Error())
		} else {
			n.tally.Stored++
			n.sendOrdinary(j, len(claims) > 0)
			n.later(func() { n.engine.Offer(n.now, e) })
		}
		done(api.Stored{OK: true, Owed: owed}, err)
	})
}

// sendOrdinary comes after the sync, so that a retry after a crash reaches nobody twice.
func (n *Node) sendOrdinary(j *judgement, claimed bool) {
	n.refresh()
	p := n.keptPlanOf(j.Event).ordinary
	if len(p.destinations) == 0 && !p.servedLocally && p.stranded == "" {
		if j.counted = claimed; !claimed && j.detail == "" {
			n.unwanted(j.Event)
		} else {
			n.account(j.parcel)
		}
		return
	}
	plain := *j.Event
	plain.Kept, j.Event = false, &plain
	n.sendByPlan(&plain, p, j, claimed)
}

// claim applies the first two rules, and counts the durable subscriptions that pass them.
func (n *Node) claim(j *judgement, p *keptPlan) (claims []store.Claim, owed int) {
	claims = make([]store.Claim, 0, len(p.debts)+len(p.groups))
	owe := func(a *account) {
		if claims = append(claims, store.Claim{Queue: a.queue, Lane: a.laneFor(j.Event)}); a.subscription().IsDurable() {
			owed++
		}
	}
	for _, a := range p.debts {
		if n.owes(j, a) {
			owe(a)
		}
	}
	for _, share := range p.shares {
		if a := n.pickAccount(j, share, p.ordinary); a != nil {
			owe(a)
		}
	}
	for _, members := range p.groups {
		c := n.pickCreditor(members)
		// NATS hands what is for a queue group to that node's plain subscribers too.
		claims = slices.DeleteFunc(claims, func(other store.Claim) bool {
			t := other.Queue.Terms()
			return t.GetLife().GetName() == c.node && !t.Subscription.Private && t.Subscription.Queue == ""
		})
		claims = append(claims, store.Claim{Queue: c.queue, Lane: c.laneFor(j.Event)})
	}
	return claims, owed
}

// laneFor keeps apart what may overtake: each priority, and at the subscriber's node the backlog of each.
func (a *account) laneFor(e *event.Event) int {
	switch {
	case a.need.Order == qos.BySource || a.tap:
		return 0
	case a.durable == nil:
		return e.Priority
	case e.Backlog:
		return backlogLane(e.Priority)
	}
	return liveLane(e.Priority)
}

// owes looks at the event alone. What is wrong with the path only makes it wait.
func (n *Node) owes(j *judgement, a *account) bool {
	if len(a.subscription().Require) == 0 {
		return true
	}
	need, path, facts := a.need, anyPath, qos.Facts{Age: j.Aged}
	verdict := qos.RulePS(j.offer, need, path, facts)
	switch {
	case a.fault != nil:
		verdict = n.cannotApply(a.fault)
	case verdict.State == qos.Delivering && a.filter != nil:
		matched, fault := a.filter.Match(n.inputOf(j))
		facts.FilteredOut, facts.FilterFault = !matched, fault
		verdict = qos.RulePS(j.offer, need, path, facts)
	}
	if d := a.durable; d != nil && verdict.State == qos.Delivering {
		signed, objection := n.vetDurable(d, j.Event)
		if objection.Cause != "" {
			j.reject(objection)
			return false
		}
		if key := d.signatureKey(signed); key != (recent.Key{}) {
			j.signatures = append(j.signatures, key)
		}
	}
	passes := verdict.State == qos.Delivering
	if !passes {
		j.reject(verdict)
	}
	if s := n.subscriptionOf(a); s != nil && s.owner.hasWay() {
		b := n.bindingOf(s, j)
		if passes {
			n.fetchFilter(s)
		}
		if b.way = nil; s.owner.route != nil {
			b.way = n.wayTo(s.owner, pathNeed(s.need, j.Need()))
		}
		if passes {
			b.passedAt = n.now
		} else {
			b.object(n.now, verdict)
		}
		n.tell(b)
	}
	return passes
}

// subscriptionOf is nil if the map does not have the account's subscription now.
func (n *Node) subscriptionOf(a *account) *subscription {
	m := n.self
	if a.creditor != nil {
		m = n.members[a.creditor.node]
	}
	if m == nil {
		return nil
	}
	return m.subscriptions[a.subscription().Id]
}

// pickCreditor picks a member of a queue group, and one that can be reached if there is any.
func (n *Node) pickCreditor(members []*creditor) (picked *creditor) {
	total := 0
	for _, c := range members {
		weight := 1
		if s := n.subscriptionOf(c.account); s != nil {
			weight = max(int(s.Members), 1)
		}
		switch {
		case picked != nil && picked.held == "" && c.held != "":
			continue
		case picked != nil && picked.held != "" && c.held == "":
			total = 0
		}
		if total += weight; n.config.Rand.IntN(total) < weight {
			picked = c
		}
	}
	return picked
}

func (n *Node) makeKeptPlan(subject, within string) *keptPlan {
	p, matches := &keptPlan{debts: n.tapped.Match(subject, nil)}, n.matching(subject)
	// NATS serves a queue group that has a member here. One that is served the ordinary way is so as a whole.
	ordinaryGroups := map[string]bool{}
	for _, s := range matches {
		if s.Queue != "" && s.owner.reads(within) && !n.canKeepFor(s) {
			ordinaryGroups[s.Queue] = true
		}
	}
	var ordinary []*subscription
	for _, s := range matches {
		switch {
		case s.owner == n.self && s.IsDurable():
			p.debts = append(p.debts, n.durableOf(s.Id).account)
		case !n.canKeepFor(s) || !s.owner.reads(within) || ordinaryGroups[s.Queue]:
			ordinary = append(ordinary, s)
		case n.creditors[s.owner.name()][s.Id] == nil:
			if err := n.openCreditor(s); err != nil {
				p.err = fmt.Errorf("%w: %w", store.ErrFull, err)
			}
		}
	}
	p.ordinary = n.makePlan(ordinary, within)

	creditors := slices.DeleteFunc(n.owed.Match(subject, nil), func(c *creditor) bool {
		s := c.subscription()
		return hidden(subject, s.Subject) || ordinaryGroups[s.Queue] || slices.Contains(ordinary, n.subscriptionOf(c.account)) ||
			n.subscriptionOf(c.account) == nil && !mayRead(c.queue.Terms().Groups, within)
	})
	slices.SortFunc(creditors, compareCreditors)
	plainOn, groups := map[string]bool{}, map[string]int{}
	for _, c := range creditors {
		switch s := c.subscription(); {
		case s.Queue != "":
			i, known := groups[s.Queue]
			if !known {
				i, groups[s.Queue], p.groups = len(p.groups), len(p.groups), append(p.groups, nil)
			}
			p.groups[i] = append(p.groups[i], c)
		case s.Private || !plainOn[c.node]: // one copy serves all of a node's plain subscribers
			plainOn[c.node] = plainOn[c.node] || !s.Private
			p.debts, p.timely = append(p.debts, c.account), p.timely || timely(c.need)
		}
	}
	p.shareOut()
	return p
}

// canKeepFor is false of a subscription that has no outage to get over, that has
// asked to miss events, or that an older release stands in the way of.
func (n *Node) canKeepFor(s *subscription) bool {
	m := s.owner
	switch {
	case m == n.self:
		return false
	case s.IsDurable():
		return true
	case s.fault != nil || lossy(s.need) != "" || s.need.MaxLatency > 0 || s.need.MinBandwidth > 0:
		return false
	}
	return m.record.Keeps && !m.record.Leaving && (m.route == nil || n.oldNodeOn(n.wayTo(m, event.Need{}).path) == "")
}

// lossy names a requirement that drops events which have passed the rules.
func lossy(need qos.Requirement) string {
	switch {
	case need.MaxRate > 0:
		return "max-rate"
	case need.MaxBandwidth > 0:
		return "max-bandwidth"
	case need.Every > 0:
		return "every"
	case need.Deadband > 0:
		return "deadband"
	case need.Sources > 0:
		return "sources"
	}
	return ""
}

// keeps is false of a node whose release knows nothing of kept events.
func (n *Node) keeps(name string) bool {
	m := n.members[name]
	return m != nil && m.record.Keeps
}

func (n *Node) oldNodeOn(path []string) string {
	if i := slices.IndexFunc(path, func(name string) bool { return !n.keeps(name) }); i >= 0 {
		return path[i]
	}
	return ""
}
