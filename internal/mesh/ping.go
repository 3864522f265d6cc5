package mesh

import (
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/placement"
)

const pingWait = 10 * time.Second

// Ping sends a QMEvent to a node, or with no name to the node nearest a point. Done is given
// the nodes that it passed, the first and the last too, or nil if it did not get there.
func (n *Node) Ping(now time.Duration, to placement.Site, done func(path []string)) error {
	n.now = now
	var trail []string
	a := &ask{answer: func(r *wire.Routed) { trail = r.GetPing().GetTrail() }, done: func([]string) {
		if to.Name != "" && len(trail) > 0 && trail[len(trail)-1] != to.Name {
			trail = nil
		}
		done(trail)
	}}
	id, err := n.open(pingWait, a)
	if err != nil {
		return err
	}
	a.awaited[anyNode]++
	ping := new(wire.Ping)
	n.receivePing(&wire.Routed{From: n.name(), To: to.Name, Ask: id, Course: placement.Toward(to), Kind: &wire.Routed_Ping{Ping: ping}}, ping)
	n.flushPost()
	return nil
}

func (n *Node) receivePing(r *wire.Routed, p *wire.Ping) {
	if len(p.GetTrail()) == 0 {
		if r.To != n.name() && n.passRouted(r) {
			return
		}
		trail := append(slices.Clip(r.Via), n.name())
		r = &wire.Routed{From: anyNode, To: r.From, Ask: r.Ask, Path: wayBack(trail)[1:], Kind: &wire.Routed_Ping{Ping: &wire.Ping{Trail: trail}}}
	}
	if r.Via = nil; r.To == n.name() {
		r.From = anyNode
		n.receiveAnswer(r)
	} else {
		n.passRouted(r)
	}
}
