package mesh

import (
	"cmp"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/wire"
)

// maxBoarding bounds the callers that wait for a wave.
const maxBoarding = 1 << 16

// wave is our part in one node's latest wave: the echo algorithm (Chang, 1982).
// QMEvents keep their order on a link, so a node that a wave has reached has
// the subscriptions that its origin had.
type wave struct {
	number uint64
	parent *Conn // nil at the origin
	// awaited are the neighbours that have not echoed. With none the wave is over.
	awaited []*peer
	// measuredBy is set while the echo waits for this node to prepare.
	measuredBy time.Duration
	// stored is set once we would know its origin's durable subscriptions after a restart.
	stored bool
}

// WhenKnown calls done once every reachable node knows this node's present
// subscriptions.
func (n *Node) WhenKnown(now time.Duration, done func()) error {
	n.now = now
	if len(n.own.boarding) >= maxBoarding {
		return ErrBusy
	}
	if known := done; n.needsBandwidth(n.self) {
		// The first wave has the links measured, and the second follows the results round the mesh.
		done = func() { n.own.boarding = append(n.own.boarding, known) }
	}
	n.own.boarding = append(n.own.boarding, done)
	if len(n.own.riding) == 0 {
		n.restartWave()
	}
	return nil
}

// restartWave sends a wave for everyone who is waiting.
func (n *Node) restartWave() {
	n.own.riding, n.own.boarding = append(n.own.riding, n.own.boarding...), nil
	if len(n.own.riding) > 0 {
		n.SpreadInterest(n.now)
		n.passWave(n.self, n.nextWave(), nil)
	}
}

func (n *Node) passWave(m *member, w *wire.Wave, parent *Conn) {
	m.wave = wave{number: w.Number, parent: parent}
	if m.pressing > 0 {
		n.refresh()
		n.ready(m)
	}
	for _, p := range n.neighbours {
		if p.state == up && p.conn != parent {
			m.wave.awaited = append(m.wave.awaited, p)
			n.send(p.conn, waveEvent(w))
		}
	}
	if len(m.wave.awaited) == 0 {
		n.finishWave(m)
	}
}

func waveEvent(w *wire.Wave) *wire.QMEvent { return &wire.QMEvent{Kind: &wire.QMEvent_Wave{Wave: w}} }

func (n *Node) echo(c *Conn, life *wire.Life, number uint64) {
	n.send(c, waveEvent(&wire.Wave{Life: life, Number: number, Echo: true}))
}

func (n *Node) receiveWave(from *Conn, w *wire.Wave) error {
	m := n.members[w.GetLife().GetName()]
	current := m != nil && compareLives(w.Life, m.life) == 0
	switch {
	case w.Echo:
		if current && w.Number == m.wave.number {
			n.excuse(m, from.peer)
		}
	case current && m != n.self && w.Number > m.wave.number:
		if err := n.checkWave(m, w); err != nil {
			n.echo(from, w.Life, w.Number)
			return m.blame(from, err)
		}
		n.passWave(m, w, from)
	default:
		n.echo(from, w.Life, w.Number)
	}
	return nil
}

func (n *Node) excuse(m *member, p *peer) {
	if i := slices.Index(m.wave.awaited, p); i >= 0 {
		if m.wave.awaited = slices.Delete(m.wave.awaited, i, i+1); len(m.wave.awaited) == 0 {
			n.finishWave(m)
		}
	}
}

// excuseFromWaves stops waiting for a neighbour that cannot answer.
func (n *Node) excuseFromWaves(p *peer) {
	for _, m := range n.sortedMembers() {
		n.excuse(m, p)
	}
}

func (n *Node) finishMeasuredWaves() {
	if !n.wavesMeasure {
		return
	}
	n.wavesMeasure = false
	for _, m := range n.sortedMembers() {
		if m.wave.measuredBy > 0 {
			n.finishWave(m)
		}
	}
}

// preparing reports whether our links are being measured for a member's subscriptions, or a route to it scouted.
func (n *Node) preparing(m *member) bool {
	if q := n.quests[m.name()]; m.pressing > 0 && q != nil && (q.stage == scouting || q.isDue && !m.routed()) {
		return true
	}
	if !n.needsBandwidth(m) {
		return false
	}
	n.watchBandwidth()
	return n.measuring()
}

func (n *Node) finishWave(m *member) {
	if wave := m.wave; !wave.stored && len(m.durable) > 0 && n.config.Store != nil {
		life := m.life
		n.config.Store.WhenStored(func(error) { // a store that fails must not hold up the mesh
			if m.wave.number == wave.number && m.life == life && len(m.wave.awaited) == 0 && !m.wave.stored {
				m.wave.stored = true
				n.finishWave(m)
			}
		})
		return
	}
	if n.preparing(m) {
		if m.wave.measuredBy = cmp.Or(m.wave.measuredBy, n.now+maxWaitForMeasure); n.now < m.wave.measuredBy {
			n.wavesMeasure = true
			return
		}
	}
	m.wave.measuredBy = 0
	if m != n.self {
		if parent := m.wave.parent; parent != nil && parent.state == linked {
			n.echo(parent, m.life, m.wave.number)
		}
		m.wave.parent = nil
		return
	}
	arrived := n.own.riding
	n.own.riding = nil
	for _, done := range arrived {
		done()
	}
	n.restartWave()
}
