package placement

import (
	"errors"
	"fmt"
	"time"

	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/placement/internal/coords"
	"github.com/weir-mesh/weir/placement/internal/space"
)

const (
	// A message is sent once it has batchBytes, so with one more signal it
	// stays under maxMessageBytes.
	batchBytes      = 32 << 10
	maxOfferBytes   = 128 << 10
	maxMessageBytes = 256 << 10
	maxHops         = 255
)

// Receive takes a neighbour's message, which it does not keep. It fails only
// if that neighbour broke the protocol, and the link should then be closed.
func (o *Overlay) Receive(now time.Duration, peer string, message []byte) error {
	m, err := o.parse(peer, message)
	if err != nil {
		o.dropped[malformed]++
		return fmt.Errorf("malformed overlay message from %q: %w", peer, err)
	}
	l := o.links[peer]
	if l == nil {
		o.dropped[stale]++
		return nil
	}
	defer o.flush()
	o.shakeHands(now, l, m)
	if !l.ready {
		if m.Hello == 0 {
			o.dropped[stale]++
		}
		return nil
	}
	if m.Gossip != nil {
		o.finder.Receive(now, peer, m.Gossip)
	}
	for _, s := range m.Signals {
		o.hearSignal(now, l, s)
	}
	for _, w := range m.Walks {
		o.walk(w)
	}
	if m.Renewal != nil {
		o.hearRenewal(now, l, m.Renewal)
	}
	return nil
}

func (o *Overlay) parse(peer string, message []byte) (*wire.OverlayMessage, error) {
	if len(message) > maxMessageBytes {
		return nil, errors.New("it is too large")
	}
	m := &wire.OverlayMessage{}
	if err := m.UnmarshalVT(message); err != nil {
		return nil, err
	}
	for _, s := range m.Signals {
		if err := o.checkSignal(peer, s); err != nil {
			return nil, err
		}
	}
	for _, w := range m.Walks {
		if !validWalk(w) {
			return nil, errors.New("a walk is out of range")
		}
	}
	return m, coords.Check(m.Gossip)
}

func (o *Overlay) checkSignal(peer string, s *wire.OverlaySignal) error {
	if len(s.Offer) > maxOfferBytes || s.Hop > maxHops || space.Micros(s.DelayUs) > space.MaxDelay {
		return errors.New("a signal is out of range")
	}
	if s.Kind != wire.OverlaySignal_OPEN {
		return nil
	}
	if s.Hop == 0 || int(s.Hop) >= len(s.Route) || !validHops(s.Route[1:]) || !validName(s.Route[0].Name) {
		return errors.New("a route is out of range")
	}
	if s.Route[s.Hop-1].Name != peer || s.Route[s.Hop].Name != o.self.name {
		return errors.New("a route does not cross this link")
	}
	return nil
}

func validHops(hops []*wire.OverlayHop) bool {
	for _, h := range hops {
		if !validName(h.Name) || !validDelay(h.DelayUs) {
			return false
		}
	}
	return len(hops) <= maxHops
}

func validDelay(us uint32) bool { return us > 0 && space.Micros(us) <= space.MaxDelay }
