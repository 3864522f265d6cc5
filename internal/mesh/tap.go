package mesh

import (
	"maps"
	"slices"

	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/runs"
	"github.com/weir-mesh/weir/internal/store"
	"github.com/weir-mesh/weir/internal/wire"
)

// A tap is the account of a guaranteed query's source. Only this node knows of it, and it has one lane.

func (n *Node) addTap(a *account) {
	a.tap, n.taps[a.subscription().Id] = true, a
	n.tapped.Add(a.subscription().Subject, a)
	n.forgetPlans()
}

func (v *queryEnv) OpenTap(id uint64, pattern string) error {
	n := v.n
	switch {
	case n.taps[id] != nil:
		return nil
	case n.config.Store == nil:
		return ErrNoStore
	}
	q, err := n.config.Store.OpenQueue(&wire.Terms{Subscription: &wire.Subscription{Id: id, Subject: pattern, Tap: true}})
	if err == nil {
		n.addTap(n.newAccount(q))
	}
	return err
}

func (v *queryEnv) CloseTap(id uint64) {
	if a := v.n.taps[id]; a != nil {
		delete(v.n.taps, id)
		v.n.tapped.Remove(a.subscription().Subject, a)
		v.n.closeAccount(a, drop.Unsubscribed)
	}
}

func (v *queryEnv) OpenTaps() []uint64 { return slices.Sorted(maps.Keys(v.n.taps)) }

func (v *queryEnv) ReadTap(id, after uint64) (*event.Event, uint64) {
	a := v.n.taps[id]
	if a == nil {
		return nil, 0
	}
	w, _ := a.queue.First(0, after+1, store.End)
	if w.Item == nil {
		return nil, 0
	}
	return w.Event, w.Number
}

func (v *queryEnv) ReleaseTap(id, upTo uint64) {
	if a := v.n.taps[id]; a != nil && upTo > 0 {
		a.queue.Done(0, runs.Set{{First: 1, Last: upTo}})
	}
}
