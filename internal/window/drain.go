package window

import "time"

const (
	// A busy link is drained this often, in time and in round trips, whichever
	// is longer. Two clocks drift apart by about a millisecond meanwhile.
	drainEvery       = 10 * time.Second
	drainEveryRounds = 50
	// stubbornRounds of a long queue, though the pace falls, suggest that
	// the delay is not ours. A queue of our own is gone sooner.
	stubbornRounds = 5
	// So does a queue at a rate that has fallen to fallenShare.
	fallenShare = 0.9
	// drainShare is the pace and the window during a drain.
	drainShare = 0.8
)

// drain is a short spell at a lower pace, which measures the delay of
// the path without our queue. Without it, a path that got longer, or a queue
// that another sender keeps, would lower the pace for ever.
type drain struct {
	active bool
	// last is when the previous one ended.
	last time.Duration
	// again is set if that one still found a queue to remove.
	again      bool
	highRounds int
	// bestRate is the link's highest since then.
	bestRate float64

	firstSent time.Duration
	sum       time.Duration // of delays above the base
	samples   int
}

func (w *Window) considerDrain(now, queued, aim time.Duration) {
	d := &w.drain
	d.bestRate = max(d.bestRate, w.capacity.rate)
	if queued > aim+aim/8 || queued >= aim/2 && w.capacity.rate < fallenShare*d.bestRate {
		d.highRounds++
	} else {
		d.highRounds = 0
	}
	if !d.again && d.highRounds < stubbornRounds && now-d.last < max(drainEvery, drainEveryRounds*w.smoothed) {
		return
	}
	d.active, d.highRounds, d.sum, d.samples = true, 0, 0, 0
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
	if rise > aim-w.slack()/2 { // more than a frame's own sending explains
		w.pace = max(w.pace, d.bestRate) // we slowed down for nothing
	}
	d.active, d.last, d.bestRate = false, now, 0
	d.again = !d.again && rise > 2*aim || rise < -aim/2
}
