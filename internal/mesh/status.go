package mesh

import (
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/qos"
)

// Status fills in what the mesh knows of a node's status.
func (n *Node) Status(now time.Duration) api.Status {
	n.now = now
	n.refresh()
	s := api.Status{
		Node: n.name(), Protocol: wire.Protocol, UptimeSeconds: (now - n.started).Round(time.Millisecond).Seconds(),
		Groups: n.self.groups, Links: []api.Link{}, Routes: []api.Route{}, Latency: []api.Latency{},
		Events: n.tally.Events, Dropped: n.tally.dropped.ByName(), Withheld: n.tally.withheld.ByName(),
	}
	for _, p := range n.neighbours {
		s.Links = append(s.Links, n.linkStatus(p))
	}
	if now < n.clash.asideUntil {
		s.Problems = append(s.Problems, n.clash.err.Error())
	}
	overlay := n.overlay.Status()
	s.Map, s.Overlay, s.Control = n.mapStatus(), n.overlayStatus(overlay), n.controlStatus(overlay)
	if n.engine != nil {
		s.Queries = n.engine.Status()
	}
	n.addStoreStatus(&s)
	n.addCredsStatus(&s)
	s.Pools = n.ownPools()
	s.Subscriptions.Local = len(n.self.subscriptions)
	for _, m := range n.sortedMembers() {
		if m != n.self && m.hasWay() {
			s.Subscriptions.Remote += len(m.subscriptions)
		}
		if m != n.self && m.route != nil {
			r := m.route
			if w := n.ways[wayKey{to: m}]; w != nil {
				r = w.route
			}
			s.Routes = append(s.Routes, api.Route{
				To: m.name(), Path: append([]string{n.name()}, r.path...),
				DelayMS: milliseconds(r.Delay), Cost: r.Cost, Degraded: r.degraded(),
			})
		}
	}
	for _, f := range n.flows {
		s.Events.Missing += f.missing()
	}
	for priority, l := range n.tally.latency {
		if l.Count > 0 {
			l.Priority = priority
			s.Latency = append(s.Latency, l)
		}
	}
	return s
}

func (n *Node) linkStatus(p *peer) api.Link {
	l := api.Link{
		Peer: p.name, Up: p.state == up, State: api.LinkDown, Address: p.address, DelayMS: milliseconds(p.delay), Cost: n.linkCost(p),
		QueuedEvents: p.queue.Len(), QueuedBytes: p.queue.Bytes(),
		SentEvents: p.counts.SentEvents, SentBytes: p.counts.SentBytes,
		RecvEvents: p.counts.ReceivedEvents, RecvBytes: p.counts.ReceivedBytes,
	}
	if p.conn != nil {
		if l.State = api.LinkSuspect; l.Up {
			l.State = api.LinkUp
		}
		w := p.conn.link.Window()
		rate, known := w.BytesPerSecond()
		l.DelayMS, l.BitsPerSecond = milliseconds(w.LeastRoundTrip()/2), uint64(8*rate)
		l.BandwidthKnown, l.WindowBytes, l.InFlightBytes = known, w.Bytes(), w.InFlight()
	}
	for priority := qos.MaxPriority; priority >= 0; priority-- {
		if load := p.queue.Load(priority); load.Events > 0 {
			l.Queues = append(l.Queues, api.Queue{
				Priority: priority, Events: load.Events, Bytes: load.Bytes, OldestMS: milliseconds(n.now - load.Since),
			})
		}
	}
	return l
}
