package broker

import (
	"errors"
	"fmt"

	"github.com/weir-mesh/weir/internal/access"
	"github.com/weir-mesh/weir/internal/attrs"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/mesh"
	"github.com/weir-mesh/weir/qos"
)

// A user's inbox is stamped by its node, which takes no answer without the
// stamp. A responder sees a return address as a ticket, which only its user can
// redeem, and which fixes the answer's highest priority. A node with no users
// and no max-priority has no use for either.

var (
	errNotAsked = fmt.Errorf("%w: no request gave this client that return address; answer to the reply subject just as it came", access.ErrForbidden)
	errReplyTos = errors.New("it has several replyto attributes; give one")
)

// wayBack leads an answer to its requester.
type wayBack struct {
	mesh.Return
	mostPriority int
}

// wayBackOf is nil unless a client's message is an answer. One that nobody asked for is an error.
func (c *core) wayBackOf(r *room, name string) (*wayBack, error) {
	if !isInbox(name) {
		return nil, nil
	}
	if _, isReturn := mesh.ParseReturn(name); !isReturn {
		return r.replyTo.find(name), nil
	}
	address, most, err := c.redeem(r, name)
	back, _ := mesh.ParseReturn(address)
	return &wayBack{back, most}, err
}

func (c *core) redeem(r *room, ticket string) (address string, mostPriority int, err error) {
	if c.stamper == nil {
		return ticket, qos.MaxPriority, nil
	}
	address, mostPriority, ok := c.stamper.Redeem(r.alias, ticket)
	if !ok {
		return "", qos.MaxPriority, errNotAsked
	}
	return address, mostPriority, nil
}

// meshReply is the name in the mesh of a reply subject or a replyto that a client gave.
func (c *core) meshReply(r *room, role, reply string) (string, error) {
	if reply == "" {
		return "", nil
	}
	if err := r.checkNamed(role, reply); err != nil {
		return "", err
	}
	if _, passedOn := mesh.ParseReturn(reply); passedOn {
		address, _, err := c.redeem(r, reply)
		return address, err
	}
	if r.user == nil || !isInbox(reply) {
		return reply, nil
	}
	reply = c.stamper.Stamp(r.alias, reply)
	return reply, r.checkNamed(role, reply) // it has grown
}

// checkReplyTo holds for any event, since a responder may follow the attribute.
func (r *room) checkReplyTo(found attrs.Attrs) error {
	switch {
	case r.user == nil || len(found.ReplyTo) == 0 && !found.ReplyToDiffers:
		return nil
	case found.ReplyToDiffers:
		return errReplyTos
	}
	return r.checkNamed("replyto", string(found.ReplyTo))
}

// shownReply is the reply subject that an event has in a room.
func (c *core) shownReply(r *room, e *event.Event) string {
	if e.Reply == "" || c.stamper == nil {
		return mesh.ReturnAddress(e)
	}
	if !isInbox(e.Reply) && staysLocal(e.Reply) && r.user != nil {
		return "" // another node's client would have this user call the API
	}
	if len(e.Via) == 0 && r.user != nil {
		fromHere := *e
		fromHere.Via = []string{c.name}
		e = &fromHere
	}
	address := mesh.ReturnAddress(e)
	if _, isReturn := mesh.ParseReturn(address); !isReturn {
		return address
	}
	return c.stamper.Ticket(r.alias, address, c.mostForAnswer(e))
}

// mostForAnswer is the cap of the request's subject. An answer to an answer rises no higher than that.
func (c *core) mostForAnswer(request *event.Event) int {
	switch {
	case !c.intake.caps:
		return qos.MaxPriority
	case isInbox(request.Subject):
		return request.Priority
	}
	return c.intake.lookUp([]byte(request.Subject)).topic.mostPriority
}

// noteReplyTo prepares for an answer to an event's replyto attribute.
func (c *core) noteReplyTo(r *room, e *event.Event) {
	if !isInbox(e.Reply) || len(e.Via) == 0 && r.user == nil {
		return
	}
	alias, inbox := access.ReadStamp(e.Reply)
	if len(e.Via) == 0 && alias == r.alias {
		return // NATS takes the answer there
	}
	if e.Kept || string(attrs.Of(e).ReplyTo) == inbox {
		r.replyTo.note(inbox, wayBack{mesh.Return{Node: e.Origin(c.name), Inbox: e.Reply, Priority: e.Priority, Group: e.Group}, c.mostForAnswer(e)})
	}
}
