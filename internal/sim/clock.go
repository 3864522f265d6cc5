package sim

import (
	"time"

	"github.com/weir-mesh/weir/internal/event"
)

// alarm is something that happens at a time. It is in the queue once at most, which bounds the queue.
type alarm struct {
	ring func()
	// place is in the queue, from 1.
	place int
}

// entry holds its own key, so that sifting follows no pointers.
type entry struct {
	at time.Duration
	// order breaks ties: the alarm that was set first rings first.
	order uint64
	*alarm
}

func (e entry) before(other entry) bool {
	return e.at < other.at || e.at == other.at && e.order < other.order
}

// clock is the virtual time, and a binary heap of what is to come.
type clock struct {
	now   time.Duration
	queue []entry
	sets  uint64
}

// set moves an alarm to a time, or for one in the past to now.
func (c *clock) set(a *alarm, at time.Duration) {
	if at == event.Never {
		c.stop(a)
		return
	}
	if a.place == 0 {
		c.queue = append(c.queue, entry{})
		a.place = len(c.queue)
	} else if c.queue[a.place-1].at == at {
		return
	}
	c.sets++
	c.sift(a.place-1, entry{max(at, c.now), c.sets, a})
}

func (c *clock) stop(a *alarm) {
	if a.place == 0 {
		return
	}
	i, end := a.place-1, len(c.queue)-1
	last := c.queue[end]
	if a.place, c.queue = 0, c.queue[:end]; i < end {
		c.sift(i, last)
	}
}

func (c *clock) after(d time.Duration, do func()) { c.set(&alarm{ring: do}, c.now+d) }

// ringNext rings the first alarm. If none is due by the deadline, it moves on to that and reports false.
func (c *clock) ringNext(deadline time.Duration) bool {
	if len(c.queue) == 0 || c.queue[0].at > deadline {
		c.now = max(c.now, deadline)
		return false
	}
	first := c.queue[0]
	c.stop(first.alarm)
	c.now = first.at
	first.ring()
	return true
}

// sift puts an entry where it belongs, starting from the gap at i.
func (c *clock) sift(i int, e entry) {
	for parent := (i - 1) / 2; i > 0 && e.before(c.queue[parent]); i, parent = parent, (parent-1)/2 {
		c.put(i, c.queue[parent])
	}
	for child := 2*i + 1; child < len(c.queue); i, child = child, 2*child+1 {
		if child+1 < len(c.queue) && c.queue[child+1].before(c.queue[child]) {
			child++
		}
		if !c.queue[child].before(e) {
			break
		}
		c.put(i, c.queue[child])
	}
	c.put(i, e)
}

func (c *clock) put(i int, e entry) { c.queue[i], e.place = e, i+1 }
