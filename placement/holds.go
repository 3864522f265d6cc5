package placement

import (
	"maps"
	"time"
)

const (
	maxHolds = 1024
	maxHold  = 10 * time.Minute
)

// holds lists what has failed, and is not to be tried for a while. What fails
// again soon after is held twice as long.
type holds[K comparable] map[K]hold

type hold struct{ until, span time.Duration }

func (h holds[K]) add(now time.Duration, key K, span time.Duration) {
	last, again := h[key]
	if again && now < last.until || !again && len(h) >= maxHolds {
		return
	}
	if again && !last.forgotten(now) {
		span = min(2*last.span, maxHold)
	}
	h[key] = hold{now + span, span}
}

func (h hold) forgotten(now time.Duration) bool { return now > h.until+h.span+2*answerWithin }

func (h holds[K]) prune(now time.Duration) {
	maps.DeleteFunc(h, func(_ K, held hold) bool { return held.forgotten(now) })
}
