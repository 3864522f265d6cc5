package broker

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/attrs"
	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/leaf"
	"github.com/weir-mesh/weir/internal/mesh"
)

// driver is the core as the mesh sees it. Its methods run within a turn.
type driver core

func (d *driver) Wake(conn *mesh.Conn) {
	if k := d.connections[conn]; k != nil {
		d.woken = append(d.woken, k.wake)
	}
}

func (d *driver) Ended(conn *mesh.Conn) {
	d.connections[conn].linger()
	d.Wake(conn)
}

func (d *driver) Notify(notice mesh.Notice) { d.notices = append(d.notices, notice) }

func (d *driver) Deliver(e *event.Event, queues []string) drop.Reason {
	c, r := (*core)(d), d.rooms[0]
	if c.term.missed(e, queues) {
		defer c.bypassCluster(e)()
	}
	if r.user != nil {
		return c.deliverToUsers(e, queues)
	}
	c.noteReplyTo(r, e)
	return c.write(r, leaf.Message{Subject: e.Subject, Reply: c.shownReply(r, e), Queues: queues, Header: e.Header, Body: e.Body})
}

func (d *driver) DeliverTo(e *event.Event, subscription uint64) drop.Reason {
	c, s := (*core)(d), d.private[subscription]
	to := s.inbox
	switch {
	case to.room == nil && c.devices != nil:
		return c.devices.DeliverTo(e, subscription)
	case to.room == nil:
		return drop.Unsubscribed
	case !to.mayRead(e.Subject):
		return drop.Forbidden
	}
	c.noteReplyTo(to.room, e)
	return c.write(to.room, leaf.Message{Subject: to.reply, Reply: c.shownReply(to.room, e), Header: c.closeHeader(c.privateHeader(e, s)), Body: e.Body})
}

func (d *driver) HandOver(e *event.Event, subscription uint64, receipt string) drop.Reason {
	c, s := (*core)(d), d.private[subscription]
	to := s.inbox
	switch {
	case to.room == nil && c.devices != nil:
		return c.devices.HandOver(e, subscription, receipt)
	case to.room == nil:
		return drop.Unsubscribed
	}
	c.noteReplyTo(to.room, e)
	h := attrs.AppendHeader(c.privateHeader(e, s), api.HeaderReceipt, receipt)
	if reply := c.shownReply(to.room, e); reply != "" {
		h = attrs.AppendHeader(h, api.HeaderReply, reply)
	}
	return c.write(to.room, leaf.Message{Subject: to.reply, Reply: api.AckPrefix + receipt, Header: c.closeHeader(h), Body: e.Body})
}

func (d *driver) Removed(subscription uint64, why error) {
	if s, ok := d.private[subscription]; ok {
		delete(s.inbox.local.private, s.inbox.reply)
		delete(d.private, subscription)
		(*core)(d).fail(s.inbox, why)
	} else if d.devices != nil {
		d.devices.Removed(subscription, why)
	}
}

// privateHeader adds what an inbox hides and what a bare message lacks. It is
// open for more, and valid until the next call.
func (c *core) privateHeader(e *event.Event, to privateSub) []byte {
	h := attrs.AppendOpenHeader(c.header[:0], e.Header, isOurs)
	h = attrs.AppendHeader(h, api.HeaderSubject, e.Subject)
	h = attrs.AppendHeader(h, api.HeaderNode, e.Origin(c.name))
	if e.Serial != 0 {
		h = attrs.AppendHeader(h, api.HeaderID, e.GivenID())
	}
	if e.UnixNano != 0 {
		h = attrs.AppendHeader(h, api.HeaderTime, time.Unix(0, e.UnixNano).UTC().Format(time.RFC3339Nano))
	}
	if e.Trace != nil && e.Trace.SpanID != [8]byte{} && attrs.Of(e).Traceparent == nil {
		h = attrs.AppendHeader(h, "traceparent", fmt.Sprintf("00-%x-%x-01", e.Trace.TraceID, e.Trace.SpanID))
	}
	holds := to.pool || strings.HasPrefix(to.inbox.reply, api.GatewayInbox+".")
	if e.Validity > 0 && (to.durable || holds) {
		h = attrs.AppendHeader(h, api.HeaderValidFor, max((e.Expires()-c.now).Truncate(time.Millisecond), time.Millisecond).String())
	}
	if holds {
		if h = attrs.AppendHeader(h, api.HeaderPriority, strconv.Itoa(e.Priority)); e.Group != "" {
			h = attrs.AppendHeader(h, api.HeaderConfidentiality, e.Group)
		}
	}
	return h
}

func (c *core) closeHeader(open []byte) []byte {
	c.header = append(open, "\r\n"...) //nolint:gocritic // open is the scratch buffer
	return c.header
}

// isOurs keeps a publisher from forging the headers that the node adds.
func isOurs(name []byte) bool {
	if len(name) == 0 || name[0]|0x20 != 'w' {
		return false
	}
	for _, ours := range [...]string{
		api.HeaderSubject, api.HeaderNode, api.HeaderID, api.HeaderTime, api.HeaderReceipt, api.HeaderValidFor, api.HeaderReply,
		api.HeaderPriority, api.HeaderConfidentiality,
	} {
		if bytes.EqualFold(name, []byte(ours)) {
			return true
		}
	}
	return false
}
