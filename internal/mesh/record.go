package mesh

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/identity"
	"github.com/weir-mesh/weir/internal/wire"
)

const (
	maxMembers = 1 << 14
	// maxLifeBytes leaves a later release some room. Every digest repeats every life.
	maxLifeBytes = 120
	// rememberMembers is how long a node that cannot be reached stays on the map.
	rememberMembers = 10 * time.Minute
	// delaysEvery limits how often a change of delay alone renews our record.
	// Every node hears of every record, so in a large mesh it is longer.
	delaysEvery     = time.Second
	delaysPerMember = 50 * time.Millisecond
	// askEvery limits the digests sent to fill a hole in the map.
	askEvery = 5 * time.Second
)

// member is what we know of one node, ourselves included.
type member struct {
	life   *wire.Life
	record *wire.Record
	interest
	wave wave
	credentials

	// route is nil if no path leads there.
	route *route
	// reachable is set if a path of working links does.
	reachable bool
	// returns counts the times that it became so.
	returns int
	// filterTime limits what its subscriptions' filters cost this node.
	filterTime bucket
	// booked is set once its subscriptions have been given accounts for its present absence.
	booked bool
	// seenAt is when it last had a route or a new record.
	seenAt time.Duration
}

func newMember(now time.Duration, life *wire.Life) *member {
	return &member{life: life, seenAt: now}
}

func (m *member) name() string { return m.life.Name }

// linkTo is what the member's record says of its link to a node, or nil.
func (m *member) linkTo(name string) *wire.Record_Link {
	i, found := slices.BinarySearchFunc(m.record.Links, name, func(l *wire.Record_Link, name string) int { return cmp.Compare(l.Peer, name) })
	if !found {
		return nil
	}
	return m.record.Links[i]
}

func compareLives(a, b *wire.Life) int {
	return cmp.Or(cmp.Compare(a.GetGeneration(), b.GetGeneration()), cmp.Compare(a.GetInstance(), b.GetInstance()))
}

func (n *Node) publishRecord() {
	r := &wire.Record{
		Life: n.self.life, Version: n.self.record.GetVersion() + 1,
		Displaces: n.clash.displaces, UptimeMs: uint64((n.now - n.started).Milliseconds()), InterestVersion: n.self.version,
		Keeps: true, Leaving: n.retiring,
	}
	if n.config.Store != nil {
		r.Store = n.config.Store.ID()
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
}

func (n *Node) setRecord(m *member, r *wire.Record, from *Conn) {
	sameHealth := slices.EqualFunc(m.record.GetLinks(), r.Links, func(a, b *wire.Record_Link) bool {
		return a.Peer == b.Peer && a.Degraded == b.Degraded
	})
	m.record, m.seenAt = r, n.now
	n.mapChanged, n.healthChanged = true, n.healthChanged || !sameHealth
	n.flood(from, recordEvent(r))
}

func recordEvent(r *wire.Record) *wire.QMEvent {
	return &wire.QMEvent{Kind: &wire.QMEvent_Record{Record: r}}
}

// watchDelays renews our record when a delay has changed enough. It is quicker
// to believe a shorter one, since noise only adds.
func (n *Node) watchDelays() {
	if n.now-n.recordAt < max(delaysEvery, time.Duration(len(n.members))*delaysPerMember) {
		return
	}
	changed := false
	for _, p := range n.neighbours {
		if p.state != up {
			continue
		}
		measured := p.conn.link.Window().LeastRoundTrip() / 2
		if p.delay-measured > max(p.delay/20, 150*time.Microsecond) || measured-p.delay > max(p.delay/4, 2*time.Millisecond) {
			p.delay, changed = measured, true
		}
	}
	if changed {
		n.publishRecord()
	}
}

func (n *Node) receiveRecord(from *Conn, r *wire.Record) error {
	name := r.GetLife().GetName()
	if err := identity.CheckName(name); err != nil {
		return err
	}
	if r.Life.SizeVT() > maxLifeBytes {
		return fmt.Errorf("the life of node %q takes more than %d bytes", name, maxLifeBytes)
	}
	for i := 1; i < len(r.Links); i++ {
		if r.Links[i-1].Peer >= r.Links[i].Peer {
			return fmt.Errorf("the links of node %q are not in order", name)
		}
	}
	m := n.members[name]
	if m != nil && (compareLives(r.Life, m.life) < 0 || compareLives(r.Life, m.life) == 0 && r.Version <= m.record.Version) {
		return nil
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
	case m == nil && len(n.members) >= maxMembers:
		return fmt.Errorf("the mesh has more than %d nodes", maxMembers)
	case m == nil:
		m = newMember(n.now, r.Life)
		n.members[name] = m
	case compareLives(r.Life, m.life) > 0:
		n.clearInterest(m)
		m.life, m.wave = r.Life, wave{}
		n.doubtSightings(name)
		n.doubtStatements(name)
	}
	n.setCredentials(m, creds, r)
	n.setRecord(m, r, from)
	n.reviewCreditors(m)
	return nil
}

func (n *Node) digest() *wire.Digest {
	d := &wire.Digest{Revocations: n.revocations()}
	for _, m := range n.sortedMembers() {
		d.Entries = append(d.Entries, &wire.Digest_Entry{Life: m.life, RecordVersion: m.record.Version, InterestVersion: m.version})
	}
	return d
}

// answerDigest sends what the peer lacks. From then on flooding keeps it level with us.
func (n *Node) answerDigest(c *Conn, d *wire.Digest) {
	n.SpreadInterest(n.now)
	if n.revocations() > d.GetRevocations() {
		n.send(c, n.revocationsEvent())
	}
	theirs := make(map[string]*wire.Digest_Entry, len(d.GetEntries()))
	for _, e := range d.GetEntries() {
		theirs[e.GetLife().GetName()] = e
	}
	for _, m := range n.sortedMembers() {
		e := theirs[m.name()]
		order := compareLives(m.life, e.GetLife())
		if order > 0 || order == 0 && m.record.Version > e.GetRecordVersion() {
			n.send(c, recordEvent(m.record))
		}
		if order > 0 && m.version > 0 || order == 0 && m.version > e.GetInterestVersion() {
			n.send(c, m.wholeInterest())
		}
	}
}

// askForUnknown fills in a node, or its subscriptions, that we forgot while our neighbours did not.
func (n *Node) askForUnknown() {
	if n.now-n.askedAt < askEvery {
		return
	}
	for _, m := range n.members {
		unknown := func(l *wire.Record_Link) bool { return !l.Degraded && n.members[l.Peer] == nil }
		if !m.reachable || m.version >= max(m.record.InterestVersion, m.heardOf) && !slices.ContainsFunc(m.record.Links, unknown) {
			continue
		}
		n.askedAt = n.now
		n.flood(nil, &wire.QMEvent{Kind: &wire.QMEvent_Digest{Digest: n.digest()}})
		return
	}
}

func (n *Node) forgetMembers() {
	for _, m := range n.members {
		if m.route != nil {
			m.seenAt = n.now
		} else if n.now-m.seenAt > rememberMembers {
			n.bookAbsent(m)
			n.forgetMember(m)
		}
	}
}

func (n *Node) forgetMember(m *member) {
	n.clearInterest(m)
	delete(n.members, m.name())
	if m.route != nil {
		m.route, m.reachable, n.mapChanged, n.healthChanged = nil, false, true, true
	}
}
