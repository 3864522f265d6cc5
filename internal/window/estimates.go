package window

import "time"

// leastRoundTrip is the minimum of the last one or two periods.
type leastRoundTrip struct {
	current, previous time.Duration
	since             time.Duration
	known             bool
	// longer counts the samples in a row that were much longer, since longerAt.
	longer                int
	longerAt, longerLeast time.Duration
}

const (
	leastPeriod = drainEvery
	// So many longer samples over so long, on a quiet link, end the periods early.
	longerSamples = 5
	longerFor     = 1500 * time.Millisecond
)

func (l *leastRoundTrip) add(now, sample time.Duration, quiet bool) {
	switch least := l.value(); {
	case !l.known || !quiet || sample < least+max(least/3, 10*time.Millisecond):
		l.longer = 0
	case l.longer == 0:
		l.longer, l.longerAt, l.longerLeast = 1, now, sample
	default:
		l.longer, l.longerLeast = l.longer+1, min(l.longerLeast, sample)
		if l.longer >= longerSamples && now-l.longerAt >= longerFor {
			sample, l.known = l.longerLeast, false
		}
	}
	switch {
	case !l.known:
		*l = leastRoundTrip{current: sample, previous: sample, since: now, known: true}
	case now-l.since > leastPeriod:
		l.previous, l.current, l.since = l.current, sample, now
	default:
		l.current = min(l.current, sample)
	}
}

func (l *leastRoundTrip) value() time.Duration { return min(l.current, l.previous) }

// queueDelay splits one-way delays, which include the offset between two
// clocks, into a base and the wait above it.
type queueDelay struct {
	base, smoothed time.Duration
	// jitter is the mean change from one delay to the next, as in RFC 3550.
	jitter, last time.Duration
	known        bool
}

// add returns how long the frame was queued.
func (q *queueDelay) add(forward time.Duration) time.Duration {
	if !q.known {
		*q = queueDelay{base: forward, last: forward, known: true}
	}
	q.jitter += ((forward - q.last).Abs() - q.jitter) / 16
	q.last = forward
	queued := max(forward-q.base, 0)
	q.smoothed += (queued - q.smoothed) / 4
	return queued
}

// lower takes a round's mean, not one frame's delay, so that jitter is not
// mistaken for a queue.
func (q *queueDelay) lower(meanForward time.Duration) { q.base = min(q.base, meanForward+q.jitter/2) }

// gaps measures how long acknowledgements usually stay away while they are due: because a
// radio sends in slots, or either end waits for a processor. Alarms wait as long whatever we do,
// so the link then keeps as much more on its way. A rare gap counts for little.
type gaps struct {
	// usual is a mean over time, not over gaps.
	usual time.Duration
	// back is the part of it that arose on the way back, or at this end. Only that calls for a longer queue.
	// The rest may be TCP's wait for a lost packet, which a queue would lengthen in turn.
	back    time.Duration
	lastAck time.Duration
}

const (
	gapsOver   = time.Second
	longestGap = 200 * time.Millisecond
)

// add takes an acknowledgement that could first have come at due, and was so late on its way back.
// A gap of up to normal is none.
func (g *gaps) add(now, due, late, normal time.Duration) {
	gap := min(now-max(g.lastAck, due), 2*normal+4*g.usual, longestGap) // one stall must not move it far
	weight := min(now-g.lastAck, longestGap).Seconds() / gapsOver.Seconds()
	g.usual += time.Duration(float64(max(gap-normal, 0)-g.usual) * weight)
	g.back += time.Duration(float64(max(min(gap, 2*late)-normal, 0)-g.back) * weight) // on average it met the gap halfway
	g.lastAck = now
}

// round gathers the samples of one round trip.
type round struct {
	began time.Duration
	// after is the last frame of the round before.
	after mark
	// Delays are summed relative to the first: with the clocks' offset in
	// them, their own sum could overflow.
	forward, above time.Duration
	// least is the least delay in this round, and leastBefore in the one before.
	least, leastBefore time.Duration
	samples            int
	limited            bool
}

// shortestRound keeps the rounds of a local link from being mere noise.
const shortestRound = 10 * time.Millisecond

func (r *round) begin(now time.Duration, after mark) {
	*r = round{began: now, after: after, least: r.least, leastBefore: r.least}
}

func (r *round) add(forward time.Duration, limited bool) {
	if r.samples == 0 {
		r.forward, r.least = forward, forward
	}
	r.least = min(r.least, forward)
	r.above += forward - r.forward
	r.samples++
	r.limited = r.limited || limited
}

// standing is the least delay of the last one or two rounds.
func (r *round) standing() time.Duration { return min(r.least, r.leastBefore) }

func (r *round) over(now, sent time.Duration) bool {
	return sent >= r.began && now-r.began >= shortestRound
}

func (r *round) meanForward() time.Duration { return r.forward + r.above/time.Duration(r.samples) }

// capacity is the rate that the link carries when it is full.
type capacity struct {
	rate  float64
	known bool
}

func (c *capacity) add(last, first mark, full bool) {
	// Frames that bunched up on the way do not count as a faster link.
	last.received = max(last.received, first.received+last.sent-first.sent)
	switch rate := last.rateSince(first); {
	case full && c.known && rate > c.rate/2:
		c.rate += (rate - c.rate) / 4
	case full:
		c.rate, c.known = rate, true
	case c.known && rate < 2*c.rate: // it may be a shaper's burst
		c.rate += max(rate-c.rate, 0) / 3
	default:
		c.rate = max(c.rate, rate)
	}
}
