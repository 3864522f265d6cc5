// Package courier carries one lane of a store's queue to another node: a flow.
// The [Sender] keeps what is on the way until a receipt names it, and the
// [Receiver] drops what comes twice. Neither does I/O or reads a clock.
//
// An event may wait a long time for a full link, so silence alone never makes the
// sender repeat one. It sends a marker behind its oldest event instead. If the
// receipt for that marker lacks the event, the event was lost.
package courier

import (
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/runs"
)

const (
	// A window holds twice what arrives in a round trip and queueFor. That fills
	// a path, and leaves so little in its queues that new events do not wait long.
	queueFor       = 75 * time.Millisecond
	minWindowBytes = 8 << 10
	// MaxWindowBytes bounds what is on the way, but for one event.
	MaxWindowBytes = 4 << 20
	// minCharge bounds the number of events in a window.
	minCharge = 128

	// The first marker follows after so much more than two round trips, and then at doubling intervals.
	firstMarker = 500 * time.Millisecond
	lastMarker  = 10 * time.Second
	// One event is offered to a receiver that has no room at intervals that double from firstRetry to lastRetry.
	firstRetry, lastRetry = 20 * time.Millisecond, 2 * time.Second
)

// Sent is an event on its way.
type Sent struct {
	// Event is as it was sent, so that a marker can take the same queues.
	*event.Event
	Number uint64
	at     time.Duration
	marker uint64
}

func charge(e *event.Event) int { return max(e.Size(), minCharge) }

// Sender is ready as its zero value.
type Sender struct {
	// out is in the order of sending. Backlog has a window of its own, so that it never holds up live events.
	out                     []Sent
	liveBytes, backlogBytes int
	window                  int
	roundTrip               time.Duration
	measuredFrom            time.Duration
	measuredBytes           int
	limited                 bool

	// marker is the serial of the latest. Those from firstBehind on went behind the event numbered followed.
	marker, firstBehind, followed uint64
	markedAt, patience            time.Duration

	refusal             string
	retryAt, retryAfter time.Duration
}

// Refusal is why the receiver takes nothing, if it does not.
func (s *Sender) Refusal() string { return s.refusal }

// Open reports whether another event may go.
func (s *Sender) Open(now time.Duration, backlog bool) bool {
	if s.refusal != "" {
		return len(s.out) == 0 && now >= s.retryAt
	}
	open := *s.bytes(backlog) < max(s.window, minWindowBytes)
	s.limited = s.limited || !open
	return open
}

func (s *Sender) bytes(backlog bool) *int {
	if backlog {
		return &s.backlogBytes
	}
	return &s.liveBytes
}

// Send notes an event that goes.
func (s *Sender) Send(now time.Duration, e *event.Event, number uint64) {
	if len(s.out) == 0 {
		s.markedAt = now
		if s.measuredBytes == 0 {
			s.measuredFrom = now
		}
	}
	s.out = append(s.out, Sent{e, number, now, s.marker})
	*s.bytes(e.Backlog) += charge(e)
}

// Receipt is what a receiver says.
type Receipt struct {
	Numbers runs.Set
	// Marker is the serial of the one that it answers, or 0.
	Marker  uint64
	Refusal string
	// Held is how long the receiver took, mostly for its disk.
	Held time.Duration
}

// Receive returns the numbers that have arrived, and those that must be sent
// again. The path's delay, there and back, sizes the window.
func (s *Sender) Receive(now, pathRoundTrip time.Duration, r Receipt) (arrived, lost runs.Set) {
	// A marker proves nothing unless the event that it followed is missing.
	proven := r.Refusal != "" || len(s.out) > 0 && s.out[0].Number == s.followed &&
		r.Marker >= s.firstBehind && r.Marker > s.out[0].marker && !r.Numbers.Has(s.followed)
	var bytes int
	s.out = slices.DeleteFunc(s.out, func(sent Sent) bool {
		switch {
		case r.Numbers.Has(sent.Number):
			arrived.Add(sent.Number, sent.Number)
			if bytes == 0 {
				s.roundTrip += (now - sent.at - s.roundTrip) / 4
			}
			bytes += charge(sent.Event)
		case proven && (sent.marker < r.Marker || r.Refusal != ""):
			lost.Add(sent.Number, sent.Number)
		default:
			return false
		}
		*s.bytes(sent.Backlog) -= charge(sent.Event)
		return true
	})
	if r.Refusal != "" {
		if s.refusal == "" {
			s.retryAfter = 0
		}
		s.retryAfter = min(max(2*s.retryAfter, firstRetry), lastRetry)
		s.refusal, s.retryAt, s.window = r.Refusal, now+s.retryAfter, 0
	} else if bytes > 0 {
		s.refusal = ""
	}
	if bytes > 0 || proven {
		s.patience = 0
		s.measure(now, pathRoundTrip+min(r.Held, lastMarker)+queueFor, bytes)
	}
	if proven {
		s.markedAt = now
	}
	return arrived, lost
}

// measure follows the rate of arrival. Within a span the window only grows, by what arrives.
func (s *Sender) measure(now, span time.Duration, bytes int) {
	s.measuredBytes += bytes
	s.window = min(max(s.window, 2*s.measuredBytes), MaxWindowBytes)
	if elapsed := now - s.measuredFrom; elapsed >= span {
		// A window that was not used says nothing of the path.
		if s.limited {
			s.window = min(int(2*float64(s.measuredBytes)*float64(span)/float64(elapsed)), MaxWindowBytes)
		}
		s.measuredFrom, s.measuredBytes, s.limited = now, 0, false
	}
}

// Due is when to send a marker, or to try a receiver that had no room.
func (s *Sender) Due(now time.Duration) time.Duration {
	switch {
	case len(s.out) > 0:
		return max(s.markedAt, s.out[0].at) + max(s.patience, firstMarker+2*min(s.roundTrip, lastMarker))
	case s.refusal != "" && now < s.retryAt:
		return s.retryAt
	}
	return event.Never
}

// Mark returns the event that a marker must now follow, and the marker's serial. It is not ok if none is due.
func (s *Sender) Mark(now time.Duration) (oldest Sent, serial uint64, ok bool) {
	if len(s.out) == 0 || now < s.Due(now) {
		return Sent{}, 0, false
	}
	if s.marker++; s.followed != s.out[0].Number {
		s.firstBehind, s.followed = s.marker, s.out[0].Number
	}
	s.markedAt, s.patience = now, min(max(2*s.patience, 2*firstMarker), lastMarker)
	return s.out[0], s.marker, true
}

// Resume follows an outage: what was learned of the path and the receiver no longer holds.
func (s *Sender) Resume() { s.patience, s.roundTrip, s.refusal = 0, 0, "" }

// Recall returns all that is on the way, and forgets it.
func (s *Sender) Recall() (numbers runs.Set) {
	for _, sent := range s.out {
		numbers.Add(sent.Number, sent.Number)
	}
	s.out, s.liveBytes, s.backlogBytes = nil, 0, 0
	return numbers
}
