package engine

import (
	"cmp"
	"slices"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/placer"
	"github.com/weir-mesh/weir/internal/stream"
	"github.com/weir-mesh/weir/operators"
)

// followsPublishers is true of a source that is on its node only because some publishers are.
func followsPublishers(o *operators.Operator) bool {
	return o.Type == "source" && o.Node == "" && o.With == ""
}

// getRound goes on with an attempt that has no node for a step: it looks further, then everywhere,
// and then leaves the step where it is if it runs, so that the rest of the query can still be placed.
func (e *Engine) getRound(a *attempt, stuck *placer.Error) {
	unit := unitOf(a.steps, stuck.Step)
	// The fault may as well lie with a step that it must be apart from.
	units := [][]int{unit}
	for _, i := range unit {
		for _, rival := range rivalsOf(a.steps, i) {
			units = append(units, unitOf(a.steps, rival))
		}
	}
	for _, u := range units {
		switch {
		case e.pinOfUnit(a, u) != "":
		case !a.widened:
			e.widen(a)
			return
		case a.unshare(u):
			e.propose(a)
			return
		case a.Check() == nil && with(&a.searched, a.steps[u[0]].Operator.ID):
			e.search(a, u)
			return
		}
	}
	if slices.ContainsFunc(units, a.unhold) || a.unshare(unit) {
		e.propose(a)
		return
	}
	pin := e.pinOfUnit(a, unit)
	why := e.explain(a, stuck.Step, pin)
	switch {
	case why == "":
		e.abandon(a, stuck)
	case e.isCrowdedOut(a, unit, pin) && slices.ContainsFunc(units, a.strandNewcomer), a.strand(unit):
		with(&a.strandings, why)
		e.propose(a)
	default:
		e.abandon(a, refusal(api.CodeUnavailable, "the query %q cannot be placed: %s\nRelax a restriction, or give a node what it lacks", a.query.name, why))
	}
}

func (e *Engine) pinOfUnit(a *attempt, unit []int) (pin string) {
	for _, i := range unit {
		pin = cmp.Or(pin, e.pinOf(a, a.steps[i]))
	}
	return pin
}

// unshare reports whether a unit was tied to the node of another query's task, and now is not.
func (a *attempt) unshare(unit []int) (freed bool) {
	for _, i := range unit {
		if id := a.idOf(a.steps[i]); len(unit) > 1 && a.shares[id] != nil && a.former[a.steps[i].Key] == nil && !a.taken[id] {
			a.taken[id], freed = true, true
		}
	}
	return freed
}

// unhold reports whether a unit was held on a node by hand, and now is not.
func (a *attempt) unhold(unit []int) (freed bool) {
	for _, i := range unit {
		id := a.steps[i].Operator.ID
		freed = a.query.held[id] != "" && (id != a.query.moving || len(a.callers) == 0) && with(&a.unheld, id) || freed
	}
	return freed
}

// isCrowdedOut is true of a unit that fits some node, and so lacks one only because it must be apart from others.
func (e *Engine) isCrowdedOut(a *attempt, unit []int, pin string) bool {
	return slices.ContainsFunc(e.shortfalls(a, unit), func(f shortfall) bool { return f.distance == 0 && (pin == "" || f.node == pin) })
}

// isNewcomer is true of a unit that only serves the publishers of one node, and has yet to do so.
func (a *attempt) isNewcomer(unit []int) bool {
	return slices.ContainsFunc(unit, func(i int) bool { return followsPublishers(a.steps[i].Operator) }) && !slices.ContainsFunc(unit, func(i int) bool {
		old := a.former[a.steps[i].Key]
		return a.steps[i].Role != stream.Copy || old != nil && !old.Stranded
	})
}

func (a *attempt) strandNewcomer(unit []int) bool { return a.isNewcomer(unit) && a.strand(unit) }

// strand reports whether a unit of a query that runs may stay where it does not fit. Whoever asks for a change
// is refused instead. A newcomer always may, and its publishers then feed the query nothing.
func (a *attempt) strand(unit []int) bool {
	if a.trial || !a.isNewcomer(unit) && (len(a.callers) > 0 || len(a.plan.GetTasks()) == 0) {
		return false
	}
	fresh := false
	for _, i := range unit {
		fresh = with(&a.stranded, a.steps[i].Key) || fresh
	}
	return fresh
}

// tryOut refuses a submission that no nodes could run, whether or not it has publishers yet.
func (e *Engine) tryOut(s *submission, goOn func()) {
	running := 1
	step := func(err error) {
		if err != nil {
			s.fail(err)
		} else if running--; running == 0 && !s.failed {
			goOn()
		}
	}
	for _, q := range s.queries {
		parsed := e.parsed(q)
		if s.failed || !e.needsTrial(parsed, q.user) {
			continue
		}
		in := e.newInstance(instanceKey{home: e.config.Name, query: q.name})
		in.query, in.groups = q, groupsOf(parsed)
		for _, o := range parsed.Operators {
			if o.Type == "source" {
				in.publishers = append(in.publishers, publisher{o.ID, e.config.Name})
			}
		}
		running++
		e.planning++
		in.attempt = &attempt{instance: in, why: needed, trial: true, callers: []func(error){step}}
		e.beginAttempt(in.attempt)
	}
	step(nil)
}

// needsTrial is false if this node itself could run all of a query.
func (e *Engine) needsTrial(parsed *operators.Query, user string) bool {
	terms, _ := e.termsOf(parsed, user)
	return slices.ContainsFunc(parsed.Operators, func(o operators.Operator) bool {
		tied := o.Node != "" || o.With != "" || slices.ContainsFunc(parsed.Operators, func(other operators.Operator) bool { return other.With == o.ID })
		return len(o.Apart) > 0 || tied && terms.Need(&o).Narrows() || len(terms.Misfits(&o, e.self())) > 0
	})
}

// groupsOf lists those that a query's own QoS keeps its events in.
func groupsOf(parsed *operators.Query) (groups []string) {
	for _, o := range parsed.Operators {
		if within := parsed.Offer(o.ID).Confidentiality; within != "" && o.Type != "sink" {
			with(&groups, within)
		}
	}
	return groups
}
