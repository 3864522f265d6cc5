package mesh

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/timer"
	"github.com/weir-mesh/weir/internal/wire"
)

const (
	// supplyFor is how long a node is told of a pool's load after its last job, and after the queue has emptied.
	supplyFor = 10 * time.Second
	// A node that keeps sending is told at most once in a round trip or busyLoadGap, and another once in quietLoadGap.
	busyLoadGap  = 100 * time.Millisecond
	quietLoadGap = time.Second
	// A wait that is off by less than leastSurprise is no news.
	leastSurprise = 5 * time.Millisecond
	// supplyMemory is the time over which a node's part of a pool's jobs is measured.
	supplyMemory = 2 * time.Second
	// A client that has told its load, and tells none for hangAfter once it has been given a job, is paused until it does.
	hangAfter = 2 * time.Second
	// maxPoolGroups bounds the groups of confidential jobs that are told apart.
	maxPoolGroups = 64
)

// ErrNoPool refuses a load for a subscription that is none.
var ErrNoPool = errors.New("no pool has that deliver subject; first subscribe with it, and require a share")

// pooling is what a node knows of all pools, and of its own that have ended.
type pooling struct {
	pools map[*subscription]struct{}
	// departed holds ours by id, while jobs may still be on their way to them.
	departed map[uint64]*subscription
}

func (n *Node) addToPools(s *subscription) {
	if n.own.pools == nil {
		n.own.pooling = pooling{map[*subscription]struct{}{}, map[uint64]*subscription{}}
	}
	n.own.pools[s] = struct{}{}
}

// pool is a pool at its own node.
type pool struct {
	tank
	// reports is set once its client has told its load. It then held so many jobs, and has been sent unseen more.
	reports      bool
	held, unseen uint64
	report       json.RawMessage
	// groups are those of its confidential jobs, whose types the report may name.
	groups       []string
	suppliers    map[string]*supplier
	review, hang timer.Timer
}

// supplier is another node that has lately sent jobs to a pool of ours.
type supplier struct {
	// expects is what that node will have made of the last Load.
	expects tank
	weight  float64
	toldAt  time.Duration
	// recent counts its jobs up to sentAt, the older ones for less. The last was queued for lag on its way.
	recent      float64
	sentAt, lag time.Duration
}

func (s *supplier) recentAt(now time.Duration) float64 {
	return s.recent * math.Exp(-float64(now-s.sentAt)/float64(supplyMemory))
}

func (n *Node) newPool(r *receiver) *pool {
	p := &pool{suppliers: map[string]*supplier{}}
	p.review.Fire = func() { n.tellSuppliers(r) }
	p.hang.Fire = func() {
		r.Paused = true
		n.markChanged(r.Id)
	}
	return p
}

// SetLoad takes the word of a pool's client.
func (n *Node) SetLoad(now time.Duration, id uint64, load api.LoadRequest) error {
	n.now = now
	r := n.own.receivers[id]
	if r == nil || r.pool == nil {
		return ErrNoPool
	}
	if workers, paused := uint32(load.Workers), load.Paused || load.Leaving; workers != r.Members || paused != r.Paused {
		r.Members, r.Paused = workers, paused
		n.markChanged(id)
		if n.tickAt = now; r.durable != nil {
			n.markDue(r.durable.account)
		}
	}
	p := r.pool
	p.tank = tank{at: now, set: true, service: fromMilliseconds(load.ServiceMS), ahead: float64(1 - load.Idle)}
	if load.Idle == 0 {
		p.ahead = n.paceOf(r.subscription, guessedService).turns(fromMilliseconds(load.WaitMS))
	}
	if r.durable == nil { // a durable one's jobs wait in the store
		p.full = max(p.ahead+float64(load.Room+load.Idle), 0.5)
	}
	p.reports, p.held, p.unseen = true, uint64(load.Jobs), 0
	if n.timers.Stop(&p.hang); load.Report != nil {
		p.report = load.Report
	}
	n.tellSuppliers(r)
	n.flushPost()
	return nil
}

func fromMilliseconds(ms float64) time.Duration {
	return time.Duration(min(ms*float64(time.Millisecond), float64(maxPoolWait)))
}

// ownLevel adds the jobs that the client has not seen.
func (n *Node) ownLevel(r *receiver, p pace) float64 {
	unseen := r.pool.unseen
	if d := r.durable; d != nil {
		unseen = d.queue.Len() - min(r.pool.held, d.queue.Len())
	}
	return r.pool.level(n.now, p) + float64(unseen)
}

// noteJob follows an event that a subscription of ours has got, or that has been stored for it.
func (n *Node) noteJob(r *receiver, e *event.Event) {
	p := r.pool
	if p == nil {
		return
	}
	pace := n.paceOf(r.subscription, guessedService)
	if p.reports {
		p.unseen++
	} else if r.durable == nil {
		p.fill(n.now, pace, 1)
	}
	if len(e.Via) == 0 {
		return
	}
	s := p.suppliers[e.Via[0]]
	if s == nil {
		s = &supplier{toldAt: longAgo, sentAt: n.now, weight: 1}
		p.suppliers[e.Via[0]] = s
	}
	s.expects.fill(n.now, pace, s.weight)
	s.recent, s.sentAt, s.lag = s.recentAt(n.now)+1, n.now, 0
	if m := n.members[e.Via[0]]; m != nil && !e.Kept {
		s.lag = n.now - e.Taken - n.delayTo(m)
	}
	n.timers.By(&p.review, n.now+busyLoadGap)
}

// noteHanded follows a job that has gone to the client, and was confidential if within is not empty.
func (n *Node) noteHanded(p *pool, within string) {
	if p.reports {
		n.timers.By(&p.hang, n.now+hangAfter)
	}
	if within != "" && len(p.groups) < maxPoolGroups && !slices.Contains(p.groups, within) {
		p.groups = append(p.groups, within)
	}
}

// tellSuppliers corrects the nodes whose picture of a pool has gone wrong. With no choice of pools they need none.
func (n *Node) tellSuppliers(r *receiver) {
	p := r.pool
	if len(p.suppliers) == 0 {
		return
	}
	pace := n.paceOf(r.subscription, guessedService)
	level, all := n.ownLevel(r, pace), 0.0
	names := slices.Sorted(maps.Keys(p.suppliers))
	for _, name := range names {
		all += p.suppliers[name].recentAt(n.now)
	}
	shared := len(n.poolsOf(r.need.Share)) > 1
	for _, name := range names {
		s, m := p.suppliers[name], n.members[name]
		if m == nil || !shared || r.Away || r.Paused || n.now-s.sentAt > supplyFor && level <= 0 && s.expects.level(n.now, pace) <= 0 {
			delete(p.suppliers, name)
			continue
		}
		gap := quietLoadGap
		if s.sentAt > s.toldAt {
			gap = max(busyLoadGap, 2*n.delayTo(m))
		}
		// A queue on its way here holds its jobs up as one at the pool does.
		theirs := level
		if lag := s.lag - (n.now - s.sentAt); lag > max(leastSurprise, pace.turn()) {
			theirs = max(level, 0) + pace.turns(lag)
		}
		if n.now-s.toldAt >= gap && s.surprised(n.now, theirs, pace, n.delayTo(m)) && !n.crowded(m) {
			s.weight = min(all/max(s.recentAt(n.now), math.SmallestNonzeroFloat32), float64(len(names)))
			load := &wire.Load{
				Subscription: r.Id, AheadTenths: int64(math.Round(10 * theirs)), Full: uint64(math.Ceil(p.full)),
				ServiceUs: wire.Micros(p.service), WeightTenths: uint32(math.Round(10 * s.weight)),
			}
			s.expects, s.toldAt = tankIn(load, n.now), n.now
			n.post(&wire.Routed{To: name, Kind: &wire.Routed_Load{Load: load}})
		}
		n.timers.By(&p.review, n.now+busyLoadGap)
	}
}

// surprised reports whether the truth is far enough from what the supplier expects to change its choice.
func (s *supplier) surprised(now time.Duration, level float64, truth pace, delay time.Duration) bool {
	believed := pace{truth.workers, cmp.Or(s.expects.service, guessedService)}
	if s.toldAt == longAgo || believed.service > 2*truth.service || truth.service > 2*believed.service {
		return true
	}
	wait, expected := truth.wait(level), believed.wait(s.expects.level(now, believed))
	return (wait - expected).Abs() > max(leastSurprise, delay/4, truth.turn()/2, min(wait, expected)/4)
}

func describePool(s *subscription) api.Pool {
	p := api.Pool{
		Name: s.Name, Node: s.owner.name(), Subject: s.Subject, Share: s.need.Share,
		State: stateOf(s, !s.owner.reachable), Durable: s.IsDurable(), Workers: int(min(s.Members, api.MaxWorkers)),
	}
	switch {
	case p.State != api.DurableAttached:
	case s.Paused:
		p.State = api.PoolPaused
	default:
		p.State = api.PoolWorking
	}
	return p
}

// Pools lists those on the nodes that this one knows.
func (n *Node) Pools(now time.Duration) []api.Pool {
	n.now = now
	n.refresh()
	list := []api.Pool{}
	for _, s := range n.poolsOf("") {
		list = append(list, describePool(s))
	}
	slices.SortStableFunc(list, func(a, b api.Pool) int {
		return cmp.Or(cmp.Compare(a.Share, b.Share), cmp.Compare(a.Node, b.Node), cmp.Compare(a.Name, b.Name))
	})
	return list
}

// poolStatus answers a node that is in these groups.
func (n *Node) poolStatus(r *receiver, groups []string) *api.PoolStatus {
	pace := n.paceOf(r.subscription, guessedService)
	status := &api.PoolStatus{Pool: describePool(r.subscription), WaitMS: milliseconds(pace.wait(n.ownLevel(r, pace)))}
	for _, s := range n.poolsOf(r.need.Share) {
		if s != r.subscription && len(status.Others) < maxListed {
			status.Others = append(status.Others, describePool(s))
		}
	}
	if secret := r.pool.groups; len(secret) < maxPoolGroups && !slices.ContainsFunc(secret, func(g string) bool { return !mayRead(groups, g) }) {
		status.Report = r.pool.report
	}
	return status
}
