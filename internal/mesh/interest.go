package mesh

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/link"
	"github.com/weir-mesh/weir/internal/subject"
	"github.com/weir-mesh/weir/internal/wire"
)

// maxInterestBytes bounds one node's subscriptions, so that all of them fit a QMEvent.
const maxInterestBytes = link.MaxQMEventBytes / 2

// ErrTooManySubscriptions says that a subscription would pass maxInterestBytes.
var ErrTooManySubscriptions = fmt.Errorf("a node's subscriptions may take %d MiB, some 200,000 subjects; use wildcards, or more nodes", maxInterestBytes>>20)

// interest is one node's subscriptions.
type interest struct {
	version       uint64
	subscriptions map[uint64]*subscription
	bytes         int
}

type subscription struct {
	*wire.Subscription
	owner *member
}

// ownInterest is what only a subscription's own node knows.
type ownInterest struct {
	lastID uint64
	// changed holds the ids that have not been spread.
	changed map[uint64]struct{}
	// riding wait for the wave that is out, and boarding for the next.
	riding, boarding []func()
}

// Subscription describes the interest of this node's clients.
type Subscription struct {
	Subject string
	// Queue names a queue group, of which Members are here.
	Queue   string
	Members int
	// Private subscriptions get their events from the driver, by id. The others
	// are NATS's own, and NATS serves them for publishers on this node.
	Private bool
}

// Subscribe adds a subscription, or with the id of an earlier one replaces it.
// Other nodes hear of it at the next SpreadInterest.
func (n *Node) Subscribe(id uint64, s Subscription) (uint64, error) {
	if id == 0 {
		n.own.lastID++
		id = n.own.lastID
	}
	sub := &wire.Subscription{Id: id, Subject: s.Subject, Queue: s.Queue, Members: uint32(s.Members), Private: s.Private}
	if err := n.setSubscription(n.self, sub); err != nil {
		return 0, err
	}
	n.markChanged(id)
	return id, nil
}

// Unsubscribe ends a subscription.
func (n *Node) Unsubscribe(id uint64) {
	n.removeSubscription(n.self, id)
	n.markChanged(id)
}

func (n *Node) markChanged(id uint64) {
	if n.own.changed == nil {
		n.own.changed = map[uint64]struct{}{}
	}
	n.own.changed[id] = struct{}{}
}

// SpreadInterest sends the changes to this node's subscriptions, if there are any.
func (n *Node) SpreadInterest(now time.Duration) {
	n.now = now
	if len(n.own.changed) == 0 {
		return
	}
	change := &wire.Interest{Life: n.self.life, Base: n.self.version, Version: n.self.version + 1}
	for _, id := range slices.Sorted(maps.Keys(n.own.changed)) {
		if s := n.self.subscriptions[id]; s != nil {
			change.Set = append(change.Set, s.Subscription)
		} else {
			change.Removed = append(change.Removed, id)
		}
	}
	n.self.version, n.own.changed = change.Version, nil
	n.flood(nil, interestEvent(change))
}

func interestEvent(i *wire.Interest) *wire.QMEvent {
	return &wire.QMEvent{Kind: &wire.QMEvent_Interest{Interest: i}}
}

func (m *member) wholeInterest() *wire.QMEvent {
	whole := &wire.Interest{Life: m.life, Version: m.version}
	for _, id := range slices.Sorted(maps.Keys(m.subscriptions)) {
		whole.Set = append(whole.Set, m.subscriptions[id].Subscription)
	}
	return interestEvent(whole)
}

func (n *Node) receiveInterest(from *Conn, i *wire.Interest) error {
	m := n.members[i.GetLife().GetName()]
	switch {
	case m == nil || m == n.self || compareLives(i.Life, m.life) != 0 || i.Version <= m.version:
		return nil
	case i.Base == 0:
		n.clearInterest(m)
	case i.Base != m.version:
		n.sendDigest(from)
		return nil
	}
	for _, id := range i.Removed {
		n.removeSubscription(m, id)
	}
	for _, s := range i.Set {
		if err := n.setSubscription(m, s); err != nil {
			n.clearInterest(m)
			return fmt.Errorf("a subscription of node %q: %w", m.name(), err)
		}
	}
	m.version = i.Version
	n.flood(from, interestEvent(i))
	return nil
}

func (n *Node) setSubscription(m *member, s *wire.Subscription) error {
	err := subject.CheckPattern(s.Subject)
	if s.Queue != "" {
		err = errors.Join(err, subject.CheckQueue(s.Queue))
	}
	if err != nil {
		return err
	}
	n.removeSubscription(m, s.Id)
	if m.bytes+s.SizeVT() > maxInterestBytes {
		return ErrTooManySubscriptions
	}
	if m.subscriptions == nil {
		m.subscriptions = map[uint64]*subscription{}
	}
	sub := &subscription{Subscription: s, owner: m}
	m.subscriptions[s.Id] = sub
	m.bytes += s.SizeVT()
	n.index.Add(s.Subject, sub)
	n.forgetPlans()
	return nil
}

func (n *Node) removeSubscription(m *member, id uint64) {
	if s := m.subscriptions[id]; s != nil {
		delete(m.subscriptions, id)
		m.bytes -= s.SizeVT()
		n.index.Remove(s.Subject, s)
		n.forgetPlans()
	}
}

func (n *Node) clearInterest(m *member) {
	for id := range m.subscriptions {
		n.removeSubscription(m, id)
	}
	m.interest = interest{}
}
