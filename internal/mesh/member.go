package mesh

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/seal"
	"github.com/weir-mesh/weir/internal/wire"
)

const (
	// Records that no neighbour has checked may fill half of maxMembers.
	maxMembers = 1 << 14
	// rememberMembers is how long a node is remembered that cannot be reached, or is of no more concern.
	rememberMembers = 10 * time.Minute
)

// member is what we know of one node, ourselves included. Its record's links
// count only while it is on the map: as a neighbour, as a near node, or watched.
type member struct {
	life   *wire.Life
	record *wire.Record
	interest
	wave wave
	credentials
	nearness
	watch
	doubt
	reach
	hole

	// route is nil if no path on the map leads there.
	route *route
	ways  []*way
	// charted is set while it is on the map.
	charted bool
	// filterTime limits what its subscriptions' filters cost this node.
	filterTime bucket
	// untold is nil until a report has had to wait.
	untold *untold
	// booked is set once its subscriptions have been given accounts for its present absence.
	booked bool
	// seenAt is when it last had a route or a new record.
	seenAt time.Duration
}

func newMember(now time.Duration, life *wire.Life) *member {
	return &member{life: life, seenAt: now}
}

func (m *member) name() string { return m.life.Name }

// routed reports whether a path of working links on the map leads there.
func (m *member) routed() bool { return m != nil && m.route != nil && !m.route.degraded() }

// current reports whether we would have heard of a change to its record.
func (m *member) current() bool { return m.near || m.trail != nil }

// linkTo is what the member's record says of its link to a node, or nil.
func (m *member) linkTo(name string) *wire.Record_Link { return linkIn(m.record, name) }

func linkIn(r *wire.Record, name string) *wire.Record_Link {
	i, found := slices.BinarySearchFunc(r.Links, name, func(l *wire.Record_Link, name string) int { return cmp.Compare(l.Peer, name) })
	if !found {
		return nil
	}
	return r.Links[i]
}

func works(l *wire.Record_Link) bool { return l != nil && !l.Degraded }

func compareLives(a, b *wire.Life) int {
	return cmp.Or(cmp.Compare(a.GetGeneration(), b.GetGeneration()), cmp.Compare(a.GetInstance(), b.GetInstance()))
}

func compareMembers(a, b *member) int { return cmp.Compare(a.name(), b.name()) }

// sorted gives a fixed order wherever the order shows.
func sorted(members map[string]*member) []*member {
	return slices.SortedFunc(maps.Values(members), compareMembers)
}

func (n *Node) sortedMembers() []*member { return sorted(n.members) }

// chart puts a member on the map or takes it off, as it deserves.
func (n *Node) chart(m *member) {
	p := n.peers[m.name()]
	charted := m.near || m.watchedUntil > n.now || p != nil && p.state != gone
	if charted == m.charted {
		return
	}
	m.charted, n.mapChanged, n.healthChanged, n.horizonStale = charted, true, true, true
	if charted {
		n.charted[m.name()] = m
	} else {
		delete(n.charted, m.name())
		n.uncharted = append(n.uncharted, m)
	}
}

// tidyMembers runs once a second, for those on the map, and with all set for the others too.
func (n *Node) tidyMembers(all bool) {
	members := n.charted
	if all {
		members = n.members
	}
	var due []*member
	for _, m := range members {
		if m.route != nil {
			m.seenAt = n.now
		}
		if m != n.self && (!m.reachable || n.outlived(m) || m.route == nil && m.near || m.watchedUntil > 0 && n.now >= m.watchedUntil) {
			due = append(due, m)
		}
	}
	slices.SortFunc(due, compareMembers)
	for _, m := range due {
		n.expireWatch(m)
		n.considerDoubt(m)
		if n.outlived(m) {
			n.bookAbsent(m)
			n.forgotCard = n.forgotCard || n.whole && hasCard(m.record)
			n.forgetMember(m)
		} else if m.near && n.now-m.seenAt > rememberMembers {
			n.setNear(m, false)
		}
	}
}

// outlived is true of a card only where every node comes to the same end.
// One that had forgotten it alone would never be told again.
func (n *Node) outlived(m *member) bool {
	switch absent := n.now - m.seenAt; {
	case m.route != nil:
		return false
	case n.whole: // a far one was there until our part of the mesh was cut off
		return min(absent, n.now-m.lostAt) > rememberMembers
	case hasCard(m.record):
		return m.doubted && n.now-m.doubtedAt > rememberMembers
	case m.talksUntil > 0 && !m.reachable: // `weir why` must still know that it is cut off
		return absent > rememberPublishers
	default:
		return absent > rememberMembers && n.now > m.watchedUntil && n.now > m.talksUntil && !n.isFed(m.name())
	}
}

// formerBox outlives its member, or a relay could repeat the QMEvents that it has opened.
type formerBox struct {
	key []byte
	box *seal.Box
}

func (n *Node) forgetMember(m *member) {
	n.clearInterest(m)
	n.setNear(m, false)
	m.watch = watch{}
	if q := n.quests[m.name()]; q != nil { // if it returns, its past is not held against it
		q.pause = 0
		q.forgive()
	}
	n.forgotten++
	delete(n.members, m.name())
	delete(n.charted, m.name())
	delete(n.elders, m.name())
	if m.box != nil && len(n.formerBoxes) < maxMembers {
		n.formerBoxes[m.name()] = formerBox{m.record.SealKey, m.box}
	}
	m.route, m.charted, m.reachable, n.mapChanged, n.healthChanged = nil, false, false, true, true
}
