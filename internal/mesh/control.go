package mesh

import (
	"maps"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/placement"
)

// The reasons for which a node gives up on a QMEvent.
const (
	lostNoRoute = iota
	lostNoKey
	lostHops
	lostCrowded
	lostMalformed
	lostWatchers
	lostSeeks
	lostMembers
	kindsOfControlLoss
)

var controlLossNames = [kindsOfControlLoss]string{"no_route", "no_key", "too_many_hops", "shed", "malformed", "too_many_watchers", "too_many_seeks", "too_many_nodes"}

// control counts the QMEvents that a node has sent and dropped.
type control struct {
	forMap, forOverlay, forSubscriptions, other api.Usage
	dropped                                     [kindsOfControlLoss]uint64
}

func countSent(usage *api.Usage, qm []byte) {
	usage.SentMessages++
	usage.SentBytes += uint64(len(qm))
}

func (n *Node) usageOfRecord(card bool) *api.Usage {
	if card {
		return &n.control.forSubscriptions
	}
	return &n.control.forMap
}

func (n *Node) usageOf(qm *wire.QMEvent) *api.Usage {
	switch kind := qm.Kind.(type) {
	case *wire.QMEvent_Record:
		return n.usageOfRecord(!qm.Fed)
	case *wire.QMEvent_Feed, *wire.QMEvent_Digest, *wire.QMEvent_Accept, *wire.QMEvent_Seek:
		return &n.control.forMap
	case *wire.QMEvent_Interest, *wire.QMEvent_Wave, *wire.QMEvent_Doubt:
		return &n.control.forSubscriptions
	case *wire.QMEvent_Routed:
		if !boxable(kind.Routed) && kind.Routed.GetPing() == nil {
			return &n.control.forMap
		}
	}
	return &n.control.other
}

// Control is what it has cost the node to know the mesh.
func (n *Node) Control() api.Control { return n.controlStatus(n.overlay.Status()) }

func (n *Node) controlStatus(overlay placement.Status) api.Control {
	c := api.Control{Map: n.control.forMap, Overlay: n.control.forOverlay, Subscriptions: n.control.forSubscriptions, Dropped: map[string]uint64{}}
	c.Overlay.Entries, c.Overlay.StateBytes = len(overlay.Neighbours)+overlay.Relayed, overlay.StateBytes
	for _, m := range n.members {
		u := n.usageOfMember(&c, m)
		u.Entries++
		u.StateBytes += m.record.SizeVT() + namesBytes(m.trail)
		c.Subscriptions.Entries += len(m.subscriptions) + len(m.watches)
		c.Subscriptions.StateBytes += m.bytes
	}
	for _, w := range n.watchers {
		c.Map.Entries++
		c.Map.StateBytes += namesBytes(w.path)
	}
	maps.Copy(c.Dropped, overlay.Dropped)
	for why, count := range n.control.dropped {
		c.Dropped[controlLossNames[why]] += count
	}
	return c
}

func (*Node) usageOfMember(c *api.Control, m *member) *api.Usage {
	if !m.charted && hasCard(m.record) {
		return &c.Subscriptions
	}
	return &c.Map
}

func namesBytes(names []string) (bytes int) {
	for _, name := range names {
		bytes += 2 + len(name)
	}
	return bytes
}

func (n *Node) mapStatus() api.Map {
	s := api.Map{Horizon: n.config.Horizon, Whole: n.whole, Watchers: len(n.watchers), WaitingEvents: n.parkedEvents}
	for _, m := range n.members {
		switch {
		case m == n.self:
		case m.charted && (m.near || m.watchedUntil == 0):
			s.Near++
		case m.charted:
			s.Traced++
		case len(m.subscriptions) > 0:
			s.FarSubscribers++
		}
	}
	return s
}
