package store

import (
	"maps"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/recent"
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
	// garbage holds the pages that only the checkpoint on disk needs, and
	// removable those that none does.
	garbage, removable []uint64
	garbageBytes       int64
	// covered is the garbage that the checkpoint in progress will free.
	covered int
}

func (s *Store) discard(id uint64, bytes int64) {
	if id != 0 {
		s.saving.garbage = append(s.saving.garbage, id)
		s.saving.garbageBytes += bytes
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
	return s.failure.err != nil || s.saving.steps == nil && s.log.empty() && s.log.bytes == 0 && !s.Urgent()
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

func (s *Store) nextSave() *Job {
	v := &s.saving
	if v.steps == nil && len(v.removable) > 0 && !v.required && s.failure.err == nil && s.log.bytes < 2*s.interval() {
		id := v.removable[0]
		return s.job(func(d Disk) error { return d.RemovePage(id) }, func() { v.removable = v.removable[1:] })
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
	idsSaved := s.saveIDs(c)
	c.LastPage = v.lastPage
	checkpoint, mark, commit := pack(c), pack(l.position), l.position.Commit
	v.covered, v.garbageBytes = len(v.garbage), 0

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
			v.removable, v.garbage = append(v.removable, v.garbage[:v.covered]...), v.garbage[v.covered:]
			v.steps, v.required, v.bytes = nil, false, int64(len(checkpoint))
			idsSaved()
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
		if !p.saved || p.rewrite {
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
	s.discard(p.id, 0)
	p.id, p.rewrite, p.commit = s.newPageID(), false, s.log.position.Commit
	p.setSaved(false)
	content, clock := &wire.Page{Id: p.id}, s.clock
	events := make([]*event.Event, 0, p.waiting.count())
	for i := range p.waiting.all() {
		content.Offsets, events = append(content.Offsets, uint32(i)), append(events, p.items[i].Event)
	}
	s.saving.steps = append(s.saving.steps, s.job(func(d Disk) error {
		for _, e := range events {
			content.Events = append(content.Events, clock.encode(e))
		}
		return d.WritePage(content.Id, pack(content))
	}, func() {
		switch p.setSaved(true); {
		case p.rewrite || p.gone():
		case p.out != bitmap{}: // somebody is reading it
			s.cache.hold(p)
		default:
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

// idState is the remembered ids, and where they are on disk.
type idState struct {
	*recent.IDs
	pages []*wire.IdPageState
	// unsaved counts the latest, which are only in the log.
	unsaved int
}

func (ids *idState) add(e recent.Entry) {
	ids.Add(e)
	ids.unsaved++
}

// saveIDs returns what to call once the checkpoint is on disk.
func (s *Store) saveIDs(c *wire.Checkpoint) (saved func()) {
	ids := &s.ids
	pages, count := slices.Clone(ids.pages), ids.unsaved
	var old []uint64
	if count > 0 {
		// A short last page is written again with the new ids, so that pages stay few.
		n := count
		if last := len(pages) - 1; last >= 0 && int64(pages[last].Count)*recent.EntryBytes < s.pageBytes()/4 {
			n, old, pages = n+int(pages[last].Count), []uint64{pages[last].Id}, pages[:last]
		}
		content := &wire.Page{Id: s.newPageID(), Ids: ids.AppendLatest(nil, n)}
		pages = append(pages, &wire.IdPageState{Id: content.Id, Count: uint32(len(content.Ids) / recent.EntryBytes)})
		s.saving.steps = append(s.saving.steps, s.job(func(d Disk) error { return d.WritePage(content.Id, pack(content)) }, func() {}))
	}
	keep, total := len(pages), 0
	for ; keep > 0 && total < ids.Capacity(); keep-- {
		total += int(pages[keep-1].Count)
	}
	for _, p := range pages[:keep] {
		old = append(old, p.Id)
	}
	c.IdPages = pages[keep:]
	return func() {
		ids.pages, ids.unsaved = pages[keep:], ids.unsaved-count
		s.saving.removable = append(s.saving.removable, old...)
	}
}
