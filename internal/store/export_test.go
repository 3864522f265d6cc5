package store

import (
	"fmt"
	"slices"
)

// MaxCached is the most pages that are both on disk and in memory.
const MaxCached = maxCached

// Audit counts everything again, and says what differs from the running totals.
func (s *Store) Audit() error {
	var (
		got                  space
		pages, series, terms int
		cached               int
	)
	for _, q := range s.queues {
		var events, bytes int64
		for _, l := range q.lanes {
			var last uint64
			for i := 0; l != nil && i < len(l.pages); i++ {
				p := l.pages[i]
				if p.gone() || p.first <= last || p.out.without(p.waiting) != (bitmap{}) || p.evictableBytes < 0 || p.evictableBytes > p.bytes ||
					slices.Contains(s.cache.held, p) != (p.saved && p.items != nil) || !p.saved && p.items == nil {
					return fmt.Errorf("a page is out of order: %+v", *p)
				}
				last, pages = p.last(), pages+1
				events, bytes, got.evictableBytes = events+int64(p.waiting.count()), bytes+p.bytes, got.evictableBytes+p.evictableBytes
				if !p.saved {
					got.unsavedBytes += p.bytes
				} else if p.items != nil {
					cached++
				}
			}
		}
		if uint64(events) != q.events || bytes != q.bytes {
			return fmt.Errorf("a queue has %d events of %d bytes, and counts %d of %d", events, bytes, q.events, q.bytes)
		}
		got.eventBytes, series, terms = got.eventBytes+bytes, series+len(q.latest), terms+q.terms.SizeVT()
	}
	got.disk, got.lookedAt, got.refusedBytes = s.space.disk, s.space.lookedAt, s.space.refusedBytes
	if got != s.space || pages != s.pages || series != s.series || terms != s.termsBytes || cached != len(s.cache.held) || cached > maxCached {
		return fmt.Errorf("it has %+v, %d pages, %d series, %d bytes of terms and %d cached, and counts %+v, %d, %d, %d and %d",
			got, pages, series, terms, cached, s.space, s.pages, s.series, s.termsBytes, len(s.cache.held))
	}
	return nil
}

// NeededPages lists the ids of the pages that should be on disk, in rising order.
func (s *Store) NeededPages() (ids []uint64) {
	s.eachPage(func(p *page) {
		if p.saved {
			ids = append(ids, p.id)
		}
	})
	for _, p := range s.ids.pages {
		ids = append(ids, p.Id)
	}
	slices.Sort(ids)
	return ids
}

// EventPages lists the ids of a queue's pages on disk, in the order of their events.
func (q *Queue) EventPages() (ids []uint64) {
	q.eachPage(func(p *page) {
		if p.saved {
			ids = append(ids, p.id)
		}
	})
	return ids
}

// HeldBytes is the size of the events in memory.
func (s *Store) HeldBytes() (bytes int64) {
	s.eachPage(func(p *page) {
		for _, it := range p.items {
			if it != nil {
				bytes += sizeOf(it.Event)
			}
		}
	})
	return bytes
}

// Bookkeeping counts the entries of the lists that changes add to.
func (s *Store) Bookkeeping() int {
	v, l := &s.saving, &s.log
	return len(v.garbage) + len(v.covered) + len(v.removable) + len(l.waiters) + len(l.freshEvents) + len(l.freshIDs) + len(l.superseded) + len(s.cache.wanted) + len(s.cache.postponed)
}

// DeadBytes are those that the quota expects the disk to get back.
func (s *Store) DeadBytes() int64 { return s.deadBytes() }

// Pack is how a message is stored.
func Pack(data []byte) []byte { return appendChecksum(slices.Clone(data)) }
