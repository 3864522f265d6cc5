package mesh

import (
	"slices"
	"strings"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/qos"
)

// plan says where the events on a subject go. It holds until a subscription
// or the map changes.
type plan struct {
	destinations []destination
	// groups are the queue groups with no member on this node. NATS serves the others.
	groups []queueGroup
	// shares holds the pools of each share, of which one gets an event.
	shares [][]*subscription
	// servedLocally is set if NATS has subscribers for it on this node.
	servedLocally bool
	// stranded names a node that wants it, but to which no path leads.
	// strandedAlways is set unless another member of a queue group, or another pool, can stand in.
	stranded       string
	strandedAlways bool
	// demanding is set if a subscription has requirements, redundant if one picks
	// among publishers, and timely if one cares for the age or the quality of events.
	demanding, redundant, timely bool
	demotion                     int
	// within holds the plans for confidential events, by group.
	within map[string]*plan
}

// destination is a node with subscribers for a subject.
type destination struct {
	member *member
	// route leaves out queue groups, which change from event to event.
	route *event.Route
	// demanding are the subscriptions with requirements, which route leaves out too.
	demanding []*subscription
}

// wantsAll reports whether it takes an event whatever the rules say.
func (d destination) wantsAll(queues []string) bool {
	return len(queues) > 0 || d.route.Plain || len(d.route.Subscriptions) > 0
}

// everyone lists all its private subscriptions, to tell them of a loss.
func (d destination) everyone() *event.Route {
	route := &event.Route{Path: d.route.Path, Subscriptions: slices.Clip(d.route.Subscriptions)}
	for _, s := range d.demanding {
		route.Subscriptions = append(route.Subscriptions, s.Id)
	}
	return route
}

type queueGroup struct {
	name string
	// seats has an index into destinations for each node with members.
	seats []seat
	total int
}

type seat struct{ destination, members int }

// hidden is true of the nodes' own events, for a pattern that does not ask for them by name.
func hidden(subject, pattern string) bool {
	return pattern[0] != '$' && strings.HasPrefix(subject, "$WEIR.")
}

// matching lists a subject's subscriptions by node.
func (n *Node) matching(subject string) []*subscription {
	matches := slices.DeleteFunc(n.index.Match(subject, nil), func(s *subscription) bool { return hidden(subject, s.Subject) })
	slices.SortFunc(matches, compareSubscriptions)
	return matches
}

// makePlan leaves it to Rule_gd to tell a private subscription that it is outside the group.
func (n *Node) makePlan(matches []*subscription, within string) *plan {
	p := &plan{demotion: event.MaxDemotion}
	var localGroups []string
	for _, s := range matches {
		switch {
		case s.owner == n.self && !s.Private:
			p.servedLocally = true
			localGroups = append(localGroups, s.Queue)
			continue
		case s.Device && s.Away:
			continue
		case !s.owner.reads(within) && (!s.Private || !s.owner.hasWay()):
			continue
		case !s.owner.hasWay():
			p.stranded, p.strandedAlways = s.owner.name(), p.strandedAlways || s.Queue == "" && s.need.Share == ""
			continue
		case len(p.destinations) == 0 || p.destinations[len(p.destinations)-1].member != s.owner:
			p.destinations = append(p.destinations, destination{member: s.owner, route: &event.Route{Path: n.usualPath(s.owner)}})
		}
		last := len(p.destinations) - 1
		if s.owner != n.self {
			p.demotion = min(p.demotion, s.owner.topRank()-s.rank())
		}
		switch route := p.destinations[last].route; {
		case s.Private && (s.demanding() || !s.owner.reads(within)):
			p.addDemanding(last, s)
		case s.Private:
			route.Subscriptions = append(route.Subscriptions, s.Id)
		case s.Queue == "":
			route.Plain = true
		default:
			p.addSeat(s.Queue, seat{last, max(int(s.Members), 1)})
		}
	}
	p.groups = slices.DeleteFunc(p.groups, func(g queueGroup) bool { return slices.Contains(localGroups, g.name) })
	for i := range p.groups {
		p.groups[i].preferReachable(p.destinations)
	}
	return p
}

// hasWay reports whether a route leads to a member, or may yet be found.
func (m *member) hasWay() bool { return m.route != nil || m.reachable || m.awaited }

// usualPath names only the member itself while it has no route.
func (n *Node) usualPath(to *member) []string {
	if to.route == nil {
		return []string{to.name()}
	}
	return n.wayTo(to, event.Need{}).path
}

func (p *plan) addDemanding(destination int, s *subscription) {
	p.destinations[destination].demanding = append(p.destinations[destination].demanding, s)
	p.demanding, p.redundant = true, p.redundant || s.need.Sources > 0
	p.timely = p.timely || timely(s.need)
	if s.need.Share != "" {
		p.addPool(s)
	}
}

func timely(need qos.Requirement) bool {
	return need.Sources > 0 || need.MaxAge > 0 || need.MinQuality != qos.Quality{} || need.Order == qos.ByTime
}

func (p *plan) addSeat(group string, s seat) {
	i := slices.IndexFunc(p.groups, func(g queueGroup) bool { return g.name == group })
	if i < 0 {
		i = len(p.groups)
		p.groups = append(p.groups, queueGroup{name: group})
	}
	p.groups[i].seats = append(p.groups[i].seats, s)
}

// preferReachable leaves out the members behind a broken link, unless all are.
func (g *queueGroup) preferReachable(destinations []destination) {
	cutOff := func(s seat) bool { return !destinations[s.destination].member.reachable }
	if working := slices.DeleteFunc(slices.Clone(g.seats), cutOff); len(working) > 0 {
		g.seats = working
	}
	for _, s := range g.seats {
		g.total += s.members
	}
}

// pick is the destination of member number i.
func (g *queueGroup) pick(i int) int {
	for _, s := range g.seats {
		if i -= s.members; i < 0 {
			return s.destination
		}
	}
	panic("no such member")
}
