package mesh

import (
	"errors"
	"fmt"
	"slices"

	"github.com/weir-mesh/weir/internal/identity"
	"github.com/weir-mesh/weir/internal/wire"
)

const (
	// maxLifeBytes leaves a later release some room. Every digest repeats every life.
	maxLifeBytes = 120
	// maxRecordBytes holds a link to every member, and leaves room for whatever a relay wraps it in.
	maxRecordBytes = 2 << 20
	// A node with more than denseLinks spares its neighbours the records that they have first hand.
	denseLinks = 8
)

func (n *Node) publishRecord() {
	r := &wire.Record{
		Life: n.self.life, Version: n.self.record.GetVersion() + 1,
		Displaces: n.clash.displaces, UptimeMs: uint64((n.now - n.started).Milliseconds()), InterestVersion: n.self.version,
		Keeps: true, Leaving: n.retiring, Horizon: new(uint32(n.config.Horizon)), Card: n.card.number,
	}
	if n.config.Store != nil {
		r.Store = n.config.Store.ID()
	}
	if p, ok := n.overlay.Position(); ok {
		r.Position = []int64{int64(p[0]), int64(p[1]), int64(p[2])}
	}
	for _, p := range n.neighbours {
		if p.state != gone {
			r.Links = append(r.Links, &wire.Record_Link{
				Peer: p.name, DelayUs: wire.Micros(p.delay), Degraded: p.state != up || n.retiring,
				Cost: uint32(n.config.LinkCosts[p.name]), BytesPerSecond: uint64(p.bytesPerSecond),
			})
		}
	}
	n.recordAt = n.now
	n.vouchForRecord(r)
	n.setRecord(n.self, r, nil)
	n.tellWatchers()
}

// setRecord passes a record on: to all if it is a new card, and else to those who are fed it.
func (n *Node) setRecord(m *member, r *wire.Record, from *Conn) {
	old := m.record
	m.record, m.from, m.seenAt = r, from, n.now
	if r.Horizon == nil {
		n.elders[m.name()] = m
	} else {
		delete(n.elders, m.name())
	}
	if m.charted {
		sameHealth := slices.EqualFunc(old.GetLinks(), r.Links, func(a, b *wire.Record_Link) bool {
			return a.Peer == b.Peer && a.Degraded == b.Degraded
		})
		n.mapChanged, n.healthChanged = true, n.healthChanged || !sameHealth || isElder(old) != isElder(r)
		if !sameHealth {
			n.checkTrails(m)
		}
	}
	n.horizonStale = n.horizonStale || m.charted || isElder(old) || isElder(r)
	newLife := old != nil && compareLives(r.Life, old.Life) != 0
	card := hasCard(r) && (newLife || cardOf(r) > cardOf(old)) || newLife && hasCard(old)
	if card || newLife {
		n.heardAnew(m)
	}
	var fed, unfed []byte
	for _, p := range n.neighbours {
		switch c := p.conn; {
		case c == nil || c == from:
		case !card && !newLife && old != nil && n.toldFirstHand(m, p):
		case c.gives[m]:
			if fed == nil {
				fed = wire.Bytes(fedEvent(r))
			}
			delete(c.marks, m.name())
			n.sendBytes(c, fed, n.usageOfRecord(card))
		case card || newLife && p.name == m.name():
			if unfed == nil {
				unfed = wire.Bytes(recordEvent(r))
			}
			n.sendBytes(c, unfed, n.usageOfRecord(card))
		}
	}
}

// toldFirstHand reports whether a neighbour has had a record from its origin, about as soon as it would from us.
// Passing it on regardless would make each change in a dense mesh cross every link. If the link between
// the two has failed, the origin's next record says so, and is passed on. With few links the copies are cheap.
func (n *Node) toldFirstHand(m *member, p *peer) bool {
	if m == n.self || len(n.neighbours) <= denseLinks || p.conn.elder() {
		return false
	}
	l := m.linkTo(p.name)
	return works(l) && wire.Duration(l.DelayUs) <= 2*p.delay
}

func recordEvent(r *wire.Record) *wire.QMEvent {
	return &wire.QMEvent{Kind: &wire.QMEvent_Record{Record: r}}
}

func fedEvent(r *wire.Record) *wire.QMEvent {
	return &wire.QMEvent{Kind: &wire.QMEvent_Record{Record: r}, Fed: true}
}

// receiveRecord takes a record from a neighbour, who has checked it.
func (n *Node) receiveRecord(from *Conn, r *wire.Record, fed bool) error {
	name := r.GetLife().GetName()
	if fed = fed || from.elder(); !fed && !hasCard(r) && n.members[name] == nil {
		return nil // it ends a card that we never had
	}
	if err := n.learn(r, from); err != nil {
		return err
	}
	m := n.members[name]
	if m != nil && fed && compareLives(r.Life, m.life) < 0 && !from.elder() {
		n.send(from, recordEvent(m.record)) // that node must hear of it, to overrule it
	}
	if m != nil && m.doubted && !from.elder() && compareLives(r.Life, m.life) == 0 {
		n.send(from, m.doubtEvent()) // it had forgotten the card, and the doubt with it
	}
	if fed {
		return n.takeFeed(from, name)
	}
	return nil
}

// learn takes a record if it is news. From is nil unless the neighbour that passed it on has it too.
func (n *Node) learn(r *wire.Record, from *Conn) error {
	name := r.GetLife().GetName()
	m := n.members[name]
	if m == n.self {
		n.claimCard(r.Life, cardOf(r))
	}
	if m != nil && (compareLives(r.Life, m.life) < 0 || compareLives(r.Life, m.life) == 0 && r.Version <= m.record.Version) {
		return nil
	}
	if err := checkShape(r); err != nil {
		return err
	}
	creds, err := n.checkRecord(r, m)
	if errors.Is(err, errNotInForce) {
		return nil // its neighbours' clocks or lists may differ from ours
	} else if err != nil {
		return err
	}
	switch {
	case m == n.self:
		n.receiveOwnName(r)
		return nil
	case m == nil && (len(n.members) >= maxMembers || from == nil && len(n.members) >= maxMembers/2):
		n.control.dropped[lostMembers]++ // the neighbour is not to blame: it may know fewer
		return nil
	case m == nil:
		m = newMember(n.now, r.Life)
		n.members[name] = m
		defer func() {
			if !m.charted { // the map's next review will pass it by
				n.updateReach(m)
			}
		}()
	case compareLives(r.Life, m.life) > 0:
		n.clearInterest(m)
		n.sendNews(r, m.trail) // if a twin is there, it must hear of this one
		m.life, m.wave, m.hole, m.trail, m.knowsUsUntil = r.Life, wave{}, hole{}, nil, 0
		n.doubtSightings(name)
		n.doubtStatements(name)
	}
	n.setCredentials(m, creds, r)
	n.setRecord(m, r, from)
	if n.chart(m); from != nil && (from.takes[name] || from.elder()) {
		n.considerNear(m)
	}
	n.reviewCreditors(m)
	return nil
}

func checkShape(r *wire.Record) error {
	name := r.GetLife().GetName()
	if err := identity.CheckName(name); err != nil {
		return err
	}
	if r.Life.SizeVT() > maxLifeBytes {
		return fmt.Errorf("the life of node %q takes more than %d bytes", name, maxLifeBytes)
	}
	if r.SizeVT() > maxRecordBytes {
		return fmt.Errorf("the record of node %q takes more than %d bytes", name, maxRecordBytes)
	}
	for i := 1; i < len(r.Links); i++ {
		if r.Links[i-1].Peer >= r.Links[i].Peer {
			return fmt.Errorf("the links of node %q are not in order", name)
		}
	}
	return nil
}
