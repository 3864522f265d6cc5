package broker

import (
	"log/slog"

	"github.com/weir-mesh/weir/internal/access"
	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/subject"
)

// clients is what the core knows of the node's clients, across their rooms.
type clients struct {
	// rooms never changes, so the list needs no turn.
	rooms   []*room
	byAlias map[string]*room
	// readers files each user's room under what it may subscribe to, and seats under what it has.
	readers subject.Trie[*room]
	seats   subject.Trie[seat]
	matched []seat // scratch
	// private holds the subscriptions made through the API, by id.
	private map[uint64]privateSub
	// durablesAtMost is never less than the number of this node's durable subscriptions.
	durablesAtMost int
	// unwritten holds the taps that have something to write.
	unwritten []*tap
	// stamper is nil if the node has no users and no max-priority.
	stamper *access.Stamper

	limits   Limits
	overRate error
	// capped counts the events whose priority was lowered, and unshared those lost between two users.
	capped   uint64
	unshared drop.Counts
}

func newClients(config Config, accounts []account, caps bool, log *slog.Logger) clients {
	c := clients{
		byAlias: map[string]*room{}, private: map[uint64]privateSub{},
		limits: config.Limits, overRate: config.Limits.rateError(),
	}
	if len(config.Users) > 0 || caps {
		c.stamper = access.NewStamper(loadStampKey(config.Store, log))
	}
	if len(config.Users) == 0 {
		c.rooms = []*room{newRoom(accounts[0], nil, config.Limits)}
	}
	for i, user := range config.Users {
		r := newRoom(accounts[i], &user, config.Limits)
		r.alias = c.stamper.Alias(user.Name)
		c.rooms, c.byAlias[r.alias] = append(c.rooms, r), r
		for _, pattern := range user.Subscribe.Allow {
			c.readers.Add(pattern, r)
		}
	}
	return c
}
