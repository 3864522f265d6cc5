package mesh

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/identity"
	"github.com/weir-mesh/weir/internal/wire"
)

// A node keeps the records of its nearest nodes, and feeds each neighbour as many
// as that one has room for. A record counts as current only if it is fed by the
// first hop towards its node, or two nodes could feed each other a stale one for ever.

const (
	// DefaultHorizon holds the whole of a plant's mesh.
	DefaultHorizon = 64
	// MaxHorizon holds any mesh.
	MaxHorizon = maxMembers
	// reviewEvery spaces out the choice of the nearest.
	reviewEvery = 100 * time.Millisecond
	// unfedFor, and a few times a node's delay, is how long its feed may take to follow a new path.
	unfedFor = 2 * time.Second
)

// CheckHorizon says what is wrong with a Config's Horizon.
func CheckHorizon(horizon int) error {
	if horizon < 0 || horizon > MaxHorizon {
		return fmt.Errorf("horizon is %d; give a number of nodes from 0 to %d", horizon, MaxHorizon)
	}
	return nil
}

// nearness is a member's standing within the horizon.
type nearness struct {
	near bool
	// from is the neighbour that its present record came from, or nil.
	from *Conn
	// unfedUntil is set while it stays near though the wrong neighbour feeds it.
	unfedUntil time.Duration
}

// feed is what the two ends of a link keep each other up to date on.
type feed struct {
	gives map[*member]bool
	takes map[string]bool
	// marks are the changes to gives that the peer has yet to be told.
	marks map[string]bool
}

// An elder is of a release that needs every record. While there is one, no node has a horizon.
func isElder(r *wire.Record) bool { return r != nil && r.Horizon == nil }

func (c *Conn) elder() bool { return c.hello == nil || c.hello.Horizon == nil }

func (n *Node) horizon() int {
	if len(n.elders) > 0 {
		return MaxHorizon
	}
	return n.config.Horizon
}

func (n *Node) horizonOf(c *Conn) int {
	if len(n.elders) > 0 || c.elder() {
		return MaxHorizon
	}
	return int(min(c.hello.GetHorizon(), MaxHorizon))
}

func (n *Node) isFed(name string) bool {
	return slices.ContainsFunc(n.neighbours, func(p *peer) bool { return p.conn != nil && p.conn.feeds(name) })
}

func (c *Conn) feeds(name string) bool { return c.takes[name] || c.elder() }

func (n *Node) receiveFeed(c *Conn, f *wire.Feed) error {
	for _, name := range f.Removed {
		delete(c.takes, name)
		n.horizonStale = true
	}
	for _, name := range f.Added {
		if err := n.takeFeed(c, name); err != nil {
			return err
		}
	}
	return nil
}

func (n *Node) takeFeed(c *Conn, name string) error {
	if !c.takes[name] {
		if len(c.takes) > 2*maxMembers { // what it takes back follows what it adds
			return fmt.Errorf("it passes on the records of more than %d nodes", maxMembers)
		}
		if err := identity.CheckName(name); err != nil {
			return err
		}
		c.takes[name] = true
	}
	if m := n.members[name]; m != nil {
		n.considerNear(m)
	}
	return nil
}

// considerNear takes a member that is fed in at once if there is room, so that a small mesh floods without delay.
func (n *Node) considerNear(m *member) {
	if m.near {
		return
	}
	n.horizonStale = true
	if p := n.peers[m.name()]; p != nil && p.state != gone || n.near <= n.horizon()+len(n.self.record.Links) && n.horizon() > 0 {
		n.setNear(m, true)
		for _, p := range n.neighbours {
			if c := p.conn; c != nil && len(c.gives) <= n.horizonOf(c) {
				n.give(c, m)
			}
		}
	}
}

func (n *Node) setNear(m *member, near bool) {
	if m.near == near {
		return
	}
	m.near, m.unfedUntil, n.mapChanged, n.healthChanged = near, 0, true, true
	if n.chart(m); near {
		n.near++
		return
	}
	n.near--
	for _, p := range n.neighbours {
		if p.conn != nil {
			p.conn.withdraw(m)
		}
	}
}

func (n *Node) give(c *Conn, m *member) {
	switch {
	case c.gives[m] || m.name() == c.Peer():
	case m.from == c:
		c.gives[m], c.marks[m.name()] = true, true
	default:
		c.gives[m] = true
		delete(c.marks, m.name())
		n.send(c, fedEvent(m.record))
	}
}

func (c *Conn) withdraw(m *member) {
	if c.gives[m] {
		delete(c.gives, m)
		c.marks[m.name()] = false
	}
}

// beginFeed chooses what a new link is fed. The answer to its digest then sends what it lacks of that.
func (n *Node) beginFeed(c *Conn) {
	c.feed = feed{gives: map[*member]bool{n.self: true}, takes: map[string]bool{}, marks: map[string]bool{n.name(): true}}
	if n.horizonStale = true; n.near > n.horizonOf(c)+1 {
		return
	}
	for _, m := range n.charted {
		if m.near && m.name() != c.Peer() {
			c.gives[m], c.marks[m.name()] = true, true
		}
	}
}

func (n *Node) sendMarks(c *Conn) {
	if len(c.marks) > 0 && !c.elder() {
		f := new(wire.Feed)
		for _, name := range slices.Sorted(maps.Keys(c.marks)) {
			if c.marks[name] {
				f.Added = append(f.Added, name)
			} else {
				f.Removed = append(f.Removed, name)
			}
		}
		n.send(c, &wire.QMEvent{Kind: &wire.QMEvent_Feed{Feed: f}})
	}
	clear(c.marks)
}

func (n *Node) watchHorizon() {
	if n.horizonStale && n.now >= n.reviewAt {
		n.reviewHorizon()
	}
	for _, p := range n.neighbours {
		if p.conn != nil {
			n.sendMarks(p.conn)
		}
	}
}

func (n *Node) reviewHorizon() {
	n.horizonStale, n.reviewAt = false, n.now+reviewEvery+time.Duration(n.near)*time.Millisecond
	ranked, room := n.nearest()
	chosen := make(map[*member]bool, len(ranked))
	for _, m := range ranked {
		chosen[m] = true
		n.setNear(m, true)
	}
	var cutOff []*member
	for _, m := range n.charted {
		if m.near && m != n.self && !chosen[m] {
			cutOff = append(cutOff, m)
		}
	}
	slices.SortFunc(cutOff, compareMembers)
	for _, m := range cutOff {
		if room > 0 && (!n.routedNow(m) || n.excuseUnfed(m, m.route.Delay)) {
			ranked, room = append(ranked, m), room-1
		} else {
			n.setNear(m, false)
		}
	}
	for _, p := range n.neighbours {
		if p.conn != nil {
			n.reviewFeed(p.conn, ranked)
		}
	}
}

func (n *Node) routedNow(m *member) bool {
	n.refresh()
	return m.routed()
}

// excuseUnfed reports whether a near member may stay so for now.
func (n *Node) excuseUnfed(m *member, delay time.Duration) bool {
	m.unfedUntil = cmp.Or(m.unfedUntil, n.now+unfedFor+4*delay)
	n.horizonStale = n.horizonStale || m.near
	return m.near && n.now < m.unfedUntil
}

// nearest ranks the other members that belong within the horizon, by Dijkstra's
// algorithm on delay alone, and says how many more there is room for.
func (n *Node) nearest() (ranked []*member, room int) {
	type candidate struct {
		to     *member
		length time.Duration
		first  *Conn
	}
	room = n.horizon()
	visited := make(map[*member]bool, 2*n.near)
	// The frontier is sorted with the best last.
	for frontier := []candidate{{to: n.self}}; len(frontier) > 0; {
		c := frontier[len(frontier)-1]
		if frontier = frontier[:len(frontier)-1]; visited[c.to] {
			continue
		}
		visited[c.to] = true
		switch m := c.to; {
		case m == n.self:
		case n.linkTo(m.name()) != nil:
			ranked, m.unfedUntil = append(ranked, m), 0
		case room == 0:
			continue
		case c.first.feeds(m.name()):
			ranked, room, m.unfedUntil = append(ranked, m), room-1, 0
		case m.near && n.excuseUnfed(m, c.length):
			ranked, room = append(ranked, m), room-1
		default:
			continue
		}
		for _, l := range c.to.record.Links {
			next := candidate{to: n.members[l.Peer], first: c.first}
			if c.to == n.self {
				next.first = n.linkTo(l.Peer)
			}
			if next.to == nil || next.first == nil || visited[next.to] {
				continue
			}
			back := next.to.linkTo(c.to.name())
			if c.to != n.self && (!works(l) || !works(back)) {
				continue
			}
			next.length = c.length + delayOf(l, cmp.Or(back, l)) + hopDelay
			i, _ := slices.BinarySearchFunc(frontier, next, func(a, b candidate) int {
				return cmp.Or(cmp.Compare(b.length, a.length), cmp.Compare(b.to.name(), a.to.name()))
			})
			frontier = slices.Insert(frontier, i, next)
		}
	}
	return ranked, room
}

// reviewFeed gives a neighbour all if all fit, and else our nearest, but for those that it is linked to itself.
func (n *Node) reviewFeed(c *Conn, ranked []*member) {
	room, other := n.horizonOf(c), n.members[c.Peer()]
	fits := len(ranked) <= room+1 && room > 0
	for _, m := range ranked {
		switch {
		case m == other:
		case fits:
			n.give(c, m)
		case room == 0 || other != nil && works(other.linkTo(m.name())) && works(m.linkTo(c.Peer())):
			c.withdraw(m)
		default:
			room--
			n.give(c, m)
		}
	}
}
