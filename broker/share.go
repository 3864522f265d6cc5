package broker

import (
	"bytes"
	"slices"

	"github.com/weir-mesh/weir/internal/attrs"
	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/leaf"
)

// seat is a plain subscription of one room.
type seat struct {
	*room
	interestKey
}

// deliverToUsers serves the plain subscribers of an event that has come through the mesh.
func (c *core) deliverToUsers(e *event.Event, queues []string) drop.Reason {
	if !isInbox(e.Subject) {
		return c.fanOut(e, slices.DeleteFunc(c.seatsFor(e.Subject), func(s seat) bool {
			return s.queue != "" && !slices.Contains(queues, s.queue)
		}))
	}
	alias, inbox, ok := c.stamper.Unstamp(e.Subject)
	r := c.byAlias[alias]
	if !ok || r == nil {
		return drop.Forbidden
	}
	c.noteReplyTo(r, e)
	return c.write(r, leaf.Message{Subject: inbox, Reply: c.shownReply(r, e), Header: e.Header, Body: e.Body})
}

// share gives a user's event to the plain subscribers of the other users. NATS
// has served its own, and with them each queue group that has a member among those.
func (c *core) share(from *room, e *event.Event) {
	if from.user == nil || len(c.rooms) == 1 || c.now > e.Expires() {
		return
	}
	seats := c.seatsFor(e.Subject)
	var served []string
	for _, s := range seats {
		if s.room == from && s.queue != "" {
			served = append(served, s.queue)
		}
	}
	seats = slices.DeleteFunc(seats, func(s seat) bool { return s.room == from || slices.Contains(served, s.queue) })
	if why := c.fanOut(e, seats); len(seats) > 0 && why != drop.None {
		c.unshared[why]++
	}
}

func (c *core) seatsFor(name string) []seat {
	return slices.DeleteFunc(c.seats.Match(name, nil), func(s seat) bool { return !s.mayRead(name) })
}

// fanOut writes one copy to each room, and picks one member of each queue group.
// It reports a failure only if nobody got the event.
func (c *core) fanOut(e *event.Event, seats []seat) drop.Reason {
	type group struct {
		members int
		picked  *room
	}
	copies, groups := map[*room][]string{}, map[string]group{}
	for _, s := range seats {
		if s.queue == "" {
			copies[s.room] = nil
			continue
		}
		g, here := groups[s.queue], max(s.local.plain[s.interestKey].members, 1)
		if g.members += here; c.intake.rand.IntN(g.members) < here {
			g.picked = s.room
		}
		groups[s.queue] = g
	}
	for name, g := range groups {
		copies[g.picked] = append(copies[g.picked], name)
	}
	outcome := drop.Unsubscribed
	for r, queues := range copies {
		c.noteReplyTo(r, e)
		why := c.write(r, leaf.Message{Subject: e.Subject, Reply: c.shownReply(r, e), Queues: queues, Header: e.Header, Body: e.Body})
		if outcome != drop.None {
			outcome = why
		}
	}
	return outcome
}

// withoutServerTrace leaves out the headers on which the server would publish a
// report in the receiver's account, as if that user had, and on a subject of the sender's choice.
func withoutServerTrace(header []byte) []byte {
	isTrace := func(name []byte) bool {
		const prefix = "Nats-Trace-"
		return len(name) >= len(prefix) && bytes.EqualFold(name[:len(prefix)], []byte(prefix))
	}
	for name := range attrs.Headers(header) {
		if isTrace(name) {
			return append(attrs.AppendOpenHeader(nil, header, isTrace), "\r\n"...)
		}
	}
	return header
}
