package mesh

import (
	"time"

	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/placement"
)

// Every node must know who a subscriber's node is, but not how its links fare.
// So the record of a node that has had a subscription floods the mesh only when
// its card number rises: for a new life, certificate or position, and to answer a doubt.
// A card that stays doubted is forgotten, as a suspect is in SWIM (Das and others, 2002).

const (
	// doubtAfter keeps a link that flaps from flooding the mesh.
	doubtAfter = 10 * time.Second
	// moveCardEvery limits the cards that a moving position causes.
	moveCardEvery = 5 * time.Second
	// Once in so many renewals a node checks one card at random, so that none outlives its node for good.
	auditRenewals = 6
)

// card is the state of our own.
type card struct {
	number           uint64
	position         []int64
	movedAt, auditAt time.Duration
	// lastSeen is the overlay's position when it was last compared with the card's.
	lastSeen placement.Point
}

// doubt is whether a member's present card is in doubt, and since when.
type doubt struct {
	doubted bool
	// It counts as lost unless it has answered by answerBy.
	doubtedAt, answerBy time.Duration
}

// cardOf takes each record of an elder for a card.
func cardOf(r *wire.Record) uint64 {
	if isElder(r) {
		return r.Version
	}
	return r.GetCard()
}

func hasCard(r *wire.Record) bool { return cardOf(r) > 0 }

func (n *Node) publishCard() {
	n.card.number++
	n.publishRecord()
	n.card.position = n.self.record.Position
}

// republish is for a change that those who have our card must hear of.
func (n *Node) republish() {
	if n.card.number > 0 {
		n.publishCard()
	} else {
		n.publishRecord()
	}
}

// claimCard follows word of a card in our name. One from a former life must be replaced everywhere.
func (n *Node) claimCard(life *wire.Life, number uint64) {
	if number > 0 && n.card.number == 0 && compareLives(life, n.self.life) < 0 {
		n.publishCard()
	}
}

func (n *Node) cardLags() bool {
	p, ok := n.overlay.Position()
	return ok && n.card.number > 0 && !n.whole && p != n.card.lastSeen
}

// watchCard renews the card once the node is no longer the nearest to the position on it.
func (n *Node) watchCard() {
	if !n.cardLags() || n.now < n.card.movedAt+moveCardEvery || !n.overlay.Settled() {
		return
	}
	p, _ := n.overlay.Position()
	n.card.lastSeen = p
	old, known := pointOf(n.card.position)
	for _, other := range n.overlay.Status().Neighbours {
		known = known && other.Position.Distance(old) >= p.Distance(old)
	}
	if !known {
		n.card.movedAt = n.now
		n.publishCard()
	}
}

func (m *member) doubtEvent() *wire.QMEvent {
	return &wire.QMEvent{Kind: &wire.QMEvent_Doubt{Doubt: &wire.Doubt{Life: m.life, Card: cardOf(m.record)}}}
}

func (n *Node) considerDoubt(m *member) {
	if !m.reachable && !n.whole && !m.doubted && hasCard(m.record) && n.now-m.lostAt >= doubtAfter {
		n.raiseDoubt(m, nil)
	}
}

func (n *Node) raiseDoubt(m *member, from *Conn) {
	m.doubt = doubt{true, n.now, n.now + 2*n.searchTime(m)}
	n.flood(from, m.doubtEvent())
	n.reviewLater(m, m.answerBy)
}

func (n *Node) receiveDoubt(from *Conn, d *wire.Doubt) {
	switch m := n.members[d.GetLife().GetName()]; {
	case m == nil || compareLives(d.Life, m.life) != 0 || d.Card != cardOf(m.record) || d.Card == 0 || m.doubted:
	case m == n.self:
		n.publishCard()
	default:
		n.raiseDoubt(m, from)
	}
}

func (n *Node) auditCards() {
	if n.now < n.card.auditAt {
		return
	}
	n.card.auditAt = n.now + auditRenewals*n.renewEvery()
	if all := n.sortedMembers(); !n.whole {
		n.check(all[n.config.Rand.IntN(len(all))])
	}
}
