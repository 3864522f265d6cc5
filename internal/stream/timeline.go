package stream

import (
	"cmp"
	"math"
	"slices"
	"time"
)

const (
	paneBytes = 96
	maxSpent  = 8
)

// timeline holds the open panes of time windows. A pane is the stretch between two
// neighbouring starts or ends of windows, so it is wholly in or out of each.
type timeline[T groups | batch] struct {
	panes []*pane[T]
	// closed is the time up to which windows, by their ends, have been emitted.
	closed int64
	// spent are ranges of ends beyond closed. Their windows were emitted for
	// silence with only doubted readings, which must not close those before them.
	spent [][2]int64
	size  int
}

type pane[T groups | batch] struct {
	content T
	start   int64
	// count and size are those of what it has taken.
	count int64
	size  int
	// believed is set once it has a reading that is not doubted.
	believed bool
}

func (p *spec) paneOf(t int64) int64 {
	start := floor(t, p.step)
	if cut := start + p.window%p.step; t >= cut {
		return cut
	}
	return start
}

// firstEnd and lastEnd are the ends of the first and the last window that hold a time.
func (p *spec) firstEnd(t int64) int64 { return floor(t-p.window, p.step) + p.step + p.window }
func (p *spec) lastEnd(t int64) int64  { return floor(t, p.step) + p.window }

func (l *timeline[T]) isSpent(end int64) bool {
	return slices.ContainsFunc(l.spent, func(ends [2]int64) bool { return ends[0] <= end && end <= ends[1] })
}

// isLate goes by the item's own mark, which the task's is never ahead of unless it has given up on an input.
func (l *timeline[T]) isLate(p *spec, it *Item) bool {
	return p.firstEnd(it.Time) <= behind(it.Mark, p.lateness) || p.lastEnd(it.Time) <= l.closed || l.isSpent(p.lastEnd(it.Time))
}

// room returns the pane that starts at a time, evicting older ones until it can grow by need. It is nil if it cannot.
func (l *timeline[T]) room(c call, start int64, need int) *pane[T] {
	for l.size+need+paneBytes > c.step.mostState() {
		if len(l.panes) == 0 || l.panes[0].start >= start {
			return nil
		}
		c.fault().Evicted += uint64(l.panes[0].count)
		l.forget(1)
	}
	i, found := slices.BinarySearchFunc(l.panes, start, func(p *pane[T], start int64) int { return cmp.Compare(p.start, start) })
	if !found {
		l.panes = slices.Insert(l.panes, i, &pane[T]{start: start})
		l.grow(l.panes[i], paneBytes)
	}
	return l.panes[i]
}

func (l *timeline[T]) grow(p *pane[T], bytes int) { p.size, l.size = p.size+bytes, l.size+bytes }

// forget drops the n oldest panes.
func (l *timeline[T]) forget(n int) {
	for _, p := range l.panes[:n] {
		l.size -= p.size
	}
	clear(l.panes[:n])
	if l.panes = l.panes[n:]; len(l.panes) == 0 {
		l.panes = nil
	}
}

// before counts the panes that start before a time.
func (l *timeline[T]) before(t int64) (n int) {
	for n < len(l.panes) && l.panes[n].start < t {
		n++
	}
	return n
}

// closeTo emits each window that ends by a time and is not empty.
func (l *timeline[T]) closeTo(p *spec, limit int64, emit func(end int64, panes []*pane[T])) {
	for len(l.panes) > 0 {
		end := p.firstEnd(max(l.panes[0].start, l.closed))
		if end > limit {
			break
		}
		if !l.isSpent(end) {
			emit(end, l.panes[:l.before(end)])
		}
		l.closed = end
		l.forget(l.before(end - p.window + p.step))
	}
	l.closed = max(l.closed, limit)
	l.spent = slices.DeleteFunc(l.spent, func(ends [2]int64) bool { return ends[1] <= l.closed })
}

func (l *timeline[T]) closeAll(p *spec, emit func(end int64, panes []*pane[T])) {
	closed, spent := l.closed, slices.Clone(l.spent)
	for _, one := range l.panes {
		if one.believed {
			closed = max(closed, p.lastEnd(one.start))
		} else {
			spent = append(spent, [2]int64{p.firstEnd(one.start), p.lastEnd(one.start)})
		}
	}
	l.closeTo(p, math.MaxInt64, emit)
	l.closed, l.spent = closed, spent[max(len(spent)-maxSpent, 0):]
}

// disown drops the pane of an outlier, unless believed readings share it.
func (l *timeline[T]) disown(p *spec, at int64) {
	start := p.paneOf(at)
	if i := slices.IndexFunc(l.panes, func(one *pane[T]) bool { return one.start == start }); i >= 0 && !l.panes[i].believed {
		l.size -= l.panes[i].size
		l.panes = slices.Delete(l.panes, i, i+1)
	}
}

func (l *timeline[T]) bytes() int { return l.size }

func (l *timeline[T]) saveWith(w *writer, content func(*T)) {
	w.int(l.closed)
	w.count(len(l.spent))
	for _, ends := range l.spent {
		w.int(ends[0])
		w.int(ends[1])
	}
	w.count(len(l.panes))
	for _, p := range l.panes {
		w.int(p.start)
		w.uint(uint64(p.count))
		w.flags(p.believed)
		content(&p.content)
	}
}

// loadWith has content read each pane's, and return its size.
func (l *timeline[T]) loadWith(r *reader, content func(*T) int) {
	l.closed = r.edge()
	for n := r.count(); n > 0 && !r.failed; n-- {
		l.spent = append(l.spent, [2]int64{r.edge(), r.edge()})
	}
	for n, last := r.count(), int64(NoMark); n > 0 && !r.failed; n-- {
		p := &pane[T]{start: r.edge(), count: r.total()}
		r.require(p.start > last)
		r.flags(&p.believed)
		l.grow(p, paneBytes+content(&p.content))
		l.panes, last = append(l.panes, p), p.start
	}
}

// released is when a window's result counts as taken: as it closes, unless its readings were held up on their way.
func (c call) released(newest time.Duration) time.Duration {
	return min(c.now, newest+c.step.idle+time.Duration(c.spec.window+c.spec.lateness))
}
