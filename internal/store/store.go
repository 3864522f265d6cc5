// Package store keeps guaranteed events until their subscribers have them.
//
// Each subscription has a [Queue]. A change is made in memory at once, and goes
// to a log on disk together with all that gathered during the previous sync.
// Most events leave their queues before the log is 4 MiB long. Then a checkpoint
// writes those that are left into pages, and empties the log. So a restart reads
// one checkpoint and a short log, however much is waiting.
//
// Only [Open] does I/O. All else is handed to the owner as a [Job].
package store

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/recent"
	"github.com/weir-mesh/weir/internal/wire"
)

// Config is fixed for the life of a Store.
type Config struct {
	QuotaBytes int64
	// Generation is higher than at the last start, and near the Unix time in milliseconds.
	Generation uint64
	Rand       *rand.Rand
}

// Observer hears of what befalls a store. Its methods must not call the store.
type Observer interface {
	// Readable says that First may now find more in a queue.
	Readable(*Queue)
	// Lost counts events that have left a queue undelivered. Of one that was in memory it gives the event.
	Lost(q *Queue, why drop.Reason, count int, e *event.Event)
	// Damaged describes what the disk has lost.
	Damaged(report string)
}

// Store is one node's.
type Store struct {
	config   Config
	observer Observer
	id       uint64
	clock    clock
	queues   map[uint64]*Queue
	// termsBytes, pages and series count over all queues.
	termsBytes, pages, series int

	// lastNumber is the highest that any lane has given. New lanes start above
	// firstNumber, so that no number comes twice even if the disk forgets.
	firstNumber, lastNumber uint64
	// puts orders the events of this run.
	puts uint64
	ids  idState

	putRoom putRoom
	log     commitLog
	space   space
	cache   cache
	saving  saving
	failure failure
	damage  []string
	// turn is the kind of the last job.
	turn int

	// expiryAt is no later than the first time at which a page has something to expire.
	expiryAt time.Duration
}

// ID is that of wire.Record.Store.
func (s *Store) ID() uint64 { return s.id }

// InUse reports whether anything has ever been written to the store.
func (s *Store) InUse() bool { return s.saving.serial > 0 }

// Crowded reports whether it has so many queues that no more should be opened on spec.
func (s *Store) Crowded() bool {
	return len(s.queues) >= maxQueues/2 || s.termsBytes >= maxTermsBytes/2
}

// Observe must be called before anything else. It tells of the damage that Open found.
func (s *Store) Observe(o Observer) {
	s.observer = o
	for _, report := range s.damage {
		o.Damaged(report)
	}
	for _, q := range s.Queues() {
		if q.lostAtOpen > 0 {
			o.Lost(q, drop.Damaged, q.lostAtOpen, nil)
		}
	}
	s.replaceSuperseded()
}

// Queues lists the queues in a fixed order.
func (s *Store) Queues() []*Queue {
	return slices.SortedFunc(maps.Values(s.queues), func(a, b *Queue) int { return cmp.Compare(a.id, b.id) })
}

// Claim is a place for an event. One that came from another node names the flow and its numbers there.
type Claim struct {
	Queue           *Queue
	Lane            int
	Flow, Seq, Skip uint64
}

// putRoom is reused by each Put, whose allocations would be a good part of an event's cost.
type putRoom struct {
	change wire.Change
	kind   wire.Change_Put
	put    wire.Put
	event  encoded
	claims []wire.Put_Claim
	id     recent.Entry
}

// Put adds an event to queues, each named once, for which Room has found room. The id may be zero.
// First finds the event once it is on disk.
func (s *Store) Put(e *event.Event, claims []Claim, id recent.Entry) {
	room := &s.putRoom
	put := &room.put
	*put = wire.Put{Claims: put.Claims[:0]}
	if room.id = id; id != (recent.Entry{}) {
		put.Id = room.id[:]
		s.ids.add(id)
		if len(claims) == 0 || claims[0].Flow == 0 { // an event from another node is never withdrawn, so neither is its id
			s.log.freshIDs = append(s.log.freshIDs, fresh[recent.Key]{s.log.pending(), recent.Key(id[:recent.KeyBytes])})
		}
	}
	if len(claims) > 0 {
		put.Event = s.clock.encode(&room.event, e)
		s.log.position.Events++
	}
	commit := s.log.pending()
	room.claims = slices.Grow(room.claims[:0], len(claims))[:len(claims)]
	for i, c := range claims {
		l := c.Queue.lane(c.Lane)
		number := max(l.last, s.firstNumber) + 1
		room.claims[i] = wire.Put_Claim{
			Queue: c.Queue.id, Lane: uint32(c.Lane), Number: number, Flow: c.Flow, FlowNumber: c.Seq, FlowSkip: c.Skip,
		}
		put.Claims = append(put.Claims, &room.claims[i])
		s.log.freshEvents = append(s.log.freshEvents, fresh[place]{commit, place{l, number, c.Flow == 0}})
	}
	room.kind.Put, room.change.Kind = put, &room.kind
	s.log.add(&room.change)
	s.applyPut(e, commit, put.Claims)
}

// applyPut reports whether every claim had a queue.
func (s *Store) applyPut(e *event.Event, commit uint64, claims []*wire.Put_Claim) (placed bool) {
	s.puts++
	it, placed := &Item{Event: e, Order: s.puts}, true
	for _, c := range claims {
		q := s.queues[c.Queue]
		if q == nil || c.Lane >= Lanes || c.Number > maxNumber {
			placed = false
			continue
		}
		if c.Flow != 0 {
			q.flowOf(c.Flow).Add(c.FlowNumber-c.FlowSkip, c.FlowNumber)
		}
		l := q.lane(int(c.Lane))
		if c.Number > l.last {
			l.append(c.Number, it)
			q.supersede(fresh[place]{commit, place{l, c.Number, c.Flow == 0}}, e)
		}
	}
	return placed
}

// Recognises reports whether an event with this key has been put, and the count that went with it.
func (s *Store) Recognises(k recent.Key) (count int, ok bool) { return s.ids.Find(k) }

// Tick does what is due. It should be called about once a second.
func (s *Store) Tick(now time.Duration) {
	s.clock.now = now
	if now < s.expiryAt {
		return
	}
	s.expiryAt = event.Never
	s.eachPage(func(p *page) { p.expire(now) })
}

// eachPage lets visit remove the page that it is given.
func (s *Store) eachPage(visit func(*page)) {
	for _, q := range s.Queues() {
		q.eachPage(visit)
	}
}

// Usage is what a store holds.
type Usage struct {
	UsedBytes, QuotaBytes int64
	Backlog               uint64
	IDs                   int
	// Problems say why it refuses events, and what it has lost since the node started.
	Problems []string
}

// Usage is for the node's status.
func (s *Store) Usage() Usage {
	u := Usage{UsedBytes: s.usedBytes(), QuotaBytes: s.quota(), IDs: s.ids.Len(), Problems: slices.Clone(s.damage)}
	for _, q := range s.queues {
		u.Backlog += q.Len()
	}
	for _, err := range []error{cmp.Or(s.failure.err, s.full(s.space.refusedBytes, share(0, false))), s.cache.unreadable()} {
		if err != nil {
			u.Problems = append(u.Problems, err.Error())
		}
	}
	return u
}
