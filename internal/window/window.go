// Package window decides how much a link may have in flight, and how fast it
// may send.
//
// What has left the node can no longer be overtaken, so the window aims for a
// queue at the bottleneck that is just long enough to keep it busy. Each
// acknowledgement tells how long its frame was queued on the way out. The
// window that the frame was sent under is scaled by how far that was from the
// aim, as in FAST TCP (Wei and others, 2006). The delay is one-way, as in
// LEDBAT (RFC 6817), so traffic in the other direction does not shrink it.
package window

import "time"

const (
	initialBytes = 4 << 10
	// initialRate, in bytes a second, widens the first window on a long round trip.
	initialRate = 8 << 10
	minBytes    = 2 * MinPieceBytes
	maxBytes    = 32 << 20

	// MinPieceBytes and MaxPieceBytes bound PieceBytes.
	MinPieceBytes = 512
	MaxPieceBytes = 64 << 10

	// paceGain lets the window, not the pace, be the limit in a steady state.
	paceGain = 1.25
	// paceSlack is how far ahead of its pace the link may run. Timers are no finer.
	paceSlack = 2 * time.Millisecond
)

// growth is the window's gain for each round trip after so many rounds without a queue.
var growth = [...]float64{1, 1, 1.25, 1.5, 2}

// Stamp is the state under which a frame was sent. It comes back in the frame's Sample.
type Stamp struct {
	At          time.Duration
	windowBytes float64
	// filled is set if the frame found the window at least half used.
	filled bool
	// drained is set if it was sent to measure the delay without a queue.
	drained bool
}

// Sample is what an acknowledgement says of the last frame that it covers.
type Sample struct {
	Stamp
	// Bytes were newly acknowledged.
	Bytes int
	// RoundTrip leaves out the time for which the peer held the acknowledgement.
	RoundTrip time.Duration
	// Received is when the frame arrived, on the peer's clock.
	Received time.Duration
}

// Window is the state of one direction of one connection.
type Window struct {
	bytes    float64
	inFlight int
	nextSend time.Duration
	// limitedAt is when the window or the pace last held something back.
	limitedAt time.Duration

	least    leastRoundTrip
	smoothed time.Duration // from sending to acknowledgement
	queue    queueDelay
	round    round
	// clearRounds counts the rounds in a row that found no queue.
	clearRounds int
	drain       drain
	capacity    capacity
}

// New returns the window of a link that nothing is known about.
func New() *Window {
	return &Window{bytes: initialBytes, limitedAt: -1, clearRounds: len(growth) - 1}
}

// Bytes is what may be in flight.
func (w *Window) Bytes() int { return int(w.limit()) }

// InFlight is what has been sent and not acknowledged.
func (w *Window) InFlight() int { return w.inFlight }

// LeastRoundTrip is the recent round trip without queueing.
func (w *Window) LeastRoundTrip() time.Duration { return w.least.value() }

// RoundTrip is the usual time from sending a frame to its acknowledgement.
func (w *Window) RoundTrip() time.Duration { return w.smoothed }

// BytesPerSecond is the link's rate, and known whether the link has been full.
// Until then it is a lower bound.
func (w *Window) BytesPerSecond() (rate float64, known bool) {
	return w.capacity.rate, w.capacity.known
}

// PieceBytes is the size of a frame that is short beside the link's delay.
func (w *Window) PieceBytes() int {
	piece := min(w.rate()*w.slack().Seconds()/3, w.bytes/4)
	return int(min(max(piece, MinPieceBytes), MaxPieceBytes))
}

// Transit estimates how long n bytes sent now would take to arrive.
func (w *Window) Transit(n int) time.Duration {
	t := w.least.value() / 2
	if w.inFlight > 0 { // else the last queue is gone, however long it was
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
	return w.nextSend - paceSlack, float64(w.inFlight) < w.limit()
}

// Sent records a frame of n bytes that will be acknowledged.
func (w *Window) Sent(now time.Duration, n int) Stamp {
	stamp := Stamp{At: now, windowBytes: w.bytes, drained: w.drain.active && float64(w.inFlight) < w.limit()}
	w.inFlight += n
	stamp.filled = float64(w.inFlight) >= w.bytes/2
	if w.smoothed > 0 {
		// A few frames may go at once on a link that was quiet.
		credit := seconds(2 * MinPieceBytes / w.pace())
		w.nextSend = max(w.nextSend, now-credit) + seconds(float64(n)/w.pace())
	}
	return stamp
}

// Acked learns from an acknowledgement.
func (w *Window) Acked(now time.Duration, s Sample) {
	w.inFlight -= s.Bytes
	w.least.add(now, s.RoundTrip)
	if s.Bytes == 0 {
		return // only our own acknowledgements came back, perhaps long after
	}
	elapsed := max(now-s.At, time.Microsecond)
	if w.smoothed == 0 {
		w.smoothed = elapsed
		w.bytes = min(max(w.bytes, initialRate*s.RoundTrip.Seconds()), 8*initialBytes)
		w.round.begin(now, s)
		w.drain.last = now
	}
	w.smoothed += (elapsed - w.smoothed) / 8
	// The pace set under an older, slower estimate must not outlive it.
	w.nextSend = min(w.nextSend, now+w.smoothed)

	forward := s.Received - s.At
	queued := w.queue.add(forward)
	limited := w.limitedAt >= s.At
	switch {
	case w.drain.active:
		w.measureDrained(now, s, forward)
	case limited && s.At > w.drain.last:
		w.steer(s, queued, elapsed)
	}
	w.round.add(s, forward, limited)
	if w.round.over(now, s) {
		w.endRound(now, s)
	}
}

// steer moves the window towards the size at which this frame would have
// waited exactly as long as the aim.
func (w *Window) steer(s Sample, queued, elapsed time.Duration) {
	aim := w.aim()
	if w.queue.smoothed > aim*3/4 {
		w.clearRounds = 0
	}
	gain := min(1+float64(aim-min(queued, elapsed))/float64(elapsed), 2)
	weight := min(1, 2*float64(s.Bytes)/w.bytes)
	if boost := growth[w.clearRounds]; boost > 1 && queued < aim {
		gain, weight = max(gain, boost), 1
	}
	want := s.windowBytes * gain
	if want > w.bytes && !s.filled {
		return // a window that is not used has not been tested
	}
	w.bytes = min(max(w.bytes+(want-w.bytes)*weight, minBytes), maxBytes)
}

func (w *Window) endRound(now time.Duration, s Sample) {
	r, aim := &w.round, w.aim()
	w.queue.lower(r.meanForward())
	queued := r.meanForward() - w.queue.base
	if steady := r.limited && !w.drain.active && r.firstSent > w.drain.last; steady {
		if queued < aim/2 {
			w.clearRounds = min(w.clearRounds+1, len(growth)-1)
		} else {
			w.clearRounds = 0
		}
		w.capacity.add(r.rate(s), r.busy() && queued >= aim/2)
		w.considerDrain(now, queued, aim)
	} else {
		w.capacity.add(r.rate(s), false)
	}
	r.begin(now, s)
}

func (w *Window) limit() float64 {
	if w.drain.active {
		return w.drain.bytes
	}
	return w.bytes
}

// rate is what the window yields, in bytes a second.
func (w *Window) rate() float64 {
	return w.bytes / max(w.smoothed, time.Microsecond).Seconds()
}

func (w *Window) pace() float64 {
	return w.rate() * max(paceGain, growth[w.clearRounds]) * w.limit() / w.bytes
}

// slack is the queue that covers late timers and late acknowledgements.
func (w *Window) slack() time.Duration {
	return w.least.value()/10 + 1500*time.Microsecond
}

// aim is the wait that a frame should have at the bottleneck, its own sending included.
func (w *Window) aim() time.Duration {
	piece := seconds(float64(w.PieceBytes()) / w.rate())
	return w.slack() + piece + min(w.queue.jitter, w.least.value()/2)
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }
