package placement

import (
	"maps"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/weir-mesh/weir/placement/internal/space"
)

const (
	// A path is replaced for a gain of one part in so many.
	switchParts = 32
	// maxShared bounds the neighbours that a physical neighbour is told of for its forwarding.
	maxShared = 32
)

// An outbound is the origin of a virtual link.
type outbound struct {
	circuit *circuit
	route   []leg  // from here to the far end
	sent    uint64 // a hash of the last offer
	// answerBy is set while the far end is wanted and has made no offer.
	answerBy time.Duration
}

func (out *outbound) peer() string { return out.route[len(out.route)-1].name }

func costOf(route []leg) (total time.Duration) {
	for _, l := range route {
		total += l.cost()
	}
	return total
}

func (o *Overlay) hangUp(now time.Duration, out *outbound) {
	if o.outbound[out.peer()] == out {
		delete(o.outbound, out.peer())
	}
	o.close(now, out.circuit)
}

// giveUp shuns the nodes that have not answered.
func (o *Overlay) giveUp(now time.Duration) {
	var late []string
	for name, out := range o.outbound {
		if now >= out.answerBy && o.inbound[name] == nil {
			late = append(late, name)
		}
	}
	slices.Sort(late)
	for _, name := range late {
		o.dropped[unanswered]++
		o.shunned.add(now, name, banFor)
		o.hangUp(now, o.outbound[name])
	}
}

// makeOffers keeps a virtual link to each Delaunay neighbour, each physical
// neighbour, and each node that takes this one for a Delaunay neighbour.
func (o *Overlay) makeOffers(now time.Duration, referrals map[*node][]referral) {
	unwanted := maps.Clone(o.outbound)
	w := offerWriter{index: map[branch]uint32{}}
	add := func(path []edge, spot space.Spot, delegated bool) {
		if !w.add(path, spot, delegated) {
			o.dropped[full]++
		}
	}
	for _, to := range o.graph.known[1:] {
		adjacent, asked := o.usable(to.name) != nil, to.offer != nil && to.offer.wants
		if to.hops == 0 || !to.inStar && !adjacent && !asked {
			continue
		}
		delete(unwanted, to.name)
		for _, r := range referrals[to] {
			add(r.path, r.spot, true)
		}
		for _, n := range o.sitesFor(to, adjacent, asked) {
			// Only nodes that are known to be alive are offered, so the dead cannot circulate.
			if n != to && n.offer != nil {
				add(n.offer.path, n.spot, false)
			}
		}
		o.deliver(now, to, w.finish(o.self.spot, to.inStar))
	}
	for _, name := range slices.Sorted(maps.Keys(unwanted)) {
		o.hangUp(now, unwanted[name])
	}
}

// sitesFor follows star splaying (Shewchuk). Two neighbours must agree on the
// ring around their edge, and a node that wrongly wants this one finds the
// proof of that in the whole star. Where all stars agree, they are Delaunay.
func (o *Overlay) sitesFor(to *node, adjacent, asked bool) []*node {
	if asked && !to.inStar || adjacent && len(o.star.nodes) <= maxShared {
		return o.star.nodes
	}
	if adjacent {
		return slices.Concat(o.star.around[to], o.star.nodes[:maxShared])
	}
	return o.star.around[to]
}

// deliver sends an offer if it is new, by a new virtual link if that is clearly faster.
func (o *Overlay) deliver(now time.Duration, to *node, encoded []byte) {
	old, hash := o.outbound[to.name], xxhash.Sum64(encoded)
	out := old
	if old == nil || old.beatenBy(to) {
		out = &outbound{route: to.route(), sent: hash, answerBy: space.Never}
		out.circuit = &circuit{start: out}
		o.outbound[to.name] = out
		o.serial++
		o.extend(now, out.circuit, out.route, o.serial, encoded)
		if old != nil {
			out.answerBy = old.answerBy
			o.hangUp(now, old)
		}
	} else if hash != out.sent {
		out.sent = hash
		o.passOffer(now, out.circuit, encoded)
	}

	if !to.inStar || o.inbound[to.name] != nil {
		out.answerBy = space.Never
	} else if out.answerBy == space.Never {
		out.answerBy = now + answerWithin + 4*(to.cost%costlyPenalty)
	}
	o.retryAt = min(o.retryAt, out.answerBy)
}

func (out *outbound) beatenBy(to *node) bool {
	cost := costOf(out.route)
	return to.cost < cost-cost%costlyPenalty/switchParts &&
		!slices.EqualFunc(out.route, to.route(), func(a, b leg) bool { return a.name == b.name })
}
