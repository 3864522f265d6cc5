package mesh

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/store"
	"github.com/weir-mesh/weir/internal/subject"
	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/qos"
)

// A private creditor that has expired is remembered for so many expiries more,
// to tell it what it has missed should it come back.
const rememberExpiries = 25

// creditor is a subscription on another node that guaranteed events are owed to.
// It outlives that node's place on the map, and this node's restarts.
type creditor struct {
	*account
	node  string
	flows [qos.MaxPriority + 1]*outflow
	// held is why its events cannot go now, and unreachable says that this is for want of its node.
	held        string
	unreachable bool
	// unrouted is set while only a route is wanting, which is looked for once an event waits.
	// That is no outage, unless wasHeld.
	unrouted, wasHeld bool
	// surveying is set while its events wait for a better path to be found.
	surveying bool
	// barred is set while a confidential event cannot go, and those behind it wait.
	barred     string
	stated     stated
	everStated bool
}

func (c *creditor) open() bool { return c.held == "" && !c.unrouted }

func compareCreditors(a, b *creditor) int {
	return cmp.Or(cmp.Compare(a.node, b.node), cmp.Compare(a.subscription().Id, b.subscription().Id))
}

func (n *Node) openCreditor(s *subscription) error {
	m := s.owner
	q, err := n.config.Store.OpenQueue(&wire.Terms{Subscription: lasting(s.Subscription), Life: m.life, InterestVersion: m.version, Store: m.record.Store, Groups: m.groups})
	if err == nil {
		n.reviewPath(n.addCreditor(n.newAccount(q)))
	}
	return err
}

// bookAbsent opens accounts for the subscriptions of a node that is out of reach. Otherwise
// the first guaranteed event opens one, and by then a restart or time may have taken it off the map.
func (n *Node) bookAbsent(m *member) {
	if m.booked || m == n.self || n.retiring || n.config.Store == nil {
		return
	}
	m.booked = true
	for _, id := range slices.Sorted(maps.Keys(m.subscriptions)) {
		s := m.subscriptions[id]
		if n.creditors[m.name()][id] == nil && n.canKeepFor(s) && !strings.HasPrefix(s.Subject, api.EventPrefix) &&
			(n.config.Store.Crowded() || n.openCreditor(s) != nil) {
			n.config.Log.Warn("a node that is out of reach has too many subscriptions to keep guaranteed events for all", "peer", m.name())
			return
		}
	}
}

func (n *Node) addCreditor(a *account) *creditor {
	c := &creditor{account: a, node: a.queue.Terms().Life.Name}
	c.held, c.unreachable, a.creditor = n.noRouteTo(c.node), true, c
	n.fileCreditor(c)
	return c
}

func (n *Node) fileCreditor(c *creditor) {
	if n.creditors[c.node] == nil {
		n.creditors[c.node] = map[uint64]*creditor{}
	}
	if n.creditors[c.node][c.subscription().Id] = c; !c.queue.Terms().Lapsed {
		n.owed.Add(c.subscription().Subject, c)
	}
	n.forgetPlans()
}

func (n *Node) unfileCreditor(c *creditor) {
	if delete(n.creditors[c.node], c.subscription().Id); len(n.creditors[c.node]) == 0 {
		delete(n.creditors, c.node)
	}
	if !c.queue.Terms().Lapsed {
		n.owed.Remove(c.subscription().Subject, c)
	}
}

// refile changes terms that the creditor is filed by.
func (n *Node) refile(c *creditor, change func(*wire.Terms)) {
	n.unfileCreditor(c)
	c.amend(change)
	n.fileCreditor(c)
}

func (n *Node) closeCreditor(c *creditor, why drop.Reason) uint64 {
	n.unfileCreditor(c)
	n.recall(c)
	return n.closeAccount(c.account, why)
}

func (n *Node) creditorsOn(node string) []*creditor {
	return slices.SortedFunc(maps.Values(n.creditors[node]), compareCreditors)
}

// eachCreditor lets visit close the one that it is given.
func (n *Node) eachCreditor(visit func(*creditor)) {
	for _, node := range slices.Sorted(maps.Keys(n.creditors)) {
		for _, c := range n.creditorsOn(node) {
			visit(c)
		}
	}
}

// reviewCreditors follows news of a node's life or its subscriptions.
func (n *Node) reviewCreditors(m *member) {
	if m.reviewed = 0; n.config.Store == nil || len(m.durable)+len(n.creditors[m.name()]) == 0 || m.version < m.record.InterestVersion {
		return
	}
	n.refresh()
	m.reviewed = m.version
	for _, c := range n.creditorsOn(m.name()) {
		n.reviewCreditor(c, m)
	}
	for _, name := range slices.Sorted(maps.Keys(m.durable)) {
		n.book(m.durable[name])
	}
}

func (n *Node) reviewCreditor(c *creditor, m *member) {
	if c.subscription().IsDurable() {
		n.reviewDurableCreditor(c, m)
	} else {
		n.reviewOrdinaryCreditor(c, m)
	}
	if !n.isOpen(c.account) {
		return
	}
	if n.reviewPath(c); m.subscriptions[c.subscription().Id] == nil && c.subscription().IsDurable() {
		m.reviewed = 0
	}
}

// book opens an account for a durable subscription that has none.
func (n *Node) book(s *subscription) {
	if n.creditors[s.owner.name()][s.Id] == nil {
		if err := n.openCreditor(s); err != nil {
			s.owner.reviewed = 0
			n.noticeFull(err)
		}
	}
}

// outdates reports whether what we know of a node is no older than the terms.
// After our restart a neighbour may tell us less than we knew before.
func (m *member) outdates(t *wire.Terms) bool {
	return cmp.Or(compareLives(m.life, t.Life), cmp.Compare(m.version, t.InterestVersion)) >= 0
}

func (n *Node) reviewDurableCreditor(c *creditor, m *member) {
	t := c.queue.Terms()
	s, heir := m.subscriptions[t.Subscription.Id], m.durable[t.Subscription.Name]
	switch {
	case s != nil && (!m.outdates(t) || compareLives(m.life, t.Life) == 0 && slices.Equal(m.groups, t.Groups)):
		return
	case s != nil:
	case m.record.Store == t.Store:
		if m.outdates(t) {
			n.closeCreditor(c, drop.Unsubscribed)
		}
		return
	case heir != nil && n.creditors[c.node][heir.Id] == nil && heir.Subject == t.Subscription.Subject && maps.Equal(heir.Require, t.Subscription.Require):
		// Its node lost its store, and has been given the subscription again.
		if s = heir; s.HiddenFilter {
			c.need.Where, c.filter = "", nil
		}
		n.recall(c)
	default:
		return
	}
	n.refile(c, func(t *wire.Terms) {
		t.Subscription, t.Life, t.InterestVersion, t.Store, t.Groups = lasting(s.Subscription), m.life, m.version, m.record.Store, m.groups
	})
}

func (n *Node) reviewOrdinaryCreditor(c *creditor, m *member) {
	t := c.queue.Terms()
	sameRun := m.life.Instance == t.Life.Instance
	switch {
	case !m.outdates(t) && (sameRun || !m.reachable):
	case !sameRun || m.record.Leaving:
		n.bequeath(c)
	case m.subscriptions[t.Subscription.Id] != nil:
	case c.queue.Len() == 0 || !m.sharesEventsWith(t.Subscription) && !n.outlivesPool(c):
		n.bequeath(c)
	case !t.Lapsed:
		n.refile(c, func(t *wire.Terms) { t.Lapsed = true })
	}
}

// bequeath ends a creditor whose subscription has. What waits for a member of a queue group goes to another.
func (n *Node) bequeath(c *creditor) {
	ended := c.subscription()
	var heir *subscription
	for _, m := range n.sortedMembers() {
		if ended.Queue == "" || c.queue.Len() == 0 {
			break
		}
		for _, s := range m.subscriptions {
			if s.Queue == ended.Queue && s.Subject == ended.Subject && n.canKeepFor(s) && (heir == nil || m.reachable && !heir.owner.reachable) {
				heir = s
			}
		}
	}
	if heir == nil {
		n.closeCreditor(c, drop.Unsubscribed)
		return
	}
	m := heir.owner
	n.recall(c)
	n.unfileCreditor(c)
	c.node, c.held = m.name(), n.noRouteTo(m.name())
	c.amend(func(t *wire.Terms) {
		t.Subscription = &wire.Subscription{Id: c.queue.ID() | durableIDs, Subject: ended.Subject, Queue: ended.Queue}
		t.Life, t.InterestVersion, t.Groups, t.Lapsed = m.life, m.version, m.groups, true
	})
	n.fileCreditor(c)
}

// sharesEventsWith reports whether what was kept for a plain subscription may be for another one too.
func (m *member) sharesEventsWith(ended *wire.Subscription) bool {
	for _, s := range m.subscriptions {
		if !ended.Private && !s.Private && (s.Queue == ended.Queue || s.Queue == "") && subject.Overlap(s.Subject, ended.Subject) {
			return true
		}
	}
	return false
}

// reviewPath decides whether a creditor's events may go.
func (n *Node) reviewPath(c *creditor) {
	was, wasOpen := c.held, c.open()
	c.held, c.unreachable = n.obstacle(c)
	c.unrouted, c.wasHeld = !c.unreachable && n.lacksRoute(n.members[c.node]), c.wasHeld || was != "" && c.queue.Len() > 0
	if c.unrouted {
		c.held = ""
	}
	if c.held == was && c.open() == wasOpen {
		if c.barred != "" {
			n.markDue(c.account)
		}
		return
	}
	n.markDue(c.account)
	if !c.unreachable && c.queue.Terms().Lapsed && c.subscription().Private && !n.outlivesPool(c) {
		n.refile(c, func(t *wire.Terms) { t.Lapsed = false })
	}
	outage := c.wasHeld
	if c.open() && outage {
		c.wasHeld = false
		n.resume(c)
	}
	if outage || c.held != was {
		c.stated.repeats, c.stated.at = statementRepeats, longAgo
		n.state(c)
	}
}

// lacksRoute is true too of a member that could not yet check or open our events.
func (n *Node) lacksRoute(m *member) bool {
	return !n.whole && (!m.routed() || !n.acquainted(m) && (n.config.Creds != nil || len(n.self.groups) > 0))
}

func (n *Node) noRouteTo(node string) string {
	return fmt.Sprintf("no route leads from node %s to node %s", n.name(), node)
}

func (n *Node) obstacle(c *creditor) (held string, unreachable bool) {
	m, t := n.members[c.node], c.queue.Terms()
	switch s := n.subscriptionOf(c.account); {
	case m == nil || !m.reachable || !t.Subscription.IsDurable() && m.life.Instance != t.Life.Instance:
		return n.noRouteTo(c.node), true
	case s == nil && t.Subscription.IsDurable() && m.record.Store != t.Store:
		return fmt.Sprintf("node %s has lost its store, and the subscription with it; subscribe there again with the same name and flags", c.node), true
	case s == nil && (t.Subscription.Private && !n.outlivesPool(c) || !t.Lapsed):
		return n.noRouteTo(c.node), true
	}
	if m.route == nil {
		return "", false
	}
	w := n.wayTo(m, pathNeed(c.need, event.Need{}))
	if old := n.oldNodeOn(w.path); old != "" {
		return fmt.Sprintf("node %s is on the path, and its release cannot carry guaranteed events; upgrade it", old), false
	}
	return qos.RulePS(qos.Offer{}, qos.Requirement{MaxLatency: c.need.MaxLatency, MinBandwidth: c.need.MinBandwidth}, w.Path, qos.Facts{}).Reason, false
}

func (n *Node) watchCreditor(c *creditor, elapsed time.Duration) {
	expiry, t := n.expiryOf(c.account), c.queue.Terms()
	canBeTold := t.Subscription.Private
	c.age(elapsed, expiry, !c.unreachable)
	if m := n.members[c.node]; t.Lapsed && c.need.Share != "" && m != nil && !n.outlivesPool(c) {
		if n.reviewCreditors(m); !n.isOpen(c.account) {
			return
		}
	}
	if !n.whole {
		n.reviewPath(c)
		n.wantRoute(c)
	}
	switch {
	case !canBeTold && t.Lapsed && c.queue.Len() == 0, c.unused/rememberExpiries > expiry:
		n.closeCreditor(c, drop.Abandoned)
		return
	case c.unused < expiry || t.Lapsed && c.queue.Len() == 0:
		n.state(c)
		return
	}
	n.notify(Notice{Kind: SubExpired, Peer: c.node, Name: t.Subscription.Name, Reason: fmt.Sprintf(
		"%s has been out of reach for %v, so this node drops its %s, and keeps none until it returns", store.Describe(t), expiry, events(c.queue.Len()))})
	if !canBeTold {
		n.closeCreditor(c, drop.Abandoned)
		return
	}
	n.abandon(c)
}

// abandon stops keeping events for a private subscription that cannot be reached.
func (n *Node) abandon(c *creditor) (dropped uint64) {
	dropped = c.queue.Len()
	n.recall(c)
	c.queue.Abandon()
	n.refile(c, func(t *wire.Terms) { t.Lapsed = true })
	return dropped
}
