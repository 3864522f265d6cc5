package mesh

import (
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/stream/engine"
	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/placement"
)

// The items between a query's operators cross links as events, for a subscription that every node has and none spreads.
const (
	edgeSubject = "$WEIR.EDGE"
	edges       = 1 << 61
)

// approach has a route to a node found and kept.
func (n *Node) approach(to placement.Site) {
	if n.refresh(); n.whole || to.Name == n.name() {
		return
	}
	m := n.members[to.Name]
	if m != nil {
		n.use(m)
	}
	if m.routed() {
		return
	}
	if q := n.find(to.Name); q != nil && to.Position != (placement.Point{}) {
		q.hint = to.Position
	}
}

// Reaches keeps the route to a node for as long as the engine asks, so that it hears of a loss.
func (v *queryEnv) Reaches(node string) bool {
	n := v.n
	n.refresh()
	switch m := n.members[node]; {
	case m == nil:
		q := n.quests[node]
		return !n.closed && (q == nil || q.pause == 0)
	case isElder(m.record):
		return false
	default:
		n.approach(placement.Site{Name: node})
		return m.reachable
	}
}

func (v *queryEnv) Reads(node, within string) bool {
	m := v.n.members[node]
	return within == "" || m != nil && m.reads(within)
}

func (v *queryEnv) Groups(node string) ([]string, bool) {
	m := v.n.members[node]
	return v.n.groupsOf(node), m != nil && m.hasKeys()
}

func (v *queryEnv) Tell(to placement.Site, message []byte) {
	v.n.approach(to)
	v.n.post(&wire.Routed{To: to.Name, Kind: &wire.Routed_Engine{Engine: message}})
}

func (v *queryEnv) Send(to placement.Site, f engine.Frame) {
	n := v.n
	n.approach(to)
	e := &event.Event{
		Profile: event.Profile{Instance: n.self.life.Instance, Priority: f.Priority, MaxLatency: f.MaxLatency, Twice: f.Paths == 2, Group: f.Group},
		// Frames that may take different paths keep no order among themselves.
		Subject: edgeSubject, Publisher: xxhash.Sum64String(f.Group) ^ uint64(f.MaxLatency) | 1, Body: f.Body, Taken: n.now, Arrived: n.now,
	}
	n.tally.Taken++
	n.sendTo(to.Name, e, event.Route{Subscriptions: []uint64{edges}}, func(m *member) {
		if box := n.boxOf(m); n.needsProof(e) && box != nil {
			sum := box.Prove([]byte(edgeSubject), e.Body)
			e.Body = append(slices.Clip(e.Body), sum[:len(event.Proof{})]...)
		}
	})
}

// needsProof is true of a frame that a relay could otherwise forge, and so have readings let go that never arrived.
func (n *Node) needsProof(e *event.Event) bool { return n.config.Creds != nil && e.Group == "" }

func (n *Node) receiveFrame(e *event.Event) {
	from, body := e.Origin(n.name()), e.Body
	if n.needsProof(e) {
		m, end := n.members[from], len(body)-len(event.Proof{})
		if m == nil || end < 0 || n.boxOf(m) == nil || !m.box.Proves(body[end:], []byte(edgeSubject), body[:end]) {
			n.dropped(n.copyOf(e, nil), "", drop.Malformed, "it is for a query, and not from the node that it names")
			return
		}
		body = body[:end]
	}
	n.delivered(e, "")
	n.later(func() { n.engine.Receive(n.now, from, body, n.now-e.Taken) })
}
