package window

import "time"

const (
	// A busy link is drained this often, in time and in round trips, whichever
	// is longer. Two clocks drift apart by about a millisecond meanwhile.
	drainEvery       = 10 * time.Second
	drainEveryRounds = 50
	// stubbornRounds of a long queue, though the window shrinks, suggest that
	// the delay is not ours. A queue of our own is gone in two.
	stubbornRounds = 4
)

// drain is a short spell under a smaller window, which measures the delay of
// the path without our queue. Without it, a path that got longer, or a queue
// that another sender keeps, would shrink the window for ever.
type drain struct {
	active bool
	bytes  float64
	// last is when the previous one ended.
	last time.Duration
	// again is set if that one still found a queue to remove.
	again      bool
	highRounds int

	firstSent time.Duration
	sum       time.Duration // of delays above the base
	samples   int
}

func (w *Window) considerDrain(now, queued, aim time.Duration) {
	d := &w.drain
	if queued > aim+aim/8 {
		d.highRounds++
	} else {
		d.highRounds = 0
	}
	if !d.again && d.highRounds < stubbornRounds && now-d.last < max(drainEvery, drainEveryRounds*w.smoothed) {
		return
	}
	share := min(1-2*float64(aim)/float64(w.smoothed), 0.75)
	d.active, d.bytes = true, max(w.bytes*share, MinPieceBytes)
	d.highRounds, d.sum, d.samples = 0, 0, 0
}

func (w *Window) measureDrained(now time.Duration, s Sample, forward time.Duration) {
	d := &w.drain
	if !s.drained || s.At <= d.last {
		return
	}
	if d.samples == 0 {
		d.firstSent = s.At
	}
	d.sum += forward - w.queue.base
	d.samples++
	if s.At-d.firstSent < w.smoothed/4 {
		return
	}
	rise, aim := d.sum/time.Duration(d.samples), w.aim()
	w.queue.base += rise
	w.queue.smoothed = 0
	d.active, d.last = false, now
	d.again = !d.again && rise > 2*aim || rise < -aim/2
}
