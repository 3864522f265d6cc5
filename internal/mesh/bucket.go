package mesh

import (
	"time"
)

// bucket limits a rate. Each use costs a time, and it is full again when all that has passed.
type bucket struct{ fullAt time.Duration }

func (b *bucket) full(now time.Duration) bool { return b.fullAt <= now }

// spend reports false, and costs nothing, if more than burst is owed already.
func (b *bucket) spend(now, cost, burst time.Duration) bool {
	if b.fullAt-now > burst {
		return false
	}
	b.fullAt = max(b.fullAt, now) + cost
	return true
}
