package link

import "time"

// A frame, its packet and its acknowledgement outweigh a reading several times. So on a link with a delay, a dense
// run of events that nobody is in a hurry for shares its frames. One that comes after a pause leaves at once.

const (
	// Frames that are not full leave at most once in 1/thriftShare of the round trip, or in maxThrift.
	thriftShare = 4
	maxThrift   = 50 * time.Millisecond
	// thriftBurst is how many may leave at once after a pause.
	thriftBurst = 4
)

// thriftEvery is zero on a local link.
func (l *Link) thriftEvery() time.Duration {
	roundTrip := l.window.LeastRoundTrip()
	if roundTrip < LocalRoundTrip {
		return 0
	}
	return min(roundTrip/thriftShare, maxThrift)
}

// heldUntil is when the events that wait stop waiting for company.
func (l *Link) heldUntil() time.Duration {
	if !l.queue.Patient() || len(l.cutting) > 0 || float64(l.queue.Bytes())*l.wireShare >= float64(l.window.PieceBytes()) {
		return 0
	}
	return l.thriftAt
}

// noteBatch takes a frame of so many bytes, for which the queue has become lighter by so many.
func (l *Link) noteBatch(now time.Duration, frameBytes, queueBytes int) {
	if queueBytes > 0 {
		l.wireShare += (min(float64(frameBytes)/float64(queueBytes), 1) - l.wireShare) / 4
	}
	every := l.thriftEvery()
	l.thriftAt = min(max(l.thriftAt, now-(thriftBurst-1)*every)+every, now+every)
}
