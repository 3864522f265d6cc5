package store

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/wire"
)

const (
	// maxCached bounds the pages that are both on disk and in memory.
	maxCached = 32
	// After a start each page is read once, one every scrubEvery, to find damage before its events are due.
	scrubEvery = 50 * time.Millisecond
	// A page that the disk fails to read is tried again at doubling intervals, up to slowestReread.
	slowestReread = time.Minute
	// maxReports bounds the reports of damage that the status repeats.
	maxReports = 20
)

// cache holds pages that have been read.
type cache struct {
	// held has the longest held first.
	held, wanted, unchecked []*page
	scrubAt                 time.Duration

	// postponed are wanted again at retryAt. They hold up neither the other pages nor the log.
	postponed        []*page
	readErr          error
	retryAt, backoff time.Duration
}

func (c *cache) postpone(p *page, now time.Duration, err error) {
	if len(c.postponed) == 0 {
		if now > c.retryAt+slowestReread {
			c.backoff = 0
		}
		c.backoff = min(max(2*c.backoff, retryAfter), slowestReread)
		c.retryAt = now + c.backoff
	}
	c.postponed, c.readErr = append(c.postponed, p), err
}

func (c *cache) retry(now time.Duration) {
	if now >= c.retryAt {
		c.wanted, c.postponed = append(c.wanted, c.postponed...), nil
	}
}

func (c *cache) unreadable() error {
	if len(c.postponed) == 0 {
		return nil
	}
	return fmt.Errorf("the store cannot read events for %s: %w; the node keeps trying, so check the disk", Describe(c.postponed[0].lane.queue.terms), c.readErr)
}

func (c *cache) forget(p *page) {
	if i := slices.Index(c.held, p); i >= 0 {
		c.held = slices.Delete(c.held, i, i+1)
	}
}

func (c *cache) hold(p *page) {
	if c.held = append(c.held, p); len(c.held) > maxCached {
		c.held[0].items = nil
		c.forget(c.held[0])
	}
}

// fetch reports whether a page is in memory. If not, it will be.
func (s *Store) fetch(p *page) bool {
	if p.items == nil && !p.reading {
		p.reading, s.cache.wanted = true, append(s.cache.wanted, p)
	}
	return p.items != nil
}

func (s *Store) nextRead() *Job {
	c := &s.cache
	for len(c.wanted) > 0 && c.wanted[0].gone() {
		c.wanted = c.wanted[1:]
	}
	if len(c.wanted) == 0 {
		return nil
	}
	p := c.wanted[0]
	return s.read(p, func(items []*Item, err error) {
		if c.wanted = c.wanted[1:]; err != nil {
			c.postpone(p, s.clock.now, err)
			return
		}
		if p.reading = false; !p.gone() {
			p.load(items)
		}
		if q := p.lane.queue; !q.closed() {
			s.observer.Readable(q)
		}
	})
}

func (p *page) load(items []*Item) {
	p.items, p.firstExpiry = items, event.Never
	for i := range p.waiting.all() {
		p.firstExpiry = min(p.firstExpiry, items[i].Expires())
	}
	p.watchExpiry()
	if p.store().cache.hold(p); p.evicted {
		p.evict()
	}
}

func (s *Store) nextScrub() *Job {
	c := &s.cache
	for len(c.unchecked) > 0 && s.clock.now >= c.scrubAt {
		p := c.unchecked[0]
		if c.unchecked = c.unchecked[1:]; !p.gone() && p.items == nil {
			c.scrubAt = s.clock.now + scrubEvery
			return s.read(p, func([]*Item, error) {})
		}
	}
	return nil
}

// read leaves a damaged page gone. Any other error may pass, so it costs no event.
func (s *Store) read(p *page, then func([]*Item, error)) *Job {
	var (
		id, waiting, clock = p.id, p.waiting, s.clock
		items              = make([]*Item, p.length)
		damage, failed     error
	)
	return s.job(func(d Disk) error {
		content, err := readPage(d, id)
		if errors.Is(err, errDamaged) {
			damage = err
			return nil
		} else if failed = err; err != nil {
			return d.Reopen()
		}
		for i, offset := range content.Offsets {
			if i < len(content.Events) && uint64(offset) < uint64(len(items)) && waiting.has(int(offset)) {
				items[offset] = &Item{Event: clock.decode(content.Events[i])}
			}
		}
		for i := range waiting.all() {
			if items[i] == nil {
				damage = fmt.Errorf("%w: it lacks events", errDamaged)
			}
		}
		return nil
	}, func() {
		if damage != nil && !p.gone() {
			p.giveUp(damage)
		}
		then(items, failed)
	})
}

var errDamaged = errors.New("a page is damaged")

func readPage(d Disk, id uint64) (*wire.Page, error) {
	data, err := d.ReadPage(id)
	if err != nil && !errors.Is(err, ErrMissing) {
		return nil, err
	}
	content := new(wire.Page)
	if err = unpack(data, content); err == nil && content.Id != id {
		err = ErrMissing
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errDamaged, err)
	}
	return content, nil
}

// giveUp drops a page that cannot be read, and says exactly what that costs.
func (p *page) giveUp(cause error) {
	s, q := p.store(), p.lane.queue
	lost := fmt.Sprintf("%d events, taken from %s to %s, are lost", p.waiting.count(), s.clock.words(p.oldest), s.clock.words(p.newest))
	q.losses.Damage = lost
	p.lose(p.waiting, drop.Damaged)
	s.reportDamage(fmt.Sprintf("%v; for %s, %s", cause, Describe(q.terms), lost))
}

// Describe names the subscription that a queue is for.
func Describe(t *wire.Terms) string {
	sub, where := t.GetSubscription(), "this node"
	if t.GetLife() != nil {
		where = "node " + t.Life.Name
	}
	if sub.GetTap() {
		return "a query's source on " + sub.Subject
	}
	if !sub.IsDurable() {
		return fmt.Sprintf("a subscription to %s on %s", sub.GetSubject(), where)
	}
	return fmt.Sprintf("the subscription %q to %s on %s", sub.Name, sub.Subject, where)
}

func (s *Store) reportDamage(report string) {
	report = "the store is damaged: " + report
	switch {
	case len(s.damage) < maxReports || s.observer == nil:
		s.damage = append(s.damage, report)
	default:
		s.damage[len(s.damage)-1] = "the store is damaged in further places; the log lists them, and `weir sub ls` what they cost"
	}
	if s.observer != nil {
		s.observer.Damaged(report)
	}
}
