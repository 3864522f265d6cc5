// Package placement is the cost space: three coordinates for each node, whose
// distances stand for delays, and a Delaunay overlay on which a message reaches
// a node, or the node nearest a point, though no node knows the whole mesh.
// The overlay follows MDT (Lam and Qian). docs/overlay.md describes it.
//
// An Overlay does no I/O and reads no clock. Times are durations since any
// fixed moment, and never fall.
package placement

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/weir-mesh/weir/placement/internal/coords"
	"github.com/weir-mesh/weir/placement/internal/delaunay"
	"github.com/weir-mesh/weir/placement/internal/space"
)

// Point is a place in the cost space, where a distance stands for a one-way
// delay. A coordinate beyond about 275 s either way counts as that limit.
type Point [3]time.Duration

// Distance is the delay that the cost space predicts.
func (p Point) Distance(q Point) time.Duration { return distance(p.exact(), q.exact()) }

func (p Point) exact() delaunay.Point { return space.Clamp(int64(p[0]), int64(p[1]), int64(p[2])) }

func distance(p, q delaunay.Point) time.Duration {
	x, y, z := float64(p[0]-q[0]), float64(p[1]-q[1]), float64(p[2]-q[2])
	return time.Duration(math.Sqrt(x*x + y*y + z*z))
}

// Site is a node and its position.
type Site struct {
	Name     string
	Position Point
}

// Config is fixed for the life of an Overlay.
type Config struct {
	Name string
	// Rand must differ from one run of a node to the next.
	Rand *rand.Rand
	// Send queues a message for a neighbour, and must not call the Overlay.
	// It may keep the message. A link delivers its messages in order.
	Send func(peer string, message []byte)
	// Busy, if set, reports whether a message for a neighbour would have to wait.
	// The Overlay then keeps it until Resume, and leaves out what later news replaces.
	Busy func(peer string) bool
}

// Link is a working link to a neighbour.
type Link struct {
	Peer  string
	Delay time.Duration
	// Costly links are used only where there is no other way.
	Costly bool
	// Refresh is the least time between two renewals of soft state across it.
	// Zero means 10 minutes.
	Refresh time.Duration
}

// Overlay is one node's part of the cost space. It is not safe for concurrent use.
type Overlay struct {
	config Config
	finder *coords.Finder
	self   *node

	links map[string]*link
	// unsent are the links that have a message to send before the call returns.
	unsent []*link

	// The virtual links that end and start here, by the node at the other end.
	// A node has several inbound only while one replaces another.
	inbound  map[string][]*inbound
	outbound map[string]*outbound
	held     struct{ links, bytes int } // of inbound
	serial   uint64

	graph   graph
	star    star
	banned  holds[edgeName]
	shunned holds[string]

	searches []*search

	roundAt, retryAt, renewAt time.Duration
	dropped                   [numReasons]uint64
}

// New returns an Overlay with no links.
func New(now time.Duration, c Config) *Overlay {
	o := &Overlay{
		config:   c,
		finder:   coords.New(now, c.Name),
		links:    map[string]*link{},
		inbound:  map[string][]*inbound{},
		outbound: map[string]*outbound{},
		graph:    graph{nodes: map[string]*node{}},
		banned:   holds[edgeName]{},
		shunned:  holds[string]{},
		roundAt:  space.Never, retryAt: space.Never, renewAt: space.Never,
	}
	o.self = o.graph.node(c.Name)
	return o
}

// Due is when Tick must next be called. Any other call may change it.
func (o *Overlay) Due() time.Duration {
	due := min(o.finder.Due(), o.roundAt, o.retryAt, o.renewAt)
	for _, s := range o.searches {
		due = min(due, s.deadline)
	}
	return due
}

// Tick does what is due.
func (o *Overlay) Tick(now time.Duration) {
	defer o.flush()
	o.finder.Tick(now, o.gossip)
	if spot, ok := o.finder.Position(); ok && (!o.self.placed || spot != o.self.spot) {
		o.self.place(spot)
		o.star = star{}
		o.roundAt = now
	}
	if now >= o.renewAt {
		o.renew(now)
	}
	if now >= min(o.roundAt, o.retryAt) {
		o.round(now)
	}
	o.retrySearches(now)
}

// Position is not ok until the node has taken one.
func (o *Overlay) Position() (p Point, ok bool) {
	return o.self.public().Position, o.self.placed
}

// Settled reports whether nothing but the renewal of soft state is left to do here.
func (o *Overlay) Settled() bool {
	if !o.finder.Settled() || min(o.roundAt, o.retryAt) != space.Never || len(o.searches) > 0 {
		return false
	}
	for _, l := range o.links {
		if !l.ready || l.message != nil {
			return false
		}
	}
	return true
}
