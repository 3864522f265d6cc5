package mesh

import (
	"cmp"
	"time"
)

// Noise only adds to a delay, and a busy machine adds much for minutes on end.
// So a shorter delay is believed at once, and a longer one with care.

const (
	// delaysEvery limits how often a change of delay alone renews our record.
	// About as many nodes hear of it as are on our map, so with many it is longer.
	delaysEvery     = time.Second
	delaysPerMember = 50 * time.Millisecond
	// Each rise that does not last makes the next on an idle link wait longer, from firstDistrust to lastDistrust.
	firstDistrust, lastDistrust = 2 * time.Minute, 30 * time.Minute
	// maxNoise is about twice what a machine with seven times too much to do has been seen to add.
	maxNoise = 100 * time.Millisecond
	// overlayTrustsAfter is how long a rise must last to move nodes and virtual links.
	overlayTrustsAfter = 10 * time.Minute
	// A delay includes the sending of whichever frame measured it, so the overlay ignores a fall that so many bytes explain.
	smallFrameBytes = 64
)

// rise follows a delay that is longer than the one that is believed.
type rise struct {
	// since is when it began, and least is 0 if there is none.
	since, least time.Duration
}

// lasted returns the least delay since the rise began, and ends it, once that is long enough ago.
func (r *rise) lasted(now, delay, span time.Duration) (least time.Duration, ok bool) {
	if r.least == 0 {
		r.since = now
	}
	if r.least = min(cmp.Or(r.least, delay), delay); now-r.since < span {
		return 0, false
	}
	least, r.least = r.least, 0
	return least, true
}

// delays is how a link's delay has changed.
type delays struct {
	forRecord, forOverlay rise
	// roseAt is when the record's delay last rose, or 0 if it has fallen since.
	roseAt, distrust time.Duration
	// idleEvents is how many events had crossed when no rise was last seen.
	idleEvents uint64
}

// watchDelays renews our record when a delay has changed enough.
func (n *Node) watchDelays() {
	if n.now-n.recordAt < max(delaysEvery, time.Duration(len(n.charted))*delaysPerMember) {
		return
	}
	changed := false
	for _, p := range n.neighbours {
		if p.state == up {
			changed = p.reviewDelay(n.now, p.conn.link.Window().LeastRoundTrip()/2) || changed
		}
	}
	if changed {
		n.publishRecord()
	}
}

// reviewDelay reports whether it has changed the link's delay.
func (p *peer) reviewDelay(now, measured time.Duration) bool {
	d, events := &p.delays, p.counts.SentEvents+p.counts.ReceivedEvents
	if measured-p.delay > max(p.delay/4, 2*time.Millisecond) {
		if now < p.conn.jammedUntil || measured-p.delay < p.conn.ownNoise(now) { // it would measure its own news, and add to it
			return false
		}
		span := d.distrust
		if events != d.idleEvents || measured-p.delay > maxNoise { // events' paths depend on it
			span = 0
		}
		least, ok := d.forRecord.lasted(now, measured, span)
		if ok {
			p.delay, d.roseAt = least, now
		}
		return ok
	}
	d.forRecord, d.idleEvents = rise{}, events
	if p.delay-measured <= max(p.delay/20, 150*time.Microsecond) {
		return false
	}
	if d.roseAt > 0 && now-d.roseAt < lastDistrust {
		d.distrust = min(max(4*d.distrust, firstDistrust), lastDistrust)
	} else if d.roseAt > 0 {
		d.distrust = 0
	}
	p.delay, d.roseAt = measured, 0
	return true
}

// ownNoise is what QMEvents may have added to the delay that is measured: a piece's wait, and its own sending.
func (c *Conn) ownNoise(now time.Duration) time.Duration {
	if last := c.link.QMEventAt(); now > last+rememberJam && c.link.Confirmed() > last {
		return 0
	}
	return c.sendTime(2 * c.link.Window().PieceBytes())
}

// sendTime is 0 until the link has been full.
func (c *Conn) sendTime(bytes int) time.Duration {
	rate, known := c.link.Window().BytesPerSecond()
	if !known {
		return 0
	}
	return time.Duration(float64(bytes) / max(rate, 1) * float64(time.Second))
}

// overlayDelay is what the overlay is to be told of a working link.
func (p *peer) overlayDelay(now time.Duration) time.Duration {
	if p.shared.Peer == "" || p.delay <= p.shared.Delay {
		p.delays.forOverlay = rise{}
		if p.shared.Peer != "" && p.shared.Delay-p.delay < p.conn.sendTime(smallFrameBytes) {
			return p.shared.Delay
		}
		return p.delay
	}
	least, _ := p.delays.forOverlay.lasted(now, p.delay, overlayTrustsAfter)
	return cmp.Or(least, p.shared.Delay)
}
