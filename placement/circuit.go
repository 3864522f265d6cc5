package placement

import (
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/placement/internal/space"
)

const (
	maxLabels       = 1 << 15 // for each direction of a link
	maxInbound      = 4096
	maxInboundBytes = 4 << 20
)

// A circuit is one node's part in a virtual link. It comes from a link or from
// start, and goes to a link, to end, or if it is broken to nothing.
type circuit struct {
	from, to           *link
	fromLabel, toLabel uint64
	start              *outbound
	end                *inbound
	hop                uint32 // this node's place on the route
}

// A leg is a node on a route and the link that leads to it.
type leg struct {
	name string
	length
}

func legOf(h *wire.OverlayHop) leg { return leg{h.Name, length{space.Micros(h.DelayUs), h.Costly}} }

func (l leg) wire() *wire.OverlayHop {
	return &wire.OverlayHop{Name: l.name, DelayUs: uint32(l.delay), Costly: l.costly}
}

// An inbound is the far end of a virtual link. Its route is known to work:
// the relays measured it, and close it when it breaks.
type inbound struct {
	route   []leg // from the origin to here
	serial  uint64
	encoded []byte
	// offer is read when a round first needs it.
	offer *offer
}

func (in *inbound) bytes() int { return len(in.encoded) + routeBytes(in.route) }

func routeBytes(route []leg) (total int) {
	const legBytes = 7
	for _, l := range route {
		total += len(l.name) + legBytes
	}
	return total
}

func (o *Overlay) hearSignal(now time.Duration, l *link, s *wire.OverlaySignal) {
	c := l.in[s.Label]
	switch {
	case s.Kind == wire.OverlaySignal_FAULT:
		if c := l.out[s.Label]; c != nil {
			o.fault(now, c, s.Hop, length{space.Micros(s.DelayUs), s.Costly})
		}
	case s.Kind == wire.OverlaySignal_OPEN && c == nil:
		o.hearOpen(now, l, s)
	case c == nil:
		o.dropped[stale]++
	case s.Kind == wire.OverlaySignal_CLOSE:
		o.close(now, c)
	case s.Kind == wire.OverlaySignal_OFFER:
		o.passOffer(now, c, s.Offer)
	case s.Kind == wire.OverlaySignal_RETIME && s.DelayUs > 0:
		o.passRetime(now, c, s.Hop, length{space.Micros(s.DelayUs), s.Costly})
	default:
		o.dropped[unreadable]++
	}
}

func (o *Overlay) hearOpen(now time.Duration, l *link, s *wire.OverlaySignal) {
	if len(l.in) >= maxLabels {
		// No honest peer sends it, and the next renewal starts the session again.
		o.dropped[full]++
		return
	}
	c := &circuit{from: l, fromLabel: s.Label, hop: s.Hop}
	l.in[s.Label] = c
	route := make([]leg, len(s.Route))
	for i, h := range s.Route {
		route[i] = legOf(h)
	}
	route[0].length = length{}
	if int(s.Hop) < len(route)-1 {
		o.extend(now, c, route, s.Serial, s.Offer)
		return
	}
	in, origin := &inbound{route: route, serial: s.Serial, encoded: s.Offer}, route[0].name
	if origin == o.self.name || o.held.links >= maxInbound || o.held.bytes+in.bytes() > maxInboundBytes {
		o.dropped[full]++
		o.fault(now, c, c.hop, length{})
		return
	}
	c.end = in
	o.inbound[origin] = append(o.inbound[origin], in)
	o.held.links++
	o.held.bytes += in.bytes()
	delete(o.shunned, origin)
	for i := 1; i < len(route) && len(o.banned) > 0; i++ {
		delete(o.banned, edgeBetween(route[i-1].name, route[i].name))
	}
	o.roundSoon(now)
}

// extend opens the next hop of a route, and stamps it with the delay measured here.
func (o *Overlay) extend(now time.Duration, c *circuit, route []leg, serial uint64, offer []byte) {
	next := route[c.hop+1]
	l := o.usable(next.name)
	if l == nil || len(l.out) >= maxLabels {
		if l == nil {
			o.dropped[noRoute]++
		} else {
			o.dropped[full]++
		}
		o.fault(now, c, c.hop+1, length{})
		return
	}
	l.lastLabel++
	c.to, c.toLabel = l, l.lastLabel
	l.out[c.toLabel] = c
	hops := make([]*wire.OverlayHop, len(route))
	for i, step := range route {
		hops[i] = step.wire()
	}
	hops[c.hop+1] = leg{next.name, l.length}.wire()
	o.signal(l, &wire.OverlaySignal{
		Kind: wire.OverlaySignal_OPEN, Label: c.toLabel, Route: hops, Hop: c.hop + 1, Serial: serial, Offer: offer,
	})
	// The two ends of a link measure it a little differently. An origin that
	// was corrected for that could change its mind for ever.
	if l.length.cost() > 2*next.cost()+time.Millisecond {
		o.fault(now, c, c.hop+1, l.length)
	}
}

func (o *Overlay) passOffer(now time.Duration, c *circuit, encoded []byte) {
	if c.to != nil {
		o.signal(c.to, &wire.OverlaySignal{Label: c.toLabel, Offer: encoded})
	}
	in := c.end
	if in == nil {
		return
	}
	growth := len(encoded) - len(in.encoded)
	if o.held.bytes+growth > maxInboundBytes {
		o.dropped[full]++
		o.release(now, c)
		o.fault(now, c, c.hop, length{})
		return
	}
	o.held.bytes += growth
	in.encoded, in.offer = encoded, nil
	o.roundSoon(now)
}

// retime tells both ends the delay of the link on which c leaves.
func (o *Overlay) retime(now time.Duration, c *circuit) {
	o.passRetime(now, c, c.hop+1, c.to.length)
	o.fault(now, c, c.hop+1, c.to.length)
}

func (o *Overlay) passRetime(now time.Duration, c *circuit, hop uint32, l length) {
	if c.to != nil {
		o.signal(c.to, l.signal(wire.OverlaySignal_RETIME, c.toLabel, hop))
	}
	if in := c.end; in != nil && hop > 0 && int(hop) < len(in.route) {
		in.route[hop].length, in.offer = l, nil
		o.roundSoon(now)
	}
}

// fault tells the origin the length of a hop, or with none that it is broken.
// Relays keep their state until the origin closes the virtual link.
func (o *Overlay) fault(now time.Duration, c *circuit, hop uint32, l length) {
	if c.from != nil {
		o.signal(c.from, l.signal(wire.OverlaySignal_FAULT, c.fromLabel, hop))
	}
	out := c.start
	if out == nil || hop == 0 || int(hop) >= len(out.route) {
		return
	}
	o.roundSoon(now)
	if l.delay > 0 {
		out.route[hop].length = l
		return
	}
	o.banned.add(now, edgeBetween(out.route[hop-1].name, out.route[hop].name), banFor)
	o.hangUp(now, out)
}

func (l length) signal(kind wire.OverlaySignal_Kind, label uint64, hop uint32) *wire.OverlaySignal {
	return &wire.OverlaySignal{Kind: kind, Label: label, Hop: hop, DelayUs: uint32(l.delay), Costly: l.costly}
}

// close ends a virtual link here and onwards.
func (o *Overlay) close(now time.Duration, c *circuit) {
	if c.from != nil {
		delete(c.from.in, c.fromLabel)
	}
	if c.to != nil {
		delete(c.to.out, c.toLabel)
		o.signal(c.to, &wire.OverlaySignal{Kind: wire.OverlaySignal_CLOSE, Label: c.toLabel})
	}
	if c.end != nil {
		o.release(now, c)
	}
	c.from, c.to, c.start = nil, nil, nil
}

func (o *Overlay) release(now time.Duration, c *circuit) {
	origin := c.end.route[0].name
	o.inbound[origin] = slices.DeleteFunc(o.inbound[origin], func(in *inbound) bool { return in == c.end })
	if len(o.inbound[origin]) == 0 {
		delete(o.inbound, origin)
	}
	o.held.links--
	o.held.bytes -= c.end.bytes()
	c.end = nil
	o.roundSoon(now)
}
