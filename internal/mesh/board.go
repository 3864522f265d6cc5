package mesh

import (
	"slices"
	"strings"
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
	// odd is nil unless it came with more than subscriptionOf would give it. Its origin has signed that too.
	odd *wire.Subscription
}

// watchIndex finds watches by subject. Every node holds those of all, and most name one
// subject each, for which a trie would take a map or two.
type watchIndex struct {
	// first holds one for each such subject, and rest all others.
	first map[string]*engine.Watch
	rest  subject.Trie[*engine.Watch]
}

func (x *watchIndex) Add(pattern string, w *engine.Watch) {
	if x.first[pattern] != nil || strings.ContainsAny(pattern, "*>") {
		x.rest.Add(pattern, w)
		return
	}
	if x.first == nil {
		x.first = map[string]*engine.Watch{}
	}
	x.first[pattern] = w
}

func (x *watchIndex) Remove(pattern string, w *engine.Watch) {
	if x.first[pattern] == w {
		delete(x.first, pattern)
	} else {
		x.rest.Remove(pattern, w)
	}
}

// Match appends to dst those whose patterns cover a subject.
func (x *watchIndex) Match(name string, dst []*engine.Watch) []*engine.Watch {
	if w := x.first[name]; w != nil {
		dst = append(dst, w)
	}
	return x.rest.Match(name, dst)
}

func subscriptionOf(id uint64, w *engine.Watch) *wire.Subscription {
	return &wire.Subscription{Id: id, Subject: watchSubject, Private: true, Watch: &wire.Watch{Query: w.Query, Pattern: w.Pattern, Terms: w.Terms}}
}

func (w *posted) spread(id uint64) *wire.Subscription {
	if w.odd != nil {
		return w.odd
	}
	return subscriptionOf(id, &w.Watch)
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
	w := &posted{Watch: engine.Watch{Home: m.name(), Query: s.Watch.Query, Pattern: s.Watch.Pattern, Terms: s.Watch.Terms}}
	if s.Subject != watchSubject || !s.Private || s.SizeVT() != w.spread(s.Id).SizeVT() {
		w.odd = s
	}
	if m.watches == nil {
		m.watches = map[uint64]*posted{}
	}
	m.watches[s.Id], m.bytes = w, m.bytes+s.SizeVT()
	if w.IsNotice() {
		if n.notices == nil {
			n.notices = map[string][]*engine.Watch{}
		}
		n.notices[w.Query] = append(n.notices[w.Query], &w.Watch)
		n.later(func() { n.engine.Noticed(n.now, w.Query) })
	} else if n.homes[w.Query] = append(n.homes[w.Query], m); w.Pattern != "" {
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
	if m.bytes -= w.spread(id).SizeVT(); w.IsNotice() {
		if n.notices[w.Query] = slices.DeleteFunc(n.notices[w.Query], func(other *engine.Watch) bool { return other == &w.Watch }); len(n.notices[w.Query]) == 0 {
			delete(n.notices, w.Query)
		}
		return
	}
	if w.Pattern != "" {
		n.watched.Remove(w.Pattern, &w.Watch)
	}
	homes := n.homes[w.Query]
	i := slices.Index(homes, m)
	if n.homes[w.Query] = slices.Delete(homes, i, i+1); len(homes) == 1 {
		delete(n.homes, w.Query)
	}
}

func (v *queryEnv) Announce(w engine.Watch) (uint64, error) {
	n := v.n
	n.own.lastID++
	s := subscriptionOf(n.own.lastID, &w)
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

func (v *queryEnv) Notices(topic string) []*engine.Watch { return v.n.notices[topic] }

func (v *queryEnv) Homes(query string) (homes []string) {
	candidates := v.n.homes[query]
	if query == "" {
		candidates = v.n.sortedMembers()
	}
	for _, m := range candidates {
		for _, w := range m.watches {
			if !w.IsNotice() {
				homes = append(homes, m.name())
				break
			}
		}
	}
	slices.Sort(homes)
	return slices.Compact(homes)
}
