package mesh

import (
	"time"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/stream/engine"
	"github.com/weir-mesh/weir/internal/subject"
	"github.com/weir-mesh/weir/placement"
)

// Outlet does for a node's queries what the node cannot. Its methods neither block nor
// call the Node. Each done may be nil, and else is called like a method of the Node.
type Outlet interface {
	// Publish sends a result as a client would, and reports once a guaranteed one is on disk.
	Publish(r engine.Result, done func(now time.Duration, err error))
	// Save writes records all or none, in the order of the calls.
	Save(records []engine.Record, done func(now time.Duration, err error))
}

// querying is a node's part in queries.
type querying struct {
	// engine is nil until StartQueries.
	engine *engine.Engine
	// deferred holds the calls to the engine that wait for the end of the call in progress.
	deferred []func()

	// watched holds all nodes' watches by pattern, and homes the node of each by query.
	watched watchIndex
	homes   map[string][]*member
	// notices holds all nodes' by topic.
	notices map[string][]*engine.Watch
	// taps holds this node's by id, and tapped the same by pattern.
	taps   map[uint64]*account
	tapped subject.Trie[*account]

	charting []*charting
}

// StartQueries has the node take and run queries, beginning with those that it had saved.
// It fills in what the config shares with the node's own.
func (n *Node) StartQueries(now time.Duration, config engine.Config, outlet Outlet, saved []engine.Record) (err error) {
	n.now = now
	config.Name, config.Groups, config.Rand, config.Log, config.Stored = n.name(), n.Groups, n.config.Rand, n.config.Log, n.config.Store != nil
	n.engine, err = engine.New(now, config, &queryEnv{n, outlet}, saved)
	n.flushPost()
	return err
}

// WithQueries lends the engine for one call, which must be given the same time.
func (n *Node) WithQueries(now time.Duration, call func(*engine.Engine)) {
	n.now = now
	call(n.engine)
	n.flushPost()
}

func (n *Node) queriesDue() time.Duration {
	switch {
	case n.engine == nil:
		return event.Never
	case len(n.deferred) > 0:
		return n.now
	}
	return n.engine.Due()
}

// later puts off a call to the engine, which may be calling the node.
func (n *Node) later(call func()) {
	if n.engine != nil {
		n.deferred = append(n.deferred, call)
	}
}

func (n *Node) runDeferred() {
	calls := n.deferred
	n.deferred = nil
	for _, call := range calls {
		call()
	}
}

// queried reports whether any query is known to read an event's subject.
func (n *Node) queried(e *event.Event) bool {
	var few [4]*engine.Watch
	return len(n.homes) > 0 && len(n.watched.Match(e.Subject, few[:0])) > 0
}

// queryEnv is the node as its engine sees it.
type queryEnv struct {
	n      *Node
	outlet Outlet
}

func (v *queryEnv) Wall() time.Time { return v.n.driver.Wall() }

func (v *queryEnv) Site() (placement.Site, bool) { return v.n.Site() }

func (v *queryEnv) Publish(r engine.Result, done func(time.Duration, error)) {
	v.outlet.Publish(r, v.resume(done))
}

func (v *queryEnv) Save(records []engine.Record, done func(time.Duration, error)) {
	v.outlet.Save(records, v.resume(done))
}

func (v *queryEnv) resume(done func(time.Duration, error)) func(time.Duration, error) {
	if done == nil {
		return nil
	}
	return func(now time.Duration, err error) {
		v.n.now = now
		v.n.later(func() { done(v.n.now, err) })
	}
}

func (v *queryEnv) Nearest(p placement.Point, k int, done func(time.Duration, []placement.Site, error)) {
	n := v.n
	n.overlay.Nearest(n.now, p, k, func(nearest []placement.Site, err error) {
		n.later(func() { done(n.now, nearest, err) })
	})
}
