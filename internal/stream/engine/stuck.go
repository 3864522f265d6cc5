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
func followsPublishers(s *stream.Step) bool {
	return s.IsSource() && s.Operator.Node == "" && s.Operator.With == ""
}

// getRound goes on with an attempt that has no node for a step: it looks further, then everywhere,
// and then leaves the step where it is if it runs, so that the rest of the query can still be placed.
func (e *Engine) getRound(a *attempt, stuck *placer.Error) {
	unit, pin := unitOf(a.steps, stuck.Step), ""
	for _, i := range unit {
		pin = cmp.Or(pin, e.pinOf(a, a.steps[i]))
	}
	switch {
	case !a.widened && pin == "":
		e.widen(a)
		return
	case pin == "" && a.Check() == nil && with(&a.searched, a.steps[stuck.Step].Operator.ID):
		e.search(a, unit)
		return
	case len(a.callers) == 0 && len(a.query.held) > 0 && !a.unheld:
		a.unheld = true
		e.propose(a)
		return
	}
	why := e.explain(a, stuck.Step, pin)
	switch {
	case why == "":
		e.abandon(a, stuck)
	case a.strand(unit):
		with(&a.strandings, why)
		e.propose(a)
	default:
		e.abandon(a, refusal(api.CodeUnavailable, "the query %q cannot be placed: %s\nRelax a restriction, or give a node what it lacks", a.query.name, why))
	}
}

// strand reports whether a unit may stay where it does not fit. Whoever asks for a change is refused instead, unless
// the unit only serves the publishers of one node, which then feed the query nothing.
func (a *attempt) strand(unit []int) bool {
	running, before, forPublishers := true, true, true
	for _, i := range unit {
		old := a.former[a.steps[i].Key]
		running, before = running && old != nil, before && (old == nil || old.Stranded)
		forPublishers = forPublishers && a.steps[i].Role == stream.Copy
	}
	forPublishers = forPublishers && slices.ContainsFunc(unit, func(i int) bool { return followsPublishers(a.steps[i]) })
	if asked := len(a.callers) > 0; a.trial || asked && (!forPublishers || !before) || !running && !forPublishers {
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
		return len(o.Apart) > 0 || o.Node != "" && terms.Need(&o).Narrows() || len(terms.Misfits(&o, e.self())) > 0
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
