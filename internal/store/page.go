package store

import (
	"math/bits"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/event"
)

// envelopeBytes is about what an event takes on disk beyond what its publisher sent.
const envelopeBytes = 64

func sizeOf(e *event.Event) int64 { return int64(e.Size() + envelopeBytes) }

// page is a lane's events with numbers from first on. It is written once, at a
// checkpoint. From then on it takes its bytes until the last of them has gone.
type page struct {
	lane         *lane
	first        uint64
	length       int
	waiting, out bitmap
	// items is nil while they are only on disk.
	items []*Item

	// id is 0 until a checkpoint takes the page, and saved is set once it is on disk.
	id             uint64
	saved, reading bool

	bytes, evictableBytes int64
	evictablePriority     int
	// evicted says that its evictable events go as soon as it has been read.
	evicted bool

	oldest, newest time.Duration
	// expires is when all of its events have, and firstExpiry no later than when the first in memory does.
	expires, firstExpiry time.Duration
	perishable           bool
}

func newPage(l *lane, first uint64) *page {
	return &page{lane: l, first: first, oldest: event.Never, newest: -event.Century, expires: -event.Century, firstExpiry: event.Never}
}

func (p *page) store() *Store { return p.lane.queue.store }
func (p *page) last() uint64  { return p.first + uint64(p.length) - 1 }
func (p *page) gone() bool    { return p.waiting == bitmap{} }

func (p *page) takes(number uint64) bool {
	return p.id == 0 && number-p.first < pageSpan && p.bytes < p.store().pageBytes()
}

func (p *page) append(number uint64, it *Item) {
	offset := int(number - p.first)
	p.items = append(append(p.items, make([]*Item, offset-len(p.items))...), it)
	p.length = offset + 1
	p.waiting.set(offset)
	p.lane.queue.events++
	p.count(it, 1)
	if it.Evictable {
		p.evictablePriority = max(p.evictablePriority, it.Priority)
	}
	p.oldest, p.newest = min(p.oldest, it.Taken), max(p.newest, it.Taken)
	p.expires, p.firstExpiry = max(p.expires, it.Expires()), min(p.firstExpiry, it.Expires())
	p.perishable = p.perishable || it.Validity > 0
	p.watchExpiry()
}

func (p *page) count(it *Item, sign int64) {
	if size := sign * sizeOf(it.Event); it.Evictable {
		p.grow(size, size)
	} else {
		p.grow(size, 0)
	}
}

// grow is the one place that changes a page's bytes.
func (p *page) grow(bytes, evictable int64) {
	sp := &p.store().space
	p.bytes, p.evictableBytes = p.bytes+bytes, p.evictableBytes+evictable
	p.lane.queue.bytes += bytes
	sp.eventBytes, sp.evictableBytes = sp.eventBytes+bytes, sp.evictableBytes+evictable
	if !p.saved {
		sp.unsavedBytes += bytes
	}
}

// nextIn is the first offset from i on whose event waits and is not out, or -1.
func (p *page) nextIn(i int) int {
	for ; i < p.length; i = i | 63 + 1 {
		if word := (p.waiting[i/64] &^ p.out[i/64]) >> (i % 64); word != 0 {
			return i + bits.TrailingZeros64(word)
		}
	}
	return -1
}

// oldestWaiting is exact only in memory.
func (p *page) oldestWaiting() time.Duration {
	for i := range p.waiting.all() {
		if p.items != nil {
			return p.items[i].Taken
		}
		break
	}
	return p.oldest
}

// done removes events, and logs that.
func (p *page) done(these bitmap) {
	if these != (bitmap{}) {
		p.store().log.done(p, these)
		p.remove(these)
	}
}

func (p *page) lose(these bitmap, why drop.Reason) {
	q := p.lane.queue
	if count := these.count(); p.items == nil && count > 0 {
		q.countLoss(why, count, nil)
	} else {
		for i := range these.all() {
			q.countLoss(why, 1, p.items[i].Event)
		}
	}
	p.done(these)
}

// remove takes events that are waiting.
func (p *page) remove(these bitmap) {
	if these == (bitmap{}) {
		return
	}
	s, l := p.store(), p.lane
	p.waiting, p.out = p.waiting.without(these), p.out.without(these)
	l.queue.events -= uint64(these.count())
	if p.items != nil {
		for i := range these.all() {
			if p.id == 0 {
				p.count(p.items[i], -1)
			}
			p.items[i] = nil
		}
	}
	if !p.gone() {
		return
	}
	p.discard()
	p.items = nil
	if i := l.find(p.first); i == 0 {
		l.pages[0], l.pages = nil, l.pages[1:]
	} else {
		l.pages = slices.Delete(l.pages, i, i+1)
	}
	s.pages--
}

// discard gives up the page's place on disk, in the cache and in the quota.
func (p *page) discard() {
	s := p.store()
	if s.discard(p.id); p.saved {
		s.saving.garbageBytes += p.bytes
	}
	s.cache.forget(p)
	p.grow(-p.bytes, -p.evictableBytes)
}

func (p *page) watchExpiry() {
	s := p.store()
	if s.expiryAt = min(s.expiryAt, p.expires); p.items != nil {
		s.expiryAt = min(s.expiryAt, p.firstExpiry)
	}
	s.log.perishable = s.log.perishable || p.perishable
}

// expire reads nothing: an event among others that last goes when its turn comes.
func (p *page) expire(now time.Duration) {
	idle := p.waiting.without(p.out)
	switch {
	case now > p.expires:
		p.lose(idle, drop.Expired)
	case p.items != nil && now > p.firstExpiry:
		var stale bitmap
		p.firstExpiry = event.Never
		for i := range p.waiting.all() {
			if expires := p.items[i].Expires(); now > expires && idle.has(i) {
				stale.set(i)
			} else {
				p.firstExpiry = min(p.firstExpiry, expires)
			}
		}
		p.lose(stale, drop.Expired)
	}
	if !p.gone() {
		p.watchExpiry()
	}
}

// evict drops the evictable events. Their bytes are free at once, even if the
// page must first be read to tell them from the others.
func (p *page) evict() {
	if p.items == nil && (p.evictableBytes < p.bytes || p.out != bitmap{}) {
		p.evicted = true
		p.store().saving.garbageBytes += p.evictableBytes
		p.grow(-p.evictableBytes, -p.evictableBytes)
		p.store().fetch(p)
		return
	}
	these := p.waiting.without(p.out)
	if p.items != nil {
		var lasting bitmap
		for i := range these.all() {
			if it := p.items[i]; !it.Evictable {
				lasting.set(i)
			}
		}
		these = these.without(lasting)
	}
	if p.lose(these, drop.Evicted); p.gone() || p.id == 0 {
		return
	}
	// What is left becomes a new page.
	p.discard()
	p.id, p.saved, p.evicted = 0, false, false
	for i := range p.waiting.all() {
		p.count(p.items[i], 1)
	}
}
