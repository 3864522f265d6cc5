package stream

import (
	"bytes"
	"fmt"
	"time"

	"github.com/weir-mesh/weir/internal/event"
)

// itemOverhead is the usual size of an encoded item's fixed fields.
const itemOverhead = 42

// Append encodes the item for another node, or for the disk. Taken travels as its age at now.
func (it *Item) Append(dst []byte, now time.Duration) []byte {
	w := writer(dst)
	w.item(it, now)
	return w
}

// DecodeItem reads the item at the start of b, and returns what follows it. The
// item shares no memory with b. To charge the time in transit, pass an earlier now.
func DecodeItem(b []byte, now time.Duration) (it *Item, rest []byte, err error) {
	r := reader{rest: b}
	if it = r.item(now); r.failed {
		return nil, nil, fmt.Errorf("%w: an item cannot be read; run the same release on both nodes", ErrDamaged)
	}
	return it, r.rest, nil
}

func (w *writer) item(it *Item, now time.Duration) {
	traced, marked, fresh := it.Trace != event.Trace{}, it.Mark != NoMark, it.series != 0
	w.flags(traced, marked, fresh, it.Sampled, it.doubted, it.untimed)
	w.raw([]byte{byte(it.kind), it.Passed})
	w.raw(it.ID[:])
	w.int(it.Time)
	w.age(now, it.Taken)
	if marked {
		w.int(it.Time - it.Mark) // may wrap, and is undone all the same
	}
	if traced {
		w.raw(it.Trace.TraceID[:])
		w.raw(it.Trace.SpanID[:])
	}
	if fresh {
		w.uint(it.series)
	}
	for _, s := range [...]string{it.Subject, it.Origin, it.Group, it.givenID} {
		w.text(s)
	}
	w.bytes(it.Header)
	w.bytes(it.Body)
}

func (r *reader) item(now time.Duration) *Item {
	it := &Item{Mark: NoMark}
	var traced, marked, fresh bool
	r.flags(&traced, &marked, &fresh, &it.Sampled, &it.doubted, &it.untimed)
	var small [2]byte
	r.raw(small[:])
	it.kind, it.Passed = itemKind(small[0]), small[1]
	r.require(it.kind < numItemKinds)
	r.raw(it.ID[:])
	it.Time, it.Taken = r.time(), r.age(now)
	if marked {
		it.Mark = boundMark(it.Time - r.int())
	}
	if traced {
		r.raw(it.Trace.TraceID[:])
		r.raw(it.Trace.SpanID[:])
	}
	if fresh {
		it.series = r.uint()
	}
	it.Subject, it.Origin, it.Group, it.givenID = r.text(), r.text(), r.text(), r.text()
	it.Header, it.Body = bytes.Clone(r.bytes()), bytes.Clone(r.bytes())
	return it
}
