package mesh

import (
	"cmp"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/qos"
)

// A pool is a subscription that requires a share. Of the pools of one share, the
// publisher's node gives each event to the one where it would start soonest.

const (
	// maxPoolWait keeps sums of waits from overflowing.
	maxPoolWait = 365 * 24 * time.Hour
	// maxRecentJobs bounds the jobs that are remembered until a report can have seen them.
	maxRecentJobs = 4096
)

// outlook is what this node expects of another's pool.
type outlook struct {
	tank
	// Until weighedUntil each of our jobs stands for weight, since other nodes send there on the same news.
	weight       float64
	weighedUntil time.Duration
	// sent holds the times of our latest jobs, oldest first.
	sent []time.Duration
}

// fitness ranks pools before their waits do.
type fitness int

const (
	working fitness = iota
	full
	paused
	absent
	cutOff
)

// bid is a pool's offer for one job.
type bid struct {
	// pool is nil for an account whose subscription is not on the map, and account unless the job would be kept for it.
	pool    *subscription
	account *account
	pace    pace
	fitness fitness
	// wait is at the pool, and cost includes the way there, on which jobs lag beyond its delay.
	wait, lag, cost time.Duration
	luck            uint32
}

func (b bid) durable() bool { return b.account != nil && b.account.subscription().IsDurable() }

// rank puts the best bid first. A guaranteed job would rather wait for a durable pool than go to another.
func (n *Node) rank(bids []bid) []bid {
	// Pools of one share do the same work, so one that has not reported is taken to be like one that has.
	service := guessedService
	for _, b := range bids {
		if b.pool != nil {
			service = cmp.Or(n.tankOf(b.pool).service, service)
		}
	}
	for i := range bids {
		n.price(&bids[i], service)
	}
	slices.SortFunc(bids, func(a, b bid) int {
		if a.durable() != b.durable() {
			if a.durable() {
				return -1
			}
			return 1
		}
		return cmp.Or(cmp.Compare(a.fitness, b.fitness), cmp.Compare(a.cost, b.cost), cmp.Compare(a.luck, b.luck))
	})
	return bids
}

func (n *Node) tankOf(s *subscription) *tank {
	if s.owner == n.self {
		return &n.own.receivers[s.Id].pool.tank
	}
	if s.outlook == nil {
		s.outlook = new(outlook)
	}
	return &s.outlook.tank
}

func (n *Node) paceOf(s *subscription, otherwise time.Duration) pace {
	return pace{int(min(max(s.Members, 1), 1<<16)), cmp.Or(n.tankOf(s).service, otherwise)}
}

func (n *Node) price(b *bid, service time.Duration) {
	s := b.pool
	if b.luck = n.config.Rand.Uint32(); s == nil {
		b.fitness = cutOff
		return
	}
	b.pace = n.paceOf(s, service)
	g := n.tankOf(s)
	level := g.level(n.now, b.pace)
	if s.owner == n.self {
		level = n.ownLevel(n.own.receivers[s.Id], b.pace)
	}
	switch route := s.owner.route; {
	case !s.owner.reachable, route != nil && route.degraded(), b.account != nil && b.account.creditor != nil && b.account.creditor.whyHeld() != "":
		b.fitness = cutOff
	case s.Away:
		b.fitness = absent
	case s.Paused:
		b.fitness = paused
	case g.full > 0 && level >= g.full:
		b.fitness = full
	}
	// Nodes that have the same news would all pick the same pool, so waits within a turn of each other are left to chance.
	b.wait = b.pace.wait(level)
	b.cost = n.delayTo(s.owner) + b.lag + b.wait + time.Duration(n.config.Rand.Int64N(int64(min(b.wait, b.pace.turn()))+1))
}

func (n *Node) delayTo(m *member) time.Duration {
	if m.route != nil {
		return m.route.Delay
	}
	return n.estimate(m)
}

// award counts a job against another node's pool. Our own count theirs as they come.
func (n *Node) award(b bid) {
	if b.pool == nil || b.pool.owner == n.self {
		return
	}
	o := b.pool.outlook
	o.fill(n.now, b.pace, o.weightAt(n.now))
	if len(o.sent) == maxRecentJobs {
		o.sent = o.sent[1:]
	}
	o.sent = append(o.since(n.now-2*n.delayTo(b.pool.owner)), n.now)
}

func (o *outlook) weightAt(now time.Duration) float64 {
	if now < o.weighedUntil {
		return o.weight
	}
	return 1
}

func (o *outlook) since(t time.Duration) []time.Duration {
	i, _ := slices.BinarySearch(o.sent, t)
	return o.sent[i:]
}

// receiveLoad adds the jobs that were still on their way when the report was made.
func (n *Node) receiveLoad(from string, l *wire.Load) {
	m := n.members[from]
	if m == nil || m == n.self {
		return
	}
	s := m.subscriptions[l.Subscription]
	if s == nil || s.outlook == nil {
		return
	}
	o, began := s.outlook, n.now-2*n.delayTo(m)
	unseen := uint64(len(o.since(began)))
	if c := n.creditors[from][s.Id]; c != nil {
		unseen = max(unseen, c.queue.Len())
	}
	o.weight, o.weighedUntil = max(float64(l.WeightTenths)/10, 1), n.now+supplyFor
	o.tank = tankIn(l, began)
	o.ahead += float64(unseen) * o.weight
}

func tankIn(l *wire.Load, at time.Duration) tank {
	return tank{ahead: float64(l.AheadTenths) / 10, at: at, set: true, full: float64(l.Full), service: min(wire.Duration(l.ServiceUs), maxPoolWait)}
}

// addPool files a subscription that the plan already has among the demanding ones.
func (p *plan) addPool(s *subscription) {
	i := slices.IndexFunc(p.shares, func(pools []*subscription) bool { return pools[0].need.Share == s.need.Share })
	if i < 0 {
		i, p.shares = len(p.shares), append(p.shares, nil)
	}
	p.shares[i] = append(p.shares[i], s)
}

func bidsOf(pools []*subscription) []bid {
	bids := make([]bid, len(pools))
	for i, s := range pools {
		bids[i].pool = s
	}
	return bids
}

// pickPools picks at most one pool of each share that has not claimed the event.
func (n *Node) pickPools(p *plan, j *judgement) (picked []*subscription) {
	for _, pools := range p.shares {
		switch {
		case slices.Contains(j.claimed, pools[0].need.Share):
		case len(pools) == 1:
			picked = append(picked, pools[0])
		default:
			for _, b := range n.rank(bidsOf(pools)) {
				if n.wouldTake(j, b.pool) {
					n.award(b)
					picked = append(picked, b.pool)
					break
				}
			}
		}
	}
	return picked
}

// wouldTake applies the first two rules, and reports an objection. With no route yet, any path will do.
func (n *Node) wouldTake(j *judgement, s *subscription) bool {
	b := n.bindingOf(s, j)
	var verdict qos.Verdict
	if s.owner.route != nil || s.fault != nil {
		verdict = n.applyRules(j, b)
	} else {
		verdict = n.applyRulesOver(j, s, anyPath)
	}
	if verdict.State == qos.Delivering {
		return true
	}
	b.object(n.now, verdict)
	j.reject(verdict)
	n.tell(b)
	return false
}

// only leaves out the pools that were not picked.
func (d destination) only(picked []*subscription) destination {
	d.demanding = slices.DeleteFunc(slices.Clone(d.demanding), func(s *subscription) bool { return s.need.Share != "" && !slices.Contains(picked, s) })
	return d
}

// keptShare is the pools of one share that a guaranteed event can be kept for.
type keptShare struct {
	name     string
	accounts []*account
}

// shareOut moves the accounts of pools from the debts to their shares.
func (p *keptPlan) shareOut() {
	p.debts = slices.DeleteFunc(p.debts, func(a *account) bool {
		if a.need.Share == "" {
			return false
		}
		i := slices.IndexFunc(p.shares, func(s keptShare) bool { return s.name == a.need.Share })
		if i < 0 {
			i, p.shares = len(p.shares), append(p.shares, keptShare{name: a.need.Share})
		}
		p.shares[i].accounts = append(p.shares[i].accounts, a)
		return true
	})
}

// pickAccount is nil if the event is left to the share's pools that nothing is kept for.
func (n *Node) pickAccount(j *judgement, share keptShare, ordinary *plan) *account {
	var bids []bid
	for _, pools := range ordinary.shares {
		if pools[0].need.Share == share.name {
			bids = bidsOf(pools)
		}
	}
	for _, a := range share.accounts {
		bids = append(bids, bid{pool: n.subscriptionOf(a), account: a, lag: n.lagOf(a)})
	}
	for _, b := range n.rank(bids) {
		switch {
		case b.account == nil && n.wouldTake(j, b.pool):
			return nil
		case b.account != nil && n.owes(j, b.account):
			n.award(b)
			j.claimed = append(j.claimed, share.name)
			return b.account
		}
	}
	return nil
}

// lagOf is how long the oldest job that is kept for another node's pool has been overdue there.
func (n *Node) lagOf(a *account) time.Duration {
	if a.creditor == nil || a.queue.Len() == 0 || n.members[a.creditor.node] == nil {
		return 0
	}
	return max(n.now-a.queue.Oldest()-2*n.delayTo(n.members[a.creditor.node])-mostReceiptGap, 0)
}

// poolsOf lists those of a share, or all, by node and id.
func (n *Node) poolsOf(share string) (pools []*subscription) {
	for s := range n.own.pools {
		if share == "" || s.need.Share == share {
			pools = append(pools, s)
		}
	}
	slices.SortFunc(pools, compareSubscriptions)
	return pools
}

// mayTake reports whether a pool that is like another can have one of its jobs.
func (b bid) mayTake(e *event.Event) bool { return b.pool.owner.reads(e.Group) }
