package store

import (
	"math"
	"sort"

	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/runs"
)

// End is higher than any event's number.
const End = math.MaxUint64

// maxNumber is the highest that is believed of the disk, so that counting on cannot overflow.
const maxNumber = math.MaxInt64

// lane is a run of numbered events. None of its pages is empty.
type lane struct {
	queue *Queue
	index int
	pages []*page
	// The events numbered up to synced are on disk.
	last, synced uint64
}

// place is where one event waits.
type place struct {
	lane   *lane
	number uint64
	// published is set if its publisher is waiting to hear that it is on disk.
	published bool
}

// find returns the first page that does not end before a number.
func (l *lane) find(number uint64) int {
	return sort.Search(len(l.pages), func(i int) bool { return l.pages[i].last() >= number })
}

// pageOf is nil unless the event waits.
func (l *lane) pageOf(number uint64) (*page, int) {
	if l == nil {
		return nil, 0
	}
	if i := l.find(number); i < len(l.pages) && l.pages[i].first <= number {
		if p, offset := l.pages[i], int(number-l.pages[i].first); p.waiting.has(offset) {
			return p, offset
		}
	}
	return nil, 0
}

func (l *lane) append(number uint64, it *Item) {
	s := l.queue.store
	if n := len(l.pages); n == 0 || !l.pages[n-1].takes(number) {
		l.pages = append(l.pages, newPage(l, number))
		s.pages++
	}
	l.pages[len(l.pages)-1].append(number, it)
	l.last, s.lastNumber = number, max(s.lastNumber, number)
}

// each calls visit with the part of each page that is in a set of numbers.
func (l *lane) each(numbers runs.Set, visit func(*page, bitmap)) {
	if l == nil {
		return
	}
	for _, r := range numbers {
		for from := r.First; ; {
			i := l.find(from)
			if i == len(l.pages) || l.pages[i].first > r.Last {
				break
			}
			p := l.pages[i]
			last := min(r.Last, p.last())
			visit(p, span(int(max(from, p.first)-p.first), int(last-p.first)).and(p.waiting))
			if last == r.Last {
				break
			}
			from = last + 1
		}
	}
}

// Waiting is an event in a lane.
type Waiting struct {
	*Item
	Number uint64
	page   *page
}

// TakeOut marks the event as out.
func (w Waiting) TakeOut() { w.page.out.set(int(w.Number - w.page.first)) }

// First is the first event of a lane, with a number from first to last, that is
// on disk and not out. Its Item is nil if there is none, or if it is being read:
// then reading is set, and Observer.Readable will follow.
func (q *Queue) First(lane int, first, last uint64) (w Waiting, reading bool) {
	l := q.lanes[lane]
	if l == nil {
		return w, false
	}
	for i := l.find(first); i < len(l.pages) && l.pages[i].first <= last; i++ {
		p := l.pages[i]
		offset := p.nextIn(int(max(first, p.first) - p.first))
		switch number := p.first + uint64(offset); {
		case offset < 0:
			continue
		case number > min(last, l.synced):
		case !q.store.fetch(p):
			return w, true
		default:
			if i+1 < len(l.pages) && l.pages[i+1].first <= last && offset == p.length/2 {
				q.store.fetch(l.pages[i+1])
			}
			w = Waiting{p.items[offset], number, p}
		}
		break
	}
	return w, false
}

// Last is the highest number that a lane has given.
func (q *Queue) Last(lane int) uint64 {
	if l := q.lanes[lane]; l != nil {
		return l.last
	}
	return 0
}

// Waits reports whether an event is still in its lane.
func (q *Queue) Waits(lane int, number uint64) bool {
	p, _ := q.lanes[lane].pageOf(number)
	return p != nil
}

// Before is the number of the nearest waiting event before this one, or 0.
func (q *Queue) Before(lane int, number uint64) uint64 {
	l := q.lane(lane)
	for i := min(l.find(number), len(l.pages)-1); i >= 0; i-- {
		if p := l.pages[i]; p.first < number {
			if offset := p.waiting.before(int(min(number-p.first, pageSpan))); offset >= 0 {
				return p.first + uint64(offset)
			}
		}
	}
	return 0
}

// PutBack ends the being out of events.
func (q *Queue) PutBack(lane int, numbers runs.Set) {
	q.lanes[lane].each(numbers, func(p *page, these bitmap) {
		p.out = p.out.without(these)
		p.watchExpiry()
	})
}

// Done removes events that have been delivered.
func (q *Queue) Done(lane int, numbers runs.Set) {
	q.lanes[lane].each(numbers, (*page).done)
}

// Lose removes an event that will never be delivered.
func (q *Queue) Lose(lane int, number uint64, why drop.Reason) {
	if p, offset := q.lanes[lane].pageOf(number); p != nil {
		p.lose(span(offset, offset), why)
	}
}
