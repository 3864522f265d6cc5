package broker

import (
	"log/slog"
	"slices"

	"github.com/weir-mesh/weir/internal/access"
	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/subject"
)

// clients is what the core knows of the node's clients, across their rooms.
type clients struct {
	// rooms is replaced, and never changed.
	rooms   []*room
	byAlias map[string]*room
	// readers files each user's room under what it may subscribe to, and seats under what it has.
	readers subject.Trie[*room]
	seats   subject.Trie[seat]
	matched []seat // scratch
	// toldTopics holds the inboxes that the topics have been sent to.
	toldTopics map[seat]struct{}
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
		private: map[uint64]privateSub{}, toldTopics: map[seat]struct{}{},
		limits: config.Limits, overRate: config.Limits.rateError(),
	}
	if len(config.Users) > 0 || caps {
		c.stamper = access.NewStamper(loadStampKey(config.Store, log))
	}
	if len(config.Users) == 0 {
		c.rooms = []*room{newRoom(accounts[0], nil, config.Limits)}
		return c
	}
	rooms := make([]*room, len(config.Users))
	for i, user := range config.Users {
		rooms[i] = c.newUserRoom(accounts[i], user)
	}
	c.setRooms(rooms)
	return c
}

func (c *clients) newUserRoom(a account, user User) *room {
	r := newRoom(a, &user, c.limits)
	r.alias = c.stamper.Alias(user.Name)
	return r
}

// setRooms takes those of users.
func (c *clients) setRooms(rooms []*room) {
	c.rooms, c.byAlias, c.readers = rooms, map[string]*room{}, subject.Trie[*room]{}
	for _, r := range rooms {
		c.byAlias[r.alias] = r
		for _, pattern := range r.user.Subscribe.Allow {
			c.readers.Add(pattern, r)
		}
	}
}

// roomOf is nil if the node has no such user.
func (c *clients) roomOf(user string) *room {
	if i := slices.IndexFunc(c.rooms, func(r *room) bool { return r.login() == user }); i >= 0 {
		return c.rooms[i]
	}
	return nil
}
