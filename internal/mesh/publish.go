package mesh

import (
	"strconv"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/qos"
)

// InboxPrefix starts the reply subjects of NATS clients. Interest in them does
// not spread. Instead a request shows a return address on other nodes:
// returnPrefix, its priority, its node, and the rest of the inbox.
const (
	InboxPrefix  = "_INBOX."
	returnPrefix = InboxPrefix + "weir."
)

// ReturnAddress is the reply subject that an event has on this node.
func ReturnAddress(e *event.Event) string {
	inbox, ok := strings.CutPrefix(e.Reply, InboxPrefix)
	if !ok || len(e.Via) == 0 || strings.HasPrefix(e.Reply, returnPrefix) {
		return e.Reply
	}
	return returnPrefix + strconv.Itoa(e.Priority) + "." + e.Via[0] + "." + inbox
}

// Return is a parsed return address.
type Return struct {
	Node, Inbox string
	Priority    int
}

// ParseReturn is not ok for a subject that is no return address.
func ParseReturn(subject string) (r Return, ok bool) {
	rest, ok := strings.CutPrefix(subject, returnPrefix)
	if !ok || len(rest) < 2 || rest[0] < '0' || rest[0] > '0'+qos.MaxPriority || rest[1] != '.' {
		return r, false
	}
	node, inbox, ok := strings.Cut(rest[2:], ".")
	return Return{Node: node, Inbox: InboxPrefix + inbox, Priority: int(rest[0] - '0')}, ok
}

// Take makes an event this node's own. With giveID it gets a Serial.
func (n *Node) Take(now time.Duration, e *event.Event, giveID bool) {
	n.now = now
	e.Instance, e.Taken, e.Arrived = n.self.life.Instance, now, now
	if giveID {
		n.serial++
		e.Serial = n.serial
	}
	n.tally.Taken++
}

// Refuse counts an event that was taken, but may go nowhere.
func (n *Node) Refuse(e *event.Event, why drop.Reason, detail string) {
	n.dropped(n.copyOf(e, nil), "", why, detail)
}

// Publish sends an event that was taken to its subscribers, and reports whether it has any.
func (n *Node) Publish(e *event.Event) bool {
	n.refresh()
	if e.Reply != "" {
		n.SpreadInterest(n.now) // the responder's node must know who awaits the answer
	}
	p := n.planFor(e.Subject)
	targets := n.chooseTargets(p, e.Priority)
	n.dispatch(e, targets)
	if p.servedLocally && !deliversHere(targets) {
		n.delivered(e)
	}
	wanted := p.servedLocally || len(targets) > 0
	switch {
	case p.stranded != "" && (p.strandedAlways || !wanted):
		n.dropped(n.copyOf(e, nil), "", drop.NoRoute, "no path leads to node "+p.stranded)
	case !wanted:
		n.unwanted(e)
	}
	return wanted
}

// Answer sends an event that was taken to the inbox behind a return address.
func (n *Node) Answer(e *event.Event, to Return) {
	n.refresh()
	e.Subject = to.Inbox
	r := n.routeTo(to.Node)
	if r == nil {
		n.dropped(n.copyOf(e, nil), "", drop.NoRoute, "no path leads to node "+to.Node)
		return
	}
	n.dispatch(e, []event.Target{{Route: &event.Route{Path: r.path, Plain: true}, Seq: n.number(to.Node, e.Priority)}})
}

func deliversHere(targets []event.Target) bool {
	for _, t := range targets {
		if len(t.Path) == 0 {
			return true
		}
	}
	return false
}

// chooseTargets picks a node for each queue group, and numbers the event for each destination.
func (n *Node) chooseTargets(p *plan, priority int) []event.Target {
	var queues [][]string
	if len(p.groups) > 0 {
		queues = make([][]string, len(p.destinations))
		for i := range p.groups {
			g := &p.groups[i]
			chosen := g.pick(n.config.Rand.IntN(g.total))
			queues[chosen] = append(queues[chosen], g.name)
		}
	}
	targets := make([]event.Target, 0, len(p.destinations))
	for i, d := range p.destinations {
		route := d.route
		if queues != nil && queues[i] != nil {
			withQueues := *route
			withQueues.Queues = queues[i]
			route = &withQueues
		} else if !d.always() {
			continue
		}
		targets = append(targets, event.Target{Route: route, Seq: n.number(d.member.name(), priority)})
	}
	return targets
}

// Wanted reports whether a subject has subscribers that NATS serves on this
// node, and whether it has any others that can be reached.
func (n *Node) Wanted(subject string) (plainHere, others bool) {
	n.refresh()
	p := n.planFor(subject)
	return p.servedLocally, len(p.destinations) > 0
}
