package placement

import (
	"slices"

	"github.com/weir-mesh/weir/internal/wire"
)

const (
	// A link that was busy takes about portionBytes at a time, so that the rest can still be replaced.
	portionBytes = 1 << 10
	// framingBytes is what a message adds to each of its parts, at most.
	framingBytes = 4
)

// compose returns the message that l will carry when this call ends, or when it is no longer busy.
func (o *Overlay) compose(l *link) *wire.OverlayMessage {
	if l.message == nil {
		l.message = &wire.OverlayMessage{}
		o.unsent = append(o.unsent, l)
	}
	return l.message
}

func (o *Overlay) gossip(peer string) {
	l := o.links[peer]
	o.compose(l)
	l.gossipDue = true
}

func (o *Overlay) signal(l *link, s *wire.OverlaySignal) {
	m := o.compose(l)
	if !l.replace(s) {
		m.Signals = append(m.Signals, s)
		l.messageBytes += signalBytes(s)
	}
	o.grew(l, 0)
}

func signalBytes(s *wire.OverlaySignal) int { return s.SizeVT() + framingBytes }

// replace takes out of the unsent message what s makes pointless. It reports whether s then need not be sent.
func (l *link) replace(s *wire.OverlaySignal) (done bool) {
	// A fault's label is one of the peer's.
	same := func(old *wire.OverlaySignal) bool {
		return old.Label == s.Label && old.Kind != wire.OverlaySignal_FAULT
	}
	switch s.Kind {
	case wire.OverlaySignal_OFFER:
		for _, old := range l.message.Signals {
			if same(old) && old.Kind != wire.OverlaySignal_RETIME {
				l.messageBytes -= signalBytes(old)
				old.Offer = s.Offer
				l.messageBytes += signalBytes(old)
				return true
			}
		}
	case wire.OverlaySignal_CLOSE:
		l.message.Signals = slices.DeleteFunc(l.message.Signals, func(old *wire.OverlaySignal) bool {
			if same(old) {
				l.messageBytes -= signalBytes(old)
				done = done || old.Kind == wire.OverlaySignal_OPEN
			}
			return same(old)
		})
	default:
	}
	return done
}

func (o *Overlay) grew(l *link, bytes int) {
	if l.messageBytes += bytes; l.messageBytes >= batchBytes {
		o.send(l, maxMessageBytes)
	}
}

// Resume is called when a link that Config.Busy reported could send a message at once.
func (o *Overlay) Resume(peer string) {
	if l := o.links[peer]; l != nil {
		o.send(l, portionBytes)
	}
}

// send keeps back the signals that come after so many bytes of them.
func (o *Overlay) send(l *link, limit int) {
	m := l.message
	if m == nil {
		return
	}
	if l.gossipDue {
		m.Gossip = o.finder.News(l.peer)
	}
	l.message, l.messageBytes, l.gossipDue = nil, 0, false
	for i, s := range m.Signals {
		if limit <= 0 {
			// The digest is of the labels as they are after the last signal.
			l.message = &wire.OverlayMessage{Signals: m.Signals[i:], Renewal: m.Renewal}
			m.Signals, m.Renewal = m.Signals[:i], nil
			for _, kept := range l.message.Signals {
				l.messageBytes += signalBytes(kept)
			}
			break
		}
		limit -= signalBytes(s)
	}
	if m.Renewal != nil {
		m.Renewal.Digest = digest(l.out)
	}
	if encoded, _ := m.MarshalVT(); len(encoded) > 0 { // never fails
		o.config.Send(l.peer, encoded)
	}
}

func (o *Overlay) flush() {
	for _, l := range o.unsent {
		if o.config.Busy == nil || !o.config.Busy(l.peer) {
			o.send(l, maxMessageBytes)
		}
	}
	clear(o.unsent)
	o.unsent = o.unsent[:0]
}
