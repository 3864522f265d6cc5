package mesh

import (
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/stream/engine"
	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/placement"
)

// maxCharting bounds the surveys that wait for routes. One beyond it gets what the map has.
const maxCharting = 1 << 12

// charting is a placement's wait for the routes to some nodes.
type charting struct {
	to       []placement.Site
	deadline time.Duration
	done     func(now time.Duration, links []engine.Link, unreached []string)
}

func (v *queryEnv) Map() ([]engine.Link, bool) {
	n := v.n
	if n.refresh(); n.mapLinks == nil {
		n.mapLinks = n.linksOf(slices.DeleteFunc(sorted(n.charted), func(m *member) bool { return !m.routed() }))
	}
	return n.mapLinks, n.closed
}

// linksOf lists each working link of some members once, though its other end may be off the map.
func (n *Node) linksOf(members []*member) (links []engine.Link) {
	listed := make(map[string]bool, len(members))
	for _, m := range members {
		if listed[m.name()] {
			continue
		}
		listed[m.name()] = true
		for _, l := range m.record.Links {
			back := l
			if other := n.charted[l.Peer]; other != nil {
				back = other.linkTo(m.name())
			}
			if !listed[l.Peer] && works(l) && works(back) {
				links = append(links, linkOf(m.name(), l, back))
			}
		}
	}
	return links
}

func linkOf(from string, l, back *wire.Record_Link) engine.Link {
	return engine.Link{A: from, B: l.Peer, Delay: delayOf(l, back), Cost: int64(max(l.Cost, back.Cost))}
}

func (v *queryEnv) Survey(to []placement.Site, done func(time.Duration, []engine.Link, []string)) {
	n := v.n
	c := &charting{to: to, deadline: n.now, done: done}
	if len(n.charting) < maxCharting {
		c.deadline += holdFor
	}
	if !n.finishCharting(c) {
		n.charting = append(n.charting, c)
	}
}

func (n *Node) reviewCharting() { n.charting = slices.DeleteFunc(n.charting, n.finishCharting) }

// finishCharting reports false while a route is still being looked for.
func (n *Node) finishCharting(c *charting) bool {
	members, waits := []*member{n.self}, false
	var unreached []string
	for _, site := range c.to {
		n.approach(site)
		if m := n.members[site.Name]; m.routed() {
			for _, name := range m.route.path {
				members = append(members, n.members[name])
			}
			continue
		}
		unreached = append(unreached, site.Name)
		waits = waits || (&queryEnv{n: n}).Reaches(site.Name)
	}
	if waits && n.now < c.deadline {
		return false
	}
	links := n.linksOf(members)
	n.deferred = append(n.deferred, func() { c.done(n.now, links, unreached) })
	return true
}
