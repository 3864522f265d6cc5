package stream

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

const tallyBytes = 80

// running is an aggregate that goes by arrival: over counts of events, or over all so far.
type running struct {
	immediate
	// only is the tally where there is no by, which spares most tasks a map.
	only  *tally
	byKey map[string]*tally
	size  int
}

// tally is one key's panes, the oldest first. With no window it has one.
type tally struct {
	panes []summary
	seen  int64
	// used is the task's count of items when it last took one.
	used uint64
}

func (g *running) tallyOf(key string) *tally {
	t := g.only
	if key != "" {
		t = g.byKey[key]
	}
	if t != nil {
		return t
	}
	t, g.size = &tally{}, g.size+tallyBytes+len(key)
	switch {
	case key == "":
		g.only = t
	case g.byKey == nil:
		g.byKey = map[string]*tally{key: t}
	default:
		g.byKey[key] = t
	}
	return t
}

func (g *running) push(c call, _ int, it *Item) {
	p := c.spec
	key, s, ok := c.summarize(it)
	if !ok {
		return
	}
	t := g.tallyOf(key)
	if err := g.add(p, t, &s); err != nil {
		c.refuse(it, err)
		return
	}
	t.seen, t.used = t.seen+1, c.taken
	if p.window == 0 {
		all := &t.panes[0]
		all.trace, all.sampled = it.Trace, it.Sampled // or one sampled event's trace would never end
		c.emit(all.answer(c.host, it, all.body(p, key, all.firstAt, it.Time)))
	} else if t.seen >= p.window && (t.seen-p.window)%p.step == 0 {
		g.emitWindow(c, t, key, it)
	}
	for g.size > c.step.mostState() {
		g.evict(c, t)
	}
}

func (g *running) add(p *spec, t *tally, s *summary) error {
	if len(t.panes) == 0 || p.window > 0 && p.paneOf(t.seen) == t.seen {
		t.panes, g.size = append(t.panes, *s), g.size+s.bytes()
		return nil
	}
	last := &t.panes[len(t.panes)-1]
	before := last.bytes()
	if err := last.add(s, false); err != nil {
		return err
	}
	if g.size += last.bytes() - before; p.window == 0 && p.keepsValues() {
		sorted := last.values[:len(last.values)-1]
		i, _ := slices.BinarySearch(sorted, s.first)
		last.values = slices.Insert(sorted, i, s.first)
	}
	return nil
}

func (g *running) emitWindow(c call, t *tally, key string, it *Item) {
	var whole summary
	for i := range t.panes {
		if err := whole.add(&t.panes[i], false); err != nil {
			c.refuse(it, err)
		}
	}
	slices.Sort(whole.values)
	c.emit(whole.answer(c.host, it, whole.body(c.spec, key, whole.firstAt, it.Time)))
	var held int64
	for i := range t.panes {
		held += t.panes[i].count
	}
	for held > c.spec.window-c.spec.step && len(t.panes) > 0 {
		held -= g.dropPane(t)
	}
}

func (g *running) dropPane(t *tally) (count int64) {
	g.size, count = g.size-t.panes[0].bytes(), t.panes[0].count
	t.panes[0] = summary{}
	t.panes = t.panes[1:]
	return count
}

// evict drops the quarter of the keys that were used longest ago, or else part of the only one.
func (g *running) evict(c call, current *tally) {
	switch {
	case len(g.byKey) > 1:
		keys := slices.SortedFunc(maps.Keys(g.byKey), func(a, b string) int {
			return cmp.Or(cmp.Compare(g.byKey[a].used, g.byKey[b].used), cmp.Compare(a, b))
		})
		for _, key := range keys[:(len(keys)+3)/4] {
			for t := g.byKey[key]; len(t.panes) > 0; {
				c.fault().Evicted += uint64(g.dropPane(t))
			}
			delete(g.byKey, key)
			g.size -= tallyBytes + len(key)
		}
	case len(current.panes) == 1 && len(current.panes[0].values) > 1:
		// Every second value stands for the rest.
		s := &current.panes[0]
		kept := len(s.values) / 2
		for i := range kept {
			s.values[i] = s.values[2*i+1]
		}
		c.fault().Evicted += uint64(len(s.values) - kept)
		s.values, g.size = s.values[:kept], g.size-8*(len(s.values)-kept)
	case len(current.panes) > 0:
		c.fault().Evicted += uint64(g.dropPane(current))
	default:
		*g = running{}
	}
}

func (g *running) bytes() int { return g.size }

func (g *running) save(w *writer, now time.Duration) {
	all := g.byKey
	if g.only != nil {
		all = map[string]*tally{"": g.only}
	}
	w.count(len(all))
	for _, key := range slices.Sorted(maps.Keys(all)) {
		t := all[key]
		w.text(key)
		w.uint(uint64(t.seen))
		w.uint(t.used)
		w.count(len(t.panes))
		for i := range t.panes {
			w.summary(&t.panes[i], now)
		}
	}
}

func (g *running) load(r *reader, p *spec, now time.Duration) {
	for n := r.count(); n > 0 && !r.failed; n-- {
		t := g.tallyOf(r.text())
		t.seen, t.used = r.total(), r.uint()
		for panes := r.count(); panes > 0 && !r.failed; panes-- {
			s := r.summary(p, now)
			t.panes, g.size = append(t.panes, s), g.size+s.bytes()
		}
	}
}
