// Package mesh is the protocol of one node: its links, its map of the mesh,
// everyone's subscriptions, and the way that each event takes.
//
// It does no I/O, starts no goroutine and reads no clock. A driver calls it,
// one call at a time, with the time and with what happened, and does what it
// asks through [Driver]. With the same seed and calls it does the same.
package mesh

import (
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/journal"
	"github.com/weir-mesh/weir/internal/link"
	"github.com/weir-mesh/weir/internal/subject"
	"github.com/weir-mesh/weir/internal/wire"
)

// TickEvery is how often the driver calls Tick.
const TickEvery = 50 * time.Millisecond

// Driver acts for a Node. Its methods neither block nor call the Node, and the
// same holds for every callback that the Node is given.
type Driver interface {
	// Wake asks for Next to be called on a connection.
	Wake(*Conn)
	// Ended says that a connection is over, once for each. Next returns why.
	Ended(*Conn)
	// Deliver hands an event to this node's subscribers, or says why it cannot.
	Deliver(*event.Event, *event.Route) drop.Reason
	// Notify reports a change in the mesh.
	Notify(Notice)
	// Span reports the end of a sampled event's stay at this node.
	Span(Stay)
}

// Config is fixed for the life of a Node.
type Config struct {
	Name   string
	Groups []string
	// Generation should be higher than at this node's last start.
	Generation uint64
	// Rand gives the node's instance, and its other random choices.
	Rand *rand.Rand
	// QueueBytes bounds what waits for each link.
	QueueBytes int
	Compress   bool
	// Spans is set if the driver exports them. A node that does not leaves no
	// gap in a trace: the next node's span takes the previous one's as its parent.
	Spans bool
	Log   *slog.Logger
}

// Node is one node's state.
type Node struct {
	config Config
	driver Driver
	// now is the time of the call in progress.
	now, started time.Duration

	conns []*Conn
	// peers holds present and recent neighbours; neighbours is the same by name.
	peers      map[string]*peer
	neighbours []*peer
	inbox      link.Inbox
	clash      clash
	// retiring is set by Retire, and leaving by Leave.
	retiring, leaving bool

	self    *member
	members map[string]*member
	// recordAt is when our record last changed, and askedAt when we last sent a digest unasked.
	recordAt, askedAt time.Duration
	// mapChanged says that routes are stale, and healthChanged that queued events' paths may be.
	mapChanged, healthChanged bool

	own   ownInterest
	index subject.Trie[*subscription]
	plans map[string]*plan

	serial  uint64
	sent    map[string]*numbering
	flows   map[flowKey]*flow
	asks    map[uint64]*ask
	lastAsk uint64

	tally   tally
	journal journal.Journal
	tidyAt  time.Duration
}

// New starts a node with no links.
func New(now time.Duration, config Config, driver Driver) *Node {
	n := &Node{
		config: config, driver: driver, now: now, started: now,
		peers: map[string]*peer{}, members: map[string]*member{}, plans: map[string]*plan{},
		sent: map[string]*numbering{}, flows: map[flowKey]*flow{}, asks: map[uint64]*ask{},
	}
	n.self = newMember(now, &wire.Life{Name: config.Name, Generation: config.Generation, Instance: config.Rand.Uint64() | 1})
	n.members[config.Name] = n.self
	// Ids from another run of this node may still be on their way to it.
	n.own.lastID = uint64(config.Rand.Uint32() >> 5)
	n.publishRecord()
	return n
}

// Tick does what is due by now.
func (n *Node) Tick(now time.Duration) {
	n.now = now
	for _, c := range slices.Clone(n.conns) {
		n.watchConn(c)
	}
	for _, p := range n.neighbours {
		n.watchPeer(p)
	}
	n.watchDelays()
	n.SpreadInterest(now)
	n.refresh()
	n.expireAsks()
	if now >= n.tidyAt {
		n.tidyAt = now + time.Second
		n.askForUnknown()
		n.forgetMembers()
		n.forgetPeers()
		n.forgetFlows()
	}
}

// Retire asks other nodes to route round this one wherever they can.
func (n *Node) Retire(now time.Duration) {
	n.now, n.retiring = now, true
	n.publishRecord()
}

// Settled reports whether the peers that answer have everything that was meant for them.
func (n *Node) Settled() bool {
	return !slices.ContainsFunc(n.neighbours, func(p *peer) bool {
		return p.state == up && (p.queue.Len() > 0 || !p.conn.link.Settled())
	})
}

// Leave says goodbye on every connection. It drops the events that still
// wait, and returns how many.
func (n *Node) Leave(now time.Duration) (unsent int) {
	n.now, n.leaving = now, true
	for _, p := range n.neighbours {
		for _, c := range p.queue.Extract(everything) {
			n.dropped(c, p.name, drop.Shutdown, "")
			unsent++
		}
	}
	for _, c := range slices.Clone(n.conns) {
		n.hangUp(c, wire.Close_CAUSE_LEAVING, ErrLeaving)
	}
	return unsent
}

func (n *Node) notify(notice Notice) {
	if !n.retiring { // to a node that is going, everything looks lost
		n.driver.Notify(notice)
	}
}

func (n *Node) name() string { return n.config.Name }

// sortedMembers gives a fixed order wherever the order shows.
func (n *Node) sortedMembers() []*member {
	out := make([]*member, 0, len(n.members))
	for _, name := range slices.Sorted(maps.Keys(n.members)) {
		out = append(out, n.members[name])
	}
	return out
}

func everything(event.Copy) bool { return true }
