// Package window decides how fast a link may send, and how much it may have in flight.
//
// What has left the node can no longer be overtaken, so the link aims for a
// queue at the bottleneck that is just long enough to keep it busy. Each
// acknowledgement tells how fast frames arrive, and how long they were queued
// on the way. The pace is the rate of arrival, a little more if the queue is
// shorter than the aim and a little less if it is longer. Both come from the
// receiver's timestamps, as the delay does in LEDBAT (RFC 6817), so traffic in
// the other direction does not disturb them. The window is a little more than
// the pace needs, and stops the sender when the link slows down all at once.
package window

import "time"

const (
	initialBytes = 4 << 10
	// initialPace, in bytes a second, widens the first window on a long round trip.
	initialPace = 8 << 10
	minPace     = 100
	maxBytes    = 32 << 20

	minPieceBytes = 512
	// MaxPieceBytes bounds PieceBytes.
	MaxPieceBytes = 64 << 10

	// A piece fills a packet, and so saves its headers, if that takes no more than so many slacks.
	packetBytes  = 1100
	packetSlacks = 1.5

	// headroom is the window over what the pace needs.
	headroom = 1.25
	// After a pause of forgetAfter the window starts small, as the link may have changed.
	forgetAfter = time.Second
	// timerSlack is how far ahead of its pace the link may run. Timers are no finer.
	timerSlack = time.Millisecond
	leastSlack = 1500 * time.Microsecond
)

// Stamp is the state under which a frame was sent. It comes back in the frame's Sample.
type Stamp struct {
	At time.Duration
	// Unhurried is set if the peer may hold its acknowledgement for long.
	Unhurried bool
	pace      float64
	size      int
	// after is the last frame acknowledged by then.
	after mark
	// drained is set if it was sent to measure the delay without a queue.
	drained bool
	// alone is set if nothing else was in flight.
	alone  bool
	pulsed bool
}

// mark is a point in the stream of acknowledged bytes.
type mark struct {
	bytes          int64
	sent, received time.Duration
}

// rateSince is in bytes a second, as the receiver saw them come.
func (m mark) rateSince(earlier mark) float64 {
	return float64(m.bytes-earlier.bytes) / max(m.received-earlier.received, time.Microsecond).Seconds()
}

// Sample is what an acknowledgement says of the last frame that it covers.
type Sample struct {
	Stamp
	// Bytes were newly acknowledged. The first of them were sent at FirstAt.
	Bytes   int
	FirstAt time.Duration
	// RoundTrip leaves out the time for which the peer held the acknowledgement.
	RoundTrip time.Duration
	// Received is when the frame arrived, on the peer's clock.
	Received time.Duration
}

// Window is the state of one direction of one connection.
type Window struct {
	// pace is in bytes a second. It is zero until the first acknowledgement.
	pace     float64
	nextSend time.Duration
	inFlight int
	// proven is the most that has been in flight and arrived.
	proven int64
	acked  mark
	// The sender was last held back at limitedAt, and last had nothing to send at idleAt.
	limitedAt, idleAt time.Duration

	least leastRoundTrip
	// smoothed runs from sending to acknowledgement. unqueued leaves out our own queue.
	smoothed, unqueued time.Duration
	queue              queueDelay
	gaps               gaps
	round              round
	// clearRounds counts the rounds in a row that found no queue.
	clearRounds int
	drain       drain
	pulse       pulse
	jam         jam
	capacity    capacity
	trial       trial
}

// New returns the window of a link that nothing is known about.
func New() *Window {
	return &Window{limitedAt: -1, clearRounds: fastest}
}

// Bytes is what may be in flight.
func (w *Window) Bytes() int {
	switch {
	case w.pace == 0:
		return initialBytes
	case w.drain.active:
		return w.drainBytes()
	}
	needed := w.pace * (w.unqueued + w.aim() + 2*w.gaps.usual - w.gaps.back).Seconds()
	if w.boost() < headroom && w.pace < headroom*w.capacity.rate { // else the pace is ahead already
		needed *= headroom
	}
	return int(min(needed, float64(w.ceiling())))
}

// ceiling keeps a pace that has never been tried for long from filling a buffer.
func (w *Window) ceiling() int64 {
	untried := min(max(int64(w.capacity.rate), initialBytes), 8*initialBytes) // a second's worth
	return min(untried+3*w.proven, maxBytes)
}

// InFlight is what has been sent and not acknowledged.
func (w *Window) InFlight() int { return w.inFlight }

// LeastRoundTrip is the recent round trip without queueing.
func (w *Window) LeastRoundTrip() time.Duration { return w.least.value() }

// DelayInDoubt reports whether the latest round trips were long, though the link was not busy.
func (w *Window) DelayInDoubt() bool { return w.least.longer > 0 }

// RoundTrip is the usual time from sending a frame to its acknowledgement.
func (w *Window) RoundTrip() time.Duration { return w.smoothed }

// BytesPerSecond is the link's rate, and known whether the link has been full.
// Until then it is a lower bound.
func (w *Window) BytesPerSecond() (rate float64, known bool) {
	return w.capacity.rate, w.capacity.known
}

// PieceBytes is the size of a frame that is short beside the link's delay.
func (w *Window) PieceBytes() int {
	if w.drain.deep {
		return minPieceBytes
	}
	least := max(min(w.pace*packetSlacks*w.slack().Seconds(), packetBytes), minPieceBytes)
	return int(min(max(min(w.pace*w.slack().Seconds()/3, float64(w.ceiling())/4), least), MaxPieceBytes))
}

// Transit estimates how long n bytes sent now would take to arrive.
func (w *Window) Transit(n int) time.Duration {
	t := w.least.value() / 2
	if w.inFlight > 0 && w.pace > 0 { // else the last queue is gone, however long it was
		t += min(w.queue.smoothed, 2*w.aim())
		if w.capacity.known {
			t += seconds(float64(n) / w.capacity.rate)
		}
	}
	return t
}

// Open reports whether a frame may be sent now. The caller has one to send.
func (w *Window) Open(now time.Duration) bool {
	if at, ok := w.OpensAt(); ok && at <= now {
		return true
	}
	w.limitedAt = now
	return false
}

// OpensAt is when the pace allows the next frame. It is not ok while only an
// acknowledgement can open the window.
func (w *Window) OpensAt() (at time.Duration, ok bool) {
	if w.inFlight == 0 {
		return 0, true // the link is empty, whatever the pace says
	}
	return w.nextSend - timerSlack, w.inFlight < w.Bytes()
}

// Spare reports whether the link is far from full, even with n bytes more, so that their acknowledgement can wait.
func (w *Window) Spare(now time.Duration, n int) bool {
	return w.pace > 0 && now-w.limitedAt > forgetAfter && w.inFlight+n < w.Bytes()/2 && w.queue.smoothed < w.aim()
}

// Idle records that there is nothing to send, so that the rate of arrival says
// nothing of the link.
func (w *Window) Idle(now time.Duration) { w.idleAt = now }

// Sent records a frame of n bytes that will be acknowledged.
func (w *Window) Sent(now time.Duration, n int) Stamp {
	stamp := Stamp{At: now, pace: w.pace, size: n, after: w.acked, alone: w.inFlight == 0, drained: w.drain.active && w.inFlight < w.Bytes()}
	if w.inFlight == 0 {
		w.nextSend = min(w.nextSend, now)
		if now-w.acked.sent > w.smoothed+forgetAfter {
			w.proven = 0
		}
	}
	w.inFlight += n
	if w.pace == 0 {
		return stamp
	}
	if length := w.pulseFor(); length > 0 {
		stamp.pulsed = true
		w.sendInPulse(now, length, n)
		return stamp
	}
	pace := w.pace
	if w.drain.active {
		pace *= drainShare
	}
	// The link may make up for a late timer, or send a little at once after a pause.
	credit := w.slack() + w.gaps.usual
	if w.idleAt >= w.nextSend {
		credit = seconds(2 * minPieceBytes / pace)
	}
	w.nextSend = max(w.nextSend, now-credit) + seconds(float64(n)/pace)
	return stamp
}

// Acked learns from an acknowledgement.
func (w *Window) Acked(now time.Duration, s Sample) {
	w.least.add(now, s.RoundTrip, w.limitedAt < s.At-s.RoundTrip)
	if s.Bytes == 0 {
		return // only our own acknowledgements came back, perhaps long after
	}
	w.inFlight -= s.Bytes
	previous := w.acked
	w.acked = mark{bytes: w.acked.bytes + int64(s.Bytes), sent: s.At, received: s.Received}
	elapsed := max(now-s.At, time.Microsecond)
	if s.Unhurried {
		elapsed = s.RoundTrip
	}
	if w.pace == 0 {
		w.smoothed, w.unqueued = elapsed, elapsed
		w.pace = max(initialBytes/(elapsed+w.slack()).Seconds(), initialPace)
		w.round.least = s.Received - s.At
		w.round.begin(now, w.acked)
		w.drain.last = now
	}
	forward := s.Received - s.At
	queued := min(w.queue.add(forward), elapsed)
	w.smoothed += (elapsed - w.smoothed) / 8
	w.unqueued += (elapsed - queued - w.unqueued) / 8
	if s.pace == 0 {
		return // sent before anything was known
	}
	if !s.Unhurried && !w.drain.deep {
		w.gaps.add(now, s.FirstAt+w.least.value(), s.RoundTrip-w.least.value()-queued, w.slack()+seconds(float64(max(s.size, w.PieceBytes()))/w.pace))
	}
	w.proven = max(w.proven, w.acked.bytes-s.after.bytes)

	limited := w.limitedAt >= s.At
	w.watchPulse(now, s, previous)
	switch outdated := w.watchJam(now, s, queued); {
	case outdated:
	case w.drain.active:
		w.measureDrained(now, s, forward)
	case s.At > w.drain.last && (limited || queued > 2*w.aim() && w.inFlight > w.Bytes()/2):
		w.steer(s, queued, elapsed)
	}
	w.round.add(forward, limited)
	if w.round.over(now, s.At) {
		w.endRound(now)
	}
	w.watchTrial()
}

func (w *Window) endRound(now time.Duration) {
	r, aim := &w.round, w.aim()
	w.queue.lower(r.meanForward())
	queued := r.meanForward() - w.queue.base
	steady := r.limited && !w.drain.active && r.after.sent > max(w.drain.last, w.jam.cutAt)
	if r.after.sent < w.acked.sent {
		full := steady && w.idleAt < r.after.sent && r.standing()-w.queue.base >= aim/2
		w.capacity.add(w.acked, r.after, full)
		w.trial.watchLoad(w.acked, w.idleAt, queued >= aim/2)
	}
	if steady {
		switch {
		case queued >= aim/2:
			w.clearRounds = 0
		case w.pace < w.capacity.rate/2: // as after a stall
			w.clearRounds = fastest
		default:
			w.clearRounds = min(w.clearRounds+1, fastest)
		}
		w.considerDrain(now, queued, aim)
	}
	r.begin(now, w.acked)
}

// slack is the queue that covers late timers and late acknowledgements. A short link can afford less of it.
func (w *Window) slack() time.Duration {
	return max(min(w.least.value()/10+leastSlack, w.least.value()/7), leastSlack)
}

// aim is the wait that a frame should have at the bottleneck, its own sending included.
func (w *Window) aim() time.Duration {
	return w.slack() + seconds(float64(w.PieceBytes())/w.pace) + min(w.queue.jitter, w.least.value()/2) + w.gaps.back
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }
