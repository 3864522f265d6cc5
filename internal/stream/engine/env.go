package engine

import (
	"time"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/placement"
	"github.com/weir-mesh/weir/qos"
)

// Env is the node as its engine sees it. No method calls the Engine, or a
// callback, before it returns. A callback is given the time.
type Env interface {
	Mesh
	Board
	Taps
	// Wall is the time of day.
	Wall() time.Time
	// Publish sends a sink's result as a client of this node would. Done may be nil. With a guarantee
	// it is called once the result is on disk, or with ErrLater. A repeat of its source and id is dropped.
	Publish(r Result, done func(now time.Duration, err error))
	// Save writes records all or none, in the order of the calls. Done may be nil.
	// A node with no store keeps nothing, and reports success.
	Save(records []Record, done func(now time.Duration, err error))
}

// Mesh carries messages between engines. A node is named by a Site, whose position may be
// zero: one that is beyond the horizon is then found by a flood.
type Mesh interface {
	// Site is not ok until this node has a position.
	Site() (placement.Site, bool)
	// Reaches is false once a node is known to be cut off.
	Reaches(node string) bool
	// Reads reports whether a node, this one too, is known to be in a group. All are in "".
	Reads(node, group string) bool
	// Groups is not ok for a node that this one has yet to hear of in this run, or has forgotten. Reads is then false.
	Groups(node string) (groups []string, ok bool)
	// Tell sends up to 8 MiB to another node's Engine.Hear, encrypted and ahead of events. It may be lost.
	Tell(to placement.Site, message []byte)
	// Send queues up to 1 MiB for another node's Engine.Receive, as an event. It may
	// be lost, but frames of one priority and group come in order and once.
	Send(to placement.Site, f Frame)
	// Map lists the working links that this node knows, and says whether those are all.
	Map() (links []Link, whole bool)
	// Survey finds the routes from here to some nodes, and gives the links of every node on them.
	Survey(to []placement.Site, done func(now time.Duration, links []Link, unreached []string))
	Nearest(p placement.Point, k int, done func(now time.Duration, nearest []placement.Site, err error))
}

// Frame is a run of items on their way along edges.
type Frame struct {
	Priority int
	// Group has it sealed, and dropped unless both nodes are in that group.
	Group string
	// MaxLatency and Paths are as in qos.Offer.
	MaxLatency time.Duration
	Paths      int
	Body       []byte
}

// Link is a working link.
type Link struct {
	A, B  string
	Delay time.Duration
	Cost  int64
}

// Board spreads watches to every node, as subscriptions that draw no events.
type Board interface {
	// Announce returns the ID for Withdraw. Watches do not outlive a run of the node.
	Announce(w Watch) (id uint64, err error)
	Withdraw(id uint64)
	// WhenKnown calls done once every reachable node knows this node's watches.
	WhenKnown(done func(now time.Duration)) error
	// Watches lists those of all nodes that match a subject. None may be changed.
	Watches(subject string) []*Watch
	// Homes lists the nodes that have a watch for a query of that name, or with "" for any.
	Homes(query string) []string
	// Notices lists the watches of all nodes that are notices on a topic. Engine.Noticed follows each that comes.
	Notices(topic string) []*Watch
}

// Watch says that a query would like to hear of the publishers of some subjects.
type Watch struct {
	// Home is the node that announced it. The Board fills it in.
	Home, Query string
	// Pattern is a NATS subject with wildcards, or empty for a query that has no source.
	Pattern string
	// Terms are the engine's own. Every node can read them.
	Terms []byte
}

// Taps are queues in the node's store. A guaranteed event that is published on this node is put
// in each tap that matches, by the same write that acknowledges it. Taps survive restarts.
type Taps interface {
	// OpenTap does nothing if it is open. It fails if the node has no store, or too many queues.
	OpenTap(id uint64, pattern string) error
	CloseTap(id uint64)
	OpenTaps() []uint64
	// ReadTap returns the first event with a higher number. If it has none at hand, Engine.Readable follows once it does.
	ReadTap(id, after uint64) (e *event.Event, number uint64)
	// ReleaseTap lets go of the events up to a number.
	ReleaseTap(id, upTo uint64)
}

// ResultScope follows a result's subject in the key that tells retries, so that a client
// cannot have it taken for one by sending its id first. No user has this name.
const ResultScope = " $query"

// Result is what a sink publishes. The offer's attributes are in the header already.
type Result struct {
	Subject string
	// Header is a NATS header block, and may be empty.
	Header, Body []byte
	Offer        qos.Offer
}

// Record is one key's value, or with a nil Value its removal.
type Record struct {
	Key   string
	Value []byte
}
