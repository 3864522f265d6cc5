package broker

import (
	"fmt"
	"log/slog"
	"slices"

	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/leaf"
	"github.com/weir-mesh/weir/internal/mesh"
	"github.com/weir-mesh/weir/internal/natsevent"
)

// staysLocal is true of the subjects that mean something only on their own node.
func staysLocal(subject string) bool { return !natsevent.CanBeKept(subject) }

type interestKey struct{ subject, queue string }

// localInterest is what the clients in one room have subscribed to.
type localInterest struct {
	plain map[interestKey]plainInterest
	// spread counts those of plain that the mesh knows.
	spread int
	// private holds the ids of the subscriptions made through the API, by inbox.
	private map[string]uint64
}

// plainInterest is a NATS subscription. Its id in the mesh is 0 if it does not spread.
type plainInterest struct {
	id      uint64
	members int
}

// privateSub is a subscription made through the API.
type privateSub struct {
	inbox         asker
	subject       string
	durable, pool bool
}

func newLocalInterest() localInterest {
	return localInterest{plain: map[interestKey]plainInterest{}, private: map[string]uint64{}}
}

func (c *core) addInterest(r *room, key interestKey, members int) {
	old, known := r.local.plain[key]
	if !known {
		c.seats.Add(key.subject, seat{r, key})
	}
	var id uint64
	var err error
	switch {
	case staysLocal(key.subject) || !r.maySubscribe(key.subject):
	case old.id == 0 && r.local.spread >= c.limits.Subscriptions:
		err = fmt.Errorf("%w: limits.subscriptions is %d; use wildcards, or raise the limit", errTooMany, c.limits.Subscriptions)
	default:
		id, err = c.mesh.Subscribe(c.now, old.id, mesh.Subscription{Subject: key.subject, Queue: key.queue, Members: members})
	}
	if err != nil {
		c.warn("a subscription gets events from this node only", slog.Any("error", err))
	}
	if old.id != 0 {
		r.local.spread--
	}
	if id != 0 {
		r.local.spread++
	}
	r.local.plain[key] = plainInterest{id, members}
}

func (c *core) removeInterest(r *room, key interestKey) {
	c.forgetInterest(r, key)
	if key.queue == "" {
		c.endPrivate(r, key.subject)
	}
}

func (c *core) forgetInterest(r *room, key interestKey) {
	if id := r.local.plain[key].id; id != 0 {
		c.mesh.Unsubscribe(c.now, id)
		r.local.spread--
	}
	delete(r.local.plain, key)
	c.seats.Remove(key.subject, seat{r, key})
}

func (c *core) forgetPlainInterest(r *room) {
	for key := range r.local.plain {
		c.forgetInterest(r, key)
	}
}

func (r *room) listens(inbox string) bool {
	_, ok := r.local.plain[interestKey{subject: inbox}]
	return ok
}

func (c *core) addPrivate(r *room, id uint64, inbox string, s mesh.Subscription) {
	r.local.private[inbox], c.private[id] = id, privateSub{asker{r, inbox}, s.Subject, s.Durable(), s.Need.Share != ""}
}

func (c *core) endPrivate(r *room, inbox string) {
	if id, ok := r.local.private[inbox]; ok {
		delete(r.local.private, inbox)
		delete(c.private, id)
		c.mesh.Unsubscribe(c.now, id)
	}
}

// endOrphans ends the subscriptions whose clients left while there was no tap.
func (c *core) endOrphans(r *room) {
	for inbox := range r.local.private {
		if !r.listens(inbox) {
			c.endPrivate(r, inbox)
		}
	}
}

// seatsIn lists the subscriptions of one room that match a subject.
// They are valid until the next call.
func (c *core) seatsIn(r *room, name string) []seat {
	c.matched = slices.DeleteFunc(c.seats.Match(name, c.matched[:0]), func(s seat) bool { return s.room != r })
	return c.matched
}

// tell publishes a message of the node's own to the clients in a room.
func (c *core) tell(r *room, m leaf.Message) drop.Reason {
	matches := c.seatsIn(r, m.Subject)
	for _, s := range matches {
		if s.queue != "" && !slices.Contains(m.Queues, s.queue) {
			m.Queues = append(m.Queues, s.queue)
		}
	}
	if len(matches) == 0 {
		return drop.Unsubscribed
	}
	return c.write(r, m)
}
