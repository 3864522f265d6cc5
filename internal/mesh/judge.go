package mesh

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/filter"
	"github.com/weir-mesh/weir/internal/recent"
	"github.com/weir-mesh/weir/qos"
)

// The filters of one node's subscriptions may use 1/filterShare of the time of
// a publisher's node, and filterBurst of it at once. Runs that are estimated to
// take less than freeFilter do not count, so ordinary filters are never limited.
const (
	freeFilter  = 50 * time.Microsecond
	filterShare = 5
	filterBurst = 100 * time.Millisecond
)

var errFilterBudget = errors.New("the filters of the subscriber's node use more than their share of the publisher's node; simplify them, or subscribe to less")

// judgement is an event while the first two rules look at it.
type judgement struct {
	*parcel
	publisher *publisher
	offer     qos.Offer
	// signatures are what durable subscriptions on this node must not accept again, once it is stored.
	signatures []recent.Key
	// claimed are the shares for one of whose pools it is kept.
	claimed []string
	// putOff is set if it waits for a route.
	putOff bool
}

func (n *Node) newJudgement(e *event.Event, p *publisher, offer *qos.Offer) *judgement {
	j := n.spareJudgement
	if n.spareJudgement = nil; j == nil {
		j = &judgement{parcel: new(parcel)}
	}
	j.Event, j.publisher, j.offer = e, p, *offer
	return j
}

// holdsEvent is false of nil.
func (j *judgement) holdsEvent() bool { return j != nil && (j.putOff || len(j.holders) > 0) }

// endJudgement keeps its memory for the next, unless the event is still held.
func (n *Node) endJudgement(j *judgement) {
	if j != nil && !j.holdsEvent() {
		*j.parcel = parcel{}
		*j = judgement{parcel: j.parcel}
		n.spareJudgement, n.parsed = j, nil
	}
}

// Input is an event as an expression sees it at its own node.
func Input(e *event.Event, node string) *filter.Input { return filter.NewInput(filterEvent(e, node)) }

func filterEvent(e *event.Event, node string) filter.Event {
	out := filter.Event{Subject: e.Subject, Node: node, UnixNano: e.UnixNano, Header: e.Header, Body: e.Body}
	if e.Serial != 0 {
		out.GivenID = e.GivenID()
	}
	return out
}

// inputOf is valid until it is called for another judgement.
func (n *Node) inputOf(j *judgement) *filter.Input {
	if n.parsed != j {
		n.parsed = j
		n.input.Reset(filterEvent(j.Event, n.name()))
	}
	return &n.input
}

// judgeAll appends to passed the bindings of the subscriptions that get the event now.
func (n *Node) judgeAll(passed []*binding, j *judgement, subscriptions []*subscription) []*binding {
	for _, s := range subscriptions {
		b := n.bindingOf(s, j)
		n.dropSpare(b)
		if n.judgeOne(j, b) {
			passed = append(passed, b)
		}
		n.tell(b)
	}
	return passed
}

// judgeOne is an event's way to one subscription, as far as its own node goes:
// the first two rules, the lease of the other two, the deadband and the thinning.
func (n *Node) judgeOne(j *judgement, b *binding) bool {
	if verdict := n.applyRules(j, b); verdict.State != qos.Delivering {
		b.object(n.now, verdict)
		j.reject(verdict)
		return false
	}
	if n.now < b.mutedUntil {
		b.passedAt, b.spare, b.hasValue = n.now, j.parcel, false
		j.holders = append(j.holders, b)
		j.withhold(drop.Standby, "a better publisher is sending")
		return false
	}
	if verdict := n.applyDeadband(j, b); verdict.Cause != "" {
		b.object(n.now, verdict)
		j.withhold(drop.Filtered, verdict.Reason)
		return false
	}
	b.passedAt = n.now
	return n.gate(b, j.parcel)
}

func (j *judgement) reject(v qos.Verdict) { j.withhold(holdOf(v), v.Reason) }

func holdOf(v qos.Verdict) drop.Hold {
	if v.Cause == "where" {
		return drop.Filtered
	}
	return drop.Rejected
}

func (n *Node) applyRules(j *judgement, b *binding) qos.Verdict {
	s := b.subscription
	if s.fault != nil {
		return n.cannotApply(s.fault)
	}
	b.way = n.wayTo(s.owner, pathNeed(s.need, j.Need()))
	path := b.way.Path
	if b.way.degraded() && (s.need.MaxLatency > 0 || s.need.MinBandwidth > 0) {
		path.Exists = false // others may wait for the link to come back
	}
	return n.applyRulesOver(j, s, path)
}

func (n *Node) applyRulesOver(j *judgement, s *subscription, path qos.Path) qos.Verdict {
	path.LeavesGroup = !s.owner.reads(j.Group)
	verdict := qos.RuleGD(j.offer, path)
	facts := qos.Facts{Age: j.Aged}
	if verdict.State == qos.Delivering {
		verdict = qos.RulePS(j.offer, s.need, path, facts)
	}
	if verdict.State == qos.Delivering {
		n.fetchFilter(s)
		verdict = n.vetEarly(j, s)
	}
	// The filter is the costly part, so it runs only where it would decide.
	if program := s.sender.filter; verdict.State == qos.Delivering && program != nil {
		input, matched := n.inputOf(j), false
		if cost := time.Duration(program.Cost(input)); cost > freeFilter && !s.owner.filterTime.spend(n.now, filterShare*cost, filterShare*filterBurst) {
			facts.FilterFault = errFilterBudget
		} else {
			matched, facts.FilterFault = program.Match(input)
		}
		// All else has passed the rule, so its verdict on an event that does not match is always the same.
		switch facts.FilteredOut = !matched; {
		case facts.FilterFault != nil:
			verdict = qos.RulePS(j.offer, s.need, path, facts)
		case facts.FilteredOut:
			if s.sender.filteredOut.Cause == "" {
				s.sender.filteredOut = qos.RulePS(j.offer, s.need, path, facts)
			}
			verdict = s.sender.filteredOut
		}
	}
	return verdict
}

func (n *Node) cannotApply(fault error) qos.Verdict {
	return qos.Verdict{State: qos.Rejected, Rule: qos.PS, Cause: "unsupported", Reason: fmt.Sprintf("node %s cannot apply the requirement: %v", n.name(), fault)}
}

// pathNeed takes the tightest of the latencies that the two sides name.
func pathNeed(need qos.Requirement, out event.Need) event.Need {
	out.BytesPerSecond = need.MinBandwidth
	for _, latency := range [...]time.Duration{need.MaxLatency, need.WarnLatency} {
		if latency > 0 && (out.Latency == 0 || latency < out.Latency) {
			out.Latency = latency
		}
	}
	return out
}

// applyDeadband has a Cause if the event is held back.
func (n *Node) applyDeadband(j *judgement, b *binding) qos.Verdict {
	need := &b.subscription.need
	if need.Deadband == 0 {
		return qos.Verdict{}
	}
	field := need.Field
	if field == "" {
		field = "value"
	}
	value, err := n.inputOf(j).Number(field)
	if err != nil {
		return qos.Verdict{State: qos.Rejected, Rule: qos.PS, Cause: "filter-fault", Reason: "the deadband fails on its data: " + err.Error()}
	}
	// 0.3 − 0.2 is a change of 0.1, though not in binary.
	rounding := 1e-12 * max(math.Abs(value), need.Deadband)
	if b.hasValue && math.Abs(value-b.value)+rounding < need.Deadband {
		b.passedAt = n.now
		return qos.Verdict{Rule: qos.PS, Cause: "deadband", Reason: b.subscription.sender.deadbandReason}
	}
	b.value, b.hasValue = value, true
	return qos.Verdict{}
}
