// Package engine runs queries across the mesh. A query's home, the node that took
// it, plans where each step runs. Hosts run the steps as tasks, and need the home
// for nothing else.
//
// It is a core: it does no I/O, starts no goroutine and reads no clock.
package engine

import (
	"cmp"
	"errors"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/module"
	"github.com/weir-mesh/weir/internal/stream"
	"github.com/weir-mesh/weir/internal/subject"
	"github.com/weir-mesh/weir/internal/timer"
	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/placement"
)

// The defaults of a Config.
const (
	DefaultCapacity    = 500_000
	DefaultBufferBytes = 64 << 20
)

// maxPositions bounds the nodes whose places in the cost space are remembered.
const maxPositions = 1 << 14

// ErrLater is wrapped by an error of Env.Publish that may pass. The result is then tried again.
var ErrLater = errors.New("the result cannot be stored now")

// Config is fixed for the life of an Engine, but for its Profile.
type Config struct {
	Name string
	Profile
	Machine
	// Modules may be nil, and every added type then fails. Parcel may be nil too, and must not call the Engine.
	Modules module.Runner
	Parcel  func(from string, body []byte)
	// Span is nil unless spans are exported. It must not call the Engine.
	Span func(Span)
	// Groups are those that the mesh knows the node to be in.
	Groups func() []string
	Rand   *rand.Rand
	Log    *slog.Logger
	// Capacity counts operators, and BufferBytes the events that wait for a node or a plan.
	Capacity, BufferBytes int
	// Stored is set if the node has a store.
	Stored bool
}

// Engine is one node's part in all queries.
type Engine struct {
	config Config
	env    Env
	now    time.Duration
	timers timer.Timers
	serial uint64
	// local holds the messages to this node itself, which wait for the end of the call.
	local     []*wire.EngineMessage
	positions map[string]placement.Point
	busy      bool
	poll      timer.Timer
	parsings  parsings

	hosting
	homing
	knowing
	searching
	status api.QueryStatus
}

// hosting is the node as a host.
type hosting struct {
	host  stream.Host
	plans map[instanceKey]*hosted
	tasks map[uint64]*task
	// restraints holds those of the tasks that are restrained.
	restraints map[*task]*restraint
	// readers holds the inputs of all tasks by their producer, which may be on any node.
	readers map[uint64][]*input
	sources subject.Trie[*task]
	tapped  map[uint64]*task
	// covered counts the plans that have a source here for a watch, and holds what waits for one, by subject.
	covered map[sightKey]cover
	holds   map[string]*hold

	ready  []*task
	output stream.Output
	edging
	// buffered is what logs, inboxes and holds take, and held the last alone. Shedding waits for shedAbove if it could not make room.
	buffered, shedAbove int
	held, promised      int
	// loading is set until every saved plan is back, so that no log is trimmed before all its consumers are.
	loading    bool
	orphanTaps map[uint64]bool
}

// instanceKey names a query's run for one binding.
type instanceKey struct {
	home, query string
	binding     stream.Binding
}

func keyOf(m *wire.EngineMessage) instanceKey {
	return instanceKey{m.Home, m.Query, stream.Binding(m.Binding)}
}

func (k instanceKey) String() string { return k.home + " " + k.query + " " + string(k.binding) }

func (k instanceKey) message(epoch uint64) *wire.EngineMessage {
	return &wire.EngineMessage{Home: k.home, Query: k.query, Binding: string(k.binding), Epoch: epoch}
}

// New takes up what the node had saved.
func New(now time.Duration, config Config, env Env, saved []Record) (*Engine, error) {
	config.Capacity, config.BufferBytes = cmp.Or(config.Capacity, DefaultCapacity), cmp.Or(config.BufferBytes, DefaultBufferBytes)
	e := &Engine{
		config: config, env: env, now: now, positions: map[string]placement.Point{}, serial: uint64(config.Rand.Uint32()),
		hosting: hosting{
			host:  stream.Host{Node: config.Name, Started: env.Wall().Add(-now)},
			plans: map[instanceKey]*hosted{}, tasks: map[uint64]*task{}, readers: map[uint64][]*input{},
			tapped: map[uint64]*task{}, covered: map[sightKey]cover{}, holds: map[string]*hold{}, edging: newEdging(),
			restraints: map[*task]*restraint{}, orphanTaps: map[uint64]bool{}, loading: true,
		},
		homing:    homing{queries: map[string]*query{}, ending: map[instanceKey]*instance{}, hosts: map[string]*hostWatch{}, waits: map[uint64]*wait{}, served: map[callKey][]byte{}, consulted: map[string]*consultation{}},
		knowing:   knowing{policy: config.Restrictions.Canonical(), policies: map[uint64]policy{}},
		searching: searching{searches: map[uint64]*search{}, bids: map[bidKey]int{}},
		status:    api.QueryStatus{Dropped: map[string]uint64{}},
	}
	e.poll.Fire, e.bidding.Fire = e.pollNodes, e.bid
	e.timers.By(&e.bidding, now)
	defer e.begin(now)()
	return e, e.load(saved)
}

// begin starts a call, and returns what ends it.
func (e *Engine) begin(now time.Duration) (end func()) {
	e.now = now
	return e.finish
}

// finish does all that a call has put off.
func (e *Engine) finish() {
	if e.busy {
		return
	}
	e.busy = true
	for len(e.local)+len(e.ready) > 0 {
		for i := 0; i < len(e.ready); i++ {
			t := e.ready[i]
			t.isReady, e.ready[i] = false, nil
			e.pull(t)
		}
		e.ready = e.ready[:0]
		local := e.local
		e.local = nil
		for _, m := range local {
			e.handle(e.config.Name, m)
		}
	}
	e.shed()
	e.busy = false
}

// resume makes a callback for the Env a call of its own.
func (e *Engine) resume(do func(error)) func(time.Duration, error) {
	return func(now time.Duration, err error) {
		defer e.begin(now)()
		do(err)
	}
}

// Due is when to call Tick. Any other call may bring it forward.
func (e *Engine) Due() time.Duration {
	if len(e.sending) > 0 {
		return e.now
	}
	return e.timers.Due()
}

// timersPerTick keeps a burst of plans, each of which a timer begins, from holding up the node's events.
const timersPerTick = 256

// Tick does what is due by now, or a part of it.
func (e *Engine) Tick(now time.Duration) {
	e.now = now
	e.timers.RunSome(now, timersPerTick)
	e.finish()
	e.sendFrames()
}

// Quiet reports whether no query is being placed or asked about.
func (e *Engine) Quiet() bool { return e.planning == 0 && len(e.waits) == 0 }

// Status counts what the node does for queries.
func (e *Engine) Status() api.QueryStatus {
	s := e.status
	s.Queries, s.Operators, s.Capacity, s.BufferedBytes, s.Dropped = len(e.queries), len(e.tasks), e.config.Capacity, int64(e.buffered), maps.Clone(s.Dropped)
	return s
}

func (e *Engine) drop(reason string, count int) {
	if count > 0 {
		e.status.Dropped[reason] += uint64(count)
	}
}

func (e *Engine) site(node string) placement.Site {
	if node == e.config.Name {
		own, _ := e.env.Site()
		return own
	}
	return placement.Site{Name: node, Position: e.positions[node]}
}

func (e *Engine) reaches(node string) bool { return node == e.config.Name || e.env.Reaches(node) }

func (e *Engine) tell(node string, m *wire.EngineMessage) {
	if node == e.config.Name {
		e.local = append(e.local, m)
		return
	}
	m.Position = coordinates(e.site(e.config.Name).Position)
	e.env.Tell(e.site(node), wire.Bytes(m))
}

func coordinates(p placement.Point) []int64 { return []int64{int64(p[0]), int64(p[1]), int64(p[2])} }

func (e *Engine) notePosition(node string, position []int64) {
	if _, known := e.positions[node]; len(position) == len(placement.Point{}) && (known || len(e.positions) < maxPositions) {
		e.positions[node] = placement.Point{time.Duration(position[0]), time.Duration(position[1]), time.Duration(position[2])}
	}
}

// Hear takes a message from another node's engine.
func (e *Engine) Hear(now time.Duration, from string, message []byte) {
	defer e.begin(now)()
	m := new(wire.EngineMessage)
	if m.UnmarshalVT(message) != nil {
		e.drop("malformed", 1)
		return
	}
	e.notePosition(from, m.Position)
	e.handle(from, m)
}

func (e *Engine) handle(from string, m *wire.EngineMessage) {
	switch kind := m.Kind.(type) {
	case *wire.EngineMessage_Acks:
		e.receiveAcks(from, kind.Acks)
	case *wire.EngineMessage_Committed, *wire.EngineMessage_Fetch, *wire.EngineMessage_Handover, *wire.EngineMessage_Backup, *wire.EngineMessage_BackedUp:
		e.hearHost(from, m)
	case *wire.EngineMessage_Inquiry, *wire.EngineMessage_Prepare, *wire.EngineMessage_Commit, *wire.EngineMessage_Settle, *wire.EngineMessage_Report:
		if m.Home == from {
			e.hearHome(m)
		}
	case *wire.EngineMessage_Bid:
		e.receiveBid(from, m, kind.Bid)
	case *wire.EngineMessage_Call:
		e.serveCall(from, m, kind.Call)
	case *wire.EngineMessage_Kin:
		if !kind.Kin.GetIsAnswer() {
			e.answerKin(from, m, kind.Kin)
			return
		}
		e.receiveAnswer(from, m)
	case *wire.EngineMessage_Facts, *wire.EngineMessage_Prepared, *wire.EngineMessage_Answer:
		e.receiveAnswer(from, m)
	default:
		if m.Home == e.config.Name {
			e.hearAsHome(from, m)
		}
	}
}

// pollEvery is how often the nodes that queries depend on are looked at.
const pollEvery = time.Second

func (e *Engine) pollSoon() { e.timers.By(&e.poll, e.now+pollEvery) }

func (e *Engine) pollNodes() {
	e.watchProducers()
	e.watchHosts()
	e.watchMap()
	if len(e.remote)+len(e.hosts) > 0 {
		e.pollSoon()
	}
}

func sortedKeys[K cmp.Ordered, V any](m map[K]V) []K { return slices.Sorted(maps.Keys(m)) }

// with adds a value to a list that is kept in order of arrival, and reports whether it was new.
func with[T comparable](list *[]T, value T) bool {
	if slices.Contains(*list, value) {
		return false
	}
	*list = append(*list, value)
	return true
}

func without[T comparable](list []T, value T) []T {
	return slices.DeleteFunc(list, func(other T) bool { return other == value })
}
