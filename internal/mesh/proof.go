package mesh

import "github.com/weir-mesh/weir/internal/event"

// With credentials, a kept event that passes a relay unsealed carries a proof from
// its origin. Without one a relay could have the origin let go of events that never arrived.

func (n *Node) proofParts(e *event.Event, to string, t event.Target) [][]byte {
	s := &n.scratch
	s.places = append(appendPlace(s.places[:0], to, t), e.Reply...)
	return [][]byte{s.envelope(e), s.places, e.Header, e.Body}
}

func (n *Node) prove(e *event.Event, to *member, t event.Target) (proof event.Proof) {
	if box := n.boxOf(to); box != nil {
		sum := box.Prove(n.proofParts(e, to.name(), t)...)
		copy(proof[:], sum[:])
	}
	return proof
}

// proven takes TLS's word for an event that comes straight from its origin.
func (n *Node) proven(e *event.Event, t event.Target) bool {
	if n.config.Creds == nil || len(e.Via) <= 1 {
		return true
	}
	origin := n.members[e.Via[0]]
	return origin != nil && n.boxOf(origin) != nil && origin.box.Proves(t.Proof[:], n.proofParts(e, n.name(), t)...)
}
