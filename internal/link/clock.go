package link

import "time"

// driftDivisor bounds how fast two clocks part: by one in 5,000, which is
// twice the tolerance of a cheap crystal.
const driftDivisor = 5000

// peerClock relates the peer's monotonic clock to ours. As in NTP, a round
// trip gives the offset to within half its length, so the best recent sample
// counts, and a stall, however long, changes nothing.
type peerClock struct {
	offset time.Duration // the peer's time less ours
	doubt  time.Duration
	at     time.Duration
	known  bool
}

// add takes a frame's time of sending on our clock and of arrival on the peer's.
func (c *peerClock) add(now, sent, received, roundTrip time.Duration) {
	sample := peerClock{offset: received - sent - roundTrip/2, doubt: roundTrip / 2, at: now, known: true}
	doubt := c.doubt + (now-c.at)/driftDivisor
	// Samples that cannot both be true mean that one machine was suspended.
	jumped := (sample.offset - c.offset).Abs() > sample.doubt+doubt+time.Millisecond
	if !c.known || sample.doubt <= doubt || jumped {
		*c = sample
	}
}

// local is the time on our clock when the peer's showed t.
func (c *peerClock) local(t time.Duration) time.Duration { return t - c.offset }
