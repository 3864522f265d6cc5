package store

import (
	"errors"
	"fmt"
	"time"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/recent"
	"github.com/weir-mesh/weir/internal/units"
)

// ReservePriority and those above it may use the whole quota.
const ReservePriority = 7

const (
	// Others may fill these hundredths of it. A queue is long beyond 1/longShare of it,
	// unless it is smaller than the room that is left for short ones.
	// So a subscriber that is stuck holds up only the events that are for it.
	longPercent, shortPercent = 80, 90
	longShare                 = 64

	maxPages = 1 << 17
	// maxPendingBytes bounds what waits for a sync, and maxUnsavedBytes what waits for a checkpoint.
	maxPendingBytes = 16 << 20
	maxUnsavedBytes = 256 << 20
)

// The errors of Room and of WhenStored wrap one of these.
var (
	ErrFull   = errors.New("the store is full")
	ErrBusy   = errors.New("guaranteed events come faster than the disk takes them; wait for the acknowledgements, and try again")
	ErrFailed = errors.New("the store cannot write")
)

// space is what counts against the quota, and what the disk has left.
type space struct {
	eventBytes, evictableBytes, unsavedBytes int64
	disk                                     Space
	lookedAt                                 time.Duration
	// refusedBytes is the size of the latest event, if there was no room for it.
	refusedBytes int64
}

func (s *Store) usedBytes() int64 { return s.space.eventBytes + int64(s.ids.Len())*recent.EntryBytes }

// margin stays free on the disk, for the log, for checkpoints and for the
// blocks that are not yet empty. JetStream does not recover from a failed write by itself.
func (s *Store) margin() int64 { return min(max(s.space.disk.Total/4, 256<<10), 32<<20) }

// quota is the configured one, or what the disk allows.
func (s *Store) quota() int64 { return s.quotaWith(min(s.deadBytes(), s.margin()/2)) }

// quotaWith counts on so many more bytes becoming free.
func (s *Store) quotaWith(freed int64) int64 {
	return max(min(s.config.QuotaBytes, s.usedBytes()-s.space.unsavedBytes+s.space.disk.Free+freed-s.margin()), 0)
}

// deadBytes are those of the pages that are about to be removed.
func (s *Store) deadBytes() int64 { return s.saving.garbageBytes + s.saving.freeingBytes }

// scale is about what the store may come to, for the sizes that go with that.
func (s *Store) scale() int64 { return min(s.config.QuotaBytes, s.space.disk.Total/2) }

func (s *Store) pageBytes() int64 { return min(max(s.scale()/64, 16<<10), 256<<10) }

func share(priority int, short bool) int64 {
	switch {
	case priority >= ReservePriority:
		return 100
	case short:
		return shortPercent
	}
	return longPercent
}

// Room says why an event cannot be put into these queues. It may drop evictable events to make room.
func (s *Store) Room(e *event.Event, claims []Claim) error {
	switch {
	case s.failure.err != nil:
		return s.failure.err
	case len(s.log.changes) > maxPendingBytes || s.space.unsavedBytes > maxUnsavedBytes:
		return ErrBusy
	}
	short, quota := true, s.quota()
	for _, c := range claims {
		short = short && c.Queue.bytes <= max(quota/longShare, quota/100*shortPercent-s.usedBytes())
	}
	bytes, percent := int64(len(claims))*sizeOf(e), share(e.Priority, short)
	// The disk frees a page only some time after its eviction, which is no reason to evict more.
	limit := s.quotaWith(s.deadBytes()) / 100 * percent
	if s.space.evictableBytes > 0 && !s.fitsIn(limit, bytes, percent) && s.canEvict(s.usedBytes()+bytes-limit, e.Priority) {
		for more := true; more; {
			more = s.evictFor(e.Priority) && !s.fitsIn(limit, bytes, percent)
		}
	}
	err := s.full(bytes, percent)
	if s.space.refusedBytes = 0; err != nil {
		s.space.refusedBytes = bytes
	}
	return err
}

func (s *Store) fits(bytes, percent int64) bool {
	return s.fitsIn(s.quota()/100*percent, bytes, percent)
}

func (s *Store) fitsIn(limit, bytes, percent int64) bool {
	return s.usedBytes()+bytes < limit && int64(s.pages) < maxPages/100*percent
}

// canEvict reports whether more than so many bytes can make way, so that nothing is dropped for an event that is refused anyway.
func (s *Store) canEvict(bytes int64, priority int) bool {
	if bytes >= s.space.evictableBytes {
		return false
	}
	for _, q := range s.queues {
		for _, l := range q.lanes {
			for i := 0; l != nil && i < len(l.pages); i++ {
				if p := l.pages[i]; p.yieldsTo(priority) {
					if bytes -= p.evictableBytes; bytes < 0 {
						return true
					}
				}
			}
		}
	}
	return false
}

func (s *Store) full(bytes, percent int64) error {
	if s.fits(bytes, percent) {
		return nil
	}
	reserve := ""
	if percent < 100 && s.fits(bytes, 100) {
		reserve = fmt.Sprintf(", and the rest is kept for priority %d and above", ReservePriority)
	}
	const remedy = "or let the subscribers catch up: `weir sub ls` shows who is behind"
	if s.quota() < s.config.QuotaBytes {
		return fmt.Errorf("%w: its disk has only %s free%s; free some space, %s", ErrFull, units.FormatSize(s.space.disk.Free), reserve, remedy)
	}
	return fmt.Errorf("%w: it holds %s of its quota of %s%s; raise limits.store, %s",
		ErrFull, units.FormatSize(s.usedBytes()), units.FormatSize(s.quota()), reserve, remedy)
}

// evictFor empties the oldest page of evictable events that are no more urgent than priority.
func (s *Store) evictFor(priority int) bool {
	var victim *page
	for _, q := range s.queues {
		for _, l := range q.lanes {
			if p := l.oldestEvictable(priority); p != nil && (victim == nil || p.oldest < victim.oldest || p.oldest == victim.oldest && q.id < victim.lane.queue.id) {
				victim = p
			}
		}
	}
	if victim != nil {
		victim.evict()
	}
	return victim != nil
}

func (l *lane) oldestEvictable(priority int) *page {
	if l == nil {
		return nil
	}
	for _, p := range l.pages {
		if p.yieldsTo(priority) {
			return p
		}
	}
	return nil
}

func (p *page) yieldsTo(priority int) bool {
	if p.evictableBytes <= 0 || p.evictablePriority > priority {
		return false
	}
	for i := p.nextIn(0); i >= 0; i = p.nextIn(i + 1) {
		if p.items == nil || p.items[i].Evictable {
			return true
		}
	}
	return false
}
