package stream

import (
	"maps"
	"slices"
	"time"
)

// lastMoment dates a window's result just inside it, so that a longer window behind takes it in.
const lastMoment = int64(time.Millisecond)

// groups are a pane's summaries, by key.
type groups map[string]*summary

// windowed is an aggregate over time windows, or a part of one. It takes readings
// and parts' panes alike, so it keeps its state when parts appear before it.
type windowed struct{ timeline[groups] }

func (a *windowed) push(c call, _ int, it *Item) {
	key, s, ok := c.summarize(it)
	if !ok {
		return
	}
	if a.isLate(c.spec, it) {
		c.fault().Late += uint64(s.count)
		return
	}
	into := a.room(c, c.spec.paneOf(it.Time), len(key)+s.bytes())
	if into == nil {
		c.fault().Evicted += uint64(s.count)
		return
	}
	if into.content == nil {
		into.content = groups{}
	}
	if known := into.content[key]; known == nil {
		into.content[key] = new(s)
		a.grow(into, len(key)+s.bytes())
	} else {
		before := known.bytes()
		if err := known.add(&s, true); err != nil {
			c.refuse(it, err)
			return
		}
		a.grow(into, known.bytes()-before)
	}
	into.count, into.believed = into.count+s.count, into.believed || !it.doubted
}

func (c call) summarize(it *Item) (key string, s summary, ok bool) {
	if it.kind == partial {
		r := reader{rest: it.Body}
		if key, s = r.text(), (summary{causes: causesOf(it), moments: r.moments()}); r.failed {
			c.refuse(it, ErrDamaged)
		}
		return key, s, !r.failed
	}
	x, ok := c.numberOf(it)
	if ok {
		key, ok = c.keyOf(it)
	}
	return key, c.spec.summaryOf(it, x), ok
}

func (a *windowed) advance(c call) int64 {
	mark := c.progress()
	limit := behind(mark, c.spec.lateness)
	if c.step.Role == Part {
		for len(a.panes) > 0 && c.spec.firstEnd(a.panes[0].start) <= limit {
			a.handOn(c)
		}
		return mark
	}
	a.closeTo(c.spec, limit, c.emitWindow)
	return behind(a.closed, lastMoment)
}

func (a *windowed) pending(*spec) bool        { return len(a.panes) > 0 }
func (a *windowed) retract(p *spec, at int64) { a.disown(p, at) }

func (a *windowed) drain(c call) {
	if c.step.Role != Part {
		a.closeAll(c.spec, c.emitWindow)
	}
	for len(a.panes) > 0 {
		a.handOn(c)
	}
}

// handOn sends the oldest pane to the merge.
func (a *windowed) handOn(c call) {
	oldest := a.panes[0]
	for _, key := range slices.Sorted(maps.Keys(oldest.content)) {
		s := oldest.content[key]
		var w writer
		w.text(key)
		w.moments(&s.moments)
		it := s.result(c.host, s.firstAt, w)
		it.kind, it.ID, it.doubted = partial, s.sum, !oldest.believed
		c.emit(it)
	}
	a.forget(1)
}

func (c call) emitWindow(end int64, panes []*pane[groups]) {
	whole, believed := groups{}, false
	for _, p := range panes {
		believed = believed || p.believed
		for _, key := range slices.Sorted(maps.Keys(p.content)) {
			if whole[key] == nil {
				whole[key] = &summary{}
			}
			if err := whole[key].add(p.content[key], true); err != nil {
				c.fault().Bad, c.fault().Reason = c.fault().Bad+uint64(p.content[key].count), err.Error()
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(whole)) {
		s := whole[key]
		slices.Sort(s.values)
		it := s.result(c.host, end-lastMoment, s.body(c.spec, key, end-c.spec.window, end))
		it.Taken, it.doubted = c.released(s.taken), !believed && end > c.progress()
		c.emit(it)
	}
}

func (a *windowed) save(w *writer, now time.Duration) {
	a.saveWith(w, func(g *groups) {
		w.count(len(*g))
		for _, key := range slices.Sorted(maps.Keys(*g)) {
			w.text(key)
			w.summary((*g)[key], now)
		}
	})
}

func (a *windowed) load(r *reader, p *spec, now time.Duration) {
	a.loadWith(r, func(g *groups) (size int) {
		*g = groups{}
		for n := r.count(); n > 0 && !r.failed; n-- {
			key, s := r.text(), r.summary(p, now)
			(*g)[key], size = &s, size+len(key)+s.bytes()
		}
		return size
	})
}
