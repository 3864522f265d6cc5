package store

import (
	"maps"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/runs"
	"github.com/weir-mesh/weir/internal/wire"
)

const (
	maxLogBytes = 4 << 20
	// tidyAfter is how long a store with nothing to do keeps pages that it no longer needs.
	tidyAfter = 2 * time.Second
)

// saving is the state of checkpoints.
type saving struct {
	// required holds commits back, since the disk has no checkpoint that they could follow.
	required bool
	// wanted asks for one, and final for as many as leave no log.
	wanted, final bool
	// steps is nil between checkpoints.
	steps []*Job

	serial, lastPage uint64
	bytes            int64
	// firstCopy is written first. The other is the one that is known to be good.
	firstCopy int
	// A page that is no longer needed is garbage until a checkpoint begins without
	// it, covered until both copies of one are on disk, and then removable.
	garbage, covered, removable []uint64
	// freeingBytes are those of the covered and the removable.
	garbageBytes, freeingBytes int64
}

func (s *Store) discard(id uint64) {
	if id != 0 {
		s.saving.garbage = append(s.saving.garbage, id)
	}
}

// interval is the length of the log, or of the garbage, that is worth a checkpoint.
func (s *Store) interval() int64 { return max(min(maxLogBytes, s.scale()/16), 2*s.saving.bytes) }

// behind slows publishers down to the pace of checkpoints.
func (v *saving) behind(s *Store) bool {
	return v.steps != nil && max(s.space.unsavedBytes, s.log.bytes) > 3*s.interval()
}

// Finalize asks for the last checkpoint, after which Next has only idle work.
func (s *Store) Finalize() { s.saving.final = true }

// AtRest reports whether everything is in a checkpoint, or cannot be put there.
func (s *Store) AtRest() bool {
	v := &s.saving
	return s.failure.err != nil || v.steps == nil && (!v.required || v.serial == 0) && s.log.empty() && s.log.bytes == 0 && !s.Urgent()
}

func (s *Store) wantsCheckpoint() bool {
	v, l := &s.saving, &s.log
	switch {
	case s.failure.err != nil:
		return true
	case v.serial == 0 && l.empty() && !s.Urgent(): // a store that is never used stays empty
		return false
	case v.required || v.wanted || v.final && (l.bytes > 0 || !l.empty()):
		return true
	case len(v.garbage) > 0 && s.clock.now-l.cutAt > tidyAfter:
		return true
	}
	return max(l.bytes, s.space.unsavedBytes, v.garbageBytes) >= s.interval()
}

// checkpointPresses reports whether one should go before the removal of pages.
func (s *Store) checkpointPresses() bool {
	if s.failure.err != nil {
		return s.hasRoomToRecover()
	}
	return s.wantsCheckpoint() && (s.saving.required || s.saving.final || max(s.log.bytes, s.space.unsavedBytes) >= 2*s.interval())
}

func (s *Store) nextSave() *Job {
	v := &s.saving
	if v.steps == nil && len(v.removable) > 0 && !s.checkpointPresses() {
		id := v.removable[0]
		return s.job(func(d Disk) error { return d.RemovePage(id) }, func() {
			v.freeingBytes -= v.freeingBytes / int64(len(v.removable)+len(v.covered))
			v.removable = v.removable[1:]
		})
	}
	if v.steps == nil && s.wantsCheckpoint() {
		s.beginCheckpoint()
	}
	if len(v.steps) == 0 {
		return nil
	}
	step := v.steps[0]
	v.steps[0], v.steps = nil, v.steps[1:]
	return step
}

// beginCheckpoint notes the state as it is now. Commits go on between its steps.
func (s *Store) beginCheckpoint() {
	v, l := &s.saving, &s.log
	alone := v.required || s.failure.err != nil
	var (
		logEnd   uint64
		logBytes int64
	)
	if alone {
		l.cut(s.clock)
	} else {
		// So that the log and the checkpoint agree on where one ends and the other begins.
		last := s.commit()
		v.steps = append(v.steps, s.job(last.run, func() {
			last.finished()
			logEnd, logBytes = l.end, l.bytes
		}))
	}

	v.serial, v.wanted = v.serial+1, false
	c := &wire.Checkpoint{Position: l.position, Serial: v.serial, Store: s.id, TrustedFromUs: s.clock.trustedFrom.Microseconds(), LastNumber: s.lastNumber}
	l.perishable = false
	for _, q := range s.Queues() {
		c.Queues = append(c.Queues, s.saveQueue(q))
	}
	c.IdPages = s.saveIDs()
	c.LastPage = v.lastPage
	checkpoint, mark, commit := pack(c), pack(l.position), l.position.Commit
	v.covered, v.garbage = append(v.covered, v.garbage...), nil
	v.freeingBytes, v.garbageBytes = v.freeingBytes+v.garbageBytes, 0

	first := v.firstCopy
	v.steps = append(v.steps,
		s.job(func(d Disk) error { return d.WriteCheckpoint(first, checkpoint) }, func() { v.firstCopy = 1 - first }),
		s.job(func(d Disk) error { return d.WriteCheckpoint(1-first, checkpoint) }, func() {}),
		s.job(func(d Disk) error {
			if alone {
				_ = d.Mark(mark) // the checkpoint stands without it
			}
			return d.Trim(logEnd)
		}, func() {
			if v.removable, v.covered = append(v.removable, v.covered...), nil; len(v.removable) == 0 {
				v.freeingBytes = 0
			}
			v.steps, v.required, v.bytes = nil, false, int64(len(checkpoint))
			if l.bytes -= logBytes; alone {
				l.bytes, s.failure = 0, failure{}
				s.synced(commit)
			}
		}))
}

func (s *Store) abandonCheckpoint() { s.saving.steps = nil }

func (s *Store) newPageID() uint64 {
	s.saving.lastPage++
	return s.saving.lastPage
}

func (s *Store) saveQueue(q *Queue) *wire.QueueState {
	state := &wire.QueueState{Id: q.id, Terms: q.terms, Losses: q.losses}
	q.eachPage(func(p *page) {
		if !p.saved {
			s.savePage(p)
		}
		s.log.perishable = s.log.perishable || p.perishable
		state.Pages = append(state.Pages, p.state())
	})
	for _, id := range q.flowsByUse() {
		state.Flows = append(state.Flows, &wire.QueueState_Flow{Id: id, Runs: q.flows[id].Encode()})
	}
	q.forgetLatest()
	for _, series := range slices.Sorted(maps.Keys(q.latest)) {
		l := q.latest[series]
		state.Latest = append(state.Latest, &wire.QueueState_Latest{Series: series, Lane: uint32(l.lane), Number: l.number, TakenUs: s.clock.toDisk(l.taken)})
	}
	return state
}

func (s *Store) savePage(p *page) {
	if p.id == 0 { // else its write has failed, so no checkpoint names it
		p.id = s.newPageID()
	}
	content, clock := &wire.Page{Id: p.id}, s.clock
	events := make([]*event.Event, 0, p.waiting.count())
	for i := range p.waiting.all() {
		content.Offsets, events = append(content.Offsets, uint32(i)), append(events, p.items[i].Event)
	}
	s.saving.steps = append(s.saving.steps, s.job(func(d Disk) error {
		for _, e := range events {
			content.Events = append(content.Events, clock.encode(new(encoded), e))
		}
		return d.WritePage(content.Id, pack(content))
	}, func() {
		if p.id != content.Id || p.gone() {
			return
		}
		s.space.unsavedBytes -= p.bytes
		if p.saved = true; p.out != (bitmap{}) { // somebody is reading it
			s.cache.hold(p)
		} else {
			p.items = nil
		}
	}))
}

func (p *page) state() *wire.PageState {
	c := p.store().clock
	var waiting runs.Set
	p.waiting.addTo(&waiting, 1)
	state := &wire.PageState{
		Id: p.id, Lane: uint32(p.lane.index), First: p.first, Runs: waiting.Encode(),
		Bytes: uint64(p.bytes), EvictableBytes: uint64(p.evictableBytes), EvictablePriority: uint32(p.evictablePriority), Evicted: p.evicted,
		OldestUs: c.toDisk(p.oldest), NewestUs: c.toDisk(p.newest), Perishable: p.perishable,
	}
	if p.expires != event.Never {
		state.ExpiresUs = new(c.toDisk(p.expires))
	}
	return state
}
