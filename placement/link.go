package placement

import (
	"maps"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/placement/internal/space"
)

const (
	defaultRefresh = 10 * time.Minute
	maxRefresh     = 7 * 24 * time.Hour
	// A link's state expires when so many renewals in a row are missing.
	missedRenewals = 3

	// Virtual links hear of a change of delay over one part in so many, plus slack.
	retimeParts = 5
	retimeSlack = 100
)

// A link is a physical link. All its state belongs to a session, which either
// end can start again with a hello.
type link struct {
	peer   string
	length length
	told   length // to the virtual links that cross it

	hello, peerHello uint64
	ready            bool // the peer has echoed hello

	refresh, peerRefresh time.Duration
	renewedAt, heardAt   time.Duration

	// The virtual links that arrive and leave on it, by label. Only the sender
	// adds or removes a label, so the two ends' sets agree at every message.
	in, out   map[uint64]*circuit
	lastLabel uint64

	message      *wire.OverlayMessage
	messageBytes int
	// gossipDue is set if message is to carry whatever gossip is news when it leaves.
	gossipDue bool
}

// SetLink is called when a link starts to work, and again when it changes.
func (o *Overlay) SetLink(now time.Duration, given Link) {
	if !validName(given.Peer) || given.Peer == o.self.name {
		return
	}
	defer o.flush()
	measured := length{space.MicrosOf(given.Delay), given.Costly}
	l := o.links[given.Peer]
	if l == nil {
		l = &link{peer: given.Peer, told: measured, in: map[uint64]*circuit{}, out: map[uint64]*circuit{}}
		o.links[l.peer] = l
		o.greet(now, l)
	}
	refresh := defaultRefresh
	if given.Refresh > 0 {
		refresh = min(max(given.Refresh, time.Second), maxRefresh)
	}
	if refresh != l.refresh {
		if l.refresh = refresh; l.ready {
			l.heardAt = now // the peer kept to the old period until now
			o.sendRenewal(now, l)
		}
	}
	o.renewAt = min(o.renewAt, max(now, l.renewAt()))
	if measured == l.length {
		return
	}
	l.length = measured
	if measured.costly != l.told.costly || measured.delay.Differs(l.told.delay, retimeParts, retimeSlack) {
		l.told = measured
		for _, c := range byLabel(l.out) {
			o.retime(now, c)
		}
	}
	if l.ready {
		o.finder.SetLink(now, l.peer, measured.delay)
		o.roundSoon(now)
	}
}

// DropLink is called when a link closes or falls silent. The other end need not have noticed.
func (o *Overlay) DropLink(now time.Duration, peer string) {
	if l := o.links[peer]; l != nil {
		o.reset(now, l)
		delete(o.links, peer)
		o.flush()
	}
}

func (o *Overlay) usable(peer string) *link {
	if l := o.links[peer]; l != nil && l.ready {
		return l
	}
	return nil
}

// greet starts a new session.
func (o *Overlay) greet(now time.Duration, l *link) {
	o.reset(now, l)
	l.hello, l.ready = o.config.Rand.Uint64()|1, false
	m := o.compose(l)
	m.Hello, m.Echo = l.hello, l.peerHello
}

// reset forgets a session, and tells both ends of each virtual link that it carried.
func (o *Overlay) reset(now time.Duration, l *link) {
	for _, c := range byLabel(l.in) {
		o.close(now, c)
	}
	for _, c := range byLabel(l.out) {
		c.to = nil
		o.fault(now, c, c.hop+1, length{})
	}
	clear(l.out)
	l.message, l.messageBytes, l.gossipDue = nil, 0, false
	l.renewedAt, l.heardAt = now, now
	o.finder.DropLink(l.peer)
	if l.ready {
		o.roundSoon(now)
	}
}

func (o *Overlay) shakeHands(now time.Duration, l *link, m *wire.OverlayMessage) {
	fresh := m.Hello != 0 && m.Hello != l.peerHello
	if fresh {
		o.reset(now, l)
		l.peerHello = m.Hello
		o.compose(l).Echo = m.Hello
		if !l.ready {
			// The first may have arrived before the peer had the link.
			o.compose(l).Hello = l.hello
		}
	}
	if l.ready && fresh || !l.ready && m.Echo == l.hello {
		l.ready = true
		delete(o.banned, edgeBetween(o.self.name, l.peer))
		o.sendRenewal(now, l)
		o.finder.SetLink(now, l.peer, l.length.delay)
		o.roundSoon(now)
	}
}

// period is the longer that either end asks for.
func (l *link) period() time.Duration { return max(l.refresh, l.peerRefresh) }

func (l *link) renewAt() time.Duration { return l.renewedAt + l.period() }

// renew keeps soft state alive. A virtual link lives as long as each of its
// hops does, so one digest for each physical link renews them all.
func (o *Overlay) renew(now time.Duration) {
	o.renewAt = space.Never
	for _, peer := range slices.Sorted(maps.Keys(o.links)) {
		l := o.links[peer]
		switch {
		case now < l.renewAt():
		case !l.ready:
			o.greet(now, l)
		case now-l.heardAt > missedRenewals*l.period():
			o.dropped[expired]++
			o.greet(now, l)
		default:
			o.sendRenewal(now, l)
		}
		o.renewAt = min(o.renewAt, l.renewAt())
	}
}

func (o *Overlay) sendRenewal(now time.Duration, l *link) {
	l.renewedAt = now
	o.compose(l).Renewal = &wire.OverlayRenewal{RefreshS: uint32(l.refresh / time.Second)}
}

func (o *Overlay) hearRenewal(now time.Duration, l *link, r *wire.OverlayRenewal) {
	l.heardAt = now
	l.peerRefresh = min(time.Duration(r.RefreshS)*time.Second, maxRefresh)
	o.renewAt = min(o.renewAt, max(now, l.renewAt()))
	if r.Digest != digest(l.in) {
		o.dropped[outOfStep]++
		o.greet(now, l)
	}
}

func digest(circuits map[uint64]*circuit) (sum uint64) {
	for label := range circuits {
		sum += space.Mix(label)
	}
	return sum
}

func byLabel(circuits map[uint64]*circuit) []*circuit {
	sorted := make([]*circuit, 0, len(circuits))
	for _, label := range slices.Sorted(maps.Keys(circuits)) {
		sorted = append(sorted, circuits[label])
	}
	return sorted
}
