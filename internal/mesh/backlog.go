package mesh

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/qos"
)

// maxListed bounds the durable subscriptions in a status.
const maxListed = 1000

func (c *creditor) name() string {
	if s := c.subscription(); s.IsDurable() {
		return s.Name
	}
	return api.OrdinaryName
}

func (n *Node) creditorsNamed(name string) (named []*creditor) {
	n.eachCreditor(func(c *creditor) {
		if c.name() == name {
			named = append(named, c)
		}
	})
	return named
}

// Durables lists the durable subscriptions that this node knows, and the others that it keeps events for.
func (n *Node) Durables(now time.Duration) []api.Durable {
	n.now = now
	n.refresh()
	list := []api.Durable{}
	for _, m := range n.sortedMembers() {
		for _, s := range m.durable {
			if m == n.self {
				list = append(list, n.describeDurable(n.durableOf(s.Id)))
			} else if n.creditors[m.name()][s.Id] == nil {
				list = append(list, api.Durable{Name: s.Name, Node: m.name(), Subject: s.Subject, Require: s.Require, State: stateOf(s, !m.reachable)})
			}
		}
	}
	n.eachCreditor(func(c *creditor) {
		if c.name() != api.OrdinaryName || c.queue.Len() > 0 && n.now-c.queue.Oldest() > settleIn || c.unreachable && !c.queue.Terms().Lapsed {
			list = append(list, n.describeCreditor(c))
		}
	})
	slices.SortStableFunc(list, func(a, b api.Durable) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Node, b.Node)) })
	return list
}

func stateOf(s *subscription, unreachable bool) string {
	switch {
	case unreachable:
		return api.DurableUnreachable
	case s != nil && s.Away:
		return api.DurableAway
	}
	return api.DurableAttached
}

func (n *Node) describeAccount(a *account, used bool) api.Durable {
	s, q := a.subscription(), a.queue
	d := api.Durable{Name: s.Name, Node: n.name(), Subject: s.Subject, Require: s.Require, Backlog: q.Len(), Bytes: q.Bytes(), Lost: map[string]uint64{}}
	if countsOf(q.Losses()).addTo(d.Lost); q.Len() > 0 {
		d.OldestSeconds = (n.now - q.Oldest()).Round(time.Millisecond).Seconds()
	}
	if !used && !q.Terms().Lapsed {
		d.ExpiresSeconds = max(n.expiryOf(a)-a.unused, time.Second).Round(time.Second).Seconds()
	}
	return d
}

func (n *Node) describeCreditor(c *creditor) api.Durable {
	d := n.describeAccount(c.account, !c.unreachable)
	d.Name, d.Node, d.State, d.Held = c.name(), c.node, stateOf(n.subscriptionOf(c.account), c.unreachable), c.whyHeld()
	if c.queue.Terms().Lapsed && c.name() != api.OrdinaryName {
		d.State = api.DurableLapsed
	}
	return d
}

func (n *Node) describeDurable(own *durable) api.Durable {
	d := n.describeAccount(own.account, own.attached())
	d.State, d.Upstream = stateOf(own.receiver.subscription, false), map[string]uint64{}
	for node, u := range own.receiver.upstream {
		if countsOf(u.Losses).addTo(d.Lost); u.Waiting > 0 {
			d.Upstream[node], d.Backlog = u.Waiting, d.Backlog+u.Waiting
		}
	}
	switch {
	case !own.attached():
		d.Held = "it has no client"
	case own.queue.Len() > uint64(len(own.client.out)) && !own.client.hasRoom(0):
		d.Held = fmt.Sprintf("its client has yet to acknowledge %s", events(uint64(len(own.client.out))))
	}
	return d
}

func (n *Node) addStoreStatus(s *api.Status) {
	if n.config.Store != nil {
		u := n.config.Store.Usage()
		s.Store = &api.Store{UsedBytes: u.UsedBytes, QuotaBytes: u.QuotaBytes, Backlog: u.Backlog, IDs: u.IDs}
		s.Problems = append(s.Problems, u.Problems...)
	}
	s.Durable = n.Durables(n.now)
	slices.SortStableFunc(s.Durable, func(a, b api.Durable) int { return cmp.Compare(b.Backlog, a.Backlog) })
	s.Durable = s.Durable[:min(len(s.Durable), maxListed)]
}

func (n *Node) away(r *receiver) qos.Verdict {
	remedy := "run `weir sub` with its name and flags"
	switch {
	case r.pool != nil:
		remedy = "run `weir work` with its name and flags"
	case r.Device:
		remedy = "connect its MQTT client, with clean session off"
	}
	return qos.Verdict{State: qos.Rejected, Rule: qos.GD, Cause: "away", Reason: fmt.Sprintf(
		"the subscription has no client; its node keeps %s for it%s; %s", events(r.durable.queue.Len()), n.andCutOff(), remedy)}
}

// keptVerdicts adds to the verdicts on publishers what is known only by node: backlogs and losses.
func (n *Node) keptVerdicts(r *receiver) (verdicts []api.Verdict) {
	sighted := map[string]bool{}
	for key := range r.sightings {
		sighted[key.node] = true
	}
	addLosses := func(node string, losses *wire.Losses) {
		for _, v := range lossVerdicts(node, losses, lossCounts{}) {
			verdicts = append(verdicts, n.nodeVerdict(r, node, v))
		}
	}
	if d := r.durable; d != nil {
		if len(sighted) == 0 && !d.attached() {
			verdicts = append(verdicts, n.nodeVerdict(r, n.name(), n.away(r)))
		}
		addLosses(n.name(), d.queue.Losses())
	}
	for _, node := range slices.Sorted(maps.Keys(r.upstream)) {
		u := r.upstream[node]
		if u.holds() && !sighted[node] {
			verdicts = append(verdicts, n.nodeVerdict(r, node, u.verdict(node)))
		}
		addLosses(node, u.Losses)
	}
	return verdicts
}

// whyKept is what a publishers' node can say of a subscription whose own node it cannot ask.
func (n *Node) whyKept(c *creditor) api.WhyReply {
	d := n.describeCreditor(c)
	return api.WhyReply{Name: d.Name, Node: d.Node, Subject: d.Subject, Require: d.Require, Durable: &d, Verdicts: []api.Verdict{{
		Subject: d.Subject, Node: n.name(), State: qos.Rejected.String(), Rule: string(qos.GD), Cause: "route", Path: []string{}, Backlog: d.Backlog,
		Reason: fmt.Sprintf("node %s keeps %s for it: %s", n.name(), events(d.Backlog), d.Held),
	}}}
}

func events(count uint64) string {
	if count == 1 {
		return "1 event"
	}
	return fmt.Sprintf("%d events", count)
}
