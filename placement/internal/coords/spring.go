package coords

import (
	"math"
	"time"

	"github.com/weir-mesh/weir/placement/internal/space"
)

const (
	springSteps = 12
	stepEvery   = 40 * time.Millisecond
	// A neighbour's draft is less sure than the chart. Weights from 0.3 to 3
	// gave much the same stretch on real maps, and the lower ones less error.
	peerWeight = 0.5

	// Shares of the distance to its neighbours that a node must move before
	// it tells them, and before it gives the overlay a new position.
	tellShare    = 0.02
	publishShare = 0.1
	// Microseconds that are never worth a move.
	minMove = 10
)

// A spring is a node's draft position. It takes a fixed number of steps after
// a change of chart or delay, and a neighbour's moves cause none, so it always
// comes to rest.
type spring struct {
	at        vector
	stepsLeft int
	told      draft

	// What the steps last began with.
	chart            uint32
	landmarks, peers []sample
}

type draft struct {
	spot  space.Spot
	chart uint32
}

// relax starts the steps, unless nothing has changed.
func (f *Finder) relax(now time.Duration) {
	s := &f.spring
	landmarks, peers := f.samples(), make([]sample, len(f.peers))
	for i, p := range f.peers {
		peers[i].delay = p.delay
	}
	sameMarks := f.placed && s.chart == f.chart.hash && alike(landmarks, s.landmarks)
	if sameMarks && alike(peers, s.peers) {
		return
	}
	if !sameMarks {
		anchors := f.landmarkAnchors()
		fresh, near := locate(anchors, f.id), descend(s.at, anchors, 30, f.id)
		if !f.placed || stress(fresh, anchors) < stress(near, anchors)/2 {
			s.at = fresh
		} else if stress(near, anchors) < stress(s.at, anchors)/2 {
			s.at = near
		}
	}
	s.chart, s.landmarks, s.peers, s.stepsLeft = f.chart.hash, landmarks, peers, springSteps
	f.tell(now)
	f.stepAt = now + stepEvery
}

func (f *Finder) step(now time.Duration) {
	s := &f.spring
	anchors := f.landmarkAnchors()
	for _, p := range f.peers {
		if p.draft.chart == f.chart.hash {
			a := anchorAt(vectorOf(p.draft.spot), float64(f.leastDelay(p)))
			a.weight *= peerWeight
			anchors = append(anchors, a)
		}
	}
	// Neighbours move at once, so a gain near 1 would have them swap places.
	gain := 0.2 + 0.5*float64(s.stepsLeft)/springSteps
	s.at = s.at.plus(gain, descend(s.at, anchors, 5, f.id).minus(s.at))
	f.tell(now)
	if s.stepsLeft--; s.stepsLeft > 0 {
		f.stepAt = now + stepEvery
	} else if !f.placed || f.movedFrom(f.position, publishShare) {
		f.position, f.placed = s.at.spot(), true
	}
}

func (f *Finder) tell(now time.Duration) {
	if s := &f.spring; s.told.chart != s.chart || f.movedFrom(s.told.spot, tellShare) {
		s.told = draft{s.at.spot(), s.chart}
		f.gossipAt = now
	}
}

// movedFrom measures by the geometric mean of the links, which one slow link does not swamp.
func (f *Finder) movedFrom(from space.Spot, share float64) bool {
	var logs float64
	for _, p := range f.peers {
		logs += math.Log(float64(p.delay)) / float64(len(f.peers))
	}
	return f.spring.at.minus(vectorOf(from)).length() > share*math.Exp(logs)+minMove
}

func (f *Finder) landmarkAnchors() []anchor {
	anchors := make([]anchor, 0, len(f.landmarks)+len(f.peers))
	for _, l := range f.landmarks {
		if spot, ok := f.chart.spotOf(l.id); ok {
			anchors = append(anchors, anchorAt(vectorOf(spot), float64(l.delay)))
		}
	}
	return anchors
}

// leastDelay sees through a link that is slower than a way round by some landmark.
func (f *Finder) leastDelay(p *peer) space.Micros {
	least := p.delay
	for _, l := range f.landmarks {
		if heard := p.views[l.id].heard; heard.ok {
			least = min(least, l.delay+heard.delay)
		}
	}
	return least
}
