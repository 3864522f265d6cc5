package mesh

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/qos"
)

// InboxPrefix starts the reply subjects of NATS clients. Interest in them does
// not spread. Instead a request shows a return address on other nodes:
// returnPrefix, its priority and its group if it has one, its node, and the rest of the inbox.
const (
	InboxPrefix  = event.InboxPrefix
	returnPrefix = InboxPrefix + "weir."
)

// ReturnAddress is the reply subject that an event has on this node.
func ReturnAddress(e *event.Event) string {
	inbox, ok := strings.CutPrefix(e.Reply, InboxPrefix)
	if !ok || len(e.Via) == 0 || strings.HasPrefix(e.Reply, returnPrefix) {
		return e.Reply
	}
	return returnPrefix + strconv.Itoa(e.Priority) + e.Group + "." + e.Via[0] + "." + inbox
}

// Return is a parsed return address.
type Return struct {
	Node, Inbox string
	Priority    int
	// Group is that of a confidential request, and so of its answer.
	Group string
}

// ParseReturn is not ok for a subject that is no return address.
func ParseReturn(subject string) (r Return, ok bool) {
	rest, ok := strings.CutPrefix(subject, returnPrefix)
	if !ok || len(rest) < 2 || rest[0] < '0' || rest[0] > '0'+qos.MaxPriority {
		return r, false
	}
	within, address, _ := strings.Cut(rest[1:], ".")
	node, inbox, ok := strings.Cut(address, ".")
	return Return{Node: node, Inbox: InboxPrefix + inbox, Priority: int(rest[0] - '0'), Group: within}, ok
}

// Answer sends an event that was taken to the inbox behind a return address.
func (n *Node) Answer(e *event.Event, o *Offered, to Return) {
	n.refresh()
	defer n.flushPost()
	e.Subject, e.Twice, e.Excess = to.Inbox, o.Paths == 2, o.Bandwidth > 0 && n.exceeds(e, o.Bandwidth)
	n.sendTo(to.Node, e, event.Route{Plain: true}, nil)
}

// sendTo sends our event to one node, for those there whom the route names. Finish may be nil, and else comes just before.
func (n *Node) sendTo(node string, e *event.Event, route event.Route, finish func(to *member)) {
	m := n.members[node]
	send := func() {
		if finish != nil {
			finish(m)
		}
		w := n.wayTo(m, e.Need())
		route.Path, route.Need = w.path, w.need
		n.dispatch(e, n.appendTargets(nil, e, m, &route, nil))
	}
	if m != nil {
		n.whenRouted(m, e, send)
		return
	}
	// A request may come ahead of its node's record.
	q := n.find(node)
	if q == nil || !n.reaches(node) {
		n.noRoute(e, "", node)
		return
	}
	n.park(q, e, nil, func() bool { return n.members[node] == nil && q.searching() }, func(why drop.Reason) {
		if m = n.members[node]; m != nil && why == drop.None {
			n.whenRouted(m, e, send)
		} else {
			n.dropped(n.copyOf(e, nil), "", cmp.Or(why, drop.NoRoute), waitedFor(node))
		}
	})
}
