package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/stream/engine"
	"github.com/weir-mesh/weir/operators"
	"github.com/weir-mesh/weir/qos"
)

// Guaranteed reports whether a query needs Options.Stores.
func Guaranteed(q *operators.Query) bool {
	return slices.ContainsFunc(q.Operators, func(o operators.Operator) bool { return q.Offer(o.ID).Delivery > qos.AtMostOnce })
}

// Submit has a node take queries, and returns once they run.
func (m *Mesh) Submit(ctx context.Context, node string, queries ...*operators.Query) error {
	_, err := askEngine(ctx, m, node, func(e *engine.Engine, now time.Duration, done func(api.QuerySubmitReply, error)) {
		e.Submit(now, "", queries, done)
	})
	return err
}

// Show asks a node to describe a query.
func (m *Mesh) Show(ctx context.Context, node, query string) (api.Query, error) {
	return askEngine(ctx, m, node, func(e *engine.Engine, now time.Duration, done func(api.Query, error)) {
		e.Show(now, api.QueryRequest{Name: query}, done)
	})
}

// Stop asks a node to end a query.
func (m *Mesh) Stop(ctx context.Context, node, query string) error {
	_, err := askEngine(ctx, m, node, func(e *engine.Engine, now time.Duration, done func(api.QuerySummary, error)) {
		e.Stop(now, api.QueryRequest{Name: query}, done)
	})
	return err
}

// Place submits a query at the node of its first pinned sink, or else at the first node, describes it and stops it.
func (m *Mesh) Place(ctx context.Context, q *operators.Query) (api.Query, error) {
	home := m.nodes[0].name
	if i := slices.IndexFunc(q.Operators, func(o operators.Operator) bool { return o.Type == "sink" && o.Node != "" }); i >= 0 {
		home = q.Operators[i].Node
	}
	if err := m.Submit(ctx, home, q); err != nil {
		return api.Query{}, err
	}
	shown, err := m.Show(ctx, home, q.Name)
	if err = errors.Join(err, m.Stop(ctx, home, q.Name)); err != nil {
		return shown, err
	}
	// The next query may have the same name at another home.
	n, forgotten := m.byName[home], false
	if err := n.core.WhenKnown(n.enter(), func() { forgotten = true }); err != nil {
		return shown, err
	}
	return shown, m.runUntil(ctx, m.now+m.options.Timeout, func() bool { return forgotten })
}

type engineReply interface {
	api.QuerySubmitReply | api.Query | api.QuerySummary
}

func askEngine[Reply engineReply](ctx context.Context, m *Mesh, name string, ask func(*engine.Engine, time.Duration, func(Reply, error))) (reply Reply, err error) {
	n := m.byName[name]
	switch {
	case !m.options.Queries:
		return reply, errors.New("the nodes take no queries; set Options.Queries")
	case n == nil || n.state != running:
		return reply, fmt.Errorf("no node named %q runs", name)
	}
	var refusal error
	answered, now := false, n.enter()
	n.core.WithQueries(now, func(e *engine.Engine) {
		ask(e, now, func(r Reply, err error) { answered, reply, refusal = true, r, err })
	})
	if err := m.runUntil(ctx, m.now+m.options.Timeout, func() bool { return answered }); err != nil {
		return reply, err
	}
	if !answered {
		return reply, fmt.Errorf("node %s did not answer in %v of simulated time; raise --timeout if the links are slow", name, m.options.Timeout)
	}
	return reply, refusal
}
