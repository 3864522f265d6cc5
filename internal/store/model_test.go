package store_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/recent"
	"github.com/weir-mesh/weir/internal/runs"
	"github.com/weir-mesh/weir/internal/store"
	"github.com/weir-mesh/weir/internal/store/storetest"
	"github.com/weir-mesh/weir/internal/testenv"
	"github.com/weir-mesh/weir/internal/wire"
)

func TestMain(m *testing.M) { testenv.SeedProperties(); m.Run() }

const (
	modelQuota = 192 << 10
	roomyDisk  = 64 << 20
	modelLanes = 2
	never      = math.MaxInt
)

// life says at which changes, counted from 1, something came and went.
type life struct{ from, until int }

func (l life) alive() bool { return l.until == never }

// settle checks what a restart has found, given the last change that was confirmed.
func (l *life) settle(t *rapid.T, what string, found bool, confirmed int) {
	if found && l.until <= confirmed {
		t.Fatalf("%s is back, though its removal was confirmed", what)
	}
	if !found && l.from <= confirmed && l.alive() {
		t.Fatalf("%s is lost, though it was confirmed", what)
	}
	if *l = (life{}); found {
		l.until = never
	}
}

type published struct {
	*event.Event
	takenAt time.Time
	id      life
}

type entry struct {
	life
	*published
	number       uint64
	flowNumber   uint64
	out, refused bool
}

type modelQueue struct {
	life
	id       uint64
	lanes    [modelLanes][]*entry
	lastFlow uint64
}

// model is a store beside a list of all that was ever put into it.
type model struct {
	t       *rapid.T
	disk    *storetest.Disk
	store   *store.Store
	now     time.Duration
	started time.Time
	starts  uint64
	// job has been handed out, and has run if ran is set.
	job *store.Job
	ran bool

	queues             []*modelQueue
	events             []*published
	changes, confirmed int
	// refusedAt is the last change at which publishers were told of an error.
	refusedAt int
	// lost holds the losses that the store has told of, and the model has yet to find.
	lost map[uint64]map[drop.Reason]int
}

func (m *model) Readable(*store.Queue) {}
func (m *model) Damaged(report string) { m.t.Fatalf("a false report: %s", report) }

func (m *model) Lost(q *store.Queue, why drop.Reason, count int, _ *event.Event) {
	if m.lost[q.ID()] == nil {
		m.lost[q.ID()] = map[drop.Reason]int{}
	}
	m.lost[q.ID()][why] += count
}

func (m *model) change() int { m.changes++; return m.changes }

func (m *model) wall() time.Time { return m.started.Add(m.now) }

func (m *model) queueOf(mq *modelQueue) *store.Queue {
	for _, q := range m.store.Queues() {
		if q.ID() == mq.id {
			return q
		}
	}
	return nil
}

func (m *model) open() []*modelQueue {
	return slices.DeleteFunc(slices.Clone(m.queues), func(q *modelQueue) bool { return !q.alive() })
}

func (m *model) start(off time.Duration) {
	m.started, m.now, m.job, m.starts = m.wall().Add(off), 0, nil, m.starts+1
	// The same seed each time, as a simulation may give it.
	s, err := store.Open(m.disk, store.Config{QuotaBytes: modelQuota, Generation: m.starts, Rand: rand.New(rand.NewPCG(1, m.starts/2))}, 0, m.started)
	if err != nil {
		m.t.Fatalf("Open: %v", err)
	}
	m.store = s
	for _, mq := range m.queues {
		q := m.queueOf(mq)
		mq.settle(m.t, "a queue", q != nil, m.confirmed)
		for lane, entries := range mq.lanes {
			for _, e := range entries {
				found := q != nil && q.Waits(lane, e.number)
				if _, known := s.Recognises(storetest.KeyOf(e.Serial)); known && !found && e.alive() {
					m.t.Fatalf("event %d is lost, and a retry would be taken for a duplicate", e.Serial)
				}
				e.settle(m.t, "an event", found, m.confirmed)
				if e.out = false; found && e.flowNumber != 0 && !q.Arrived(1).Has(e.flowNumber) {
					m.t.Fatalf("event %d waits, but its flow has forgotten it", e.Serial)
				}
			}
		}
	}
	m.queues = m.open()
	for _, p := range m.events {
		_, known := s.Recognises(storetest.KeyOf(p.Serial))
		p.id.settle(m.t, "an id", known, m.confirmed)
	}
	m.confirmed = m.changes
	s.Observe(m)
}

func (m *model) whenStored(then func(error)) {
	at := m.changes
	m.store.WhenStored(func(err error) {
		if err == nil {
			m.confirmed = max(m.confirmed, at)
		}
		then(err)
	})
}

// advance takes a job one stage on, so that changes fall between any two.
func (m *model) advance() bool {
	switch {
	case m.job == nil:
		m.job, m.ran = m.store.Next(m.now, m.wall()), false
		return m.job != nil
	case !m.ran:
		m.job.Run(m.disk)
		m.ran = true
	default:
		failed := m.store.Failure() != nil
		m.job.Finish(m.now)
		if m.job = nil; failed && m.store.Failure() == nil {
			m.confirmed = max(m.confirmed, m.refusedAt)
		}
		m.reconcile()
	}
	return true
}

func (m *model) settle() {
	for stages := 0; m.advance(); stages++ {
		if stages > 10_000 {
			m.t.Fatal("the store never runs out of jobs")
		}
	}
}

func (m *model) pass(d time.Duration) {
	m.now += d
	m.store.Tick(m.now)
	m.reconcile()
}

// reconcile wants a count and a good reason for each event that has gone by itself.
func (m *model) reconcile() {
	for _, mq := range m.open() {
		q, lost, waiting, gone := m.queueOf(mq), m.lost[mq.id], uint64(0), 0
		for lane, entries := range mq.lanes {
			for _, e := range entries {
				switch waits := q.Waits(lane, e.number); {
				case waits && !e.alive():
					m.t.Fatalf("event %d still waits", e.Serial)
				case waits:
					waiting++
				case e.alive():
					expired := lost[drop.Expired] > 0 && e.Validity > 0 && m.wall().After(e.takenAt.Add(e.Validity))
					if e.out || !expired && (lost[drop.Evicted] == 0 || !e.Evictable) && (lost[drop.Superseded] == 0 || !mq.supersedes(e)) {
						m.t.Fatalf("event %d has gone for no reason: %+v, out %v, losses %v", e.Serial, e.Profile, e.out, lost)
					}
					e.until, gone = m.change(), gone+1
				}
			}
		}
		if counted := lost[drop.Expired] + lost[drop.Evicted] + lost[drop.Superseded]; counted != gone || waiting != q.Len() {
			m.t.Fatalf("%d events have gone and %d wait, but the store counts %v and %d", gone, waiting, lost, q.Len())
		}
	}
	clear(m.lost)
}

func (mq *modelQueue) supersedes(old *entry) bool {
	return old.Supersede && slices.ContainsFunc(slices.Concat(mq.lanes[:]...), func(e *entry) bool {
		return e.Serial > old.Serial && e.Publisher == old.Publisher && (!e.refused || e.from == 0)
	})
}

func (m *model) put(profile event.Profile, size int, publisher uint64, queues []*modelQueue, lane int, relayed bool) {
	e := (&storetest.Owner{Now: m.now}).Event(uint64(len(m.events)+1), size)
	e.Profile, e.Publisher = profile, publisher
	var claims []store.Claim
	for _, mq := range queues {
		c := store.Claim{Queue: m.queueOf(mq), Lane: lane}
		if relayed {
			c.Flow, c.Seq = 1, mq.lastFlow+1
		}
		claims = append(claims, c)
	}
	err := m.store.Room(e, claims)
	if m.reconcile(); err != nil {
		if !errors.Is(err, store.ErrFull) && !errors.Is(err, store.ErrFailed) {
			m.t.Fatalf("Room: %v", err)
		}
		return
	}
	at := m.change()
	p, id := &published{Event: e, takenAt: m.wall()}, recent.Entry{}
	if !relayed {
		p.id, id = life{at, never}, storetest.KeyOf(e.Serial).With(1)
	}
	m.events = append(m.events, p)
	m.store.Put(e, claims, id)
	var entries []*entry
	for i, mq := range queues {
		en := &entry{life: life{at, never}, published: p, number: claims[i].Queue.Last(lane), flowNumber: claims[i].Seq}
		if n := len(mq.lanes[lane]); n > 0 && en.number <= mq.lanes[lane][n-1].number {
			m.t.Fatalf("the number %d follows %d", en.number, mq.lanes[lane][n-1].number)
		}
		mq.lanes[lane], mq.lastFlow, entries = append(mq.lanes[lane], en), max(mq.lastFlow, en.flowNumber), append(entries, en)
	}
	m.whenStored(func(err error) {
		if err == nil || relayed {
			return
		}
		m.refusedAt = m.change()
		p.id.until = m.refusedAt
		for _, en := range entries {
			en.until, en.refused = min(en.until, m.refusedAt), true
		}
	})
}

// first checks First against the list.
func (m *model) first(mq *modelQueue, lane int, from, to uint64) (w store.Waiting, e *entry, reading bool) {
	w, reading = m.queueOf(mq).First(lane, from, to)
	if i := slices.IndexFunc(mq.lanes[lane], func(e *entry) bool { return e.alive() && !e.out && e.number >= from && e.number <= to }); i >= 0 {
		e = mq.lanes[lane][i]
	}
	if w.Item == nil {
		if e != nil && !reading && e.from <= m.confirmed {
			m.t.Fatalf("First does not find event %d", e.Serial)
		}
		return w, nil, reading
	}
	if e == nil || w.Number != e.number || w.Serial != e.Serial || len(w.Body) != len(e.Body) || !storetest.Whole(w.Event) || !w.Equal(&e.Profile) {
		m.t.Fatalf("First finds number %d, event %d, %+v; want %+v", w.Number, w.Serial, w.Profile, e)
	}
	if taken := m.started.Add(w.Taken); !taken.Equal(e.takenAt) {
		m.t.Fatalf("event %d was taken at %v, want %v", e.Serial, taken, e.takenAt)
	}
	e.from = 0 // what has been seen must be on disk
	return w, e, false
}

func (m *model) pickLane() (mq *modelQueue, lane int) {
	if len(m.open()) == 0 {
		m.t.Skip()
	}
	return m.open()[rapid.IntRange(0, len(m.open())-1).Draw(m.t, "queue")], rapid.IntRange(0, modelLanes-1).Draw(m.t, "lane")
}

// pickEntries picks neighbours in a lane, whether or not they still wait.
func (m *model) pickEntries() (q *store.Queue, lane int, entries []*entry, numbers runs.Set) {
	mq, lane := m.pickLane()
	if entries = mq.lanes[lane]; len(entries) == 0 {
		m.t.Skip()
	}
	entries = entries[rapid.IntRange(0, len(entries)-1).Draw(m.t, "from"):]
	entries = entries[:rapid.IntRange(1, len(entries)).Draw(m.t, "count")]
	numbers.Add(entries[0].number, entries[len(entries)-1].number)
	return m.queueOf(mq), lane, entries, numbers
}

func (m *model) openQueue(t *rapid.T) {
	if len(m.open()) >= 3 {
		t.Skip()
	}
	q, err := m.store.OpenQueue(&wire.Terms{InterestVersion: 1})
	if err != nil {
		t.Fatal(err)
	}
	if slices.ContainsFunc(m.open(), func(mq *modelQueue) bool { return mq.id == q.ID() }) {
		t.Fatalf("a second queue has the id %d", q.ID())
	}
	if slices.ContainsFunc(m.queues, func(mq *modelQueue) bool { return mq.id == q.ID() }) {
		q.Close() // only a repeated seed gives a closed queue's id again
		return
	}
	m.queues = append(m.queues, &modelQueue{life: life{m.change(), never}, id: q.ID()})
}

func (m *model) closeQueue(t *rapid.T) {
	mq, _ := m.pickLane()
	if rapid.IntRange(0, 3).Draw(t, "keep") < 3 {
		m.queueOf(mq).SetTerms(&wire.Terms{InterestVersion: uint64(m.change())})
		return
	}
	m.queueOf(mq).Close()
	mq.until = m.change()
	for _, e := range slices.Concat(mq.lanes[:]...) {
		e.until = min(e.until, mq.until)
	}
}

func (m *model) publish(t *rapid.T) {
	mq, lane := m.pickLane()
	queues, relayed := []*modelQueue{mq}, rapid.IntRange(0, 3).Draw(t, "relayed") == 3
	if !relayed && rapid.Bool().Draw(t, "all") {
		queues = m.open()
	}
	profile := event.Profile{
		Priority:  rapid.SampledFrom([]int{3, 0, 8}).Draw(t, "priority"),
		Validity:  rapid.SampledFrom([]time.Duration{0, 0, time.Second, time.Minute}).Draw(t, "validity"),
		Supersede: rapid.IntRange(0, 4).Draw(t, "supersede") == 4,
		Evictable: rapid.Bool().Draw(t, "evictable"),
	}
	size, publisher := rapid.SampledFrom([]int{3000, 10, 9000}).Draw(t, "size"), rapid.Uint64Range(0, 3).Draw(t, "publisher")
	for range rapid.SampledFrom([]int{1, 3, 12}).Draw(t, "events") {
		m.put(profile, size, publisher, queues, lane, relayed)
	}
}

func (m *model) deliver(t *rapid.T) {
	mq, lane := m.pickLane()
	from, to := uint64(1), uint64(store.End)
	if entries := mq.lanes[lane]; len(entries) > 0 && rapid.Bool().Draw(t, "range") {
		i := rapid.IntRange(0, len(entries)-1).Draw(t, "from")
		from, to = entries[i].number, entries[min(i+10, len(entries)-1)].number
	}
	for range rapid.IntRange(1, 10).Draw(t, "events") {
		if w, e, _ := m.first(mq, lane, from, to); e != nil {
			w.TakeOut()
			e.out = true
		}
	}
}

func (m *model) actions() map[string]func(*rapid.T) {
	work := func(t *rapid.T) {
		for range rapid.IntRange(1, 12).Draw(t, "stages") {
			m.advance()
		}
	}
	return map[string]func(*rapid.T){
		"open": m.openQueue, "close": m.closeQueue, "publish": m.publish, "publish again": m.publish, "deliver": m.deliver,
		"work": work, "work on": work,
		"settle":  func(*rapid.T) { m.settle() },
		"confirm": func(*rapid.T) { m.whenStored(func(error) {}) },
		"done": func(*rapid.T) {
			q, lane, entries, numbers := m.pickEntries()
			q.Done(lane, numbers)
			for _, e := range entries {
				e.until = min(e.until, m.change())
			}
		},
		"put back": func(*rapid.T) {
			q, lane, entries, numbers := m.pickEntries()
			q.PutBack(lane, numbers)
			for _, e := range entries {
				e.out = false
			}
		},
		"lose": func(*rapid.T) {
			q, lane, entries, _ := m.pickEntries()
			q.Lose(lane, entries[0].number, drop.Abandoned)
			entries[0].until = min(entries[0].until, m.change())
		},
		"before": func(t *rapid.T) {
			mq, lane := m.pickLane()
			var want uint64
			for _, e := range mq.lanes[lane] {
				if got := m.queueOf(mq).Before(lane, e.number); got != want {
					t.Fatalf("Before(%d) is %d, want %d", e.number, got, want)
				}
				if e.alive() {
					want = e.number
				}
			}
		},
		"wait": func(t *rapid.T) {
			m.pass(rapid.SampledFrom([]time.Duration{1100 * time.Millisecond, time.Millisecond, 11 * time.Second}).Draw(t, "for"))
		},
		"disk": func(t *rapid.T) {
			op := rapid.SampledFrom(append([]storetest.Op{storetest.Mark, storetest.ReadPage, storetest.Reopen}, storetest.Writes...)).Draw(t, "op")
			switch when := storetest.When(rapid.Bool().Draw(t, "after")); rapid.SampledFrom([]string{"once", "once", "heal", "heal", "fail", "fill"}).Draw(t, "kind") {
			case "once":
				m.disk.FailOnce(when, op)
			case "fail":
				m.disk.Fail(when, op)
			case "fill":
				m.disk.SetCapacity(max(m.disk.Used()+rapid.Int64Range(0, 400<<10).Draw(t, "free"), 64<<10))
			default:
				m.heal()
			}
		},
		"crash": func(t *rapid.T) {
			if rapid.Bool().Draw(t, "power") {
				m.disk = m.disk.Crash()
			} else {
				m.disk = m.disk.Copy()
			}
			m.start(rapid.SampledFrom([]time.Duration{0, 2 * time.Second}).Draw(t, "off"))
		},
		"": func(t *rapid.T) {
			m.reconcile()
			if err := m.store.Audit(); err != nil {
				t.Fatal(err)
			}
		},
	}
}

func (m *model) heal() {
	m.disk.Heal()
	m.disk.SetCapacity(roomyDisk)
}

func (m *model) idle(d time.Duration) {
	for range d / time.Second {
		m.settle()
		m.pass(time.Second)
	}
	m.settle()
}

// finish wants the store to recover, deliver all that waits, and be left with nothing.
func (m *model) finish() {
	m.heal()
	if m.idle(4 * time.Second); m.store.Failure() != nil {
		m.t.Fatalf("it has not recovered: %v", m.store.Failure())
	}
	m.pass(time.Minute)
	for _, mq := range m.open() {
		q := m.queueOf(mq)
		for lane, entries := range mq.lanes {
			q.PutBack(lane, runs.Set{{First: 1, Last: store.End}})
			for _, e := range entries {
				e.out = false
			}
			for tries := 0; tries < 1000; tries++ {
				if _, e, reading := m.first(mq, lane, 1, store.End); e != nil {
					q.Done(lane, runs.Of(e.number))
					e.until = m.change()
				} else if m.settle(); !reading {
					break
				}
			}
		}
		if q.Len() != 0 || q.Bytes() != 0 {
			m.t.Fatalf("a drained queue has %d events of %d bytes", q.Len(), q.Bytes())
		}
	}
	m.idle(8 * time.Second)
	if got, want := m.disk.Pages(), m.store.NeededPages(); !slices.Equal(got, want) {
		m.t.Fatalf("the disk has the pages %v, want %v", got, want)
	}
	if u := m.store.Usage(); u.UsedBytes != int64(u.IDs)*recent.EntryBytes || len(u.Problems) > 0 || m.store.Bookkeeping() > 0 || m.store.DeadBytes() != 0 {
		m.t.Fatalf("an empty store has %+v, %d list entries and %d dead bytes", u, m.store.Bookkeeping(), m.store.DeadBytes())
	}
	m.whenStored(func(error) {})
	m.disk = m.disk.Crash()
	m.start(0)
}

func TestStoreAgreesWithAList(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := &model{t: t, disk: storetest.New(roomyDisk), started: storetest.Epoch, lost: map[uint64]map[drop.Reason]int{}}
		m.start(0)
		m.openQueue(t)
		for range 4 {
			t.Repeat(m.actions())
		}
		m.finish()
	})
}
