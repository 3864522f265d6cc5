// Package mesh is the protocol of one node: its links, its map of the mesh,
// everyone's subscriptions, and the way that each event takes.
//
// It does no I/O, starts no goroutine and reads no clock. A driver calls it,
// one call at a time, with the time and with what happened, and does what it
// asks through [Driver]. With the same seed and calls it does the same.
package mesh

import (
	"cmp"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/filter"
	"github.com/weir-mesh/weir/internal/journal"
	"github.com/weir-mesh/weir/internal/link"
	"github.com/weir-mesh/weir/internal/pki"
	"github.com/weir-mesh/weir/internal/store"
	"github.com/weir-mesh/weir/internal/stream/engine"
	"github.com/weir-mesh/weir/internal/subject"
	"github.com/weir-mesh/weir/internal/timer"
	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/placement"
)

const (
	// TickEvery is how often a node looks at its links.
	TickEvery = 50 * time.Millisecond
	// It looks at all its members once in rollEvery, and at what it seldom forgets once in sweepEvery.
	rollEvery  = 5 * time.Second
	sweepEvery = time.Minute
	// timersPerTick keeps the timers of many publishers from holding up an alarm.
	timersPerTick = 256
)

// Driver acts for a Node. Its methods neither block nor call the Node, and the
// same holds for every callback that the Node is given.
type Driver interface {
	// Wake asks for Next to be called on a connection.
	Wake(*Conn)
	// Ended says that a connection is over, once for each. Next returns why.
	Ended(*Conn)
	// Deliver hands an event to this node's ordinary subscribers and to one
	// member of each queue group named, and DeliverTo to a private
	// subscription. Each says why if it cannot.
	Deliver(e *event.Event, queues []string) drop.Reason
	DeliverTo(e *event.Event, subscription uint64) drop.Reason
	// HandOver is DeliverTo for a durable subscription, whose client acknowledges the receipt.
	HandOver(e *event.Event, subscription uint64, receipt string) drop.Reason
	// Removed says why a durable subscription that has a client is over.
	Removed(subscription uint64, why error)
	// Notify reports a change in the mesh.
	Notify(Notice)
	// Wall is the time of day. Only certificates and signatures depend on it.
	Wall() time.Time
	// Span reports the end of a sampled event's stay at this node.
	Span(Stay)
}

// Config is fixed for the life of a Node.
type Config struct {
	Name string
	// Creds is nil if the node has none. It is then believed about its Groups, and believes all others.
	Creds  *pki.Holder
	Groups []string
	// Generation should be higher than at this node's last start.
	Generation uint64
	// Rand gives the node's instance, and its other random choices.
	Rand *rand.Rand
	// QueueBytes bounds what waits for each link.
	QueueBytes int
	Compress   bool
	// Events may be nil. A driver that gives one keeps no part of an event after Deliver, nor after DeliverTo but for a device.
	Events *event.Pool
	// Horizon is how many nodes beyond its neighbours it keeps on its map, up to MaxHorizon.
	Horizon int
	// Probe is how seldom an idle link is probed, from MinProbe to MaxProbe. Zero is DefaultProbe.
	Probe time.Duration
	// LinkCosts is by the neighbour's name.
	LinkCosts map[string]int64
	// Spans is set if the driver exports them. A node that does not leaves no
	// gap in a trace: the next node's span takes the previous one's as its parent.
	Spans bool
	// Trouble may be nil. It says what keeps a named subscription's client from passing events on, if anything does.
	Trouble func(name string) string
	// Store is nil if the node has none. Its jobs are done through Work.
	Store *store.Store
	// DurableExpiry is how long a subscription of this node may go unused while events are kept for it.
	DurableExpiry time.Duration
	Log           *slog.Logger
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
	// handedOver is the latest event of which its delivery has left nothing behind.
	handedOver *event.Event
	clash      clash
	rounds
	// retiring is set by Retire, and leaving by Leave.
	retiring, leaving bool

	self *member
	card card
	// members holds all the nodes that we know of. Of those, charted are on the map,
	// elders need the whole of it, and pressed have a subscription that is pressing.
	members, charted, elders, pressed map[string]*member
	// uncharted have left the map since the last refresh, and heard have shown that they are there.
	uncharted, heard []*member
	// near counts the members within the horizon. With horizonStale they are chosen again at reviewAt.
	near         int
	horizonStale bool
	reviewAt     time.Duration
	extent
	// slowestExit is the longest delay of a working link that leads off the map.
	slowestExit time.Duration
	// forgotCard is set if a card was forgotten while the mesh was whole. Once it is not, lacks has the neighbours asked for it.
	forgotCard, lacks bool
	// forgotten counts the members that it has forgotten.
	forgotten int
	overlay   *placement.Overlay

	quests    map[string]*quest
	dueQuests []*quest
	// parkedEvents and parkedBytes wait for all quests together.
	parkedEvents, parkedBytes int
	watchers                  map[string]watcher
	// newsFor are the watchers that lack our present record.
	newsFor    []string
	seeks      map[uint64]*passedSeek
	seekBudget bucket

	// recordAt is when our record last changed, and askedAt when we last sent a digest unasked.
	recordAt, askedAt time.Duration
	// mapChanged says that routes are stale, and healthChanged that queued events' paths may be.
	mapChanged, healthChanged bool
	// refreshAt is when to work out the routes again though no event needs them.
	refreshAt time.Duration

	own   ownInterest
	index subject.Trie[*subscription]
	plans plans
	// wide holds the subscriptions that require a bandwidth.
	wide map[*subscription]struct{}
	// wavesMeasure is set while an echo waits for that.
	wavesMeasure bool
	// choices holds the results of choicesOver for the present map.
	choices map[restriction]map[*member][]*route
	ways    map[wayKey]*way
	// mapLinks is what the engine was last told of the present map, or nil.
	mapLinks []engine.Link

	// publishers holds those of this node that are watched, by series, and
	// allowances those that declare a bandwidth, by stream.
	publishers  map[uint64]*publisher
	allowances  map[uint64]*bucket
	bindings    int
	dropsTold   map[dropKey]time.Duration
	dropReports bucket
	outbox      []*wire.Routed
	timers      timer.Timers
	filters     filter.Shared
	// input is the event of parsed, as filters see it.
	input  filter.Input
	parsed *judgement
	// spareJudgement is one to which nothing refers any more, or nil.
	spareJudgement *judgement

	serial  uint64
	sent    map[string]*numbering
	flows   map[flowKey]*flow
	asks    map[uint64]*ask
	lastAsk uint64

	keeping
	trust
	querying
	census   census
	activity activity

	tally                           tally
	control                         control
	journal                         journal.Journal
	spareStory                      *wire.Story
	tickAt, tidyAt, rollAt, sweepAt time.Duration
}

// New starts a node with no links.
func New(now time.Duration, config Config, driver Driver) *Node {
	config.Probe = cmp.Or(config.Probe, DefaultProbe)
	n := &Node{
		config: config, driver: driver, now: now, started: now,
		peers: map[string]*peer{}, members: map[string]*member{},
		charted: map[string]*member{}, elders: map[string]*member{}, pressed: map[string]*member{},
		quests: map[string]*quest{}, watchers: map[string]watcher{}, seeks: map[uint64]*passedSeek{}, extent: extent{true, true},
		querying: querying{taps: map[uint64]*account{}, homes: map[string][]*member{}},
		sent:     map[string]*numbering{}, flows: map[flowKey]*flow{}, asks: map[uint64]*ask{},
		wide: map[*subscription]struct{}{}, choices: map[restriction]map[*member][]*route{}, ways: map[wayKey]*way{},
		publishers: map[uint64]*publisher{}, allowances: map[uint64]*bucket{}, dropsTold: map[dropKey]time.Duration{},
		own: ownInterest{receivers: map[uint64]*receiver{}, named: map[string]*receiver{}},
	}
	n.self = newMember(now, &wire.Life{Name: config.Name, Generation: config.Generation, Instance: config.Rand.Uint64() | 1})
	n.members[config.Name] = n.self
	n.setNear(n.self, true)
	n.card.auditAt = now + auditRenewals*n.renewEvery()
	n.startOverlay()
	n.makeKeys()
	// Ids from another run of this node may still be on their way to it.
	n.own.lastID = uint64(config.Rand.Uint32() >> 5)
	n.healthChanged = true
	// The first record must vouch for the durable subscriptions, or others would take them for removed.
	n.openAccounts()
	n.SpreadInterest(now)
	n.publishRecord()
	n.refresh()
	return n
}

// Due is when to call Tick. Any other call may bring it forward.
func (n *Node) Due() time.Duration {
	return min(n.tickAt, n.timers.Due(), n.overlay.Due(), n.queriesDue())
}

// Tick does what is due by now, or a part of it.
func (n *Node) Tick(now time.Duration) {
	n.now = now
	n.timers.RunSome(now, timersPerTick)
	if now >= n.overlay.Due() {
		n.overlay.Tick(now)
	}
	if n.engine != nil && now >= n.engine.Due() {
		n.engine.Tick(now)
	}
	if now >= n.tickAt {
		n.tickAt = now + TickEvery
		n.watch()
	}
	n.flushPost()
}

func (n *Node) watch() {
	all := n.watchLinks()
	n.SpreadInterest(n.now)
	if all {
		n.watchHorizon()
	}
	if n.mapChanged && (n.now >= n.refreshAt || len(n.quests) > 0 || slices.ContainsFunc(n.neighbours, (*peer).busy)) {
		n.refresh()
	}
	n.watchBandwidth()
	n.finishMeasuredWaves()
	n.expireAsks()
	n.reviewCharting()
	if n.now >= n.sweepAt {
		n.sweepAt = n.now + sweepEvery
		n.forgetWatchers()
		n.auditCards()
		n.forgetPublishers()
		n.config.Events.Empty()
		n.forgetSightings()
		maps.DeleteFunc(n.dropsTold, func(_ dropKey, at time.Duration) bool { return n.now-at > dropsEvery })
	}
	if n.now >= n.tidyAt {
		n.tidyAt = n.now + time.Second
		roll := n.now >= n.rollAt
		if roll {
			n.rollAt = n.now + rollEvery
			n.forgetSeeks()
		}
		n.askForUnknown(roll)
		n.tidyMembers(roll)
		n.tidyQuests()
		n.watchCard()
		n.forgetPeers()
		n.forgetFlows()
		n.watchAccounts()
		n.watchCreds()
	}
}

// Retire asks other nodes to route round this one wherever they can.
func (n *Node) Retire(now time.Duration) {
	n.now, n.retiring = now, true
	n.republish()
	n.flushPost()
}

// Settled reports whether the peers that answer have everything that was meant for them.
func (n *Node) Settled() bool {
	return n.parkedEvents == 0 && !slices.ContainsFunc(n.neighbours, func(p *peer) bool {
		return p.state == up && p.busy()
	})
}

// Leave says goodbye on every connection. It drops the events that still
// wait, and returns how many.
func (n *Node) Leave(now time.Duration) (unsent int) {
	n.now, n.leaving = now, true
	unsent = n.dropWaiting(drop.Shutdown)
	for _, p := range n.neighbours {
		for _, c := range p.queue.Extract(everything) {
			if n.dropped(c, p.name, drop.Shutdown, ""); !c.Kept {
				unsent++
			}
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

func everything(event.Copy) bool { return true }

// Groups are those that this node is in.
func (n *Node) Groups() []string { return n.self.groups }
