package mesh

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/qos"
)

// durableIDs is set in the id of a durable subscription, which is random, to keep it from those that are counted.
const durableIDs = 1 << 62

// durable is a durable subscription at its own node.
type durable struct {
	*account
	receiver *receiver
	client   consumer
	// again holds the events that a former client got, and did not acknowledge.
	again map[slot]struct{}
	// advised is what its clients have been told of the losses on this node.
	advised lossCounts
}

func (d *durable) attached() bool { return !d.receiver.Away }

func (n *Node) durableOf(id uint64) *durable {
	if r := n.own.receivers[id]; r != nil {
		return r.durable
	}
	return nil
}

// Attach gives a durable subscription a client, and makes it if there is none of that name.
// With no window it follows the client. The processed receipts are acknowledged first. Events follow at the next Tick.
func (n *Node) Attach(now time.Duration, s Subscription, window int, processed []string) (id uint64, made bool, err error) {
	n.now = now
	slots, err := parseReceipts(processed)
	if err = cmp.Or(n.checkDurable(s.Need), err); err != nil {
		return 0, false, err
	}
	r := n.own.named[s.Name]
	if made = r == nil; made {
		if r, err = n.makeDurable(s); err != nil {
			return 0, false, err
		}
	}
	if r.durable == nil || r.durable.attached() || r.Subject != s.Subject || !maps.Equal(r.need.Values(), s.Need.Values()) {
		return 0, false, r.nameInUse()
	}
	n.acknowledge(slots, drop.None)
	d := r.durable
	r.Away, r.advise, d.client = false, s.Advise, newConsumer(d.queue, window)
	for _, sighting := range r.sightings {
		sighting.advised = advice{}
	}
	n.timers.By(&r.lonely, n.now+max(lonelyAfter, overdue(r.need.Period)))
	n.markPresence(r)
	n.markDue(d.account)
	n.tickAt = now
	return r.Id, made, nil
}

func (n *Node) checkDurable(need qos.Requirement) error {
	const remedy = "leave it out, or leave out --name for a subscription that is not durable"
	switch {
	case lossy(need) != "":
		return fmt.Errorf("%w: a durable subscription must get every event, and %s would drop some; %s", qos.ErrMalformed, lossy(need), remedy)
	case need.Order == qos.ByTime:
		return fmt.Errorf("%w: a durable subscription must get every event, and the order by time drops those that come late; use the order by source, %s", qos.ErrMalformed, remedy)
	case need.Slack > 0:
		return fmt.Errorf("%w: a durable subscription waits for a gap however long it takes, so it has no slack; %s", qos.ErrMalformed, remedy)
	case n.config.Store == nil:
		return ErrNoStore
	}
	return nil
}

func (n *Node) makeDurable(s Subscription) (*receiver, error) {
	if err := n.config.Store.Failure(); err != nil {
		return nil, err
	}
	q, err := n.config.Store.OpenQueue(&wire.Terms{Subscription: &wire.Subscription{
		Id: n.config.Rand.Uint64()>>2 | durableIDs, Subject: s.Subject, Private: true, Name: s.Name, Require: s.Need.Values(), Device: s.Device,
		ExpiryMs: uint64(n.config.DurableExpiry.Milliseconds()),
	}})
	if err != nil {
		return nil, err
	}
	a := n.newAccount(q)
	if err := n.addDurable(a); err != nil {
		n.closeAccount(a, drop.Unsubscribed)
		return nil, err
	}
	return a.durable.receiver, nil
}

func (n *Node) addDurable(a *account) error {
	s := lasting(a.subscription())
	s.Away, s.ExpiryMs = true, uint64(n.config.DurableExpiry.Milliseconds())
	if err := n.addSubscription(s, nil); err != nil {
		return err
	}
	r := n.own.receivers[s.Id]
	r.durable = &durable{account: a, receiver: r, again: map[slot]struct{}{}}
	a.durable = r.durable
	return nil
}

func (n *Node) detach(d *durable) {
	if !d.attached() {
		return
	}
	n.takeBack(d)
	d.receiver.Away, d.receiver.Paused, d.receiver.advise = true, false, nil
	if p := d.receiver.pool; p != nil {
		n.timers.Stop(&p.hang)
		p.tank, p.reports, p.held, p.report = tank{service: p.service}, false, 0, nil
	}
	n.markPresence(d.receiver)
}

// markPresence follows the coming or going of a durable subscription's client.
func (n *Node) markPresence(r *receiver) {
	if n.markChanged(r.Id); r.Device {
		n.forgetPlans()
	}
}

// Backlog counts the events that are known to wait for a durable subscription.
func (n *Node) Backlog(id uint64) uint64 {
	if d := n.durableOf(id); d != nil {
		return n.describeDurable(d).Backlog
	}
	return 0
}

func (n *Node) watchDurable(d *durable, elapsed time.Duration) {
	expiry := n.expiryOf(d.account)
	if d.age(elapsed, expiry, d.attached()); d.unused >= expiry {
		name := d.receiver.Name
		reason := fmt.Sprintf("the durable subscription %q has had no client for %v, so it is removed with its %s", name, expiry, events(d.queue.Len()))
		n.notify(Notice{Kind: SubExpired, Name: name, Reason: reason})
		n.endDurable(d, drop.Abandoned)
	} else if d.attached() {
		n.markDue(d.account)
	}
}

func (n *Node) endDurable(d *durable, why drop.Reason) (dropped uint64) {
	if d.attached() {
		n.driver.Removed(d.receiver.Id, fmt.Errorf("%w, %q: it has been removed", ErrNoSuchName, d.receiver.Name))
	}
	n.endSubscription(d.receiver.Id)
	dropped = n.closeAccount(d.account, why)
	n.SpreadInterest(n.now)
	return dropped
}

// Remove ends a durable subscription on this node or another, or drops what this node keeps for one.
func (n *Node) Remove(now time.Duration, request api.RemoveRequest, done func(api.RemoveReply, error)) {
	n.now = now
	n.refresh()
	defer n.flushPost()
	var nodes []string
	for _, d := range n.Durables(now) {
		if d.Name == request.Name && (request.Node == "" || request.Node == d.Node) && !slices.Contains(nodes, d.Node) {
			nodes = append(nodes, d.Node)
		}
	}
	if slices.Contains(nodes, n.name()) && !request.Here {
		nodes = []string{n.name()}
	}
	stored := func(dropped uint64) {
		n.WhenStored(func(err error) { done(api.RemoveReply{OK: true, Node: nodes[0], Dropped: dropped}, err) })
	}
	switch {
	case len(nodes) == 0:
		done(api.RemoveReply{}, fmt.Errorf("%w, %q, of the durable ones, which `weir sub ls` lists; any other ends with its client", ErrNoSuchName, request.Name))
	case len(nodes) > 1:
		done(api.RemoveReply{}, fmt.Errorf("the nodes %s each have a subscription named %q; pick one with --node", strings.Join(nodes, ", "), request.Name))
	case nodes[0] == n.name():
		stored(n.endDurable(n.own.named[request.Name].durable, drop.Unsubscribed))
	case request.Here:
		if dropped, err := n.dropKept(nodes[0], request.Name); err != nil {
			done(api.RemoveReply{}, err)
		} else {
			stored(dropped)
		}
	default:
		n.askToRemove(nodes[0], request.Name, done)
	}
}

func (n *Node) dropKept(node, name string) (dropped uint64, err error) {
	for _, c := range n.creditorsOn(node) {
		switch {
		case c.name() != name:
		case !c.unreachable:
			return dropped, fmt.Errorf("node %s can be reached, and still has the subscription; end it there, or leave --here out", node)
		case name == api.OrdinaryName || n.reaches(node):
			dropped += n.closeCreditor(c, drop.Abandoned)
		default:
			dropped += n.abandon(c)
		}
	}
	return dropped, nil
}

func (n *Node) askToRemove(node, name string, done func(api.RemoveReply, error)) {
	noAnswer := fmt.Errorf("%w: it is on node %q; remove it there, or drop only what this node keeps for it with --here", ErrNoAnswer, node)
	m := n.members[node]
	if m == nil || !m.reachable || m.durable[name] == nil {
		done(api.RemoveReply{}, noAnswer)
		return
	}
	var answer *wire.RemoveAnswer
	a := &ask{
		answer: func(r *wire.Routed) { answer = r.GetRemoveAnswer() },
		done: func([]string) {
			switch {
			case answer == nil:
				done(api.RemoveReply{}, noAnswer)
			case answer.Error != "":
				done(api.RemoveReply{}, fmt.Errorf("node %s says: %.400s", node, answer.Error))
			default:
				done(api.RemoveReply{OK: true, Node: node, Dropped: answer.Dropped}, nil)
			}
		},
	}
	id, err := n.open(api.WhyWait, a)
	if err != nil {
		done(api.RemoveReply{}, err)
		return
	}
	a.awaited[node]++
	n.post(&wire.Routed{To: node, Ask: id, Kind: &wire.Routed_RemoveQuery{RemoveQuery: &wire.RemoveQuery{Subscription: m.durable[name].Id}}})
}

func (n *Node) answerRemove(r *wire.Routed, q *wire.RemoveQuery) {
	answer := new(wire.RemoveAnswer)
	send := func(err error) {
		if err != nil {
			answer.Error = err.Error()
		}
		n.answer(r, &wire.Routed{Kind: &wire.Routed_RemoveAnswer{RemoveAnswer: answer}})
	}
	if d := n.durableOf(q.Subscription); d == nil {
		send(errors.New("it has just been removed"))
	} else if !n.sharesGroupWith(r.From) {
		send(fmt.Errorf("node %s is in none of this node's groups, so it may not remove its subscriptions; remove it here", r.From))
	} else {
		answer.Dropped = n.endDurable(d, drop.Unsubscribed)
		n.WhenStored(send)
	}
}
