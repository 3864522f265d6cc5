package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weir-mesh/weir/internal/access"
	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/attrs"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/gateway"
	"github.com/weir-mesh/weir/internal/leaf"
	"github.com/weir-mesh/weir/internal/mesh"
	"github.com/weir-mesh/weir/qos"
)

// The gateway's events do not pass the NATS server, which would give each to its
// plain subscribers before the node could refuse it, or another of its batch.

// eventsPerTurn keeps an alarm from waiting for a whole batch.
const eventsPerTurn = 64

var (
	errOverloaded = errors.New("the link is overloaded")
	errOwnReplyTo = errors.New("a request gets its replyto from the node; leave the attribute out, or publish the event")
)

// parcel is a publication on its way into the mesh.
type parcel struct {
	room     *room
	entries  []entry
	accepted gateway.Accepted
	failure  error
	// unstored counts the guaranteed events that await the disk, and one more until all have been handed over.
	unstored int
	stored   chan struct{}
}

type entry struct {
	*event.Event
	offer mesh.Offered
	found attrs.Attrs
}

func (e *entry) kept() bool { return e.offer.Delivery > qos.AtMostOnce }

// publishFor is take for a user's events that the gateway or an adapter has read. Its refusals are *api.Error.
func (c *core) publishFor(ctx context.Context, p gateway.Publication) (gateway.Accepted, error) {
	parcel := &parcel{accepted: gateway.Accepted{OK: true, Events: len(p.Events)}, unstored: 1, stored: make(chan struct{})}
	c.enter()
	if parcel.room = c.roomOf(p.User); parcel.room == nil || p.Term != nil && p.Term.Err() != nil {
		c.leave()
		return gateway.Accepted{}, &api.Error{Message: errUserChanged.Error(), Code: api.CodeForbidden}
	}
	if err := c.admitAll(parcel, p); err != nil {
		parcel.failure = err
		c.refuseAll(parcel.entries, err)
	} else {
		c.sendAll(parcel)
	}
	parcel.land()
	c.leave()
	select {
	case <-parcel.stored:
	case <-ctx.Done():
		return gateway.Accepted{}, ctx.Err()
	}
	if err := parcel.failure; err != nil {
		return gateway.Accepted{}, &api.Error{Message: err.Error(), Code: codeOf(err), Permanent: isPermanent(err)}
	}
	return parcel.accepted, nil
}

func (p *parcel) land() {
	if p.unstored--; p.unstored == 0 {
		close(p.stored)
	}
}

func (c *core) yieldAt(i int) {
	if i%eventsPerTurn == eventsPerTurn-1 {
		c.leave()
		c.enter()
	}
}

func (c *core) admitAll(parcel *parcel, p gateway.Publication) error {
	r, s := parcel.room, c.intake.lookUp([]byte(p.Subject))
	switch {
	case s.err != nil:
		return s.err
	case staysLocal(s.name):
		return fmt.Errorf("%w: the subject %.200q is NATS's or the node's own; publish on another", access.ErrForbidden, s.name)
	}
	// A subscription that NATS has confirmed must get these events, though no tap has told of it yet.
	c.catchUpWith(r)
	c.catchUp(r, s.name)
	forbidden, bytes := r.checkPublish(s.name), 0
	parcel.entries = make([]entry, 0, len(p.Events))
	for i, m := range p.Events {
		c.yieldAt(i)
		e, err := entry{offer: mesh.Offered{Offer: s.topic.offer, Wall: c.wall()}}, error(nil)
		e.Event, e.found, err = c.newEvent(s, s.topic.mostPriority, &e.offer, &leaf.Op{Header: m.Header, Body: m.Body})
		parcel.entries, bytes = append(parcel.entries, e), bytes+e.Size()
		if err = cmp.Or(forbidden, err); err == nil {
			e.Evictable = e.kept() && s.topic.DropOldest
			err = cmp.Or(c.admitOne(r, &e, p.Reply), c.checkOverload(&e, bytes))
		}
		if err != nil && len(p.Events) > 1 {
			return fmt.Errorf("event %d of the batch is refused, so none is published: %w", i+1, err)
		} else if err != nil {
			return err
		}
	}
	return cmp.Or(forbidden, c.checkRateOfAll(r, parcel.entries))
}

// admitOne is admit, but for the rate.
func (c *core) admitOne(r *room, e *entry, reply string) (err error) {
	switch {
	case reply != "" && len(e.found.ReplyTo) > 0:
		return errOwnReplyTo
	case reply == "" && e.kept():
		reply = string(e.found.ReplyTo)
	case e.kept() && !e.found.Signed:
		// A responder looks there for where a guaranteed request's answer goes.
		header := attrs.AppendOpenHeader(nil, e.Header, func([]byte) bool { return false })
		e.Header = append(attrs.AppendHeader(header, "ce-replyto", reply), "\r\n"...)
	}
	e.Reply, err = c.meshReply(r, "replyto", reply)
	err = cmp.Or(c.limits.checkSize(len(e.Header)+len(e.Body), e.found), r.checkReplyTo(e.found), err, c.checkAnswerIsConfined(e.Event))
	switch {
	case err != nil || !e.kept():
		return err
	case c.storage == nil:
		return mesh.ErrNoStore
	}
	return checkKeptSize(e.Event)
}

// checkOverload spares the events that are meant to push older ones out.
func (c *core) checkOverload(e *entry, bytes int) error {
	if e.kept() || e.Supersede || e.Validity > 0 {
		return nil
	}
	if peer := c.mesh.FullFor(e.Event, bytes); peer != "" {
		return fmt.Errorf("%w: the queue for node %s is full of events of priority %d and above; publish more slowly, or give a higher priority or a delivery guarantee",
			errOverloaded, peer, e.Priority)
	}
	return nil
}

// checkRateOfAll admits a batch as it would one large event.
func (c *core) checkRateOfAll(r *room, entries []entry) error {
	ordinary, urgent := r.ordinary, r.urgent
	for _, e := range entries {
		before, after := r.ordinary, &ordinary
		if e.Priority >= urgentPriority {
			before, after = r.urgent, &urgent
		}
		if !before.Admit(c.now, 0) {
			return c.overRate
		}
		after.Charge(c.now, len(e.Header)+len(e.Body))
	}
	r.ordinary, r.urgent = ordinary, urgent
	return nil
}

func (c *core) refuseAll(entries []entry, err error) {
	why, detail := reasonOf(err), err.Error()
	for i, e := range entries {
		c.yieldAt(i)
		c.mesh.Refuse(e.Event, why, detail)
	}
}

// sendAll takes the guaranteed events first. If the store refuses one, the publisher can
// then send all again: the node knows those that it has stored, and has sent no other.
func (c *core) sendAll(p *parcel) {
	slices.SortStableFunc(p.entries, func(a, b entry) int { return cmp.Compare(min(b.offer.Delivery, 1), min(a.offer.Delivery, 1)) })
	bytes := 0
	for i := range p.entries {
		if c.yieldAt(i); c.draining {
			p.failure = cmp.Or(p.failure, errDraining)
		}
		switch e := &p.entries[i]; {
		case p.failure != nil:
			c.refuseAll(p.entries[i:], p.failure)
			return
		case e.kept():
			c.keepFor(p, e)
		default:
			if !c.mesh.Publish(e.Event, &e.offer) && e.Reply != "" {
				p.failure = &api.Error{Code: api.CodeUnavailable, Message: fmt.Sprintf(
					"no responders: no subscriber that can be reached takes this request on %s; start one, such as `weir work`", e.Subject)}
			}
			c.serveHere(e.Event)
			bytes += e.Size()
		}
	}
	c.waitForLocalLinks(len(p.entries), bytes)
}

func (c *core) keepFor(p *parcel, e *entry) {
	p.unstored++
	c.mesh.Keep(e.Event, &e.offer, p.room.retryKey(e.Subject, &e.found), func(stored api.Stored, err error) {
		defer p.land()
		if err != nil {
			p.failure = cmp.Or(p.failure, p.partly(err))
			return
		}
		a := &p.accepted
		if a.Stored++; a.Stored == 1 || stored.Owed < a.Owed {
			a.Owed = stored.Owed
		}
		if stored.Duplicate {
			a.Duplicates++
		} else {
			c.serveHere(e.Event)
		}
	})
}

func (p *parcel) partly(err error) error {
	if len(p.entries) == 1 {
		return err
	}
	return fmt.Errorf("%w. Earlier events of the batch may be stored, and none is stored twice if all are sent again", err)
}
