package store

import (
	"maps"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/event"
)

// maxSeries bounds the waiting events, over all queues, that a newer one can supersede.
const maxSeries = 1 << 17

// latest is the event of a publisher and subject that the next one supersedes.
type latest struct {
	lane   int
	number uint64
	taken  time.Duration
}

// replacement drops an old event, but not before the new one is safe.
type replacement struct {
	series uint64
	old    latest
	by     place
}

func (q *Queue) supersede(at fresh[place], e *event.Event) {
	if !e.Supersede && len(q.latest) == 0 {
		return
	}
	series := (xxhash.Sum64String(e.Origin(""))^e.Publisher)*0x9e3779b97f4a7c15 ^ xxhash.Sum64String(e.Subject)
	old, known := q.latest[series]
	if known && old.taken > e.Taken {
		return
	}
	if known {
		delete(q.latest, series)
		q.store.series--
		q.store.log.superseded = append(q.store.log.superseded, fresh[replacement]{at.commit, replacement{series, old, at.value}})
	}
	if e.Supersede {
		q.setLatest(series, latest{at.value.lane.index, at.value.number, e.Taken})
	}
}

func (q *Queue) setLatest(series uint64, l latest) {
	if _, known := q.latest[series]; known {
		q.latest[series] = l
	} else if q.store.series < maxSeries {
		q.latest[series] = l
		q.store.series++
	}
}

// forgetLatest forgets the events that have gone, and so cannot be superseded.
func (q *Queue) forgetLatest() {
	before := len(q.latest)
	maps.DeleteFunc(q.latest, func(_ uint64, l latest) bool { return !q.Waits(l.lane, l.number) })
	q.store.series -= before - len(q.latest)
}

func (s *Store) replaceSuperseded() {
	takeUpTo(&s.log.superseded, s.log.synced, func(r replacement) {
		if p, offset := r.by.lane.queue.lanes[r.old.lane].pageOf(r.old.number); p != nil && !p.out.has(offset) {
			p.lose(span(offset, offset), drop.Superseded)
		}
	})
}

// reprieveSuperseded undoes the replacements by events that are being withdrawn.
func (s *Store) reprieveSuperseded() {
	for _, r := range slices.Backward(s.log.superseded) {
		if q := r.value.by.lane.queue; r.value.by.published && !q.closed() {
			q.setLatest(r.value.series, r.value.old)
		}
	}
	s.log.superseded = slices.DeleteFunc(s.log.superseded, func(r fresh[replacement]) bool { return r.value.by.published })
}
