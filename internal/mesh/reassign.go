package mesh

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/attrs"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/recent"
	"github.com/weir-mesh/weir/internal/runs"
	"github.com/weir-mesh/weir/internal/store"
	"github.com/weir-mesh/weir/internal/timer"
	"github.com/weir-mesh/weir/qos"
)

const (
	// rememberDeparted outlasts the wait of a job in a link's queue.
	rememberDeparted = 10 * time.Minute
	maxDeparted      = 1024
	// A durable pool that is away or cut off keeps its jobs for reassignAfter, so that a restart moves none.
	reassignAfter = 5 * time.Second
	// Kept jobs move once a second, and only so many as keep their new pool busy for reassignAhead.
	reassignAhead = 2 * time.Second
	maxReassigned = 4096
)

// heirsOf lists the bids of the pools that would take any job that one would, as they require the same.
func (n *Node) heirsOf(from *subscription, need qos.Requirement) (bids []bid) {
	for _, s := range n.poolsOf(need.Share) {
		if s.Id != from.Id && s.Subject == from.Subject && !s.HiddenFilter && !from.HiddenFilter && maps.Equal(s.Require, from.Require) {
			bids = append(bids, bid{pool: s})
		}
	}
	return bids
}

// depart keeps a pool in mind that has ended.
func (n *Node) depart(r *receiver) {
	n.timers.Stop(&r.pool.review)
	n.timers.Stop(&r.pool.hang)
	if r.durable != nil || len(n.own.departed) >= maxDeparted {
		return
	}
	id := r.Id
	n.own.departed[id] = r.subscription
	n.timers.By(&timer.Timer{Fire: func() { delete(n.own.departed, id) }}, n.now+rememberDeparted)
}

// passOn finds another pool for a job that was on its way when its own ended or paused. It reports whether it did.
func (n *Node) passOn(id uint64, a *arrival) bool {
	if len(n.own.pools)+len(n.own.departed) == 0 {
		return false
	}
	from, ended := n.own.departed[id]
	if r := n.own.receivers[id]; r != nil && r.Paused && len(a.Via) > 0 && !a.Kept {
		from = r.subscription
	}
	if from == nil {
		return false
	}
	bids := n.rank(n.heirsOf(from, from.need))
	i := slices.IndexFunc(bids, func(b bid) bool {
		return b.mayTake(a.Event) && !b.pool.IsDurable() && (b.fitness < paused || ended && b.pool.owner.hasWay())
	})
	if i < 0 {
		if ended {
			n.turnAway(a.Event)
		}
		return false
	}
	n.award(bids[i])
	n.tally.Relayed++
	e := n.takeOver(a.Event)
	a.counted, e.Kept = true, false
	n.sendTo(bids[i].pool.owner.name(), e, event.Route{Subscriptions: []uint64{bids[i].pool.Id}}, nil)
	return true
}

// outlivesPool is true of a creditor that still sends what it has to a pool that has ended, whose node passes it on.
func (n *Node) outlivesPool(c *creditor) bool {
	return c.need.Share != "" && !c.subscription().IsDurable() && n.subscriptionOf(c.account) == nil &&
		c.queue.Len() > 0 && n.now-c.queue.Oldest() < rememberDeparted/2
}

// turnAway tells whoever waits on an inbox that the job has no pool.
func (n *Node) turnAway(job *event.Event) {
	back, ok := ParseReturn(ReturnAddress(job))
	if !ok {
		return
	}
	body, _ := json.Marshal(api.Error{Code: api.CodeUnavailable, Message: fmt.Sprintf( // it holds only strings
		"the pool on node %s ended while the job was on its way, and no other can take it; start one with `weir work`, and try again", n.name())})
	e := &event.Event{Profile: event.Profile{Priority: back.Priority, Group: back.Group}, Subject: back.Inbox, Body: body, UnixNano: n.driver.Wall().UnixNano()}
	n.Take(n.now, e, true)
	n.sendTo(back.Node, e, event.Route{Plain: true}, nil)
}

// takeOver makes a job this node's to send. It keeps its identity, its age and its way back.
func (n *Node) takeOver(job *event.Event) *event.Event {
	e := *job
	e.Supersede = false // it may be older than what waits for its new pool
	if len(job.Via) == 0 {
		return &e
	}
	header := attrs.AppendOpenHeader(nil, job.Header, func([]byte) bool { return false })
	if job.Serial != 0 {
		header = attrs.AppendHeader(header, "ce-id", job.GivenID())
	}
	if job.Publisher == 0 {
		source := (&url.URL{Host: job.Via[0], Path: "/" + job.Subject}).String()
		header, e.Publisher = attrs.AppendHeader(header, "ce-source", url.PathEscape(source)), event.PublisherOf([]byte(source))
	}
	header = append(header, "\r\n"...)
	e.Header, e.Reply, e.Serial = header, ReturnAddress(job), 0
	e.Instance, e.Via, e.TimesUS, e.Arrived, e.Backlog = n.self.life.Instance, nil, nil, job.Taken, false
	return &e
}

// reassign moves the jobs that are kept for a durable pool to others where they would start sooner.
// A job that has left this node may yet be done there too, so with exactly-once none leaves it.
func (n *Node) reassign(a *account) {
	if a.need.Share == "" || a.queue.Len() == 0 || !a.subscription().IsDurable() {
		return
	}
	stay, ok := n.waitAt(a)
	if !ok {
		return
	}
	heirs := n.heirsOf(&subscription{Subscription: a.subscription()}, a.need)
	for i, b := range heirs {
		if b.pool.owner == n.self && b.pool.IsDurable() {
			heirs[i].account = n.durableOf(b.pool.Id).account
		} else if c := n.creditors[b.pool.owner.name()][b.pool.Id]; c != nil {
			heirs[i].account = c.account
		}
	}
	heirs = slices.DeleteFunc(heirs, func(b bid) bool {
		return !b.durable() || a.need.Delivery == qos.ExactlyOnce && (a.durable == nil || b.pool.owner != n.self)
	})
	heirs = slices.DeleteFunc(n.rank(heirs), func(b bid) bool {
		// One that has yet to receive the last jobs is behind a thin link.
		return b.fitness != working || b.account.creditor != nil && b.pace.wait(float64(b.account.queue.Len())) > max(reassignAhead/2, b.pace.turn())
	})
	if len(heirs) == 0 {
		return
	}
	if a.creditor != nil {
		n.recall(a.creditor)
	}
	left := maxReassigned
	for lane := store.Lanes - 1; lane >= 0; lane-- {
		for w, _ := a.queue.First(lane, 1, store.End); w.Item != nil && left > 0; w, _ = a.queue.First(lane, w.Number+1, store.End) {
			left--
			i := slices.IndexFunc(n.rank(heirs), func(b bid) bool { return b.mayTake(w.Event) })
			if i < 0 {
				continue
			}
			if b := heirs[i]; b.wait > max(reassignAhead, 2*b.pace.turn()) || b.cost+reassignAhead > stay || !n.move(a, lane, w, b) {
				return
			}
			stay -= heirs[i].pace.turn()
		}
	}
}

// waitAt is how long the last job in an account would wait if it stayed. It is not ok while none may move.
func (n *Node) waitAt(a *account) (wait time.Duration, ok bool) {
	switch d := a.durable; {
	case d == nil || !d.attached():
		return maxPoolWait, a.unused >= reassignAfter
	case d.receiver.Paused:
		return maxPoolWait, true
	default:
		pace := n.paceOf(d.receiver.subscription, guessedService)
		return pace.wait(n.ownLevel(d.receiver, pace)), true
	}
}

// move lets go of the job only once its new place is on disk. It is not ok if the store has no room.
func (n *Node) move(from *account, lane int, w store.Waiting, to bid) (ok bool) {
	e := *w.Event
	if e.Supersede = false; to.account.creditor != nil {
		e = *n.takeOver(w.Event)
	}
	s, claims := n.config.Store, []store.Claim{{Queue: to.account.queue, Lane: to.account.laneFor(&e)}}
	if s.Room(&e, claims) != nil {
		return false
	}
	w.TakeOut()
	s.Put(&e, claims, recent.Entry{})
	n.award(to)
	s.WhenStored(func(err error) {
		switch job := (runs.Set{{First: w.Number, Last: w.Number}}); {
		case !n.isOpen(from):
		case err != nil:
			from.queue.PutBack(lane, job)
		default:
			from.queue.Done(lane, job)
		}
	})
	return true
}
