package mesh

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/qos"
)

const (
	// hopDelay stands for a relay's own work, and keeps noise from favouring a detour.
	hopDelay = 200 * time.Microsecond
	// degradedCost outweighs any path of working links.
	degradedCost = 1 << 44
	// maxLinkDelay keeps a wrong record from overflowing a sum.
	maxLinkDelay = time.Minute
	// restPerMember spaces out the work that a stream of records causes an idle node.
	restPerMember = 10 * time.Millisecond
	// maxChoices bounds the paths to one node that trade cost against delay.
	maxChoices = 16
)

// edge is one direction of a link that both of its ends list.
type edge struct {
	to             *member
	delay          time.Duration
	cost           int64
	bytesPerSecond int64
	degraded       bool
}

func (n *Node) edge(from *member, l *wire.Record_Link) (edge, bool) {
	to := n.charted[l.GetPeer()]
	if to == nil {
		return edge{}, false
	}
	back := to.linkTo(from.name())
	if back == nil {
		return edge{}, false
	}
	return edge{
		to: to, delay: delayOf(l, back), cost: int64(max(l.Cost, back.Cost)),
		bytesPerSecond: int64(min(l.BytesPerSecond, math.MaxInt64)), degraded: l.Degraded || back.Degraded,
	}, true
}

func delayOf(l, back *wire.Record_Link) time.Duration {
	return min(wire.Duration(min(l.DelayUs, back.DelayUs)), maxLinkDelay)
}

// measure is what the map says of a path.
type measure struct {
	qos.Path
	degradedLinks int64
}

// noLinks is the path from a node to itself.
var noLinks = measure{Path: qos.Path{Exists: true, Bandwidth: math.MaxInt64}}

func (m measure) plus(e edge) measure {
	m.Links, m.Delay, m.Cost, m.Bandwidth = m.Links+1, m.Delay+e.delay, m.Cost+e.cost, min(m.Bandwidth, e.bytesPerSecond)
	if e.degraded {
		m.degradedLinks++
	}
	return m
}

func (m measure) degraded() bool { return m.degradedLinks > 0 }

// sound reports whether every link of the path is there, and works.
func (m measure) sound() bool { return m.Exists && !m.degraded() }

// Paths rank by price, and then by length.
func (m measure) price() int64          { return m.Cost + m.degradedLinks*degradedCost }
func (m measure) length() time.Duration { return m.Delay + time.Duration(m.Links)*hopDelay }

func (m measure) compare(other measure) int {
	return cmp.Or(cmp.Compare(m.price(), other.price()), cmp.Compare(m.length(), other.length()))
}

// route is a path from this node, which it leaves out.
type route struct {
	measure
	path []string
}

// follow measures a path as far as the map has it.
func (n *Node) follow(from *member, path []string) measure {
	m := noLinks
	for _, name := range path {
		e, ok := n.edge(from, from.linkTo(name))
		if m.Exists = ok; !ok {
			break
		}
		from, m = e.to, m.plus(e)
	}
	return m
}

// broken reports whether we know that a path from here does not work. Unless the
// mesh is whole, whoever chose it may know more of its far end.
func (n *Node) broken(path []string) bool {
	if n.whole {
		return !n.follow(n.self, path).sound()
	}
	from := n.self
	for _, name := range path {
		if from != nil && from.current() && !works(from.linkTo(name)) {
			return true
		}
		to := n.charted[name]
		if from != nil && to != nil && to.current() && to.linkTo(from.name()).GetDegraded() {
			return true
		}
		from = to
	}
	return false
}

// refresh brings the routes, and all that depends on them, up to date with the map.
func (n *Node) refresh() {
	if !n.mapChanged {
		return
	}
	healthChanged := n.healthChanged
	n.mapChanged, n.healthChanged, n.mapLinks = false, false, nil
	n.refreshAt = n.now + time.Duration(len(n.charted))*restPerMember
	clear(n.choices)
	choices := n.choicesOver(restriction{})
	uncharted := n.uncharted
	n.uncharted = nil
	for _, m := range slices.AppendSeq(slices.Clip(uncharted), maps.Values(n.charted)) {
		if m.route != nil && choices[m] == nil {
			// What waits for it is dropped, so it may lack the value that a deadband compares with.
			m.eachBinding(func(b *binding) { b.hasValue = false })
		}
		if m.route = nil; choices[m] != nil {
			m.route, m.lastDelay = choices[m][0], choices[m][0].Delay
		}
	}
	n.forgetPlans()
	switched := n.reviewWays(healthChanged)
	if healthChanged {
		slices.SortFunc(uncharted, compareMembers)
		n.reviewReach(uncharted)
	}
	if healthChanged || switched {
		n.reroute()
	}
	n.eachCreditor(n.reviewPath)
	if healthChanged || switched {
		n.hurryQuests()
	}
}

// restriction admits the links of at least a rate, and the nodes of a group if it names one.
type restriction struct {
	bytesPerSecond int64
	group          string
}

// choicesOver lists, for each node, the paths within a restriction
// that no other beats in both price and length: the cheapest first, and each
// shorter than the one before. It is Dijkstra's algorithm with several labels
// to a node (Martins, 1984). The cheapest paths form a tree.
func (n *Node) choicesOver(only restriction) map[*member][]*route {
	if known := n.choices[only]; known != nil {
		return known
	}
	found := make(map[*member][]*route, len(n.charted))
	beaten := func(to *member, m measure) bool {
		rivals := found[to]
		// A broken link is only for want of another way, however short it is.
		return len(rivals) > 0 && (rivals[len(rivals)-1].length() <= m.length() || m.degraded() || len(rivals) == maxChoices)
	}
	type candidate struct {
		measure
		to  *member
		via *route
	}
	// The frontier is sorted with the best last.
	frontier := []candidate{{measure: noLinks, to: n.self}}
	for len(frontier) > 0 {
		c := frontier[len(frontier)-1]
		if frontier = frontier[:len(frontier)-1]; beaten(c.to, c.measure) {
			continue
		}
		r := &route{measure: c.measure}
		if c.via != nil {
			r.path = append(slices.Clip(c.via.path), c.to.name())
		}
		found[c.to] = append(found[c.to], r)
		for _, l := range c.to.record.Links {
			e, ok := n.edge(c.to, l)
			if !ok || e.bytesPerSecond < only.bytesPerSecond || !e.to.reads(only.group) || r.Links >= event.MaxHops || beaten(e.to, r.plus(e)) {
				continue
			}
			next := candidate{measure: r.plus(e), to: e.to, via: r}
			i, _ := slices.BinarySearchFunc(frontier, next, func(a, b candidate) int { return b.compare(a.measure) })
			frontier = slices.Insert(frontier, i, next)
		}
	}
	n.choices[only] = found
	return found
}

// routeTo is the cheapest path to a node, or nil if there is none.
func (n *Node) routeTo(name string) *route {
	if m := n.members[name]; m != nil {
		return m.route
	}
	return nil
}
