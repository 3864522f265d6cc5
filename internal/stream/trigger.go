package stream

import (
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/filter"
)

// trigger is also the guard beside a sink, which passes commands and makes none.
type trigger struct {
	immediate
	// last is the time of the last command that is believed. It mutes all before it too.
	last int64
	// doubted are the times of later commands. Each mutes only its surroundings, since it may be years off.
	doubted []int64
}

func (t *trigger) push(c call, _ int, it *Item) {
	switch {
	case c.step.Role == Guard:
		if t.fire(it, c.spec.every) {
			c.emit(it)
		}
	case c.passes(it) && t.fire(it, c.spec.every):
		head := append(filter.AppendText([]byte(`{"command":`), c.spec.command), `,"cause":`...)
		body, err := appendData(head, it)
		if err != nil {
			body = append(head, "null"...) //nolint:gocritic // the command matters more than its cause
		}
		cause := causesOf(it)
		c.emit(cause.answer(c.host, it, append(body, '}')))
	}
}

func (t *trigger) fire(it *Item, every int64) bool {
	near := func(at int64) bool { return at-every < it.Time && it.Time < at+every }
	switch {
	case every > 0 && (it.Time < t.last+every || slices.ContainsFunc(t.doubted, near)):
		return false
	case it.doubted:
		t.doubted = append(t.doubted[max(len(t.doubted)-maxDoubts+1, 0):], it.Time)
	default:
		t.last = max(t.last, it.Time)
		t.doubted = slices.DeleteFunc(t.doubted, func(at int64) bool { return at <= t.last })
	}
	return true
}

func (t *trigger) bytes() int { return 8 * (1 + len(t.doubted)) }

func (t *trigger) save(w *writer, _ time.Duration) {
	w.int(t.last)
	w.count(len(t.doubted))
	for _, at := range t.doubted {
		w.int(at)
	}
}

func (t *trigger) load(r *reader, _ *spec, _ time.Duration) {
	t.last = r.mark()
	for n := r.count(); n > 0 && !r.failed; n-- {
		t.doubted = append(t.doubted, r.time())
	}
}
