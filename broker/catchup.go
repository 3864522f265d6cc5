package broker

import (
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// Taps keep no order among themselves, yet a NATS client counts on every event
// that is published after its subscription was flushed. So before an event passes
// between users, the node asks the server for what their taps have yet to tell.
// That costs time for each user and subscription, so beyond these bounds a
// subscription takes effect a moment later, as it does on other nodes.
const (
	maxCatchUpUsers = 64
	maxCatchUpSubs  = 1024
)

// lag is how far a room's tap may be behind the server.
type lag struct {
	// told is the number of subscriptions ever made in the account, of which the tap has told.
	told uint64
	// checkedAt is the turn of the last look, which covers every message of that turn.
	checkedAt time.Duration
	pinging   bool
}

func (c *core) catchUp(from *room, name string) {
	if from.user == nil || len(c.rooms) > maxCatchUpUsers {
		return
	}
	var few [8]*room
	for _, r := range c.readers.Match(name, few[:0]) {
		if r != from && r.lag.checkedAt != c.now {
			r.lag.checkedAt = c.now
			c.catchUpWith(r)
		}
	}
}

func (c *core) catchUpWith(r *room) {
	account := server.DEFAULT_GLOBAL_ACCOUNT
	if r.nats != nil {
		account = r.nats.Name
	}
	counts, err := c.server.Subsz(&server.SubszOptions{Account: account})
	if err != nil || counts.NumInserts == r.lag.told || counts.NumSubs > maxCatchUpSubs {
		return
	}
	list, err := c.server.Subsz(&server.SubszOptions{Account: account, Subscriptions: true, Limit: maxCatchUpSubs})
	if err != nil {
		return // only a subject to test can be at fault
	}
	for _, s := range list.Subs {
		key := interestKey{s.Subject, s.Queue}
		if _, known := r.local.plain[key]; !known && !staysLocal(s.Subject) {
			c.addInterest(r, key, min(len(s.Queue), 1))
		}
	}
	if !r.lag.pinging {
		r.lag.pinging = true
		c.pingTap(r, func(err error) {
			if r.lag.pinging = false; err == nil {
				r.lag.told = counts.NumInserts
			}
		})
	}
}
