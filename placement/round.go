package placement

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/weir-mesh/weir/placement/internal/space"
)

const (
	roundAfter = 100 * time.Millisecond
	// A round considers no more sites, and passes on no more, than this.
	maxSites     = 8192
	maxReferrals = 2048

	// banFor is how long others may go on offering paths over a broken link.
	banFor = 2 * time.Second
	// answerWithin is longer than the mesh takes to notice a silent link,
	// since the fault that then comes back says more than a timeout does.
	answerWithin = 8 * time.Second
)

// roundSoon leaves time for more changes to share the round.
func (o *Overlay) roundSoon(now time.Duration) { o.roundAt = min(o.roundAt, now+roundAfter) }

// A round works out paths, neighbours and offers from the offers that are held,
// and sends what differs. Joins, moves and failures need no other code.
func (o *Overlay) round(now time.Duration) {
	o.roundAt, o.retryAt = space.Never, space.Never
	o.banned.prune(now)
	o.shunned.prune(now)
	o.giveUp(now)

	senders := o.survey(now)
	if !o.self.placed {
		return
	}
	var sites []*node
	for _, n := range o.graph.known[1:] {
		n.placed = n.placed && n.hops > 0 && !o.holding(now, o.shunned[n.name])
		if n.placed && len(sites) == maxSites {
			o.dropped[full]++
			n.placed = false
		}
		if n.placed {
			sites = append(sites, n)
		} else {
			n.tested = false
		}
	}
	o.reshape(sites)
	o.makeOffers(now, o.delegate(senders))
}

// holding reports whether h is in force, and if so asks for a round when it ends.
func (o *Overlay) holding(now time.Duration, h hold) bool {
	if h.span == 0 || now >= h.until {
		return false
	}
	o.retryAt = min(o.retryAt, h.until)
	return true
}

// survey rebuilds the graph, and returns the nodes whose offers it holds.
func (o *Overlay) survey(now time.Duration) (senders []*node) {
	g := &o.graph
	g.begin(o.self)
	for _, peer := range slices.Sorted(maps.Keys(o.links)) {
		if l := o.links[peer]; l.ready {
			// A link that works is banned only if it or its far end had no room.
			if n := g.keep(g.node(peer)); !o.holding(now, o.banned[edgeBetween(o.self.name, peer)]) {
				g.join(o.self, n, l.length)
			}
		}
	}
	join := func(from *node, e edge) *node {
		to := g.keep(e.to)
		if from != o.self && to != o.self && (len(o.banned) == 0 || !o.holding(now, o.banned[edgeBetween(from.name, to.name)])) {
			g.join(from, to, e.length)
		}
		return to
	}

	for _, name := range slices.Sorted(maps.Keys(o.inbound)) {
		if f := o.latestOffer(name); f != nil {
			n := o.self
			for _, e := range f.path {
				n = join(n, e)
			}
			n.offer = f
			n.place(f.spot)
			senders = append(senders, n)
		}
	}
	for _, sender := range senders {
		for _, s := range sender.offer.stops {
			from := sender
			if s.after >= 0 {
				from = sender.offer.stops[s.after].to
			}
			if n := join(from, s.edge); s.offered && !n.placed && n != o.self {
				n.place(s.spot)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(o.outbound)) {
		out, n := o.outbound[name], o.self
		for _, l := range out.route[1:] {
			n = join(n, edge{g.node(l.name), l.length})
		}
		// Whoever offered it may have moved on before its answer comes.
		if !n.placed && n.inStar && out.answerBy != space.Never {
			n.place(n.spot)
		}
	}
	g.solve(o.self)
	return senders
}

func (o *Overlay) latestOffer(origin string) *offer {
	all := o.inbound[origin]
	latest := slices.MaxFunc(all, func(a, b *inbound) int { return cmp.Compare(a.serial, b.serial) })
	for _, in := range all {
		if in != latest {
			in.offer = nil // the graph may forget the nodes that it points to
		}
	}
	if latest.offer == nil && len(latest.encoded) > 0 {
		if latest.offer = o.graph.read(latest); latest.offer == nil {
			o.dropped[unreadable]++
			o.held.bytes -= len(latest.encoded)
			latest.encoded = nil
		}
	}
	return latest.offer
}

// A referral is a site that is delegated to a neighbour.
type referral struct {
	spot space.Spot
	path []edge
}

// delegate is MDT's join, kept as soft state. Each physical neighbour is
// handed greedily along the overlay until it is in some node's star. So two
// overlays cannot stay apart while a link joins them.
//
// A referral keeps the position and the path that it came with. Each step is
// then strictly nearer, and none outlives the link that it started from.
func (o *Overlay) delegate(senders []*node) map[*node][]referral {
	referrals := map[*node][]referral{}
	done := map[*node]bool{o.self: true}
	next := func(n *node, spot space.Spot) *node {
		if n.inStar || done[n] {
			return nil
		}
		if len(done) > maxReferrals {
			o.dropped[full]++
			return nil
		}
		done[n] = true
		return o.star.nearerThan(o.self.site, spot.Exact(n.name))
	}
	for _, n := range senders {
		if o.usable(n.name) == nil {
			continue
		}
		if to := next(n, n.spot); to != nil {
			referrals[to] = append(referrals[to], referral{n.spot, n.offer.path})
		}
	}
	for _, n := range senders {
		for i, s := range n.offer.stops {
			if !s.delegated {
				continue
			}
			if to := next(s.to, s.spot); to != nil {
				referrals[to] = append(referrals[to], referral{s.spot, n.offer.pathTo(i, o.self)})
			}
		}
	}
	return referrals
}
