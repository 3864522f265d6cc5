package store

import (
	"slices"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/weir-mesh/weir/internal/recent"
	"github.com/weir-mesh/weir/internal/runs"
	"github.com/weir-mesh/weir/internal/wire"
)

const (
	// lazyCommit is how long changes wait that nobody is waiting for.
	lazyCommit = time.Second
	// maxSpareBytes bounds the buffer that is kept between commits.
	maxSpareBytes = 1 << 20
	// While events with a validity wait, the time of day is recorded every
	// heartbeat, and when it has been set by more than maxStep.
	heartbeat = time.Minute
	maxStep   = 250 * time.Millisecond
)

// commitLog gathers changes until they can be synced.
type commitLog struct {
	// position is that of the last commit that was cut, and synced the number of the last on disk.
	position *wire.Position
	synced   uint64
	cutAt    time.Duration
	// bytes is the log's length, and end the Disk's position of its last record.
	bytes int64
	end   uint64

	// changes are serialized. Done events and changed queues are added last, so that many take one entry.
	changes   []byte
	removed   []removal
	byLane    map[*lane]int
	touched   []*Queue
	isTouched map[*Queue]bool

	// spare is the buffer of a commit that is on disk.
	spare []byte

	// These wait for a commit, in its order.
	waiters     []fresh[func(error)]
	freshEvents []fresh[place]
	freshIDs    []fresh[recent.Key]
	superseded  []fresh[replacement]

	perishable bool
}

type fresh[T any] struct {
	commit uint64
	value  T
}

// takeUpTo visits and removes those of the commits up to a number. The visits may add more.
func takeUpTo[T any](list *[]fresh[T], commit uint64, visit func(T)) {
	n := 0
	for ; n < len(*list) && (*list)[n].commit <= commit; n++ {
		visit((*list)[n].value)
	}
	*list = slices.Delete(*list, 0, n)
}

type removal struct {
	lane    *lane
	numbers runs.Set
}

// pending is the number of the commit that a change made now will be in.
func (l *commitLog) pending() uint64 { return l.position.Commit + 1 }

func (l *commitLog) empty() bool { return len(l.changes)+len(l.removed)+len(l.touched) == 0 }

func (l *commitLog) add(c *wire.Change) {
	// A queue must be opened before it is used.
	l.addTouched()
	l.changes = appendField(l.changes, 2, c)
}

func appendField(dst []byte, number protowire.Number, m message) []byte {
	return appendMessage(protowire.AppendVarint(protowire.AppendTag(dst, number, protowire.BytesType), uint64(m.SizeVT())), m)
}

func (l *commitLog) touch(q *Queue) {
	if !l.isTouched[q] {
		l.touched, l.isTouched[q] = append(l.touched, q), true
	}
}

func (l *commitLog) addTouched() {
	if len(l.touched) == 0 {
		return
	}
	for _, q := range l.touched {
		if !q.closed() {
			l.changes = appendField(l.changes, 2, &wire.Change{Kind: &wire.Change_Queue{Queue: &wire.QueueState{Id: q.id, Terms: q.terms, Losses: q.losses}}})
		}
	}
	l.touched = nil
	clear(l.isTouched)
}

func (l *commitLog) done(p *page, these bitmap) {
	i, ok := l.byLane[p.lane]
	if !ok {
		i, l.byLane[p.lane] = len(l.removed), len(l.removed)
		l.removed = append(l.removed, removal{lane: p.lane})
	}
	these.addTo(&l.removed[i].numbers, p.first)
}

// cut ends the pending commit, and returns it without its checksum.
func (l *commitLog) cut(c clock) []byte {
	l.addTouched()
	for _, r := range l.removed {
		l.add(&wire.Change{Kind: &wire.Change_Done{Done: &wire.Done{Queue: r.lane.queue.id, Lane: uint32(r.lane.index), Runs: r.numbers.Encode()}}})
	}
	l.position.Commit, l.position.ClockUs, l.position.WallUs = l.pending(), c.toDisk(c.now), c.wall.UnixMicro()
	record := appendField(l.changes, 1, l.position)
	l.changes, l.spare, l.removed, l.cutAt = l.spare, nil, nil, c.now
	clear(l.byLane)
	return record
}

func (l *commitLog) due(c clock) bool {
	if n := len(l.waiters); n > 0 && l.waiters[n-1].commit == l.pending() || len(l.freshEvents) > 0 {
		return true
	}
	since := c.now - l.cutAt
	if !l.empty() {
		return since >= lazyCommit
	}
	step := c.wall.Sub(time.UnixMicro(l.position.WallUs)) - since
	return l.perishable && (since >= heartbeat || step.Abs() > maxStep)
}

// WhenStored calls done once every change so far is on disk, or cannot be put
// there. That may be before it returns.
func (s *Store) WhenStored(done func(error)) {
	commit := s.log.position.Commit
	if !s.log.empty() {
		commit++
	}
	switch {
	case s.failure.err != nil:
		done(s.failure.err)
	case commit <= s.log.synced:
		done(nil)
	default:
		s.log.waiters = append(s.log.waiters, fresh[func(error)]{commit, done})
	}
}

func (s *Store) commit() *Job {
	record := s.log.cut(s.clock)
	number, mark := s.log.position.Commit, pack(s.log.position)
	var end uint64
	return s.job(func(d Disk) (err error) {
		if end, err = d.Append(appendChecksum(record)); err != nil {
			return err
		}
		_ = d.Mark(mark) // the commit stands without it
		return nil
	}, func() {
		s.log.bytes, s.log.end = s.log.bytes+int64(len(record)), end
		if cap(record) <= maxSpareBytes {
			s.log.spare = record[:0]
		}
		s.synced(number)
	})
}

// synced tells those who waited for the commits up to a number.
func (s *Store) synced(commit uint64) {
	l := &s.log
	l.synced = commit
	takeUpTo(&l.freshIDs, commit, func(recent.Key) {})
	s.replaceSuperseded()
	var last *Queue
	takeUpTo(&l.freshEvents, commit, func(p place) {
		p.lane.synced = p.number
		if q := p.lane.queue; q != last && !q.closed() {
			last = q
			s.observer.Readable(q)
		}
	})
	takeUpTo(&l.waiters, commit, func(done func(error)) { done(nil) })
}

// withdraw takes back the events whose publishers are about to get an error, so
// that a command that failed is not carried out hours later.
func (s *Store) withdraw(err error) {
	l := &s.log
	s.reprieveSuperseded()
	l.freshEvents = slices.DeleteFunc(l.freshEvents, func(f fresh[place]) bool {
		if p, offset := f.value.lane.pageOf(f.value.number); p != nil && f.value.published {
			p.remove(span(offset, offset))
		}
		return f.value.published
	})
	if len(l.freshIDs) > 0 {
		takeUpTo(&l.freshIDs, End, s.ids.Forget)
		s.unsaveLatestIDs()
	}
	takeUpTo(&l.waiters, End, func(done func(error)) { done(err) })
}
