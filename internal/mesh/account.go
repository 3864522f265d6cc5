package mesh

import (
	"errors"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/filter"
	"github.com/weir-mesh/weir/internal/store"
	"github.com/weir-mesh/weir/internal/subject"
	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/qos"
)

const (
	// The time that a subscription has gone unused is stored in so many steps of its expiry, and at least so often.
	unusedSteps = 16
	unusedEvery = time.Hour
	// fullEvery limits the notices of a full store.
	fullEvery = time.Minute
)

// ErrNoStore refuses what needs a store on a node that has none.
var ErrNoStore = errors.New("this node has no store, so it can guarantee nothing; start it with --store DIR")

// keeping is a node's state for guaranteed delivery. A guaranteed event waits in
// its origin's store for each creditor: a subscription on another node. There it
// waits again, for the client, if the subscription is durable.
type keeping struct {
	accounts map[uint64]*account // by the queue's id
	// creditors holds them by node and subscription, and owed the same by subject, unless they have lapsed.
	creditors map[string]map[uint64]*creditor
	owed      subject.Trie[*creditor]
	// due lists the accounts that may have something to pass on.
	due     []*account
	remits  []remittance
	serving bool

	inflows map[inflowKey]*inflow
	// earlyBytes is what all inflows hold for their order.
	earlyBytes int

	watchedAt, fullAt time.Duration
}

// account is the queue of one subscription. It belongs to a creditor or to a durable subscription of this node.
type account struct {
	queue    *store.Queue
	creditor *creditor
	durable  *durable
	// tap is set instead if it belongs to a query's source.
	tap bool

	need   qos.Requirement
	filter *filter.Program
	fault  error

	isDue  bool
	unused time.Duration
}

func (a *account) subscription() *wire.Subscription { return a.queue.Terms().GetSubscription() }

// inOrder reports whether nothing may overtake within a lane.
func (a *account) inOrder() bool { return a.need.Order == qos.BySource || a.subscription().GetDevice() }

// openAccounts takes up what the store holds.
func (n *Node) openAccounts() {
	n.keeping = keeping{
		accounts: map[uint64]*account{}, creditors: map[string]map[uint64]*creditor{}, inflows: map[inflowKey]*inflow{},
		watchedAt: n.now, fullAt: longAgo,
	}
	if n.config.Store == nil {
		return
	}
	for _, q := range n.config.Store.Queues() {
		if a := n.newAccount(q); q.Terms().GetLife() != nil {
			n.addCreditor(a)
		} else if a.subscription().GetTap() {
			n.addTap(a)
		} else if err := n.addDurable(a); err != nil {
			n.config.Log.Error("a durable subscription cannot be restored", "name", a.subscription().GetName(), "error", err)
			delete(n.accounts, q.ID())
		}
	}
	n.config.Store.Observe((*storeObserver)(n))
}

func (n *Node) newAccount(q *store.Queue) *account {
	a := &account{queue: q, unused: time.Duration(q.Terms().GetUnusedMs()) * time.Millisecond}
	if a.need, a.fault = ReadRequirement(a.subscription().GetRequire()); a.fault == nil && a.need.Where != "" {
		a.filter, a.fault = filter.CompileCondition(a.need.Where)
	}
	n.accounts[q.ID()] = a
	return a
}

// closeAccount drops what waits, and returns how many events that was.
func (n *Node) closeAccount(a *account, why drop.Reason) uint64 {
	delete(n.accounts, a.queue.ID())
	dropped := a.queue.Close()
	n.tally.dropped[why] += dropped
	n.forgetPlans()
	return dropped
}

func (n *Node) isOpen(a *account) bool { return n.accounts[a.queue.ID()] == a }

// amend changes a copy of the terms, and stores it.
func (a *account) amend(change func(*wire.Terms)) {
	old := a.queue.Terms()
	terms := &wire.Terms{
		Subscription: old.Subscription, Life: old.Life, InterestVersion: old.InterestVersion, Store: old.Store,
		UnusedMs: uint64(a.unused.Milliseconds()), Lapsed: old.Lapsed, Groups: old.Groups,
	}
	change(terms)
	a.queue.SetTerms(terms)
}

// lasting is the part of a subscription that does not change.
func lasting(s *wire.Subscription) *wire.Subscription {
	return &wire.Subscription{
		Id: s.Id, Subject: s.Subject, Queue: s.Queue, Private: s.Private, Name: s.Name, Require: s.Require, ExpiryMs: s.ExpiryMs, HiddenFilter: s.HiddenFilter,
		Device: s.Device,
	}
}

func (n *Node) markDue(a *account) {
	if a != nil && !a.isDue {
		a.isDue, n.due = true, append(n.due, a)
	}
}

// serveAccounts passes on what can be. It runs at the end of a call, when no queue is being walked.
func (n *Node) serveAccounts() {
	if len(n.due) == 0 || n.serving {
		return
	}
	n.serving = true
	for n.refresh(); len(n.due) > 0; n.dispatchRemits() {
		due := n.due
		n.due = nil
		for _, a := range due {
			switch a.isDue = false; {
			case !n.isOpen(a):
			case a.tap:
				n.later(func() { n.engine.Readable(n.now, a.subscription().Id) })
			case a.durable != nil:
				n.serveClient(a.durable)
			default:
				n.remit(a.creditor)
			}
		}
	}
	n.serving = false
}

// watchAccounts runs once a second.
func (n *Node) watchAccounts() {
	// A machine that was suspended has not been waiting for anybody.
	elapsed := min(n.now-n.watchedAt, time.Minute)
	n.watchedAt = n.now
	n.forgetInflows()
	if n.config.Store == nil {
		return
	}
	n.refresh()
	n.config.Store.Tick(n.now)
	var absent []*member
	for _, m := range n.members {
		if m.booked = m.booked && !m.reachable; !m.reachable && !m.booked && n.config.Store.InUse() {
			absent = append(absent, m)
		}
	}
	slices.SortFunc(absent, compareMembers)
	for _, m := range absent {
		n.bookAbsent(m)
	}
	for _, q := range n.config.Store.Queues() {
		switch a := n.accounts[q.ID()]; {
		case a == nil || a.tap:
		case a.durable != nil:
			n.watchDurable(a.durable, elapsed)
		default:
			n.watchCreditor(a.creditor, elapsed)
		}
		if a := n.accounts[q.ID()]; a != nil {
			n.reassign(a)
		}
	}
}

// age counts the time that an account goes unused. It counts only while the
// node runs, so no setting of a clock can expire a subscription.
func (a *account) age(elapsed, expiry time.Duration, used bool) {
	if a.unused += elapsed; used {
		a.unused = 0
	}
	stored := time.Duration(a.queue.Terms().UnusedMs) * time.Millisecond
	if used && stored > 0 || a.unused-stored >= min(expiry/unusedSteps, unusedEvery) {
		a.amend(func(*wire.Terms) {})
	}
}

func (n *Node) expiryOf(a *account) time.Duration {
	if ms := a.subscription().ExpiryMs; ms > 0 && a.creditor != nil {
		return wire.Duration(min(ms, 1<<40) * 1000)
	}
	return n.config.DurableExpiry
}

// Work is the store's next job, or nil. The driver runs it, and then calls Finish.
func (n *Node) Work(now time.Duration, wall time.Time) *store.Job {
	n.now = now
	return n.config.Store.Next(now, wall)
}

// Finish draws the consequences of a job that has run.
func (n *Node) Finish(now time.Duration, job *store.Job) {
	n.now = now
	job.Finish(now)
	if err := n.config.Store.Failure(); err != nil {
		n.noticeFull(err)
	}
	n.flushPost()
}

func (n *Node) noticeFull(err error) {
	if n.now-n.fullAt >= fullEvery && !errors.Is(err, store.ErrBusy) {
		n.fullAt = n.now
		n.notify(Notice{Kind: StoreFull, Reason: err.Error()})
	}
}

// WhenStored calls done once all that the node has taken is on disk, or cannot be put there.
func (n *Node) WhenStored(done func(error)) {
	if n.config.Store == nil {
		done(nil)
	} else {
		n.config.Store.WhenStored(done)
	}
}

// storeObserver is the node as its store sees it.
type storeObserver Node

func (o *storeObserver) Readable(q *store.Queue) { (*Node)(o).markDue(o.accounts[q.ID()]) }

func (o *storeObserver) Lost(q *store.Queue, why drop.Reason, count int, e *event.Event) {
	if n := (*Node)(o); e != nil {
		n.countDrop(n.copyOf(e, nil), "", why, "it was kept for "+store.Describe(q.Terms()))
	} else {
		n.tally.dropped[why] += uint64(count)
	}
	o.Readable(q)
}

func (o *storeObserver) Damaged(report string) {
	o.driver.Notify(Notice{Kind: StoreDamaged, Reason: report})
}
