package mesh

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/wire"
)

const (
	maxMappedLinks = 512
	// A list has maxShown entries of maxShownBytes in all, and maxExamined subscriptions are looked at for it.
	maxShown      = 1000
	maxShownBytes = 128 << 10
	maxExamined   = 1 << 14
)

// Map tells what is known now, and asks the other nodes for the next call.
func (n *Node) Map(now time.Duration) api.MeshMap {
	all := n.look(now, false)
	view := api.MeshMap{Links: []api.MapLink{}, Partial: !all || !n.whole}
	counted := append([]*counted{n.census.counted[n.name()]}, n.census.order...)
	// Each link is true if a route takes it.
	links := map[[2]string]bool{}
	for _, c := range counted {
		node := n.mapNode(c)
		view.Nodes = append(view.Nodes, node)
		var peers []string
		for _, l := range c.member.record.GetLinks() {
			peers = append(peers, l.Peer)
		}
		for _, l := range c.latest.GetLinks() { // these include the links that are gone
			peers = append(peers, l.Peer)
		}
		for _, peer := range peers {
			if ends := [2]string{min(node.Name, peer), max(node.Name, peer)}; n.census.counted[peer] != nil && peer != node.Name {
				links[ends] = links[ends] || len(node.Path) > 1 && node.Path[len(node.Path)-2] == peer
			}
		}
	}
	ordered := slices.SortedFunc(maps.Keys(links), func(a, b [2]string) int { return slices.Compare(a[:], b[:]) })
	for _, routed := range []bool{true, false} {
		for _, ends := range ordered {
			if links[ends] == routed && len(view.Links) < maxMappedLinks {
				view.Links = append(view.Links, n.mapLink(n.census.counted[ends[0]], n.census.counted[ends[1]]))
			}
		}
	}
	view.Partial = view.Partial || len(links) > maxMappedLinks
	return view
}

func (n *Node) mapNode(c *counted) api.MapNode {
	m := c.member
	node := api.MapNode{Name: m.name(), State: api.NodeAnswering, Groups: m.groups}
	switch {
	case m == n.self:
		node.Path = []string{n.name()}
	case !m.routed():
		node.State = api.NodeUnreachable
		return node
	default:
		node.Path, node.DelayMS = append([]string{n.name()}, m.route.path...), milliseconds(m.route.Delay)
	}
	if c.misses > 0 {
		node.State = api.NodeSilent
	} else if c.latest == nil {
		node.State = api.NodeAsked
	}
	if c.latest != nil {
		node.AgeMS, node.Operators, node.Dropped = new(milliseconds(n.now-c.answeredAt)), int(c.hosting.GetOperators()), c.latest.Dropped
		for _, q := range c.hosting.GetQueries() {
			node.Queries = append(node.Queries, api.HostedQuery{Name: q.Name, Operators: q.Operators, Reads: q.Reads, Writes: q.Writes})
		}
	}
	return node
}

// mapLink believes only the ends that can be reached, and of those the one that says worse.
func (n *Node) mapLink(a, b *counted) api.MapLink {
	l := api.MapLink{A: a.member.name(), B: b.member.name(), State: api.LinkUnknown, Directions: []api.LinkDirection{}}
	worsen := func(state string) {
		order := []string{api.LinkUnknown, api.LinkUp, api.LinkSuspect, api.LinkDown}
		l.State = order[max(slices.Index(order, l.State), slices.Index(order, state))]
	}
	var measured uint64
	for _, end := range [][2]*counted{{a, b}, {b, a}} {
		from, to := end[0], end[1].member.name()
		recorded := from.member.linkTo(to)
		l.DelayMS, l.Cost = max(l.DelayMS, milliseconds(wire.Duration(recorded.GetDelayUs()))), max(l.Cost, int64(recorded.GetCost()))
		switch {
		case from.member != n.self && !from.member.routed():
			continue
		case recorded == nil:
			worsen(api.LinkDown)
		case recorded.Degraded:
			worsen(api.LinkSuspect)
		default:
			worsen(api.LinkUp)
		}
		if latest := censusLink(from.latest, to); latest != nil {
			measured = max(measured, latest.DelayUs)
			l.Directions = append(l.Directions, from.direction(latest))
		}
	}
	l.DelayMS = cmp.Or(milliseconds(wire.Duration(measured)), l.DelayMS)
	return l
}

func censusLink(c *wire.Census, peer string) *wire.Census_Link {
	if i := slices.IndexFunc(c.GetLinks(), func(l *wire.Census_Link) bool { return l.Peer == peer }); i >= 0 {
		return c.Links[i]
	}
	return nil
}

func (c *counted) direction(l *wire.Census_Link) api.LinkDirection {
	d := api.LinkDirection{From: c.member.name(), CapacityBitsPerSecond: l.BitsPerSecond}
	for _, q := range l.Queues {
		d.Queues = append(d.Queues, api.Queue{Priority: int(q.Priority), Events: int(q.Events), Bytes: int(q.Bytes), OldestMS: float64(q.OldestMs)})
	}
	if was := censusLink(c.previous, l.Peer); was != nil && c.latest.UptimeMs > c.previous.UptimeMs && l.SentBytes >= was.SentBytes && l.SentEvents >= was.SentEvents {
		seconds := float64(c.latest.UptimeMs-c.previous.UptimeMs) / 1000
		d.Load = &api.LinkLoad{
			BitsPerSecond:   math.Round(8 * float64(l.SentBytes-was.SentBytes) / seconds),
			EventsPerSecond: hundredths(float64(l.SentEvents-was.SentEvents) / seconds),
		}
	}
	return d
}

// Subjects lists those that the nodes on the map publish on, and asks them again for the next call.
func (n *Node) Subjects(now time.Duration, visible func(subject string) bool) api.SubjectList {
	all := n.look(now, true)
	list, room := api.SubjectList{Subjects: []api.ActiveSubject{}, Partial: !all || !n.whole}, maxShownBytes
	for _, c := range append([]*counted{n.census.counted[n.name()]}, n.census.order...) {
		if c.subjects == nil || c.member != n.self && !c.member.routed() {
			list.Missing = append(list.Missing, c.member.name())
			continue
		}
		list.Partial = list.Partial || c.subjects.More
		for _, s := range c.subjects.Listed {
			perSecond := float64(s.PerSecond)
			if !visible(s.Name) || math.IsNaN(perSecond) || math.IsInf(perSecond, 0) {
				continue
			}
			if room -= len(s.Name); room < 0 || len(list.Subjects) == maxShown {
				list.Partial = true
				break
			}
			list.Subjects = append(list.Subjects, api.ActiveSubject{
				Subject: s.Name, Node: c.member.name(), Priority: int(s.Priority), EventsPerSecond: perSecond, QuietSeconds: int(s.QuietS),
			})
		}
	}
	slices.SortFunc(list.Subjects, func(a, b api.ActiveSubject) int {
		return cmp.Or(cmp.Compare(a.Subject, b.Subject), cmp.Compare(a.Node, b.Node))
	})
	return list
}

// Subscriptions lists those of all nodes. It asks none.
func (n *Node) Subscriptions(now time.Duration, visible func(subject string, durable bool) bool) api.SubscriptionList {
	n.now = now
	n.refresh()
	list := api.SubscriptionList{Subscriptions: []api.ListedSubscription{}}
	var found []*subscription
	examined := 0
	for _, m := range slices.SortedFunc(maps.Values(n.members), n.nearestFirst) {
		for _, s := range m.subscriptions {
			if examined++; examined > maxExamined {
				list.Partial = true
				break
			}
			if (s.Name != "" || !isInternal(s.Subject)) && visible(s.Subject, s.IsDurable()) {
				found = append(found, s)
			}
		}
	}
	slices.SortFunc(found, func(a, b *subscription) int {
		return cmp.Or(cmp.Compare(min(len(b.Name), 1), min(len(a.Name), 1)), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Subject, b.Subject), compareSubscriptions(a, b))
	})
	room := maxShownBytes
	for _, s := range found {
		if room -= s.SizeVT(); room < 0 || len(list.Subscriptions) == maxShown {
			list.Partial = true
			break
		}
		entry := api.ListedSubscription{
			Name: s.Name, Node: s.owner.name(), Subject: s.Subject, Queue: s.Queue, Require: s.Require, Durable: s.IsDurable(), State: api.DurableAttached,
		}
		if s.owner != n.self && !s.owner.reachable {
			entry.State = api.DurableUnreachable
		} else if s.Away {
			entry.State = api.DurableAway
		}
		list.Subscriptions = append(list.Subscriptions, entry)
	}
	return list
}
