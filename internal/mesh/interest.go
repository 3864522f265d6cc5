package mesh

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/link"
	"github.com/weir-mesh/weir/internal/setsum"
	"github.com/weir-mesh/weir/internal/subject"
	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/qos"
)

// maxInterestBytes bounds one node's subscriptions, so that all of them fit a QMEvent.
const maxInterestBytes = link.MaxQMEventBytes / 2

// ErrTooManySubscriptions says that a subscription would pass maxInterestBytes.
var ErrTooManySubscriptions = fmt.Errorf("a node's subscriptions may take %d MiB, some 200,000 subjects; use wildcards, or more nodes", maxInterestBytes>>20)

// interest is one node's subscriptions.
type interest struct {
	// heardOf is a later version, of which a change came that we could not apply.
	version, heardOf uint64
	subscriptions    map[uint64]*subscription
	watches          map[uint64]*posted
	bytes            int
	// durable holds those that are, by name.
	durable map[string]*subscription
	// With credentials, signature vouches for this version's sum.
	sum       setsum.Sum
	signature []byte
	// ranks counts the subscriptions of each priority.
	ranks [qos.MaxPriority + 1]int
	// pressing counts those that are.
	pressing int
	// reviewed is the version that our creditors on its node were last held to, unless one awaits an heir.
	reviewed uint64
}

// ids lists those of the subscriptions and the watches.
func (i *interest) ids() []uint64 {
	ids := slices.AppendSeq(slices.Collect(maps.Keys(i.subscriptions)), maps.Keys(i.watches))
	slices.Sort(ids)
	return ids
}

// spread is a subscription or a watch as it goes over a link, or nil.
func (i *interest) spread(id uint64) *wire.Subscription {
	if s := i.subscriptions[id]; s != nil {
		return s.Subscription
	}
	if w := i.watches[id]; w != nil {
		return w.spread(id)
	}
	return nil
}

// topRank is the highest priority among the subscriptions.
func (i *interest) topRank() int {
	top := qos.MaxPriority
	for top > 0 && i.ranks[top] == 0 {
		top--
	}
	return top
}

type subscription struct {
	*wire.Subscription
	owner *member
	bytes int
	need  qos.Requirement
	// fault is why this node cannot apply the requirement.
	fault error
	// sender is nil until a publisher on this node has matched.
	sender *sender
	// askedAt is when we last asked for its hidden filter.
	askedAt time.Duration
	// outlook is nil until another node's pool has been considered for a job.
	outlook *outlook
}

func compareSubscriptions(a, b *subscription) int {
	return cmp.Or(cmp.Compare(a.owner.name(), b.owner.name()), cmp.Compare(a.Id, b.Id))
}

// demanding reports whether the rules have anything to look at.
func (s *subscription) demanding() bool {
	_, ranked := s.Require["priority"]
	return len(s.Require) > 1 || len(s.Require) == 1 && !ranked || s.fault != nil
}

func (s *subscription) rank() int {
	if s.need.Priority == nil {
		return qos.DefaultPriority
	}
	return *s.need.Priority
}

// ReadRequirement reads the values of a subscription's flags.
func ReadRequirement(values map[string]string) (need qos.Requirement, err error) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if err := need.Set(name, values[name]); err != nil {
			return qos.Requirement{}, err
		}
	}
	if err := need.Check(); err != nil {
		return qos.Requirement{}, err
	}
	return need, nil
}

// ownInterest is what only a subscription's own node knows.
type ownInterest struct {
	lastID uint64
	// changed holds the ids that have not been spread.
	changed map[uint64]struct{}
	// riding wait for the wave that is out, and boarding for the next.
	riding, boarding []func()
	// receivers holds the private subscriptions by id, and named those with a name.
	receivers    map[uint64]*receiver
	named        map[string]*receiver
	sightings    int
	lastSighting uint64
	// hearRetained is nil unless this node takes retained messages.
	hearRetained func(from string, groups []string, talk []byte)
	pooling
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
	// The rest is for private ones. Advise may be nil.
	Name   string
	Need   qos.Requirement
	Advise func(api.Verdict)
	// Device is as in wire.Subscription. Attach makes such a one durable though it requires nothing.
	Device bool
}

// Durable reports whether the subscription outlives its client. It is then made by Attach.
func (s Subscription) Durable() bool { return s.Name != "" && s.Need.Delivery > qos.AtMostOnce }

// Subscribe adds a subscription, or with the id of a queue group changes its Members.
// Other nodes hear of it at the next SpreadInterest.
func (n *Node) Subscribe(now time.Duration, id uint64, s Subscription) (uint64, error) {
	n.now = now
	if r := n.own.named[s.Name]; r != nil {
		return 0, r.nameInUse()
	}
	if id == 0 {
		n.own.lastID++
		id = n.own.lastID
	}
	sub := &wire.Subscription{Id: id, Subject: s.Subject, Queue: s.Queue, Members: uint32(s.Members), Private: s.Private, Name: s.Name, Device: s.Device}
	if s.Private {
		sub.Require = s.Need.Values()
	}
	if err := n.addSubscription(sub, s.Advise); err != nil {
		return 0, err
	}
	return id, nil
}

func (n *Node) addSubscription(s *wire.Subscription, advise func(api.Verdict)) error {
	where := hideFilter(s)
	if err := n.setSubscription(n.self, s); err != nil {
		return err
	}
	if s.HiddenFilter {
		n.self.subscriptions[s.Id].need.Where = where
	}
	if s.Private {
		r := n.newReceiver(n.self.subscriptions[s.Id], advise)
		if n.own.receivers[s.Id] = r; s.Name != "" {
			n.own.named[s.Name] = r
		}
	}
	n.markChanged(s.Id)
	return nil
}

// Unsubscribe ends a subscription. A durable one only loses its client.
func (n *Node) Unsubscribe(now time.Duration, id uint64) {
	n.now = now
	if d := n.durableOf(id); d != nil {
		n.detach(d)
	} else {
		n.endSubscription(id)
	}
}

func (n *Node) endSubscription(id uint64) {
	if r := n.own.receivers[id]; r != nil {
		delete(n.own.receivers, id)
		delete(n.own.named, r.Name)
		n.closeReceiver(r)
	}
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
	if n.card.number == 0 {
		n.publishCard()
	}
	change := &wire.Interest{Life: n.self.life, Base: n.self.version, Version: n.self.version + 1}
	for _, id := range slices.Sorted(maps.Keys(n.own.changed)) {
		if s := n.self.spread(id); s != nil {
			change.Set = append(change.Set, s)
		} else {
			change.Removed = append(change.Removed, id)
		}
	}
	n.self.version, n.own.changed = change.Version, nil
	n.vouchForInterest(change)
	n.flood(nil, interestEvent(change))
}

func interestEvent(i *wire.Interest) *wire.QMEvent {
	return &wire.QMEvent{Kind: &wire.QMEvent_Interest{Interest: i}}
}

func (m *member) wholeInterest() *wire.QMEvent {
	whole := &wire.Interest{Life: m.life, Version: m.version, Signature: m.signature}
	for _, id := range m.ids() {
		whole.Set = append(whole.Set, m.spread(id))
	}
	return interestEvent(whole)
}

func (n *Node) receiveInterest(from *Conn, i *wire.Interest) error {
	m := n.members[i.GetLife().GetName()]
	switch {
	case m == nil || m == n.self || compareLives(i.Life, m.life) != 0 || i.Version <= m.version:
		return nil
	case i.Base != 0 && i.Base != m.version:
		m.heardOf = i.Version
		return nil
	}
	if err := n.checkInterest(m, i); err != nil {
		return m.blame(from, err)
	}
	devices, onlyDevices := m.devicesIn(i)
	if i.Base == 0 {
		// Those that stay keep their state.
		stays := make(map[uint64]bool, len(i.Set))
		for _, s := range i.Set {
			stays[s.Id] = true
		}
		for _, id := range m.ids() {
			if !stays[id] {
				n.removeSubscription(m, id)
			}
		}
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
	if onlyDevices {
		n.reviewDevices(m, devices)
	} else {
		n.reviewCreditors(m)
	}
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
	if s.Watch != nil {
		return n.setWatch(m, s)
	}
	if old := m.subscriptions[s.Id]; old != nil && old.Private && old.bytes == sizeOf(s) && proto.Equal(lasting(old.Subscription), lasting(s)) {
		if s.Device && s.Away != old.Away {
			n.forgetPlans()
		}
		old.Subscription = s
		return nil
	}
	n.removeSubscription(m, s.Id)
	sub := &subscription{Subscription: s, owner: m, bytes: sizeOf(s), askedAt: longAgo}
	if m.bytes+sub.bytes > maxInterestBytes {
		return ErrTooManySubscriptions
	}
	if m.subscriptions == nil {
		m.subscriptions, m.durable = map[uint64]*subscription{}, map[string]*subscription{}
	}
	if sub.IsDurable() {
		m.durable[s.Name] = sub
	}
	if len(s.Require) > 0 {
		sub.need, sub.fault = ReadRequirement(s.Require)
	}
	if sub.need.MinBandwidth > 0 {
		n.wide[sub] = struct{}{}
	}
	if sub.need.Share != "" {
		n.addToPools(sub)
	}
	if sub.pressing() && m != n.self {
		m.pressing++
		n.pressed[m.name()] = m
	}
	m.subscriptions[s.Id] = sub
	m.bytes += sub.bytes
	m.ranks[sub.rank()]++
	n.index.Add(s.Subject, sub)
	n.forgetPlans()
	return nil
}

// sizeOf leaves out the flags that come and go, so that every node counts a subscription alike.
func sizeOf(s *wire.Subscription) int {
	changing := &wire.Subscription{Away: s.Away, Starved: s.Starved, Paused: s.Paused}
	if s.Private {
		changing.Members = s.Members
	}
	return s.SizeVT() - changing.SizeVT()
}

func (n *Node) removeSubscription(m *member, id uint64) {
	n.removeWatch(m, id)
	if s := m.subscriptions[id]; s != nil {
		delete(m.subscriptions, id)
		delete(n.wide, s)
		delete(n.own.pools, s)
		if m.durable[s.Name] == s {
			delete(m.durable, s.Name)
		}
		if s.pressing() && m != n.self {
			if m.pressing--; m.pressing == 0 {
				delete(n.pressed, m.name())
			}
		}
		m.bytes -= s.bytes
		m.ranks[s.rank()]--
		if s.sender != nil {
			n.closeSender(s.sender)
		}
		n.index.Remove(s.Subject, s)
		n.forgetPlans()
	}
}

func (n *Node) clearInterest(m *member) {
	for _, id := range m.ids() {
		n.removeSubscription(m, id)
	}
	m.interest = interest{}
}
