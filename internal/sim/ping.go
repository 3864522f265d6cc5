package sim

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/weir-mesh/weir/placement"
)

const (
	// maxAsking is within what one node lets wait for answers.
	maxAsking = 512
	// askBytes is about what a question takes on a link, with its answer's acknowledgement.
	askBytes = 300
)

// ping is a QMEvent to a node, or with none to a point.
type ping struct {
	from, to *node
	point    placement.Point
	// path is nil if no answer came.
	path []string
}

// send calls done once, and done must not call a core.
func (p *ping) send(done func()) {
	site, ok := placement.Site{Position: p.point}, true
	if p.to != nil {
		site, ok = p.to.core.Site()
	}
	answered := func(path []string) {
		p.path = path
		done()
	}
	if !ok || p.from.core.Ping(p.from.enter(), site, answered) != nil {
		done()
	}
}

func (p *ping) arrived() bool { return len(p.path) > 0 && p.path[len(p.path)-1] == p.to.name }

func (p *ping) endedNearest(sites []placement.Site) bool {
	return len(p.path) > 0 && areNearest(sites, p.point, 1, p.path[len(p.path)-1:])
}

// askingRoom is how many questions may be out at once: what the slowest link
// carries in a second, so that the measuring does not cause what it measures.
func (m *Mesh) askingRoom() int {
	room := int64(maxAsking)
	for _, c := range m.cables {
		if c.bitsPerSecond > 0 {
			room = min(room, c.bitsPerSecond/8/askBytes)
		}
	}
	return int(max(room, 1))
}

// askAll puts count questions, as many at a time as there is room for, and waits for their ends.
func (m *Mesh) askAll(ctx context.Context, count int, ask func(i int, done func())) error {
	room, out := m.askingRoom(), 0
	done := func() { out-- }
	for i := range count {
		if err := m.runUntil(ctx, never, func() bool { return out < room }); err != nil {
			return err
		}
		out++
		ask(i, done)
	}
	return m.runUntil(ctx, never, func() bool { return out == 0 })
}

func (m *Mesh) pingAll(ctx context.Context, pings []ping) error {
	return m.askAll(ctx, len(pings), func(i int, done func()) { pings[i].send(done) })
}

// randomPoint is in a cube around all the sites, or as often around two of
// them: the nodes lie close to a plane, which the large cube seldom hits.
func randomPoint(random *rand.Rand, sites []placement.Site) (p placement.Point) {
	if len(sites) == 0 {
		return p
	}
	if random.IntN(2) == 0 {
		sites = []placement.Site{sites[random.IntN(len(sites))], sites[random.IntN(len(sites))]}
	}
	low, high := sites[0].Position, sites[0].Position
	for _, s := range sites {
		for axis, x := range s.Position {
			low[axis], high[axis] = min(low[axis], x), max(high[axis], x)
		}
	}
	margin := max(low.Distance(high)/10, time.Microsecond)
	for axis := range p {
		p[axis] = low[axis] - margin + time.Duration(random.Int64N(int64(high[axis]-low[axis]+2*margin)))
	}
	return p
}
