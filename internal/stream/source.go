package stream

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	seriesBytes = 176 // with its doubts and its place in the index
	// fewSeries are searched in turn, and the mark is found anew for each of their readings.
	fewSeries = 16
)

var (
	errUntimed = errors.New("the event's time is not RFC 3339, or not between 1716 and 2223")
	errLooping = fmt.Errorf("the event has passed %d queries, so they probably feed each other; check their subjects", maxPassed)
)

// source dates the progress of a subject's publishers on one node. It passes each
// reading on at once, and says afterwards if a doubted one was an outlier.
type source struct {
	immediate
	each  []series
	index map[uint64]int // nil for fewSeries
	// all follows every reading, for publishers that send too few to bear each other out.
	all series
	// high is the greatest believed time of any series.
	high, mark int64
	// stale counts the readings since the mark was found.
	stale int64
}

func (s *source) push(c call, _ int, it *Item) {
	switch {
	case it.untimed:
		c.refuse(it, errUntimed)
		return
	case it.Passed >= maxPassed:
		c.refuse(it, errLooping)
		return
	}
	one := s.seriesOf(c, it)
	if one.last == it.Time {
		c.fault().Repeats++
	}
	one.last, one.taken = it.Time, it.Taken
	believed, outliers := one.observe(it.Time, s.high)
	s.all.observe(it.Time, NoMark)
	s.high = max(s.high, one.high, s.all.high)

	it.view()
	dated := it.changed()
	dated.Mark, dated.doubted, dated.series = s.mark, !believed, 0
	c.emit(dated)
	for _, at := range outliers {
		c.fault().Outliers++
		c.forward(&Item{kind: retraction, Time: at, Mark: NoMark, Taken: it.Taken})
	}
	if s.stale++; s.stale > int64(len(s.each)/fewSeries) {
		s.mark, s.stale = max(s.mark, s.least(it.Taken-c.step.idle)), 0
	}
	c.emitMark(s.mark)
}

// least goes by when readings were taken, not by the clock, so that a backlog gives the same marks.
func (s *source) least(liveSince time.Duration) int64 {
	least := s.high
	for i := range s.each {
		if one := &s.each[i]; one.taken > liveSince {
			least = min(least, one.reached())
		}
	}
	return least
}

func (s *source) seriesOf(c call, it *Item) *series {
	if i, ok := s.index[it.series]; ok {
		return &s.each[i]
	}
	for i := 0; i < len(s.each) && s.index == nil; i++ {
		if s.each[i].id == it.series {
			return &s.each[i]
		}
	}
	if s.bytes()+seriesBytes > c.step.mostState() {
		s.forgetOldest(c, it.Taken-c.step.idle)
	}
	s.add(series{id: it.series, high: NoMark, last: NoMark})
	return &s.each[len(s.each)-1]
}

func (s *source) add(one series) {
	if s.each = append(s.each, one); s.index != nil {
		s.index[one.id] = len(s.each) - 1
	} else {
		s.reindex()
	}
}

func (s *source) reindex() {
	if s.index = nil; len(s.each) > fewSeries {
		s.index = make(map[uint64]int, len(s.each))
		for i := range s.each {
			s.index[s.each[i].id] = i
		}
	}
}

// forgetOldest drops a quarter. Only those that still hold the mark back are a loss.
func (s *source) forgetOldest(c call, liveSince time.Duration) {
	slices.SortStableFunc(s.each, func(a, b series) int { return cmp.Compare(a.taken, b.taken) })
	n := len(s.each) / 4
	for _, one := range s.each[:n] {
		if one.taken > liveSince {
			c.fault().Evicted++
		}
	}
	s.each = slices.Delete(s.each, 0, n)
	s.reindex()
}

func (s *source) bytes() int { return len(s.each) * seriesBytes }

func (s *source) save(w *writer, now time.Duration) {
	w.int(s.high)
	w.int(s.mark)
	w.uint(uint64(s.stale))
	s.all.save(w)
	w.count(len(s.each))
	for i := range s.each {
		one := &s.each[i]
		w.uint(one.id)
		w.int(one.last)
		w.age(now, one.taken)
		one.save(w)
	}
}

func (s *source) load(r *reader, _ *spec, now time.Duration) {
	s.high, s.mark, s.stale = r.mark(), r.mark(), r.total()
	s.all.load(r)
	for n := r.count(); n > 0 && !r.failed; n-- {
		one := series{id: r.uint(), last: r.mark(), taken: r.age(now)}
		one.load(r)
		s.add(one)
	}
}
