package mesh

import (
	"maps"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/stream/engine"
	"github.com/weir-mesh/weir/internal/subject"
	"github.com/weir-mesh/weir/internal/wire"
)

// watchSubject is short, since every watch carries it. To an elder a watch is a subscription to it.
const watchSubject = "$W"

// posted is a query's watch, which spreads among its node's subscriptions.
type posted struct {
	engine.Watch
	wire *wire.Subscription
}

func (n *Node) setWatch(m *member, s *wire.Subscription) error {
	if pattern := s.Watch.Pattern; pattern != "" {
		if err := subject.CheckPattern(pattern); err != nil {
			return err
		}
	}
	n.removeSubscription(m, s.Id)
	if m.bytes+s.SizeVT() > maxInterestBytes {
		return ErrTooManySubscriptions
	}
	w := &posted{engine.Watch{Home: m.name(), Query: s.Watch.Query, Pattern: s.Watch.Pattern, Terms: s.Watch.Terms}, s}
	if m.watches == nil {
		m.watches = map[uint64]*posted{}
	}
	if n.homes[w.Query] == nil {
		n.homes[w.Query] = map[*member]int{}
	}
	m.watches[s.Id], m.bytes = w, m.bytes+s.SizeVT()
	if n.homes[w.Query][m]++; w.Pattern != "" {
		n.watched.Add(w.Pattern, &w.Watch)
	}
	return nil
}

func (n *Node) removeWatch(m *member, id uint64) {
	w := m.watches[id]
	if w == nil {
		return
	}
	delete(m.watches, id)
	if m.bytes -= w.wire.SizeVT(); w.Pattern != "" {
		n.watched.Remove(w.Pattern, &w.Watch)
	}
	homes := n.homes[w.Query]
	if homes[m]--; homes[m] == 0 {
		delete(homes, m)
	}
	if len(homes) == 0 {
		delete(n.homes, w.Query)
	}
}

func (v *queryEnv) Announce(w engine.Watch) (uint64, error) {
	n := v.n
	n.own.lastID++
	s := &wire.Subscription{Id: n.own.lastID, Subject: watchSubject, Private: true, Watch: &wire.Watch{Query: w.Query, Pattern: w.Pattern, Terms: w.Terms}}
	if err := n.setWatch(n.self, s); err != nil {
		return 0, err
	}
	n.markChanged(s.Id)
	return s.Id, nil
}

func (v *queryEnv) Withdraw(id uint64) {
	v.n.removeWatch(v.n.self, id)
	v.n.markChanged(id)
}

func (v *queryEnv) WhenKnown(done func(time.Duration)) error {
	n := v.n
	return n.WhenKnown(n.now, func() { n.deferred = append(n.deferred, func() { done(n.now) }) })
}

func (v *queryEnv) Watches(name string) []*engine.Watch {
	if len(v.n.homes) == 0 {
		return nil
	}
	return slices.DeleteFunc(v.n.watched.Match(name, nil), func(w *engine.Watch) bool { return hidden(name, w.Pattern) })
}

func (v *queryEnv) Homes(query string) (homes []string) {
	candidates := slices.Collect(maps.Keys(v.n.homes[query]))
	if query == "" {
		candidates = v.n.sortedMembers()
	}
	for _, m := range candidates {
		if len(m.watches) > 0 {
			homes = append(homes, m.name())
		}
	}
	slices.Sort(homes)
	return homes
}
