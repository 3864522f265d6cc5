package link

import (
	"math/rand/v2"
	"time"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/window"
	"github.com/weir-mesh/weir/internal/wire"
)

const (
	// framingBytes is what the leaf protocol adds to a message.
	framingBytes = 14
	// padCredit makes up for late timers.
	padCredit = 20 * time.Millisecond
)

// padding is noise, or a modem that compresses would seem faster than it is.
var padding = func() []byte {
	noise := make([]byte, window.MaxPieceBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // it never fails
	return noise
}()

// Next appends to dst the message to send now. If there is none, it returns
// dst as it was, and when to ask again unless something happens first.
func (l *Link) Next(now time.Duration, dst []byte) (out []byte, again time.Duration) {
	frame := &l.out
	*frame = wire.Frame{SentUs: wire.Micros(now), ReadsStream: l.sent == 0}
	record := sentFrame{priority: qmPriority}
	qmWaits := len(l.control.waiting) > 0

	pads := !qmWaits && l.pads()
	if !qmWaits && !l.eventsReady(now) && !pads {
		l.window.Idle(now)
	}
	qmFirst := qmWaits && l.control.withinShare() && l.allows(now, qmPriority)
	if !qmFirst {
		l.fillBatch(now, frame, &record)
	}
	switch {
	case len(frame.Batch) > 0:
	case qmFirst || qmWaits && !l.eventsReady(now) && l.allows(now, qmPriority):
		frame.QmEvent, frame.More = l.control.next(l.window.PieceBytes())
		l.qmAt = now
	case pads && now >= l.padAt && l.window.TrialOpen() && l.window.Open(now):
		frame.Probe, frame.Padding, record.priority = true, padding[:l.window.PieceBytes()], 0
		l.padAt = max(l.padAt, now-padCredit) + time.Duration(float64(len(frame.Padding))/l.window.TrialPace()*float64(time.Second))
	case now >= l.probeAt && l.window.InFlight() == 0:
		frame.Probe = true
		l.probeAfter = min(2*l.probeAfter, l.probeEvery)
	case now < l.ackAt:
		return dst, l.wakeAt()
	}
	return l.seal(now, dst, frame, record), now
}

// pads reports whether a trial of the link's rate has no events to fill it with.
func (l *Link) pads() bool { return l.window.TrialPace() > 0 && l.queue != nil && l.top() < 0 }

// top is the highest priority of events that may be sent, or -1.
func (l *Link) top() int {
	if l.queue == nil || l.control.beforeData > 0 || l.flight.heldBytes > maxHeldBytes {
		return -1
	}
	return l.queue.Top()
}

// eventsReady reports whether any events wait for nothing but the window.
func (l *Link) eventsReady(now time.Duration) bool { return l.top() >= 0 && now >= l.heldUntil() }

func (l *Link) allows(now time.Duration, priority int) bool {
	return l.window.Open(now) || l.flight.mayOverdraw(priority, l.window.Bytes())
}

func (l *Link) wakeAt() time.Duration {
	at := l.ackAt
	if l.window.InFlight() == 0 {
		at = min(at, l.probeAt)
	}
	if opens, ok := l.window.OpensAt(); ok && len(l.control.waiting) > 0 {
		at = min(at, opens)
	} else if ok && l.top() >= 0 {
		at = min(at, max(opens, l.heldUntil()))
	} else if ok && l.pads() && l.window.TrialOpen() {
		at = min(at, max(opens, l.padAt))
	}
	return at
}

// seal adds the acknowledgement, wraps the frame and puts it in flight.
func (l *Link) seal(now time.Duration, dst []byte, frame *wire.Frame, record sentFrame) []byte {
	if l.told < l.received {
		frame.Acked, frame.HeldUs = l.received, wire.Micros(now-l.receivedAt)
	}
	frame.Receiving = l.trickling
	frame.Unhurried = len(frame.Batch) > 0 && !l.eventsReady(now) && l.window.Spare(now, len(frame.Batch))
	l.told, l.ackAt, l.owedBytes, l.trickling = l.received, event.Never, 0, false
	l.sent++
	out := wire.Wrap(dst, l.options.Source, l.sent, frame)
	size := len(out) - len(dst) + framingBytes
	l.counts.SentBytes += uint64(size)

	record.number, record.stamp = l.sent, window.Stamp{At: now}
	if needsAck(frame) {
		if l.window.InFlight() == 0 {
			l.flight.waitingSince = now
		}
		record.bytes, record.stamp = size, l.window.Sent(now, size)
		record.stamp.Unhurried = frame.Unhurried
		l.probeAt = now + l.probeAfter
	}
	if len(frame.Batch) > 0 {
		l.control.eventsSent(size)
	}
	l.flight.add(record)
	return out
}

func needsAck(f *wire.Frame) bool { return f.Probe || len(f.QmEvent) > 0 || len(f.Batch) > 0 }
