package broker

import (
	"fmt"
	"log/slog"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/attrs"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/identity"
	"github.com/weir-mesh/weir/internal/leaf"
	"github.com/weir-mesh/weir/internal/mesh"
	"github.com/weir-mesh/weir/internal/recent"
	"github.com/weir-mesh/weir/qos"
)

// addedBytes is more than the headers that a node adds on delivery.
const addedBytes = 4 << 10

var (
	errOversizedKept = fmt.Errorf("a guaranteed event may hold %d bytes of data and 30 KiB of headers; send it in parts", api.MaxDataBytes)
	errKeptAnswer    = fmt.Errorf("%w: nothing is kept for an inbox, so an answer has no delivery guarantee; leave it out, or answer on a subject", qos.ErrUnsupported)
)

// checkKeptSize holds that what is acknowledged must be deliverable, even if tidying its headers doubles them.
func checkKeptSize(e *event.Event) error {
	if len(e.Body)+2*len(e.Header)+addedBytes > api.MaxEventBytes {
		return errOversizedKept
	}
	return nil
}

// keep takes an event with a delivery guarantee.
func (c *core) keep(from asker, e *event.Event, offer *mesh.Offered, found attrs.Attrs) {
	if err := checkKeptSize(e); err != nil {
		c.refuse(from, e, found.Source, err)
		return
	}
	key := from.retryKey(e.Subject, &found)
	c.keeping++
	c.mesh.Keep(e, offer, key, func(stored api.Stored, err error) {
		if c.keeping--; err != nil {
			c.warn("event refused", slog.String("subject", e.Subject), slog.Any("error", err))
			c.fail(from, err)
			return
		}
		if !stored.Duplicate {
			c.share(from.room, e)
		}
		if from.canBeTold() {
			c.tell(from.room, leaf.Message{Subject: from.reply, Body: stored.AppendJSON(make([]byte, 0, 48))})
		}
	})
}

// idScope keeps a user from having another's event taken for a retry by sending
// its id first, and an unsigned event from doing so to a signed one.
func (r *room) idScope(subject string, signed bool) string {
	if r.user != nil {
		subject += " " + r.user.Name
	}
	if signed {
		subject += "\n"
	}
	return subject
}

// whenKept calls done once each guaranteed event so far is on disk, or has been refused.
func (c *core) whenKept(done func()) {
	if c.keeping == 0 {
		done()
	} else {
		c.mesh.WhenStored(func(error) { done() })
	}
}

func (c *core) attach(s mesh.Subscription, r api.SubRequest, from asker) error {
	if r.Window < 0 || r.Window > api.MaxWindow {
		return fmt.Errorf("window is %d; give a number from 1 to %d", r.Window, api.MaxWindow)
	}
	if err := c.checkReceipts(from.room, r.Processed); err != nil {
		return err
	}
	id, made, err := c.mesh.Attach(c.now, s, r.Window, r.Processed)
	if err != nil {
		return c.hideClash(from.room, s.Name, err)
	}
	if made {
		c.durablesAtMost++
	}
	c.addPrivate(from.room, id, r.Deliver, s)
	backlog := c.mesh.Backlog(id)
	c.mesh.WhenStored(func(err error) {
		// One that was there before is served even so, since only deliveries free a full disk.
		if err == nil || !made {
			err = c.mesh.WhenKnown(c.now, func() { answer(c, from, api.SubReply{OK: true, Node: c.name, Durable: true, Backlog: backlog}) })
		}
		if err != nil {
			c.endPrivate(from.room, r.Deliver)
			c.fail(from, err)
		}
	})
	return nil
}

func (c *core) serveAck(r api.AckRequest, from asker) error {
	if err := c.checkReceipts(from.room, r.Receipts, r.Expired); err != nil {
		return err
	}
	return c.mesh.Acknowledge(c.now, r.Receipts, r.Expired, func(err error) { answerer[api.OK](c, from)(api.OK{OK: true}, err) })
}

func (c *core) serveRemove(r api.RemoveRequest, from asker) error {
	if err := identity.CheckName(r.Name); err != nil && r.Name != api.OrdinaryName {
		return err
	}
	if err := c.checkRemove(from.room, r); err != nil {
		return err
	}
	c.mesh.Remove(c.now, r, answerer[api.RemoveReply](c, from))
	return nil
}

// retryKey is zero for an event with no id.
func (r *room) retryKey(subject string, found *attrs.Attrs) (key recent.Key) {
	if len(found.ID) > 0 {
		key = recent.KeyOf(r.idScope(subject, found.Signed), found.Source, found.ID)
	}
	return key
}
