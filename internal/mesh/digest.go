package mesh

import (
	"time"

	"github.com/weir-mesh/weir/internal/wire"
)

// askEvery limits the digests sent to fill a hole in the map. It doubles while the hole stays.
const askEvery = 5 * time.Second

func (n *Node) digest() *wire.Digest {
	d := &wire.Digest{Revocations: n.revocations()}
	for _, m := range n.sortedMembers() {
		d.Entries = append(d.Entries, &wire.Digest_Entry{
			Life: m.life, RecordVersion: m.record.Version, InterestVersion: m.version, Card: cardOf(m.record), Doubted: m.doubted,
		})
	}
	return d
}

// answerWhenFree lets a crowded link clear first. The peer may not ask twice: it cannot tell what it has forgotten.
func (n *Node) answerWhenFree(c *Conn) {
	if d := c.digest; d != nil && c.link.Backlog() <= crowdedBytes {
		c.digest = nil
		n.answerDigest(c, d)
	}
}

// answerDigest sends what the peer lacks. From then on flooding and feeding keep it level with us.
func (n *Node) answerDigest(c *Conn, d *wire.Digest) {
	n.SpreadInterest(n.now)
	if n.revocations() > d.GetRevocations() {
		n.send(c, n.revocationsEvent())
	}
	theirs := make(map[string]*wire.Digest_Entry, len(d.GetEntries()))
	for _, e := range d.GetEntries() {
		theirs[e.GetLife().GetName()] = e
	}
	if e := theirs[n.name()]; e != nil {
		n.claimCard(e.Life, e.Card)
	}
	for _, m := range n.sortedMembers() {
		e := theirs[m.name()]
		order := compareLives(m.life, e.GetLife())
		switch newer := order > 0 || order == 0 && m.record.Version > e.GetRecordVersion(); {
		case !newer:
		case c.gives[m]:
			delete(c.marks, m.name())
			n.send(c, fedEvent(m.record))
		case c.elder(), order > 0 && (hasCard(m.record) || e.GetCard() > 0 || m.name() == c.Peer()), order == 0 && cardOf(m.record) > e.GetCard():
			n.send(c, recordEvent(m.record))
		}
		if order > 0 && m.version > 0 || order == 0 && m.version > e.GetInterestVersion() {
			n.send(c, m.wholeInterest())
		}
		if m.doubted && order >= 0 && (order > 0 || !e.GetDoubted() || cardOf(m.record) > e.GetCard()) {
			n.send(c, m.doubtEvent())
		}
	}
}

// hole spaces the digests that ask for what we lack of one member.
type hole struct {
	askAt, askPause time.Duration
	// All the peers in the record of version peersKnownIn were members, when so many had been forgotten.
	peersKnownIn  uint64
	forgottenThen int
}

func (n *Node) lacksPeerOf(m *member) bool {
	if m.peersKnownIn == m.record.Version && m.forgottenThen == n.forgotten {
		return false
	}
	complete := true
	for _, l := range m.record.Links {
		if works(l) && n.members[l.Peer] == nil {
			if complete = false; n.isFed(l.Peer) {
				return true
			}
		}
	}
	if complete {
		m.peersKnownIn, m.forgottenThen = m.record.Version, n.forgotten
	}
	return false
}

// askForUnknown fills in a node, or its subscriptions, that we forgot while our
// neighbours did not. With all it looks beyond the map too.
func (n *Node) askForUnknown(all bool) {
	if n.now-n.askedAt < askEvery {
		return
	}
	members := n.charted
	if all {
		members = n.members
	}
	for _, m := range members {
		lacksInterest := m.reachable && m.version < max(m.record.InterestVersion, m.heardOf)
		if lacksPeer := m.routed() && n.lacksPeerOf(m); !lacksInterest && !lacksPeer {
			m.askAt, m.askPause = 0, 0
		} else if n.now >= m.askAt {
			m.askPause = min(max(2*m.askPause, askEvery), n.renewEvery())
			m.askAt, n.lacks = n.now+m.askPause, true
		}
	}
	if n.lacks {
		n.askedAt, n.lacks = n.now, false
		n.flood(nil, &wire.QMEvent{Kind: &wire.QMEvent_Digest{Digest: n.digest()}})
	}
}
