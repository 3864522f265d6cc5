package stream

import "time"

// selector is the filter operator.
type selector struct{ immediate }

func (selector) push(c call, _ int, it *Item) {
	if c.passes(it) {
		c.emit(it)
	}
}

type mapper struct{ immediate }

func (mapper) push(c call, _ int, it *Item) {
	header, _, err := asBinary(it)
	var body []byte
	if err == nil {
		body, err = c.assign(it)
	}
	if err != nil {
		c.refuse(it, err)
		return
	}
	mapped := it.changed()
	mapped.Header, mapped.Body, mapped.input = withoutContentType(header), body, nil
	c.emit(mapped)
}

type dropper struct {
	immediate
	// passed counts the events since the last that was dropped.
	passed int64
}

func (d *dropper) push(c call, _ int, it *Item) {
	if d.passed++; d.passed >= c.spec.n {
		d.passed = 0
		return
	}
	c.emit(it)
}

func (d *dropper) save(w *writer, _ time.Duration)          { w.uint(uint64(d.passed)) }
func (d *dropper) load(r *reader, _ *spec, _ time.Duration) { d.passed = r.total() }

type union struct{ immediate }

// push gives a new id, or an event that came by two ports would be taken for a repeat.
func (union) push(c call, port int, it *Item) {
	merged := it.changed()
	merged.ID = it.ID.at(int64(port))
	c.emit(merged)
}
