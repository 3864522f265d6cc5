package broker

import (
	"errors"
	"slices"
)

// A user that changes in any way gets a new room, and its old one is closed. So no subscription,
// inbox or cached permission outlives the rights that it was made under, and no other room is touched.
// The server's own reload is no use here: it drops every client that gave a user name.

// turnover is a change of users that is ready to be made.
type turnover struct {
	// rooms are all that there will be. The taps of those in opened run already.
	rooms, opened, ended []*room
}

var errUserChanged = errors.New("its user has been removed or changed; log in again")

// prepareUsers does all that can fail, and changes nothing that a client could see.
func (c *core) prepareUsers(users []User) (t turnover, err error) {
	c.enter()
	old := c.rooms
	c.leave()
	if len(users) == 0 {
		return turnover{rooms: old}, nil
	}
	for _, u := range users {
		if i := slices.IndexFunc(old, func(r *room) bool { return r.user.equal(u) }); i >= 0 {
			t.rooms = append(t.rooms, old[i])
			continue
		}
		var a account
		if a, err = c.server.door.openAccount(); err != nil {
			break
		}
		r := c.newUserRoom(a, u)
		t.rooms, t.opened = append(t.rooms, r), append(t.opened, r)
	}
	if err == nil {
		err = c.startTapsOf(t.opened)
	}
	if err != nil {
		c.enter()
		c.closeRooms(t.opened)
		c.leave()
		c.closeAccounts(t.opened)
		return turnover{}, err
	}
	t.ended = slices.DeleteFunc(slices.Clone(old), func(r *room) bool { return slices.Contains(t.rooms, r) })
	return t, nil
}

// replaceUsers calls also in the turn in which the rooms change.
func (c *core) replaceUsers(t turnover, also func()) {
	door := c.server.door
	if door == nil {
		c.enter()
		defer c.leave()
		also()
		return
	}
	var (
		users    []User
		accounts []account
		ended    []string
	)
	for _, r := range t.rooms {
		users, accounts = append(users, *r.user), append(accounts, r.account)
	}
	for _, r := range t.ended {
		ended = append(ended, r.user.Name)
	}
	door.roster.Replace(loginsOf(users), ended, func() {
		door.admit(users, accounts)
		for _, r := range t.ended {
			door.disconnectClients(r.account)
		}
		_ = c.syncTapsOf(t.ended) // takes what they had published; with no tap there is nothing to take
		c.enter()
		c.setRooms(t.rooms)
		c.closeRooms(t.ended)
		if c.devices != nil {
			c.devices.LogOut(ended, errUserChanged)
		}
		also()
		c.leave()
		c.closeAccounts(t.ended)
	})
}

// closeRooms needs a turn. Durable subscriptions belong to no user, and only lose their clients.
func (c *core) closeRooms(rooms []*room) {
	for _, r := range rooms {
		r.closed = true
		for inbox := range r.local.private {
			c.endPrivate(r, inbox)
		}
	}
}

// staysClosed follows the loss of a tap. A closed room gets no other, and ends what came through it last.
func (c *core) staysClosed(r *room) bool {
	c.enter()
	defer c.leave()
	if r.closed {
		c.endOrphans(r)
	}
	return r.closed
}

// closeAccounts ends the rooms' taps, and with them their plain subscriptions.
func (c *core) closeAccounts(rooms []*room) {
	for _, r := range rooms {
		c.server.door.closeAccount(r.account)
	}
}
