package mesh

import (
	"slices"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/identity"
	"github.com/weir-mesh/weir/internal/link"
	"github.com/weir-mesh/weir/internal/wire"
)

// sendRouted sends a QMEvent of ours to one node. Its Path, if it has one, is for want
// of a route. With no way there it is lost, and its asker's deadline reports that.
func (n *Node) sendRouted(r *wire.Routed) {
	if r.From = n.name(); r.To == r.From {
		n.handleRouted(r)
		return
	}
	n.refresh()
	m, path := n.members[r.To], r.Path
	if m.routed() || n.whole || n.broken(path) {
		path = nil
	}
	if n.reaches(r.To) && !m.routed() && (len(path) == 0 || m == nil) {
		n.parkRouted(r)
		return
	}
	r.Path = nil
	if r = n.box(r); r == nil {
		n.control.dropped[lostNoKey]++
		return
	}
	if r.Path = path; !n.acquainted(m) {
		r.Sender = n.self.record
	}
	n.passRouted(r)
}

// answer gives a reply the way back, since this node may have no other.
func (n *Node) answer(question, reply *wire.Routed) {
	reply.To, reply.Ask, reply.Path = question.From, question.Ask, wayBack(question.Via)
	n.post(reply)
}

// wayBack reverses the nodes that a QMEvent has passed, and leaves out its loops.
func wayBack(via []string) (path []string) {
	for i := len(via) - 1; i >= 0; i-- {
		path = append(path, via[i])
		i = slices.Index(via, via[i])
	}
	return path
}

// pinned is true of the QMEvents that are about their own path.
func pinned(r *wire.Routed) bool {
	switch kind := r.Kind.(type) {
	case *wire.Routed_Scout:
		return len(r.Course) == 0 && !kind.Scout.GetByWave()
	case *wire.Routed_Found, *wire.Routed_News:
		return true
	}
	return len(r.GetPing().GetTrail()) > 0
}

// nextHop is empty if the QMEvent can go no further.
func (n *Node) nextHop(r *wire.Routed) (hop string) {
	to, steered := n.members[r.To], len(r.Course) > 0 || r.To == "" // the course to the origin is empty
	switch {
	case len(r.Path) > 0 && (pinned(r) || !n.broken(r.Path)):
		hop, r.Path = r.Path[0], r.Path[1:]
	case pinned(r):
	case r.GetScout().GetByWave():
		if to != nil && to.wave.parent != nil {
			hop = to.wave.parent.Peer()
		}
	case to.routed() && (to.near || !steered), to != nil && to.route != nil && !steered:
		if hop, r.Path = to.route.path[0], nil; !n.whole {
			r.Path = to.route.path[1:]
		}
	case steered:
		r.Path = nil
		hop, r.Course = n.overlay.Steer(r.Course)
	}
	return hop
}

// passRouted reports whether the QMEvent has gone on.
func (n *Node) passRouted(r *wire.Routed) bool {
	n.refresh()
	p := n.peers[n.nextHop(r)]
	if p == nil || p.conn == nil || p.state != up && r.GetScout() != nil {
		if r.GetScout() == nil && r.GetPing() == nil { // those turn back
			n.control.dropped[lostNoRoute]++
		}
		return false
	}
	if r.Hops >= event.MaxHops || len(r.Via) >= event.MaxHops {
		n.control.dropped[lostHops]++
		return false
	}
	via := r.Via
	if r.Hops++; !n.whole || len(via) > 0 || !boxable(r) {
		r.Via = append(slices.Clip(via), n.name())
	}
	// What this hop has added may have made it too long, which the next node would blame on this one.
	qm := &wire.QMEvent{Kind: &wire.QMEvent_Routed{Routed: r}}
	if max(p.conn.link.Backlog(), qm.SizeVT()) > link.MaxQMEventBytes {
		r.Via = via
		n.control.dropped[lostCrowded]++
		return false
	}
	switch s := r.GetScout(); {
	case r.GetFound() != nil:
		n.sendAhead(p.conn, qm)
	case r.GetAside() != nil:
		n.setAside(p.conn, qm)
	case s == nil || p.conn.admitScout(n.now, r, s):
		n.send(p.conn, qm)
	}
	return true
}

func boxable(r *wire.Routed) bool {
	switch r.Kind.(type) {
	case *wire.Routed_Scout, *wire.Routed_Found, *wire.Routed_News, *wire.Routed_Ping:
		return false
	}
	return true
}

// couldBePath reports whether names could be those of the nodes on a path.
func couldBePath(names ...string) bool {
	return len(names) <= event.MaxHops+1 && !slices.ContainsFunc(names, func(name string) bool { return len(name) > identity.MaxNameBytes })
}

func (n *Node) receiveRouted(r *wire.Routed) {
	if !couldBePath(r.From, r.To) || !couldBePath(r.Via...) || !couldBePath(r.Path...) || !couldBePath(r.GetScout().GetTrail()...) {
		n.control.dropped[lostMalformed]++
		return
	}
	switch kind := r.Kind.(type) {
	case *wire.Routed_Scout:
		n.receiveScout(r, kind.Scout)
		return
	case *wire.Routed_Ping:
		n.receivePing(r, kind.Ping)
		return
	}
	if r.To != n.name() {
		n.passRouted(r)
		return
	}
	if r.Sender.GetLife().GetName() == r.From {
		n.hearOf(r.Sender, wayBack(r.Via))
	}
	switch kind := r.Kind.(type) {
	case *wire.Routed_News:
		n.receiveNews(kind.News)
	case *wire.Routed_Found:
		n.receiveFound(r, kind.Found)
	case *wire.Routed_Aside:
		n.receiveAside(r, kind.Aside)
	default:
		if inner := n.unbox(r); inner != nil {
			inner.Via = r.Via
			n.handleRouted(inner)
		} else {
			n.control.dropped[lostNoKey]++
		}
	}
}

// handleRouted takes a QMEvent that is from the node that it names.
func (n *Node) handleRouted(r *wire.Routed) {
	switch kind := r.Kind.(type) {
	case *wire.Routed_TraceQuery:
		n.answerTrace(r, kind.TraceQuery)
	case *wire.Routed_WhyQuery:
		n.answerWhy(r, kind.WhyQuery)
	case *wire.Routed_Report:
		n.refresh()
		n.receiveReport(r.From, kind.Report)
	case *wire.Routed_Lease:
		n.receiveLease(r.From, kind.Lease)
	case *wire.Routed_Load:
		n.refresh()
		n.receiveLoad(r.From, kind.Load)
	case *wire.Routed_Receipt:
		n.receiveReceipt(r.From, kind.Receipt)
	case *wire.Routed_Statement:
		n.receiveStatement(r.From, kind.Statement)
	case *wire.Routed_FilterQuery:
		n.answerFilter(r, kind.FilterQuery)
	case *wire.Routed_FilterAnswer:
		n.receiveFilter(r.From, kind.FilterAnswer)
	case *wire.Routed_Engine:
		n.later(func() { n.engine.Hear(n.now, r.From, kind.Engine) })
	case *wire.Routed_Retained:
		if n.own.hearRetained != nil {
			n.own.hearRetained(r.From, n.groupsOf(r.From), kind.Retained)
		}
	case *wire.Routed_RemoveQuery:
		n.answerRemove(r, kind.RemoveQuery)
	case *wire.Routed_Drained, *wire.Routed_TraceAnswer, *wire.Routed_WhyAnswer, *wire.Routed_RemoveAnswer:
		n.receiveAnswer(r)
	}
}

// post sends a routed QMEvent at the end of the call, when no queue or gate is being walked.
func (n *Node) post(r *wire.Routed) { n.outbox = append(n.outbox, r) }

// flushPost ends a call, with all that was put off until then.
func (n *Node) flushPost() {
	for {
		n.serveAccounts()
		switch {
		case len(n.heard) > 0:
			m := n.heard[0]
			n.heard = n.heard[1:]
			if !m.reachable && (!m.charted || !n.healthChanged) || !m.announced && m.talksUntil > 0 {
				n.reviewMember(m)
			}
		case len(n.newsFor) > 0:
			n.sendDueNews()
		case len(n.dueQuests) > 0:
			q := n.dueQuests[0]
			n.dueQuests, q.isDue = n.dueQuests[1:], false
			n.pursue(q)
		case len(n.outbox) > 0:
			r := n.outbox[0]
			n.outbox[0], n.outbox = nil, n.outbox[1:]
			n.sendRouted(r)
		case len(n.deferred) > 0:
			n.runDeferred()
		default:
			return
		}
	}
}
