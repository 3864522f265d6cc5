package feed

import "time"

const (
	// catchUp is how far behind its rate a feed may fall and still make it up.
	// It covers the scheduler's jitter, but turns no long pause into a burst.
	catchUp = 100 * time.Millisecond
	// rowAhead is how early the cells of a row may go so as to stay together, and share a frame on every link.
	rowAhead = 20 * time.Millisecond
	// longestWait keeps an absurd rate or speed from overflowing a Duration.
	longestWait = 100 * 365 * 24 * time.Hour
)

// pacer says when each event is due. A rate or speed of zero sets no pace.
type pacer struct {
	rate, speed float64

	next              time.Time // by the rate
	started, firstRow time.Time // by the speed
	line              int       // of the last item
}

// wait is how long to wait before sending an item.
func (p *pacer) wait(now time.Time, item Item) time.Duration {
	wait, sameRow := p.due(now, item.Time).Sub(now), item.Line > 0 && item.Line == p.line
	if p.line = item.Line; sameRow && wait < rowAhead {
		return 0
	}
	return wait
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
