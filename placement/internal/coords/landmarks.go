package coords

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/weir-mesh/weir/placement/internal/space"
)

const (
	// With 16, one continent of a real map often had too few, and folded:
	// paths took up to 7% longer than the least, against 2% with 32.
	maxLandmarks = 32

	// Within a round delays only fall (Bellman-Ford), so they cannot count to
	// infinity. A new round lets them rise.
	roundEvery = time.Hour
	// A landmark that has missed this many rounds is forgotten. Until then a
	// dead one is as good a sample as any.
	keepRounds = 3
	// Rows are sent again this seldom, in case one was missed.
	rowRounds = 8

	// Changes under one part in so many, plus slack, are not worth gossip, or
	// a new row or position.
	gossipParts = 100
	refitParts  = 30
	slack       = 5
)

type landmark struct {
	id    uint64
	round uint64
	delay space.Micros
	// row is its own delay to the others, by the low half of their ids.
	row     []sample
	version uint64
}

type sample struct {
	id    uint32
	delay space.Micros
}

// view is what a peer and this node have told each other of a landmark.
type view struct {
	heard, told reading
	version     uint64
}

type reading struct {
	ok    bool
	round uint64
	delay space.Micros
}

func (f *Finder) rank(id uint64) (int, bool) {
	return slices.BinarySearchFunc(f.landmarks, id, func(l *landmark, id uint64) int { return cmp.Compare(l.id, id) })
}

// admit returns nil if enough lower ids are known.
func (f *Finder) admit(id uint64) *landmark {
	i, ok := f.rank(id)
	if ok {
		return f.landmarks[i]
	}
	if i == maxLandmarks {
		return nil
	}
	f.landmarks = slices.Insert(f.landmarks, i, &landmark{id: id, delay: math.MaxUint32})
	if len(f.landmarks) > maxLandmarks {
		f.forget(maxLandmarks)
	}
	return f.landmarks[i]
}

func (f *Finder) forget(i int) {
	for _, p := range f.peers {
		delete(p.views, f.landmarks[i].id)
	}
	f.landmarks = slices.Delete(f.landmarks, i, i+1)
}

// startRound joins a round. The whole mesh shares one count, so that a round's
// gossip shares messages, and a landmark's age needs no clock.
func (f *Finder) startRound(now time.Duration, round uint64) {
	if round-f.round > 1 || round%rowRounds == 0 {
		for _, p := range f.peers {
			clear(p.views)
		}
	}
	f.round = round
	for i, l := range slices.Backward(f.landmarks) {
		if l.id != f.id && round-l.round >= keepRounds {
			f.forget(i)
		}
	}
	if own := f.admit(f.id); own != nil {
		own.round, own.delay = round, 0
	}
	f.roundsAt = now + roundEvery
	f.gossipSoon(now)
	f.unsettle(now, f.calm())
}

// measure takes the way to a landmark through p, if that is newer or faster.
func (f *Finder) measure(now time.Duration, l *landmark, p *peer) {
	heard := p.views[l.id].heard
	delay := min(heard.delay+p.delay, space.MaxDelay)
	if !heard.ok || l.id == f.id || heard.round < l.round || heard.round == l.round && delay >= l.delay {
		return
	}
	news := heard.round > l.round || delay.Differs(l.delay, gossipParts, slack)
	l.round, l.delay = heard.round, delay
	f.gossipSoon(now)
	if news {
		f.unsettle(now, f.calm())
	}
}

func (f *Finder) samples() []sample {
	all := make([]sample, len(f.landmarks))
	for i, l := range f.landmarks {
		all[i] = sample{uint32(l.id), l.delay}
	}
	return all
}

func alike(a, b []sample) bool {
	return slices.EqualFunc(a, b, func(a, b sample) bool {
		return a.id == b.id && !a.delay.Differs(b.delay, refitParts, slack)
	})
}

func (f *Finder) publishRow(now time.Duration, own *landmark) {
	row := f.samples()
	if own.version == f.version && alike(row, own.row) {
		return
	}
	f.version = successor(f.version)
	own.row, own.version = row, f.version
	f.rowsChanged = true
	f.gossipSoon(now)
}

func (l *landmark) delayTo(other *landmark) (space.Micros, bool) {
	for _, s := range l.row {
		if s.id == uint32(other.id) {
			return s.delay, true
		}
	}
	return 0, false
}
