package window

import "time"

// A pace that grows fast has passed the link's rate by far when the news of a queue comes back. So meanwhile
// frames leave in pulses, at several times the pace, with pauses between. A pulse finds the rate a round trip
// before the pace does, and its own queue is gone by the next.

const (
	pulseGain = 3
	// A pulse lasts 1/pulseShare of a round trip. Timers could not shape one below shortestPulse.
	pulseShare    = 6
	shortestPulse = 4 * time.Millisecond
	// One that falls behind by 1/tellingShare of a round trip has found the rate.
	tellingShare = 30
)

// pulse is the one that is leaving, and what is known of the one that is arriving.
type pulse struct {
	began time.Duration
	bytes int
	// from is the last frame since which each has arrived clearly slower than it was sent.
	// The link may have been idle at first, though hardly since the next one, second.
	from, second mark
	// foundAt is when a pulse last set the pace.
	foundAt time.Duration
}

// pulseFor is zero unless frames leave in pulses.
func (w *Window) pulseFor() time.Duration {
	if w.boost() < maxGain || w.drain.active || w.least.value() < pulseShare*shortestPulse {
		return 0
	}
	return w.unqueued / pulseShare
}

// sendInPulse paces a frame of n bytes.
func (w *Window) sendInPulse(now, length time.Duration, n int) {
	p := &w.pulse
	if p.bytes == 0 || now > p.began+seconds(float64(p.bytes)/w.pace) {
		p.began, p.bytes = now, 0
	}
	p.bytes += n
	atPace := seconds(float64(p.bytes) / w.pace)
	if w.nextSend = max(w.nextSend, now-timerSlack) + seconds(float64(n)/(pulseGain*w.pace)); atPace >= pulseGain*length {
		w.nextSend, p.bytes = max(w.nextSend, p.began+atPace), 0
	}
}

// watchPulse ends the growth at the rate at which a pulse arrives, if the link is too slow for it.
// The frame that was acknowledged before this one is previous.
func (w *Window) watchPulse(now time.Duration, s Sample, previous mark) {
	p := &w.pulse
	if !s.pulsed || s.Received-previous.received <= (s.At-previous.sent)*5/4 {
		p.from, p.second = w.acked, mark{}
		return
	}
	if p.second.bytes == 0 {
		p.second = w.acked
	}
	refines := s.At < p.foundAt && p.foundAt == w.jam.cutAt
	rise := s.Received - p.from.received - (s.At - p.from.sent)
	rate := w.acked.rateSince(p.from)
	if s.Received-p.second.received > w.slack()/2+4*w.queue.jitter {
		rate = max(rate, w.acked.rateSince(p.second))
	}
	// The sooner a pulse tells, the less the next one queues. But a large frame behind a small one is no news.
	telling := min(w.slack(), leastSlack+w.least.value()/tellingShare+seconds(float64(s.size)/rate))
	switch {
	case rise < telling+2*w.queue.jitter || rate < s.pace/2: // or else it was a hiccup
	case refines:
		w.pace = max(w.pace, rate)
	case w.boost() > 1:
		w.pace, w.clearRounds, p.foundAt, w.jam.cutAt = rate, 0, now, now
		w.idleAt = now // the pauses are in every rate so far
	}
}
