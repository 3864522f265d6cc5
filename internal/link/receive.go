package link

import (
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/wire"
)

const (
	// An acknowledgement waits for company for 1/ackShare of a round trip, at
	// most for maxAckDelay, and no longer once ackBytes are owed. If the sender is in no hurry, it waits for maxAckDelay.
	ackShare    = 16
	maxAckDelay = 50 * time.Millisecond
	ackBytes    = 64 << 10
	// A probe is ahead of the peer's by 1/probeLeadShare of their interval, and two round trips.
	probeLeadShare = 50
)

// Inbox is what a message brought. Receive reuses its memory.
type Inbox struct {
	QMEvent *wire.QMEvent
	Events  []event.Copy
}

// Receive reads a message from the peer, and keeps no part of it. After an
// error the link is of no more use.
func (l *Link) Receive(now time.Duration, message []byte, in *Inbox) error {
	clear(in.Events)
	in.QMEvent, in.Events = nil, in.Events[:0]
	frame := &l.in
	err := wire.Unwrap(message, frame)
	if err != nil {
		return err
	}
	if l.parting {
		return l.readAck(now, frame)
	}
	l.received++
	l.receivedAt = now
	l.peerReadsStream = l.peerReadsStream || frame.ReadsStream
	l.counts.ReceivedBytes += uint64(len(message) + framingBytes)
	if err := l.readAck(now, frame); err != nil {
		return err
	}
	l.peerSentAt = l.clock.local(wire.Duration(frame.SentUs))
	if frame.Receiving || l.answerIsQueued() {
		l.flight.waitingSince = now
	}
	if needsAck(frame) {
		l.owe(now, frame, len(message))
		l.putOffProbe(now)
	}
	if len(frame.QmEvent) > 0 {
		l.qmAt = now
		if in.QMEvent, err = l.readQMEvent(frame); err != nil {
			return err
		}
	}
	if len(frame.Batch) > 0 {
		return l.readBatch(now, frame, in)
	}
	return nil
}

// answerIsQueued reports whether what is arriving left the peer too early to
// acknowledge our frames. The way back is then slow, not silent.
func (l *Link) answerIsQueued() bool {
	if l.window.InFlight() == 0 {
		return false
	}
	i := slices.IndexFunc(l.flight.frames, func(f sentFrame) bool { return f.bytes > 0 })
	return l.peerSentAt < l.flight.frames[i].stamp.At+l.window.LeastRoundTrip()+maxAckDelay
}

func (l *Link) owe(now time.Duration, frame *wire.Frame, size int) {
	l.owedBytes += size
	delay := min(l.roundTrip/ackShare, maxAckDelay)
	if frame.Unhurried {
		delay = maxAckDelay
	}
	if frame.Probe && len(frame.Padding) == 0 || l.owedBytes >= ackBytes || delay < time.Millisecond/2 {
		delay = 0 // a timer would take longer than that
	}
	l.ackAt = min(l.ackAt, now+delay)
}

// putOffProbe takes a frame that wants an answer for a sign of life: its sender finds out if the way back has failed.
// Our probe comes just before the peer's next, so on an idle link the two take turns, and both measure its delay.
func (l *Link) putOffProbe(now time.Duration) {
	if l.probeAfter < l.probeEvery || l.probeAt <= now {
		return
	}
	next := now + l.probeEvery - min(l.probeEvery/probeLeadShare+2*l.roundTrip, l.probeEvery/2)
	// Probes that have crossed would do so for ever. The clock is the coin that has one end go first.
	if next > l.probeAt || bits.OnesCount64(uint64(now))%2 == 0 {
		l.probeAt = next
	}
}

func (l *Link) readAck(now time.Duration, frame *wire.Frame) error {
	sample, known, err := l.flight.ack(now, frame.Acked, l.sent)
	if !known {
		return err
	}
	held := wire.Duration(frame.HeldUs)
	sample.RoundTrip, sample.Received = max(now-sample.At-held, time.Microsecond), wire.Duration(frame.SentUs)-held
	l.roundTrip += (sample.RoundTrip - l.roundTrip) / 8
	l.clock.add(now, sample.At, sample.Received, sample.RoundTrip)
	l.window.Acked(now, sample)
	if l.window.DelayInDoubt() {
		l.probeAfter = min(l.probeAfter, doubtProbe)
		l.probeAt = min(l.probeAt, now+doubtProbe)
	}
	return nil
}

// readQMEvent returns nil while pieces are missing, and for one that is stale.
func (l *Link) readQMEvent(frame *wire.Frame) (*wire.QMEvent, error) {
	limit := MaxQMEventBytes
	if l.decoder.peer == "" {
		limit = maxGreetingBytes
	}
	if len(l.qmEvent)+len(frame.QmEvent) > limit {
		return nil, fmt.Errorf("a QMEvent exceeds %d bytes", limit)
	}
	l.qmEvent = append(l.qmEvent, frame.QmEvent...)
	if frame.More {
		return nil, nil
	}
	if stale := l.options.Stale; stale != nil && stale(l.qmEvent) {
		l.qmEvent = nil
		return nil, nil
	}
	qm := new(wire.QMEvent)
	err := qm.UnmarshalVT(l.qmEvent)
	l.qmEvent = nil
	if err != nil {
		return nil, fmt.Errorf("a QMEvent is malformed: %w", err)
	}
	return qm, nil
}

// readBatch takes a wire.Batch apart one event at a time, so that a message of
// many empty events costs no more memory than one.
func (l *Link) readBatch(now time.Duration, frame *wire.Frame, in *Inbox) error {
	if l.decoder.peer == "" || !l.clock.known {
		return errors.New("events came before the link was up")
	}
	batch, err := l.expand(frame)
	if err != nil {
		return err
	}
	for len(batch) > 0 {
		field, element, rest, err := wire.NextField(batch)
		if err != nil {
			return fmt.Errorf("a batch is malformed: %w", err)
		}
		if batch = rest; field != batchEvents || element == nil {
			continue
		}
		c, err := l.decoder.decode(now, l.peerSentAt, element)
		if err != nil {
			return err
		}
		if c.Event != nil {
			l.counts.ReceivedEvents++
			in.Events = append(in.Events, c)
		}
	}
	return nil
}
