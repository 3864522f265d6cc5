package mesh

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/signing"
	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/qos"
)

const (
	// lonelyAfter is when a subscription is told that it has no publisher.
	lonelyAfter = 5 * time.Second
	// A subscription is advised twenty times a second, after a burst of a hundred.
	adviceCost  = time.Second / 20
	adviceBurst = 100 * adviceCost
	// maxWhyBytes bounds the verdicts in a reply.
	maxWhyBytes = api.MaxDataBytes / 2
)

// Errors of Why.
var (
	ErrNoSuchName = errors.New("no subscription has that name")
	ErrNoAnswer   = errors.New("the subscription's node does not answer")
)

// advice holds what makes a reason new. Its zero value is that nothing is held back.
type advice struct {
	state        qos.State
	cause, fault string
}

// verdict is the first rule that objects, in the rules' order.
func (n *Node) verdict(s *sighting) qos.Verdict {
	reported := qos.Verdict{Rule: qos.Rule(s.report.GetRule()), Cause: s.report.GetCause(), Reason: s.report.GetReason()}
	switch {
	case s.receiver.upstream[s.node].holds() && !s.cutOff:
		return s.receiver.upstream[s.node].verdict(s.node)
	case s.cutOff:
		v := qos.RuleGD(qos.Offer{}, qos.Path{})
		v.Reason = fmt.Sprintf("no route leads from its node, %s, to this one, %s", s.node, n.name())
		return v
	case s.report.GetState() != uint32(qos.Delivering):
		if reported.State = qos.Rejected; reported.Cause == "unsupported" && s.receiver.pool != nil {
			what := "pools"
			if s.receiver.roams() {
				what = "a cluster's durable subscriptions"
			}
			reported.Reason = fmt.Sprintf("the release of node %s cannot give events to %s; upgrade it", s.node, what)
		}
		return reported
	case s.receiver.Away:
		return n.away(s.receiver)
	case s.missed:
		return missedPeriod(max(wire.Duration(s.report.GetPeriodUs()), s.receiver.need.Period))
	case s.ruling.State == qos.Standby:
		return s.ruling
	case n.now-s.troubledAt < troubleFor, s.deliveredAt < s.troubledAt && isSignatureCause(s.lastTrouble.Cause):
		v := s.lastTrouble
		if delivers := v.Cause == "warn-latency" || v.Cause == "thinned"; !delivers && s.deliveredAt < s.troubledAt-patience ||
			isSignatureCause(v.Cause) && s.deliveredAt <= s.troubledAt {
			v.State = qos.Rejected
		}
		return v
	case reported.Cause != "":
		return reported
	case s.ruling.Rule != "":
		return s.ruling
	}
	return qos.Verdict{Rule: qos.PS, Reason: "its offer meets the requirement"}
}

// isSignatureCause is true of the troubles that stand until an event is delivered.
func isSignatureCause(cause string) bool {
	return slices.Contains([]signing.Cause{
		signing.Unsigned, signing.Signer, signing.Altered, signing.Moved, signing.Expired, signing.Future, signing.Replayed,
	}, signing.Cause(cause))
}

func (n *Node) explain(s *sighting, v qos.Verdict) api.Verdict {
	out := api.Verdict{
		Source: s.source, Subject: s.subject, Node: s.node, State: v.State.String(), Rule: string(v.Rule), Cause: v.Cause, Reason: v.Reason,
		Path: []string{}, Delivered: s.delivered, Late: s.late,
	}
	switch {
	case s.node == n.name():
		out.Path = []string{s.node}
	case v.Cause != "route":
		out.Path = slices.Concat([]string{s.node}, s.between, []string{n.name()})
	}
	return out
}

// advise tells the subscriber of a new reason, and of the end of a rejection or a standby.
func (n *Node) advise(s *sighting) {
	r := s.receiver
	if r.advise == nil {
		return
	}
	v := n.verdict(s)
	news := advice{state: v.State, cause: v.Cause}
	if v.Cause == "filter-fault" {
		news.fault = strings.TrimPrefix(v.Reason, someHeldBack)
	}
	switch {
	case news == s.advised:
	case news.cause == "" && s.advised.state == qos.Delivering:
		s.advised = news
	case r.advice.spend(n.now, adviceCost, adviceBurst):
		s.advised = news
		r.advise(n.explain(s, v))
	}
}

func (n *Node) noPublisher(r *receiver) api.Verdict {
	since := "in the last hour"
	if age := n.now - r.openedAt; age < rememberPublishers {
		since = "since the subscription began, " + age.Round(100*time.Millisecond).String() + " ago"
	}
	v := api.Verdict{
		Subject: r.Subject, State: qos.Rejected.String(), Rule: string(qos.GD), Cause: "no-publisher", Path: []string{},
		Reason: fmt.Sprintf("no publisher has sent on %s %s", r.Subject, since),
	}
	if r.pool != nil && !r.roams() && len(n.poolsOf(r.need.Share)) > 1 {
		v.Reason += ", or the other pools of its share could start every job sooner"
	}
	v.Reason += n.andCutOff()
	return v
}

// andCutOff ends a reason with the nodes that cannot be heard from, if there are any.
func (n *Node) andCutOff() string {
	var lost []string
	for _, m := range n.sortedMembers() {
		if !m.reachable && len(lost) < 10 {
			lost = append(lost, m.name())
		}
	}
	switch {
	case len(lost) > 0:
		return ", and no route leads to " + strings.Join(lost, ", ")
	case len(n.members) == 1:
		return ", and this node is linked to no other"
	}
	return ""
}

// why answers a node that is in these groups. A reason may quote a filter, or an event's data.
func (n *Node) why(r *receiver, groups []string) api.WhyReply {
	reply := api.WhyReply{Name: r.Name, Node: n.name(), Subject: r.Subject, Require: r.need.Values()}
	if !mayRead(groups, r.need.Confidential) {
		reply.Require = r.Require
	}
	all := make([]api.Verdict, 0, len(r.sightings))
	for _, s := range r.sortedSightings() {
		v := n.verdict(s)
		if quiet := n.now - s.heardAt; v.Cause == "" && quiet > lonelyAfter {
			v.Reason += ", but it has sent nothing for " + quiet.Round(time.Second).String()
		}
		for _, within := range [...]string{s.group, r.need.Confidential} {
			if !mayRead(groups, within) && (v.Cause == "where" || v.Cause == "filter-fault" || v.Cause == "min-quality") {
				v.Reason = "only the nodes of group " + within + " are told more; ask on one of them"
			}
		}
		all = append(all, n.explain(s, v))
	}
	all = append(all, n.keptVerdicts(r)...)
	if len(all) == 0 {
		all = append(all, n.noPublisher(r))
	}
	if n.config.Trouble != nil {
		if reason := n.config.Trouble(r.Name); reason != "" {
			all = slices.Insert(all, 0, api.Verdict{
				Subject: r.Subject, Node: n.name(), Path: []string{n.name()},
				State: qos.Rejected.String(), Rule: string(qos.GD), Cause: api.CauseAdapter, Reason: reason,
			})
		}
	}
	if r.pool != nil {
		reply.Pool = n.poolStatus(r, groups)
	}
	if r.durable != nil {
		reply.Durable = new(n.describeDurable(r.durable))
		reply.Durable.Require = reply.Require
		for i := range all {
			all[i].Backlog = reply.Durable.Backlog
		}
	}
	room, fits := maxWhyBytes, make([]bool, len(all))
	for _, delivering := range []bool{false, true} {
		for i, v := range all {
			if (v.State == qos.Delivering.String()) == delivering && room > 0 {
				text, _ := json.Marshal(v) // it holds only strings and numbers
				room, fits[i] = room-len(text), true
			}
		}
	}
	for i, v := range all {
		if fits[i] {
			reply.Verdicts = append(reply.Verdicts, v)
		}
	}
	reply.Omitted = len(all) - len(reply.Verdicts)
	return reply
}

// Why explains the subscription with a name: on this node, or else on the first that has one.
func (n *Node) Why(now time.Duration, name string, done func(api.WhyReply, error)) {
	n.WhyAt(now, "", name, done)
}

// WhyAt is Why for the subscription on one node, unless that is empty.
func (n *Node) WhyAt(now time.Duration, node, name string, done func(api.WhyReply, error)) {
	n.now = now
	n.refresh()
	elsewhere := func(other string) bool { return node != "" && other != node }
	if r := n.own.named[name]; r != nil && !elsewhere(n.name()) {
		done(n.why(r, append(slices.Clip(n.self.groups), r.need.Confidential)), nil)
		return
	}
	owner, known := n.ownerOf(name, elsewhere)
	if kept := slices.DeleteFunc(n.creditorsNamed(name), func(c *creditor) bool { return elsewhere(c.node) }); len(kept) > 0 && (owner == nil || !owner.reachable) {
		done(n.whyKept(kept[0]), nil)
		return
	}
	if owner == nil {
		done(api.WhyReply{}, fmt.Errorf("%w, %q; %s", ErrNoSuchName, name, known))
		return
	}
	var answer []byte
	a := &ask{
		answer: func(r *wire.Routed) { answer = r.GetWhyAnswer().GetJson() },
		done: func(silent []string) {
			var reply api.WhyReply
			switch {
			case len(silent) > 0:
				done(reply, fmt.Errorf("%w: it is on node %q; ask there, or see the links with `weir status`", ErrNoAnswer, owner.name()))
			case json.Unmarshal(answer, &reply) != nil:
				done(reply, fmt.Errorf("%w, %q: it has just ended", ErrNoSuchName, name))
			default:
				done(reply, nil)
			}
		},
	}
	wait := api.WhyWait
	if !owner.reachable {
		wait = 0
	}
	id, err := n.open(wait, a)
	if err != nil {
		done(api.WhyReply{}, err)
		return
	}
	a.awaited[owner.name()]++
	n.sendRouted(&wire.Routed{To: owner.name(), Ask: id, Kind: &wire.Routed_WhyQuery{WhyQuery: &wire.WhyQuery{Name: name}}})
	n.closeIfAnswered(id)
	n.flushPost()
}

// ownerOf prefers a node that can be reached. Without an owner it words the names that there are.
func (n *Node) ownerOf(name string, elsewhere func(node string) bool) (owner *member, known string) {
	names := map[string]bool{}
	for _, m := range n.sortedMembers() {
		if elsewhere(m.name()) {
			continue
		}
		for _, s := range m.subscriptions {
			if s.Name != "" && m.hasWay() {
				names[s.Name] = true
			}
			if s.Name == name && (owner == nil || m.reachable && !owner.reachable) {
				owner = m
			}
		}
	}
	sorted := slices.Sorted(maps.Keys(names))
	list := strings.Join(sorted[:min(len(sorted), 10)], ", ")
	return owner, "name one with `weir sub --name`, and ask while it runs; the names now are: " + cmp.Or(list, "none")
}

func (n *Node) answerWhy(r *wire.Routed, q *wire.WhyQuery) {
	answer := new(wire.WhyAnswer)
	if receiver := n.own.named[q.Name]; receiver != nil {
		answer.Json, _ = json.Marshal(n.why(receiver, n.groupsOf(r.From))) // it holds only strings and numbers
	}
	n.answer(r, &wire.Routed{Kind: &wire.Routed_WhyAnswer{WhyAnswer: answer}})
}
