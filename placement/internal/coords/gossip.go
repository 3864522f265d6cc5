package coords

import (
	"errors"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/placement/internal/space"
)

// Check says what is wrong with gossip, which may be nil.
func Check(g *wire.OverlayGossip) error {
	if len(g.GetLandmarks()) > maxLandmarks {
		return errors.New("too many landmarks")
	}
	for _, l := range g.GetLandmarks() {
		if len(l.Others) > maxLandmarks || len(l.Others) != len(l.OthersUs) {
			return errors.New("a landmark's row has the wrong length")
		}
		if l.RoundsAgo >= keepRounds || uint64(l.RoundsAgo) > g.Round {
			return errors.New("a landmark is too old")
		}
	}
	if c := g.GetChart(); len(c.GetIds()) > maxLandmarks || len(c.GetIds()) != len(c.GetSpots()) {
		return errors.New("the chart has the wrong length")
	}
	return nil
}

// Receive takes gossip that has passed Check.
func (f *Finder) Receive(now time.Duration, from string, g *wire.OverlayGossip) {
	i, ok := f.find(from)
	if !ok || !f.heeds(now, f.peers[i], g) {
		return
	}
	p := f.peers[i]
	p.round = max(p.round, g.Round)
	if g.Round > f.round {
		f.startRound(now, g.Round)
	}
	for _, w := range g.Landmarks {
		f.hearLandmark(now, p, w, g.Round-uint64(w.RoundsAgo))
	}
	if g.Chart != nil {
		c := chartOf(g.Chart)
		f.adopt(now, c)
		if c.hash == f.chart.hash {
			p.chart = c.hash
		}
	}
	if g.Draft != nil {
		p.draft = draft{space.SpotOf(g.Draft), g.DraftChart}
	}
}

func (f *Finder) hearLandmark(now time.Duration, p *peer, w *wire.OverlayLandmark, round uint64) {
	if f.round-round >= keepRounds {
		return
	}
	l := f.admit(w.Id)
	if l == nil {
		return
	}
	v := p.views[l.id]
	v.heard = reading{true, round, min(space.Micros(w.DelayUs), space.MaxDelay)}
	v.version = max(v.version, w.Version)
	p.views[l.id] = v
	f.measure(now, l, p)

	if w.Version <= l.version {
		return
	}
	l.version, l.row = w.Version, make([]sample, len(w.Others))
	for i, id := range w.Others {
		l.row[i] = sample{id, min(space.Micros(w.OthersUs[i]), space.MaxDelay)}
	}
	if l.id == f.id {
		// The row is from before a restart. The next review corrects it if need be.
		f.version = w.Version
	}
	f.rowsChanged = true
	f.gossipSoon(now)
	if _, ok := f.rank(f.id); ok {
		f.unsettle(now, 4*gossipAfter)
	}
}

// News is what a neighbour has not been told, or nil. It then counts as told.
func (f *Finder) News(name string) *wire.OverlayGossip {
	i, ok := f.find(name)
	if !ok {
		return nil
	}
	p := f.peers[i]
	g := &wire.OverlayGossip{Round: f.round}
	for _, l := range f.landmarks {
		v := p.views[l.id]
		withRow := l.version > v.version
		if !withRow && v.told.ok && v.told.round == l.round && !l.delay.Differs(v.told.delay, gossipParts, slack) {
			continue
		}
		g.Landmarks = append(g.Landmarks, l.wire(f.round, withRow))
		v.told, v.version = reading{true, l.round, l.delay}, max(v.version, l.version)
		p.views[l.id] = v
	}
	if p.chart != f.chart.hash {
		g.Chart, p.chart = f.chart.wire(), f.chart.hash
	}
	if d := f.spring.told; d != p.toldDraft {
		g.Draft, g.DraftChart, p.toldDraft = d.spot.Wire(), d.chart, d
	}
	if len(g.Landmarks) == 0 && g.Chart == nil && g.Draft == nil && p.round >= f.round {
		return nil
	}
	p.round = f.round
	return g
}

func (l *landmark) wire(round uint64, withRow bool) *wire.OverlayLandmark {
	w := &wire.OverlayLandmark{Id: l.id, DelayUs: uint32(l.delay), RoundsAgo: uint32(round - l.round)}
	if withRow {
		w.Version = l.version
		for _, s := range l.row {
			w.Others, w.OthersUs = append(w.Others, s.id), append(w.OthersUs, uint32(s.delay))
		}
	}
	return w
}

func chartOf(w *wire.OverlayChart) chart {
	spots := make([]space.Spot, len(w.Spots))
	for i, s := range w.Spots {
		spots[i] = space.SpotOf(s)
	}
	return newChart(w.Edition, slices.Clone(w.Ids), spots)
}

func (c chart) wire() *wire.OverlayChart {
	w := &wire.OverlayChart{Edition: c.edition, Ids: c.ids}
	for _, s := range c.spots {
		w.Spots = append(w.Spots, s.Wire())
	}
	return w
}
