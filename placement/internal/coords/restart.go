package coords

import (
	"math"
	"time"

	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/placement/internal/space"
)

// Rounds, editions and versions only rise, so a false claim to the last one would stand for ever.
// As with OSPF's sequence numbers, the whole mesh then counts again from zero.

const (
	// A count from spent on has the last round flooded, which lasts lastRoundFor.
	spent        = 1 << 63
	lastRoundFor = time.Minute
	// Gossip with a count that could soon be spent is then ignored for waryFor, or it would start over for good.
	nearlySpent = spent / 2
	waryFor     = 10 * time.Minute
)

// heeds reports whether gossip is to be taken.
func (f *Finder) heeds(now time.Duration, p *peer, g *wire.OverlayGossip) bool {
	count := max(g.Round, g.Chart.GetEdition())
	for _, l := range g.Landmarks {
		count = max(count, l.Version)
	}
	switch {
	case f.restartAt != space.Never:
		return false
	case count >= nearlySpent && now < f.waryUntil:
		p.deaf = true
		return false
	case count >= spent:
		f.restartAt = now + lastRoundFor
		f.startRound(now, math.MaxUint64)
		return false
	case p.deaf:
		p.round, p.chart, p.toldDraft, p.deaf = 0, 0, draft{}, false
		for id, v := range p.views {
			p.views[id] = view{heard: v.heard}
		}
		f.gossipSoon(now)
	}
	return true
}

// restart keeps only the links, and the position until there is a better one.
func (f *Finder) restart(now time.Duration) {
	f.landmarks, f.chart, f.round, f.version, f.waryUntil = nil, chart{}, 0, 0, now+waryFor
	for _, p := range f.peers {
		*p = peer{name: p.name, delay: p.delay, views: map[uint64]view{}, deaf: true}
	}
	f.startRound(now, 0)
}
