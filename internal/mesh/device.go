package mesh

import (
	"maps"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/wire"
)

// retainerSubject is subscribed to by each node that takes retained messages. No client can use it.
const retainerSubject = "$MQTT.retained"

// DeviceDurables lists the names of this node's durable subscriptions that are a Device's.
func (n *Node) DeviceDurables() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(n.self.durable)), func(name string) bool { return !n.self.durable[name].Device })
}

// HasName reports whether a subscription on this node has a name.
func (n *Node) HasName(name string) bool { return n.own.named[name] != nil }

// Discard ends a Device's durable subscription, if there is one of that name, and drops its events.
func (n *Node) Discard(now time.Duration, name string) {
	n.now = now
	if r := n.own.named[name]; r != nil && r.durable != nil && r.Device {
		n.detach(r.durable)
		n.endSubscription(r.Id)
		n.closeAccount(r.durable.account, drop.Unsubscribed)
	}
}

// devicesIn lists the subscriptions that a change is about to touch, if all are devices' and no other needs a review.
func (m *member) devicesIn(i *wire.Interest) (ids []uint64, only bool) {
	if i.Base == 0 || i.Base != m.reviewed {
		return nil, false
	}
	for _, s := range i.Set {
		if ids = append(ids, s.Id); !s.Device {
			return nil, false
		}
	}
	for _, id := range i.Removed {
		if ids = append(ids, id); m.spread(id) != nil && !m.spread(id).Device {
			return nil, false
		}
	}
	return ids, true
}

// reviewDevices is reviewCreditors for a few subscriptions. Devices come and go by the thousand.
func (n *Node) reviewDevices(m *member, ids []uint64) {
	if m.version < m.record.InterestVersion {
		return
	}
	n.refresh()
	m.reviewed = m.version
	for _, id := range ids {
		if c := n.creditors[m.name()][id]; c != nil {
			n.reviewCreditor(c, m)
		} else if s := m.subscriptions[id]; s != nil && s.IsDurable() {
			n.book(s)
		}
	}
}

// Retain tells the mesh that this node takes retained messages. What other nodes
// Confide goes to hear, which may call the Node only to Confide.
func (n *Node) Retain(now time.Duration, hear func(from string, groups []string, talk []byte)) error {
	n.own.hearRetained = hear
	_, err := n.Subscribe(now, 0, Subscription{Subject: retainerSubject})
	return err
}

// Retainers lists the other nodes that take retained messages, and can be reached.
func (n *Node) Retainers(now time.Duration) (names []string) {
	n.now = now
	n.refresh()
	for _, s := range n.matching(retainerSubject) {
		if s.Subject == retainerSubject && s.owner != n.self && s.owner.reachable {
			names = append(names, s.owner.name())
		}
	}
	return names
}

// Confide sends talk of retained messages at the end of this call or at the next Tick. Only that node can read it.
func (n *Node) Confide(to string, talk []byte) {
	n.post(&wire.Routed{To: to, Kind: &wire.Routed_Retained{Retained: talk}})
	n.tickAt = n.now
}
