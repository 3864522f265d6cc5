package topology

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

// Lengths are whole metres, so that a seed gives one map on every processor.
const (
	// spacing is the side of the square that each node has to itself, on
	// average. It puts the delays between those of a national backbone and
	// those of a continental one.
	spacing    = 200_000
	townRadius = 150_000

	nodesPerTown  = 10
	nodesPerTrunk = 25
	shortestTrunk = 2 * spacing
	longestTrunk  = 5 * spacing

	// A link is laid where the way round takes over this many times as long.
	// The value gives a mean degree of about 3.
	maxDetour = 1.8

	metresPerMicrosecond = 200 // light in fibre
	leastDelay           = 100 * time.Microsecond
)

type place struct{ x, y int64 }

func (p place) squareTo(q place) int64 { return (p.x-q.x)*(p.x-q.x) + (p.y-q.y)*(p.y-q.y) }

// octantOf numbers the eight directions from p, so that opposite ones sum to 7.
func (p place) octantOf(q place) int {
	dx, dy, octant := q.x-p.x, q.y-p.y, 0
	if dx < 0 {
		octant |= 4
	}
	if dy < 0 {
		octant |= 2
	}
	if (dx*dx < dy*dy) != (dx < 0) {
		octant |= 1
	}
	return octant
}

// region is a map on which links are being laid.
type region struct {
	places []place
	graph  *Graph
}

// geo links nodes as carriers do: to near ones wherever that saves a long way
// round, twice over for safety, and with a few long trunks.
func geo(size int, random *rand.Rand) []span {
	r := region{scatter(size, random), newGraph(size)}
	candidates := r.nearestInEachDirection()
	for _, s := range candidates {
		if !r.graph.reaches(s.a, s.b, time.Duration(maxDetour*float64(s.delay))) {
			r.graph.join(s)
		}
	}
	for _, s := range candidates {
		if deadEnd := len(r.graph.arcs[s.a]) == 1 || len(r.graph.arcs[s.b]) == 1; deadEnd && !r.graph.adjacent(s.a, s.b) {
			r.graph.join(s)
		}
	}
	for range size / nodesPerTrunk {
		r.layTrunk(random)
	}
	return r.graph.spansOutwardFrom(0)
}

// scatter puts half of the nodes in towns, and the rest anywhere.
func scatter(size int, random *rand.Rand) []place {
	side := int64(spacing * math.Sqrt(float64(size)))
	near := func(x int64) int64 { return x + random.Int64N(townRadius) - random.Int64N(townRadius) }
	towns := 1 + size/nodesPerTown
	places := make([]place, size)
	for i := range places {
		if i <= size/2 {
			places[i] = place{random.Int64N(side), random.Int64N(side)}
		} else {
			town := places[random.IntN(towns)]
			places[i] = place{near(town.x), near(town.y)}
		}
	}
	return places
}

func (r region) span(a, b int) span {
	metres := math.Sqrt(float64(r.places[a].squareTo(r.places[b])))
	return span{min(a, b), max(a, b), max(leastDelay, time.Duration(math.Round(metres/metresPerMicrosecond))*time.Microsecond)}
}

// nearestInEachDirection returns the Yao graph, shortest span first. It holds
// a least spanning tree, and unlike the k nearest it reaches out of a town.
func (r region) nearestInEachDirection() []span {
	type sighting struct {
		seen   bool
		node   int
		square int64
	}
	const octants = 8
	nearest := make([][octants]sighting, len(r.places))
	offer := func(best *sighting, node int, square int64) {
		if !best.seen || square < best.square {
			*best = sighting{true, node, square}
		}
	}
	for a, p := range r.places {
		for b, q := range r.places[:a] {
			octant, square := p.octantOf(q), p.squareTo(q)
			offer(&nearest[a][octant], b, square)
			offer(&nearest[b][octants-1-octant], a, square)
		}
	}
	var spans []span
	for a := range nearest {
		for _, s := range nearest[a] {
			if s.seen {
				spans = append(spans, r.span(a, s.node))
			}
		}
	}
	slices.SortFunc(spans, func(s, t span) int {
		return cmp.Or(cmp.Compare(s.delay, t.delay), cmp.Compare(s.a, t.a), cmp.Compare(s.b, t.b))
	})
	return slices.Compact(spans)
}

func (r region) layTrunk(random *rand.Rand) {
	from := random.IntN(len(r.places))
	var ends []int
	for to, p := range r.places {
		square := p.squareTo(r.places[from])
		if square >= shortestTrunk*shortestTrunk && square <= longestTrunk*longestTrunk && !r.graph.adjacent(from, to) {
			ends = append(ends, to)
		}
	}
	if len(ends) > 0 {
		r.graph.join(r.span(from, ends[random.IntN(len(ends))]))
	}
}

// spansOutwardFrom lists the links of a connected graph, with its nodes
// numbered anew, breadth first.
func (g *Graph) spansOutwardFrom(first int) []span {
	var spans []span
	order, number := []int{first}, map[int]int{first: 0}
	for a := 0; a < len(order); a++ {
		for _, arc := range g.arcs[order[a]] {
			b, known := number[arc.to]
			if !known {
				b = len(order)
				number[arc.to], order = b, append(order, arc.to)
			}
			if a < b {
				spans = append(spans, span{a, b, arc.delay})
			}
		}
	}
	return spans
}
