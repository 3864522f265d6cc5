package store

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/recent"
	"github.com/weir-mesh/weir/internal/runs"
	"github.com/weir-mesh/weir/internal/wire"
)

const (
	// MaxIDs is how many events' ids a store remembers, unless they would take more than 1/idShare of it.
	MaxIDs  = 1_000_000
	idShare = 8
	// numberBits leaves room for a million numbers in each millisecond of a generation.
	numberBits = 20
)

// Open reads a store. Damage is no error: what is whole is used, and the rest is reported.
func Open(d Disk, config Config, now time.Duration, wall time.Time) (*Store, error) {
	s := &Store{config: config, queues: map[uint64]*Queue{}, clock: clock{now: now, wall: wall}, id: config.Rand.Uint64() | 1}
	s.log = commitLog{position: new(wire.Position), byLane: map[*lane]int{}, isTouched: map[*Queue]bool{}, cutAt: now}
	contents, err := d.Load()
	if err != nil {
		return nil, err
	}
	if s.space.disk, err = d.Space(); err != nil {
		return nil, err
	}
	s.ids.IDs = recent.New(int(min(MaxIDs, max(s.scale()/idShare/recent.EntryBytes, 1))))

	mark := new(wire.Position)
	if unpack(contents.Mark, mark) != nil {
		mark.Reset()
	}
	if c := s.bestCheckpoint(contents); c != nil {
		err = s.restore(d, c, contents, mark)
	} else if s.saving.required = true; mark.Commit > 0 || len(contents.Log) > 0 {
		err = s.startAfresh(d)
	} else {
		s.saving.removable, s.saving.lastPage = contents.Pages, slices.Max(append(contents.Pages, 0))
	}
	if err != nil {
		return nil, err
	}
	if len(s.damage) > 0 {
		// With a new id, other nodes keep what they have for subscriptions that this one has forgotten.
		s.saving.required, s.id = true, config.Rand.Uint64()|1
	} else if len(contents.Complaints) > 0 {
		s.reportDamage("no event is affected, but " + strings.Join(contents.Complaints, "; "))
	}
	s.firstNumber = max(s.lastNumber, config.Generation<<numberBits)
	s.eachPage(func(p *page) { p.lane.synced = p.lane.last })
	return s, nil
}

func (s *Store) bestCheckpoint(contents Contents) (best *wire.Checkpoint) {
	var serials [len(contents.Checkpoints)]uint64
	for i, data := range contents.Checkpoints {
		if c := new(wire.Checkpoint); unpack(data, c) == nil && c.Position != nil {
			if serials[i] = c.Serial; c.Serial > best.GetSerial() {
				best, s.saving.firstCopy, s.saving.bytes = c, 1-i, int64(len(data))
			}
		}
	}
	s.saving.wanted = serials[0] != serials[1]
	return best
}

func (s *Store) startAfresh(d Disk) error {
	where, err := d.SetAside()
	s.reportDamage(fmt.Sprintf("both copies of its checkpoint are lost, and with them this node's durable subscriptions and all events that waited here; "+
		"it has started empty, and the old files are in %s", where))
	return err
}

func (s *Store) restore(d Disk, c *wire.Checkpoint, contents Contents, mark *wire.Position) error {
	var commits []*wire.Commit
	last := c.Position
	for _, record := range contents.Log {
		s.log.bytes += int64(len(record))
		if commit := new(wire.Commit); unpack(record, commit) == nil && commit.GetPosition().GetCommit() > last.Commit {
			commits, last = append(commits, commit), commit.Position
		}
	}
	if mark.Commit > last.Commit {
		last = mark
	}
	s.clock.trustedFrom = time.Duration(c.TrustedFromUs) * time.Microsecond
	// Only a checkpoint can tell the next start that the time of day went backwards.
	backwards := !s.clock.resume(last)
	s.saving.required = backwards
	s.id, s.lastNumber, s.saving.serial = c.Store, min(c.LastNumber, maxNumber), c.Serial
	s.saving.lastPage = slices.Max(append(contents.Pages, c.LastPage))

	unused := make(map[uint64]bool, len(contents.Pages))
	for _, id := range contents.Pages {
		unused[id] = true
	}
	for _, q := range c.Queues {
		s.restoreQueue(q)
	}
	var missing []*page
	s.eachPage(func(p *page) {
		if !unused[p.id] {
			missing = append(missing, p)
		}
		if backwards && p.expires != event.Never {
			p.expires = p.newest
			p.watchExpiry()
		}
		delete(unused, p.id)
		s.cache.unchecked = append(s.cache.unchecked, p)
	})
	for _, p := range c.IdPages {
		delete(unused, p.Id)
		if err := s.restoreIDs(d, p); err != nil {
			return err
		}
	}
	// The other copy of the checkpoint may need them, until the next has been written.
	s.saving.garbage = append(s.saving.garbage, slices.DeleteFunc(contents.Pages, func(id uint64) bool { return !unused[id] })...)

	s.replay(c.Position, commits, last)
	s.log.position, s.log.synced, s.log.end = last, last.Commit, contents.Position
	for _, p := range missing {
		if !p.gone() {
			p.giveUp(fmt.Errorf("%w: %w", errDamaged, ErrMissing))
		}
	}
	return nil
}

func (s *Store) restoreQueue(state *wire.QueueState) {
	q := s.applyQueue(state)
	for _, p := range state.Pages {
		if p.Lane < Lanes {
			q.lane(int(p.Lane)).restore(p)
		}
	}
	for _, f := range state.Flows {
		q.flowOf(f.Id).Set = runs.Decode(f.Runs)
	}
	for _, l := range state.Latest {
		q.setLatest(l.Series, latest{int(l.Lane % Lanes), l.Number, s.clock.fromDisk(l.TakenUs)})
	}
}

func (s *Store) applyQueue(state *wire.QueueState) *Queue {
	q := s.queues[state.Id]
	if q == nil {
		q = s.newQueue(state.Id)
	}
	q.applyTerms(state.Terms)
	q.losses = cmp.Or(state.Losses, q.losses)
	return q
}

func (l *lane) restore(state *wire.PageState) {
	s, p := l.queue.store, newPage(l, state.First)
	for _, r := range runs.Decode(state.Runs) {
		for i := r.First - 1; i < min(r.Last, pageSpan); i++ {
			p.waiting.set(int(i))
			p.length = int(i) + 1
		}
	}
	if p.gone() || p.first <= l.last || p.first > maxNumber || state.Id == 0 {
		return
	}
	p.id, p.saved, p.evictablePriority, p.evicted, p.perishable = state.Id, true, int(state.EvictablePriority), state.Evicted, state.Perishable
	p.oldest, p.newest, p.expires = s.clock.fromDisk(state.OldestUs), s.clock.fromDisk(state.NewestUs), event.Never
	if state.ExpiresUs != nil {
		p.expires = s.clock.fromDisk(*state.ExpiresUs)
	}
	p.grow(int64(state.Bytes), int64(state.EvictableBytes))
	p.watchExpiry()
	l.pages, l.last, s.lastNumber = append(l.pages, p), p.last(), max(s.lastNumber, p.last())
	l.queue.events += uint64(p.waiting.count())
	if s.pages++; p.evicted {
		s.fetch(p)
	}
}

func (s *Store) restoreIDs(d Disk, state *wire.IdPageState) error {
	content, err := readPage(d, state.Id)
	switch {
	case errors.Is(err, errDamaged):
		s.reportDamage(fmt.Sprintf("%v; no event is lost, but a publisher's retry of one of %d earlier events would be delivered again", err, state.Count))
		s.discard(state.Id)
		return nil
	case err != nil:
		return err
	}
	for entries := content.Ids; len(entries) >= recent.EntryBytes; entries = entries[recent.EntryBytes:] {
		s.ids.Add(recent.Entry(entries))
	}
	s.ids.pages = append(s.ids.pages, state)
	return nil
}

// replay applies the log, and reports the commits that it lacks between at and end.
func (s *Store) replay(at *wire.Position, commits []*wire.Commit, end *wire.Position) {
	type gap struct {
		from, to *wire.Position
		events   uint64
	}
	var gaps []gap
	for _, c := range commits {
		var placed uint64
		for _, change := range c.Changes {
			if s.apply(change) {
				placed++
			}
		}
		lost := c.Position.Events - at.Events - placed
		if c.Position.Commit != at.Commit+1 {
			gaps = append(gaps, gap{at, c.Position, lost})
		} else if last := len(gaps) - 1; last >= 0 && lost > 0 { // their queue was opened in a gap
			gaps[last].to, gaps[last].events = c.Position, gaps[last].events+lost
		}
		at = c.Position
	}
	if end.Commit != at.Commit {
		gaps = append(gaps, gap{at, end, end.Events - at.Events})
	}
	for _, g := range gaps {
		s.reportGap(g.from, g.to, g.events)
	}
}

// apply reports whether it has put an event into all of its queues.
func (s *Store) apply(change *wire.Change) (placed bool) {
	switch c := change.Kind.(type) {
	case *wire.Change_Queue:
		s.applyQueue(c.Queue)
	case *wire.Change_CloseQueue:
		if q := s.queues[c.CloseQueue]; q != nil {
			q.applyClose()
		}
	case *wire.Change_Done:
		if q := s.queues[c.Done.Queue]; q != nil && c.Done.Lane < Lanes {
			q.lanes[c.Done.Lane].each(runs.Decode(c.Done.Runs), (*page).remove)
		}
	case *wire.Change_Put:
		if len(c.Put.Id) == recent.EntryBytes {
			s.ids.add(recent.Entry(c.Put.Id))
		}
		return c.Put.Event != nil && s.applyPut(s.clock.decode(c.Put.Event), 0, c.Put.Claims)
	}
	return false
}

func (s *Store) reportGap(from, to *wire.Position, events uint64) {
	when := fmt.Sprintf("from %s to %s", s.clock.words(s.clock.fromDisk(from.ClockUs)), s.clock.words(s.clock.fromDisk(to.ClockUs)))
	const others = "subscriptions that were made or removed then must be so again, and events that were acknowledged then may come again"
	if events == 0 {
		s.reportDamage(fmt.Sprintf("its log is missing %s; no event is lost, but %s", when, others))
		return
	}
	lost := fmt.Sprintf("up to %d events, stored %s, are lost", events, when)
	var whom []string
	for _, q := range s.Queues() {
		q.losses.Doubtful, q.losses.Damage = q.losses.Doubtful+events, lost
		if len(whom) < 10 {
			whom = append(whom, Describe(q.terms))
		}
	}
	s.reportDamage(fmt.Sprintf("part of its log is missing: %s, unless they had been delivered; they may have been for %s; %s",
		lost, cmp.Or(strings.Join(whom, ", or "), "a subscription that is lost with them"), others))
}
