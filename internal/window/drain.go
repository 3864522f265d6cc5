package window

import "time"

const (
	// A busy link is drained this often, in time and in round trips, whichever
	// is longer. Two clocks drift apart by about a millisecond meanwhile.
	drainEvery       = 10 * time.Second
	drainEveryRounds = 50
	// stubbornRounds of a long queue, though the pace falls, suggest that
	// the delay is not ours. A queue of our own is gone sooner.
	stubbornRounds = 4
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
	// deep is set while it sends one frame at a time, to be sure of a delay that has risen.
	deep bool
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

func (w *Window) drainBytes() int {
	if w.drain.deep {
		return 1
	}
	return int(max(drainShare*w.pace*w.unqueued.Seconds(), 1))
}

func (w *Window) measureDrained(now time.Duration, s Sample, forward time.Duration) {
	d := &w.drain
	if !s.drained || s.At <= d.last || d.deep && !s.alone {
		return
	}
	if d.samples == 0 {
		d.firstSent = s.At
	}
	d.sum += forward - w.queue.base - seconds(float64(min(s.size, w.PieceBytes()))/max(d.bestRate, w.pace))*3/4 // the aim allows for its own sending
	d.samples++
	if s.At-d.firstSent < w.smoothed/4 && !d.deep || d.samples < 2 && d.deep {
		return
	}
	rise, aim := d.sum/time.Duration(d.samples), w.aim()
	if rise > 2*aim && !d.deep { // or was the pace still too high to empty the queue?
		d.deep, d.sum, d.samples = true, 0, 0
		return
	}
	w.queue.base += rise
	w.queue.smoothed = 0
	if rise > aim-w.slack()/2 && w.pace < d.bestRate { // more than a frame's own sending explains
		w.pace, w.clearRounds = min(2*w.pace, d.bestRate), 0 // we slowed down for nothing
		if d.deep && w.pace < d.bestRate {
			w.clearRounds = fastest
		}
	}
	if d.deep && rise > aim {
		w.least, w.unqueued, w.gaps = leastRoundTrip{}, s.RoundTrip, gaps{lastAck: now} // all were of the shorter path
		w.least.add(now, s.RoundTrip, false)
	}
	*d = drain{last: now, again: rise < -aim/2}
}
