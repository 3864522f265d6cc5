package access

import "time"

// Rate bounds events and bytes a second, after a burst of one second's worth.
// A zero bound is none.
type Rate struct {
	EventsPerSecond, BytesPerSecond int64
	// What has been admitted is paid off at these times.
	eventsUntil, bytesUntil time.Duration
}

// Admit counts an event if it is within both bounds. One that is larger than
// the burst is admitted too, and delays those after it.
func (r *Rate) Admit(now time.Duration, bytes int) bool {
	if max(r.eventsUntil, r.bytesUntil) >= now+time.Second {
		return false
	}
	r.Charge(now, bytes)
	return true
}

// Charge counts an event whatever the bounds say.
func (r *Rate) Charge(now time.Duration, bytes int) {
	if r.EventsPerSecond > 0 {
		r.eventsUntil = max(r.eventsUntil, now) + share(1, r.EventsPerSecond)
	}
	if r.BytesPerSecond > 0 {
		r.bytesUntil = max(r.bytesUntil, now) + share(int64(bytes), r.BytesPerSecond)
	}
}

// share is n/perSecond of a second, rounded up.
func share(n, perSecond int64) time.Duration {
	return time.Duration((n*int64(time.Second)-1)/perSecond + 1)
}
