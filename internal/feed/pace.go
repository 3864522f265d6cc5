package feed

import "time"

const (
	// catchUp is how far behind its rate a feed may fall and still make it up.
	// It covers the scheduler's jitter, but turns no long pause into a burst.
	catchUp = 100 * time.Millisecond
	// longestWait keeps an absurd rate or speed from overflowing a Duration.
	longestWait = 100 * 365 * 24 * time.Hour
)

// pacer says when each event is due. A rate or speed of zero sets no pace.
type pacer struct {
	rate, speed float64

	next              time.Time // by the rate
	started, firstRow time.Time // by the speed
}

// due takes the time of the event, which the speed needs.
func (p *pacer) due(now, eventTime time.Time) time.Time {
	due := now
	if p.speed > 0 {
		if p.started.IsZero() {
			p.started, p.firstRow = now, eventTime
		}
		due = later(due, p.started.Add(seconds(eventTime.Sub(p.firstRow).Seconds()/p.speed)))
	}
	if p.rate > 0 {
		if p.next.IsZero() {
			p.next = due
		}
		slot := later(p.next, due.Add(-catchUp))
		p.next = slot.Add(seconds(1 / p.rate))
		due = later(due, slot)
	}
	return due
}

func seconds(s float64) time.Duration {
	return time.Duration(min(max(s, 0), longestWait.Seconds()) * float64(time.Second))
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
