package stream

import (
	"cmp"
	"errors"
	"slices"
	"time"
)

const heldBytes = 256 // with its Item

var errUnsortable = errors.New("by gives neither a number nor a string")

// batcher is sort, topk and difference, which hold each window's events and emit some of them.
type batcher struct{ timeline[batch] }

type batch struct {
	held []held
	// group is the strictest of all its events', since each has a say in what is emitted.
	group string
	// earliest is the least time in a window that is a count.
	earliest int64
}

// held is an event with its key. The right side of a difference has only the key.
type held struct {
	item   *Item
	number float64
	// text is set for a key that is no number. It starts with a quote, so that "" is one too.
	text string
}

func (h held) bytes() int {
	if h.item == nil {
		return heldBytes/8 + len(h.text)
	}
	return heldBytes + len(h.text) + h.item.Size()
}

func (b *batcher) push(c call, port int, it *Item) {
	p := c.spec
	h, ok := c.hold(it)
	if !ok {
		return
	}
	if port > 0 {
		h.item = nil
	}
	var start int64
	if !p.counted {
		if start = p.paneOf(it.Time); b.isLate(p, it) {
			c.fault().Late++
			return
		}
	}
	into := b.room(c, start, h.bytes())
	if into == nil {
		if c.fault().Evicted++; p.counted {
			b.drain(c) // or the window would never fill
		}
		return
	}
	group, err := stricter(into.content.group, it.Group)
	if err != nil {
		c.refuse(it, err)
		return
	}
	if into.count == 0 || it.Time < into.content.earliest {
		into.content.earliest = it.Time
	}
	into.content.held, into.content.group = append(into.content.held, h), group
	into.count, into.believed = into.count+1, into.believed || !it.doubted
	b.grow(into, h.bytes())
	if p.counted && into.count >= p.window {
		b.drain(c)
	} else if p.kind == topkKind && int64(len(into.content.held)) > 2*p.n {
		b.trim(p, into)
	}
}

func (c call) hold(it *Item) (h held, ok bool) {
	h.item = it.changed()
	h.item.input = nil
	if c.spec.kind == differenceKind {
		h.text, ok = c.keyOf(it)
		return h, ok
	}
	if c.spec.key == nil {
		return h, true
	}
	key, err := c.spec.key.Value(it.view())
	if err != nil {
		c.refuse(it, dataFault{err})
		return h, false
	}
	if h.number, ok = key.Number(); ok {
		return h, true
	}
	text, ok := key.Text()
	if h.text = `"` + text; !ok {
		c.refuse(it, errUnsortable)
	}
	return h, ok
}

// rank puts numbers before strings, and equal keys in order of time.
func (p *spec) rank(all []held) {
	slices.SortStableFunc(all, func(a, b held) int {
		byKey, byTime := cmp.Compare(a.number, b.number), cmp.Compare(a.item.Time, b.item.Time)
		switch {
		case (a.text == "") != (b.text == ""):
			return cmp.Compare(a.text, b.text)
		case p.key == nil:
			byKey = byTime
		case a.text != "":
			byKey = cmp.Compare(a.text, b.text)
		}
		if p.descending {
			byKey = -byKey
		}
		return cmp.Or(byKey, byTime)
	})
}

func (b *batcher) trim(p *spec, one *pane[batch]) {
	all := one.content.held
	p.rank(all)
	for _, h := range all[p.n:] {
		b.grow(one, -h.bytes())
	}
	one.content.held = slices.Delete(all, int(p.n), len(all))
}

func (c call) emitBatch(_ int64, panes []*pane[batch]) {
	for _, one := range panes {
		all := one.content.held
		if c.spec.kind == differenceKind {
			all = unmatched(all)
		} else {
			c.spec.rank(all)
		}
		if c.spec.kind == topkKind {
			all = all[:min(int64(len(all)), c.spec.n)]
		}
		for _, h := range all {
			it := h.item
			it.Mark, it.Group, it.Taken = NoMark, one.content.group, c.released(it.Taken)
			c.emit(it)
		}
	}
}

func unmatched(all []held) []held {
	right := map[string]bool{}
	for _, h := range all {
		right[h.text] = right[h.text] || h.item == nil
	}
	return slices.DeleteFunc(all, func(h held) bool { return right[h.text] })
}

func (b *batcher) advance(c call) int64 {
	p, mark := c.spec, c.progress()
	if p.counted {
		if len(b.panes) > 0 {
			mark = min(mark, b.panes[0].content.earliest)
		}
		return behind(mark, p.lateness)
	}
	if b.closeTo(p, behind(mark, p.lateness), c.emitBatch); b.closed == NoMark {
		return NoMark
	}
	return floor(b.closed, p.window)
}

// pending leaves a count to fill, however slowly, unless idle was given.
func (b *batcher) pending(p *spec) bool { return len(b.panes) > 0 && (!p.counted || p.idle > 0) }

func (b *batcher) drain(c call) {
	if !c.spec.counted {
		b.closeAll(c.spec, c.emitBatch)
		return
	}
	c.emitBatch(0, b.panes)
	b.forget(len(b.panes))
}

func (b *batcher) retract(p *spec, at int64) {
	if !p.counted {
		b.disown(p, at)
	}
}

func (b *batcher) save(w *writer, now time.Duration) {
	b.saveWith(w, func(one *batch) {
		w.text(one.group)
		w.int(one.earliest)
		w.count(len(one.held))
		for _, h := range one.held {
			w.float(h.number)
			w.text(h.text)
			if w.flags(h.item != nil); h.item != nil {
				w.item(h.item, now)
			}
		}
	})
}

func (b *batcher) load(r *reader, p *spec, now time.Duration) {
	b.loadWith(r, func(one *batch) (size int) {
		one.group, one.earliest = r.text(), r.time()
		for n := r.count(); n > 0 && !r.failed; n-- {
			h := held{number: r.float(), text: r.text()}
			var whole bool
			if r.flags(&whole); whole {
				h.item = r.item(now)
			}
			r.require(whole || p.kind == differenceKind)
			one.held, size = append(one.held, h), size+h.bytes()
		}
		return size
	})
}
