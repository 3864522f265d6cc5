package netem

import (
	"slices"
	"time"
)

// segment is a piece of a flow: some bytes, or its end.
type segment struct {
	flow *flow
	data []byte
	end  error     // what ended the sender's stream: io.EOF for an orderly close
	at   time.Time // in the FIFO, when it came; past the bottleneck, when it is due
}

// lane is one direction of a link: a FIFO before a bottleneck. Its schedule is
// computed, not slept, so a late timer delays packets but never lowers the rate.
type lane struct {
	link           *Link
	changed        signal
	fifo           []segment
	queuedBytes    int
	freeAt         time.Time // when the bottleneck finished its last packet
	lastDue        time.Time
	deliveredBytes int64
}

func newLane(l *Link) *lane { return &lane{link: l, changed: newSignal()} }

func (a *lane) run() {
	for {
		a.link.mu.Lock()
		next := a.advance(time.Now())
		a.link.mu.Unlock()
		if !a.changed.wait(a.link.ctx, next) {
			return
		}
	}
}

func (a *lane) enqueue(s segment) {
	wasIdle := len(a.fifo) == 0
	a.fifo = append(a.fifo, s)
	a.queuedBytes += len(s.data)
	if wasIdle && !a.advance(s.at).IsZero() {
		a.changed.notify()
	}
}

// advance passes on every packet that is through the bottleneck by now. It
// returns when the next will be, or zero if there is none.
func (a *lane) advance(now time.Time) time.Time {
	shape := a.link.shape
	wasFull := a.room() <= 0
	var next time.Time
	for len(a.fifo) > 0 && !a.link.stalled {
		head := &a.fifo[0]
		size := min(len(head.data), shape.packetBytes())
		done := later(a.freeAt, head.at).Add(shape.sendTime(size))
		if done.After(now) {
			next = done
			break
		}
		a.freeAt = done
		a.lastDue = later(a.lastDue, done.Add(shape.travelTime()))
		a.queuedBytes -= size
		head.flow.launch(segment{data: head.data[:size], end: head.end, at: a.lastDue})
		if head.data = head.data[size:]; len(head.data) == 0 {
			*head = segment{}
			a.fifo = a.fifo[1:]
		}
	}
	if wasFull && a.room() > 0 {
		a.wakeReaders()
	}
	return next
}

// changeRate credits the packet in the bottleneck with the bits already sent.
func (a *lane) changeRate(now time.Time, to Shape) {
	if len(a.fifo) == 0 {
		return
	}
	var credit time.Duration
	if to.BitsPerSecond > 0 && !a.link.stalled {
		busy := now.Sub(later(a.freeAt, a.fifo[0].at))
		credit = time.Duration(float64(busy) * float64(a.link.shape.BitsPerSecond) / float64(to.BitsPerSecond))
	}
	a.freeAt = now.Add(-credit)
	a.fifo[0].at = a.freeAt
}

func (a *lane) room() int { return a.link.shape.bufferBytes() - a.queuedBytes }

func (a *lane) wakeReaders() {
	for c := range a.link.conns {
		for _, f := range []*flow{c.toTarget, c.fromTarget} {
			if f.lane == a {
				f.readable.notify()
			}
		}
	}
}

func (a *lane) discard(f *flow) {
	a.fifo = slices.DeleteFunc(a.fifo, func(s segment) bool {
		if s.flow == f {
			a.queuedBytes -= len(s.data)
		}
		return s.flow == f
	})
	a.changed.notify()
	a.wakeReaders()
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
