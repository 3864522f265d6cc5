package link

import (
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/sched"
	"github.com/weir-mesh/weir/internal/wire"
)

// batchEvents is the number of the field wire.Batch.Events.
const batchEvents = 1

// cut is an event that is going in pieces.
type cut struct {
	item   *sched.Item
	number uint32
	rest   []byte
	began  time.Duration
}

// fillBatch gives the frame as many waiting events of the top priority as fit
// a piece, if the window allows.
func (l *Link) fillBatch(now time.Duration, frame *wire.Frame, record *sentFrame) {
	l.batch = l.batch[:0]
	if l.top() < 0 {
		return
	}
	room, waiting := l.room(), l.queue.Bytes()
	// Better a piece a quarter too long than a frame for a few bytes more.
	whole := room + room/4
	for len(l.batch) == 0 {
		priority := l.top()
		if priority < 0 || now < l.heldUntil() || !l.allows(now, priority) {
			return
		}
		record.priority = priority
		for len(l.batch) < room && l.queue.Top() == priority {
			if !l.addNext(now, room, whole, record) {
				break
			}
		}
	}

	frame.Batch = l.batch
	l.compress(now, frame, record)
	l.noteBatch(now, len(frame.Batch), waiting-l.queue.Bytes())
}

// room is the bytes of a batch that will come to a piece.
func (l *Link) room() int { return int(float64(l.window.PieceBytes()) * l.compressor.ratio()) }

// addNext adds the next event or piece to the batch, or drops it as too late.
// It returns false if that must wait for a frame of its own.
func (l *Link) addNext(now time.Duration, room, whole int, record *sentFrame) bool {
	it := l.queue.Next(now, whole)
	if it == nil || it.Priority != record.priority {
		return false // the rest of this priority was shed
	}
	var c *cut
	left := len(it.Body)
	if i := slices.IndexFunc(l.cutting, func(c *cut) bool { return c.item == it }); i >= 0 {
		c = l.cutting[i]
		left = len(c.rest)
	} else if len(it.Header) > maxRemembered {
		left += len(it.Header)
	}
	// What has been begun is finished while there is any hope for it.
	if c == nil && now+l.window.Transit(left) > it.SendBy || now+l.window.LeastRoundTrip()/2 > it.Expires() {
		l.queue.Hopeless(it)
		return true
	}
	if len(l.batch) > 0 && (len(l.batch)+left > whole || len(l.batch) > MaxMessageBytes/4) {
		return false
	}

	l.abandonDropped()
	var out *wire.DataEvent
	began := now
	if c == nil {
		out = l.encoder.describe(now, it.Copy)
		out.Body = payload(it.Event)
	} else {
		out = l.encoder.blank()
		out.PieceOf, out.Body, began = c.number, c.rest, c.began
	}
	last := left <= whole
	if !last {
		if c == nil {
			l.cuts = l.cuts%(1<<14-1) + 1 // two bytes on the wire
			for slices.ContainsFunc(l.cutting, func(c *cut) bool { return c.number == l.cuts }) {
				l.cuts++
			}
			c = &cut{item: it, number: l.cuts, began: now}
			l.cutting = append(l.cutting, c)
			out.PieceOf, out.Size = c.number, uint32(left)
		}
		out.Body, c.rest = out.Body[:room], out.Body[room:]
	}
	l.queue.Sent(it, l.add(out), last)
	if last {
		l.cutting = slices.DeleteFunc(l.cutting, func(other *cut) bool { return other == c })
		if record.events == nil {
			record.events = l.flight.spareList()
		}
		record.events = append(record.events, it.Copy)
		l.counts.SentEvents++
		l.options.Sent(it.Copy, began)
	}
	return true
}

// abandonDropped tells the peer of the events that left the queue half sent.
func (l *Link) abandonDropped() {
	l.cutting = slices.DeleteFunc(l.cutting, func(c *cut) bool {
		if c.item.Queued() {
			return false
		}
		l.add(&wire.DataEvent{PieceOf: c.number, Abandoned: true})
		return true
	})
}

// add appends an event as an element of wire.Batch.Events, and returns its size.
func (l *Link) add(e *wire.DataEvent) int {
	before := len(l.batch)
	l.batch = wire.AppendField(l.batch, batchEvents, e)
	return len(l.batch) - before
}
