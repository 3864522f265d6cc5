package broker

import (
	"fmt"
	"strings"

	"github.com/weir-mesh/weir/internal/access"
	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/mesh"
	"github.com/weir-mesh/weir/internal/subject"
)

// room is one user's share of the node: a NATS account with a tap of its own.
// So the node knows who sent each message, inboxes are private, and nothing
// passes between users but through the node. A node with no users has one room.
type room struct {
	account
	// alias is empty, and user nil, if the node has no users.
	alias string
	user  *User
	// closed is set once a reload has removed or changed its user.
	closed bool

	tap      tap
	lag      lag
	local    localInterest
	replyTo  returns
	refusals refusals
	// ordinary and urgent are apart, so that a flood of readings leaves room for an alarm.
	ordinary, urgent access.Rate
}

func newRoom(a account, user *User, limits Limits) *room {
	rate := access.Rate{EventsPerSecond: limits.EventsPerSecond, BytesPerSecond: limits.BytesPerSecond}
	return &room{account: a, user: user, local: newLocalInterest(), ordinary: rate, urgent: rate}
}

// asker is where the answer to a request or an event goes. Its reply may be empty or unusable.
type asker struct {
	*room
	reply string
}

func (a asker) canBeTold() bool { return subject.CheckLiteral(a.reply) == nil && a.mayName(a.reply) }

func isInbox(name string) bool { return strings.HasPrefix(name, mesh.InboxPrefix) }

// mayPublish takes a subject without wildcards.
func (r *room) mayPublish(name string) bool {
	return !strings.HasPrefix(name, api.EventPrefix) &&
		(r.user == nil || !staysLocal(name) && access.Subjects(r.user.Publish).Has(name))
}

func (r *room) checkPublish(name string) error {
	switch {
	case r.mayPublish(name):
		return nil
	case strings.HasPrefix(name, api.EventPrefix):
		return fmt.Errorf("%w: only nodes publish under %s>; choose another subject", access.ErrForbidden, api.EventPrefix)
	}
	return access.CannotPublish(r.user.Name, name)
}

// mayName reports whether a client may have others publish on a subject.
func (r *room) mayName(reply string) bool {
	return r.user == nil || isInbox(reply) || r.mayPublish(reply)
}

func (r *room) checkNamed(role, reply string) error {
	if err := subject.CheckLiteral(reply); err != nil {
		return fmt.Errorf("its %s is unusable: %w", role, err)
	}
	if r.mayName(reply) {
		return nil
	}
	return fmt.Errorf("%w: its %s is %.200q, on which the user %q may not publish; name an inbox under %s>",
		access.ErrForbidden, role, reply, r.user.Name, mesh.InboxPrefix)
}

// mayRead takes a subject without wildcards.
func (r *room) mayRead(name string) bool {
	return r.user == nil || !staysLocal(name) && access.Subjects(r.user.Subscribe).Has(name)
}

func (r *room) maySubscribe(pattern string) bool {
	return r.user == nil || access.Subjects(r.user.Subscribe).Admits(pattern)
}

func (r *room) mayReadAll(pattern string) bool {
	return r.user == nil || access.Subjects(r.user.Subscribe).HasAll(pattern)
}

func (r *room) cannotSubscribe(pattern string) error {
	return fmt.Errorf("%w: the user %q may not subscribe to %.200q; ask for less, or add the subject to its subscribe list in the node's users",
		access.ErrForbidden, r.user.Name, pattern)
}
