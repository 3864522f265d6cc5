package mesh

import (
	"encoding/hex"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/subject"
	"github.com/weir-mesh/weir/internal/wire"
)

const (
	// maxTraced bounds the events in a TraceReply.
	maxTraced = 1000
	// callTime, and a few times the longest delay that we know of, is what nodes off the map have to speak up.
	callTime = time.Second
)

// Trace gathers the stories on a subject from every reachable node. Wall is
// the time of day at now.
func (n *Node) Trace(now time.Duration, wall time.Time, pattern string, since time.Duration, done func(api.TraceReply)) error {
	n.now = now
	reply := api.TraceReply{Events: []api.TracedEvent{}}
	add := func(stories []*wire.Story, transit time.Duration) {
		for _, s := range stories {
			reply.Events = append(reply.Events, traced(s, wall.Add(n.now-now-transit)))
		}
		slices.SortStableFunc(reply.Events, func(a, b api.TracedEvent) int { return a.Time.Compare(b.Time) })
		reply.Events = reply.Events[max(0, len(reply.Events)-maxTraced):]
	}
	var cutOff []string
	a := &ask{
		answer: func(r *wire.Routed) {
			var transit time.Duration
			if route := n.routeTo(r.From); route != nil {
				transit = route.Delay
			}
			add(r.GetTraceAnswer().GetStories(), transit)
		},
		done: func(silent []string) {
			reply.Unanswered = slices.Concat(cutOff, silent)
			done(reply)
		},
	}
	id, err := n.open(api.TraceWait, a)
	if err != nil {
		return err
	}
	add(n.journal.Find(now, pattern, since, n.self.groups...), 0)
	query, asked := &wire.TraceQuery{Subject: pattern, SinceUs: wire.Micros(since)}, map[string]bool{n.name(): true}
	a.invite = func(found *wire.Routed) {
		if !asked[found.From] && len(asked) < maxMembers {
			asked[found.From] = true
			a.awaited[found.From]++
			n.post(&wire.Routed{To: found.From, Ask: id, Path: wayBack(found.Via), Kind: &wire.Routed_TraceQuery{TraceQuery: query}})
		}
	}
	farthest := n.estimate(nil)
	for _, m := range n.sortedMembers() {
		switch farthest = max(farthest, n.estimate(m)); {
		case m.routed():
			a.invite(&wire.Routed{From: m.name()})
		case !m.reachable:
			cutOff = append(cutOff, m.name())
		}
	}
	// Nodes off the map are called by a flood, and only those speak up that have stories.
	if !n.closed {
		if a.openUntil = now + callTime + 4*farthest; !n.seek(&wire.Seek{Id: n.self.life.Instance + id, Stories: query}) {
			delete(n.asks, id)
			return ErrBusy
		}
	}
	n.closeIfAnswered(id)
	n.flushPost()
	return nil
}

func (n *Node) hasStories(q *wire.TraceQuery) bool {
	return q != nil && subject.CheckPattern(q.Subject) == nil && len(n.journal.Find(n.now, q.Subject, wire.Duration(q.SinceUs), n.self.groups...)) > 0
}

func (n *Node) askForStories(found *wire.Routed) {
	if a := n.asks[found.Ask-n.self.life.Instance]; a != nil && a.invite != nil {
		a.invite(found)
	}
}

func (n *Node) answerTrace(r *wire.Routed, q *wire.TraceQuery) {
	stories := n.journal.Find(n.now, q.Subject, wire.Duration(q.SinceUs), n.groupsOf(r.From)...)
	n.answer(r, &wire.Routed{Kind: &wire.Routed_TraceAnswer{
		TraceAnswer: &wire.TraceAnswer{Stories: stories},
	}})
}

// traced reads a story that was told at the given time.
func traced(s *wire.Story, told time.Time) api.TracedEvent {
	e := api.TracedEvent{
		Time: told.Add(-wire.Duration(s.AgeUs)).UTC(), Subject: s.Subject, Source: s.Source, ID: s.Id, Priority: int(s.Priority),
		TraceID: hex.EncodeToString(s.TraceId), Outcome: s.Outcome, Reason: s.Reason, Detail: s.Detail,
	}
	var total time.Duration
	timeAt := func(i int) float64 {
		if i >= len(s.TimesUs) {
			return 0
		}
		total += wire.Duration(s.TimesUs[i])
		return milliseconds(wire.Duration(s.TimesUs[i]))
	}
	for i, node := range s.Nodes {
		hop := api.Hop{Node: node, WaitMS: timeAt(2 * i), To: s.To, TransitMS: timeAt(2*i + 1)}
		if i+1 < len(s.Nodes) {
			hop.To = s.Nodes[i+1]
		}
		e.Hops = append(e.Hops, hop)
	}
	e.LatencyMS = milliseconds(total)
	return e
}
