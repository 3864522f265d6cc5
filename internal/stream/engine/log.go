package engine

import (
	"cmp"
	"slices"

	"github.com/weir-mesh/weir/internal/stream"
)

const (
	// markBytes is what an entry counts for without an item.
	markBytes = 16
	// Most logs are empty again within a call. They pass their room, for shortLog entries, on to the next.
	shortLog, maxEmptyLogs = 4, 64
)

// entry is an item, or else a mark, or else the place of an item that has expired.
type entry struct {
	item *stream.Item
	mark int64
}

func (x entry) size() int {
	if x.item == nil {
		return markBytes
	}
	return markBytes + x.item.Size()
}

// log holds a task's output until every consumer is done with it.
type log struct {
	// run names the numbering, and first is the number of the first entry, from 1.
	run, first uint64
	entries    []entry
	logBytes   int
	// stable is the last that is in a checkpoint.
	stable uint64
}

func (l *log) last() uint64 { return l.first + uint64(len(l.entries)) - 1 }

// released is the last entry that may leave the node. With a guarantee nothing does that a restart would
// make differently, so consumers never see a number twice with two meanings.
func (t *task) released() uint64 {
	if t.guaranteed {
		return max(t.stable, t.first-1)
	}
	return t.last()
}

func (e *Engine) append(t *task, x entry) {
	if last := len(e.emptyLogs) - 1; t.entries == nil && last >= 0 {
		t.entries, e.emptyLogs = e.emptyLogs[last], e.emptyLogs[:last]
	} else if t.entries == nil {
		t.entries = make([]entry, 0, shortLog)
	}
	t.entries = append(t.entries, x)
	t.logBytes += x.size()
	e.buffered += x.size()
	e.wakeReaders(t)
	if x.item != nil || !e.putOffMark(t) {
		e.wakeSender(t)
	}
	if len(t.outs)+len(e.readers[t.id]) == 0 {
		e.trim(t)
	}
}

func (e *Engine) trim(t *task) {
	if t.pins > 0 || t.run == nil || e.loading {
		return
	}
	upTo := t.last()
	for _, o := range t.outs {
		upTo = min(upTo, o.safe)
	}
	for _, in := range e.readers[t.id] {
		switch {
		case in.node != e.config.Name:
		case in.run != t.log.run || in.task.run == nil:
			return
		default:
			upTo = min(upTo, in.done())
		}
	}
	e.forget(t, upTo)
}

// forget returns how many items it has let go.
func (e *Engine) forget(t *task, upTo uint64) (items int) {
	blocked := t.blocked()
	n := 0
	for ; t.first <= upTo && n < len(t.entries); t.first, n = t.first+1, n+1 {
		x := t.entries[n]
		if x.item != nil {
			items++
		}
		t.logBytes -= x.size()
		e.buffered -= x.size()
	}
	switch clear(t.entries[:n]); {
	case n < len(t.entries):
		t.entries = t.entries[n:]
	case cap(t.entries) == shortLog && len(e.emptyLogs) < maxEmptyLogs:
		t.entries, e.emptyLogs = nil, append(e.emptyLogs, t.entries[:0])
	default:
		t.entries = nil
	}
	if blocked && !t.blocked() {
		e.wakeTask(t)
	}
	return items
}

// shed makes room by the oldest output of the lowest priority, and of those with most first.
// It frees an eighth of the buffer at a time, since it looks at every task.
func (e *Engine) shed() {
	if e.buffered <= e.config.BufferBytes || e.buffered < e.shedAbove {
		return
	}
	goal := e.config.BufferBytes / 8 * 7
	var holders []*task
	for _, t := range e.tasks {
		if !t.guaranteed && len(t.entries) > 0 {
			holders = append(holders, t)
		}
	}
	slices.SortFunc(holders, func(a, b *task) int {
		return cmp.Or(cmp.Compare(a.priority, b.priority), cmp.Compare(b.logBytes, a.logBytes), cmp.Compare(a.id, b.id))
	})
	for _, t := range holders {
		for e.buffered > goal && len(t.entries) > 0 {
			e.drop("shed", e.forget(t, t.first))
		}
	}
	// What is left over the limit is guaranteed, or waits for a plan, and has bounds of its own.
	if e.shedAbove = 0; e.buffered > goal {
		e.shedAbove = e.buffered + e.config.BufferBytes/8
	}
}
