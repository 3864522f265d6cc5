// Package coords finds a node's three coordinates.
//
// The nodes whose names hash lowest are landmarks. Every node learns its least
// delay to each by gossip. One landmark embeds them all in a chart, which
// every node shares, as in GNP (Ng and Zhang). Each node then relaxes springs
// to the landmarks and to its neighbours, as in Vivaldi (Dabek et al.) and
// VPoD (Qian and Lam). The chart keeps the space from folding, and lets a mesh
// of any size come to rest after three floods.
package coords

import (
	"cmp"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/weir-mesh/weir/placement/internal/space"
)

const (
	// News waits this long for more to share its message.
	gossipAfter = 15 * time.Millisecond
	// Delays are trusted once none has changed for minCalm and a round trip
	// to the furthest landmark, or have kept changing for maxRestless.
	minCalm     = 200 * time.Millisecond
	maxRestless = 5 * time.Second
	// A node that still has no full chart makes do after this long.
	chartPatience = maxLandmarks*drawStagger + 2*rowPatience
)

// Finder is one node's search for its position.
type Finder struct {
	id    uint64
	peers []*peer // by name

	round     uint64
	landmarks []*landmark // by id
	version   uint64      // the greatest that this node's row is known to have had
	chart     chart
	// rowsChanged is set until the chart has been judged against the rows.
	rowsChanged bool

	spring   spring
	position space.Spot
	placed   bool

	restlessSince                                        time.Duration
	gossipAt, calmAt, drawAt, makeDoAt, stepAt, roundsAt time.Duration
	restartAt, waryUntil                                 time.Duration
}

type peer struct {
	name  string
	delay space.Micros
	views map[uint64]view // by landmark

	// What it is known to have.
	round uint64
	chart uint32
	// deaf is set if it may have ignored what it was told, while in the last round.
	deaf bool

	draft, toldDraft draft
}

// New starts a search.
func New(now time.Duration, name string) *Finder {
	f := &Finder{
		id:       xxhash.Sum64String(name),
		gossipAt: space.Never, calmAt: space.Never, drawAt: space.Never, makeDoAt: space.Never, stepAt: space.Never, restartAt: space.Never,
	}
	f.startRound(now, 0)
	return f
}

// Position is not ok until the node has taken one.
func (f *Finder) Position() (s space.Spot, ok bool) { return f.position, f.placed }

func (f *Finder) find(name string) (int, bool) {
	return slices.BinarySearchFunc(f.peers, name, func(p *peer, name string) int { return cmp.Compare(p.name, name) })
}

// SetLink adds a neighbour, or changes its delay.
func (f *Finder) SetLink(now time.Duration, name string, delay space.Micros) {
	i, ok := f.find(name)
	if !ok {
		if len(f.peers) == 0 {
			// Time alone does not count: it would make a whole mesh measure again.
			f.roundsAt = now + roundEvery
		}
		f.peers = slices.Insert(f.peers, i, &peer{name: name, views: map[uint64]view{}})
		f.gossipSoon(now)
	}
	p := f.peers[i]
	p.delay = delay
	for _, l := range f.landmarks {
		f.measure(now, l, p)
	}
	f.unsettle(now, f.calm())
}

// DropLink forgets a neighbour. Nothing moves: what was measured through it
// holds until the next round, so a link that flaps is no news.
func (f *Finder) DropLink(name string) {
	if i, ok := f.find(name); ok {
		f.peers = slices.Delete(f.peers, i, i+1)
	}
}

// Due is when Tick has work.
func (f *Finder) Due() time.Duration {
	if len(f.peers) == 0 {
		return f.workAt()
	}
	return min(f.workAt(), f.roundsAt)
}

// Settled reports whether only the next round is left to wait for.
func (f *Finder) Settled() bool { return f.workAt() == space.Never }

func (f *Finder) workAt() time.Duration {
	return min(f.gossipAt, f.calmAt, f.drawAt, f.makeDoAt, f.stepAt, f.restartAt)
}

// Tick does what is due, and names the neighbours for which there may be News.
func (f *Finder) Tick(now time.Duration, due func(peer string)) {
	if expired(&f.restartAt, now) {
		f.restart(now)
	}
	if len(f.peers) > 0 && now >= f.roundsAt {
		f.startRound(now, successor(f.round))
	}
	for now >= min(f.calmAt, f.drawAt) {
		if expired(&f.calmAt, now) {
			f.review(now)
		}
		if expired(&f.drawAt, now) {
			f.draw(now)
		}
	}
	if expired(&f.makeDoAt, now) {
		f.relax(now)
	}
	if expired(&f.stepAt, now) {
		f.step(now)
	}
	if expired(&f.gossipAt, now) {
		for _, p := range f.peers {
			due(p.name)
		}
	}
}

func expired(timer *time.Duration, now time.Duration) bool {
	if now < *timer {
		return false
	}
	*timer = space.Never
	return true
}

// successor does not wrap, whatever number a peer has claimed.
func successor(n uint64) uint64 { return max(n, n+1) }

func (f *Finder) gossipSoon(now time.Duration) { f.gossipAt = min(f.gossipAt, now+gossipAfter) }

func (f *Finder) calm() time.Duration {
	var furthest space.Micros
	for _, l := range f.landmarks {
		furthest = max(furthest, l.delay)
	}
	return minCalm + 2*furthest.Duration()
}

// unsettle puts off the next review until at least wait has passed.
func (f *Finder) unsettle(now, wait time.Duration) {
	if f.calmAt == space.Never {
		f.restlessSince, f.calmAt = now, now
	}
	f.calmAt = min(max(f.calmAt, now+wait), f.restlessSince+maxRestless)
	f.drawAt = space.Never
}

// review acts on delays that have stopped changing.
func (f *Finder) review(now time.Duration) {
	if rank, ok := f.rank(f.id); ok {
		f.publishRow(now, f.landmarks[rank])
		f.planChart(now, rank)
	}
	if f.charted() {
		f.makeDoAt = space.Never
		f.relax(now)
	} else {
		f.makeDoAt = min(f.makeDoAt, now+chartPatience)
	}
}

// StateBytes counts what it holds at its size on the wire.
func (f *Finder) StateBytes() int {
	const viewBytes, draftBytes = 8, 16
	total := f.chart.wire().SizeVT() + draftBytes
	for _, l := range f.landmarks {
		total += l.wire(f.round, true).SizeVT()
	}
	for _, p := range f.peers {
		total += len(p.views)*viewBytes + draftBytes
	}
	return total
}
