package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/stream"
	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/operators"
)

const (
	// maxShown bounds the instances that are described, and maxNamed the nodes in a summary.
	maxShown, maxNamed = 256, 16
	reportPatience     = 5 * time.Second
)

func (e *Engine) summary(q *query) api.QuerySummary {
	s := api.QuerySummary{Name: q.name, State: api.QueryRunning, Home: e.config.Name, InstanceCount: len(q.instances), Reads: q.reads, Writes: q.writes}
	for _, in := range q.instances {
		if in.problem != "" && !in.standing.exists() {
			s.State = api.QueryWaiting
		}
		for _, t := range in.standing.read().GetTasks() {
			with(&s.Nodes, t.Node)
		}
	}
	for _, in := range q.instances {
		for _, state := range in.ailing {
			s.State = worse(s.State, state)
		}
	}
	if q.ended != "" {
		s.State = api.QueryStopped
	}
	slices.Sort(s.Nodes)
	s.Nodes = s.Nodes[:min(len(s.Nodes), maxNamed)]
	return s
}

// worse lets only a suspension or a failure change a state.
func worse(state, other string) string {
	if state != api.QueryFailed && (other == api.QueryFailed || other == api.QuerySuspended) {
		return other
	}
	return state
}

// askReports asks the hosts of some of an instance's tasks. Each reports on all that it has.
func (e *Engine) askReports(in *instance, tasks []*wire.PlannedTask, take func(*wire.TaskReports_Report), done func(silent []string)) {
	questions := map[string]*wire.EngineMessage{}
	for _, t := range tasks {
		questions[t.Node] = in.message(in.epoch)
		questions[t.Node].Kind = &wire.EngineMessage_Report{Report: new(wire.Signal)}
	}
	e.ask(questions, reportPatience, func(_ string, m *wire.EngineMessage) {
		for _, r := range m.GetReports().GetReports() {
			take(r)
		}
	}, done)
}

// Subjects lists those that a query reads and writes, with * for a template's tokens.
func Subjects(q *operators.Query) (reads, writes []string) {
	for _, o := range q.Operators {
		switch pattern := strings.Clone(stream.Pattern(o.Param("subject"))); o.Type {
		case "source":
			with(&reads, pattern)
		case "sink":
			with(&writes, pattern)
		}
	}
	return reads, writes
}

// show asks the hosts for their counts.
func (e *Engine) show(q *query, done func(api.Query)) {
	bindings := sortedKeys(q.instances)
	shown := api.Query{QuerySummary: e.summary(q), Text: q.text, Instances: make([]api.QueryInstance, min(len(bindings), maxShown))}
	if q.note != "" {
		shown.Notes = []string{q.note}
	}
	waiting := 1
	step := func() {
		if waiting--; waiting > 0 {
			return
		}
		shown.State = e.summary(q).State
		switch {
		case q.ended != "":
			shown.Operators, shown.Instances, shown.Notes = unplaced(e.parsed(q), api.QueryStopped), nil, []string{"it has stopped: " + q.ended}
		case len(bindings) == 0:
			shown.Operators, shown.Notes = unplaced(e.parsed(q), api.QueryWaiting), append(shown.Notes, "no publisher has sent on its subjects yet")
		case len(q.tokens) == 0:
			shown.Operators, shown.Notes, shown.Instances = shown.Instances[0].Operators, append(shown.Notes, shown.Instances[0].Notes...), nil
		default:
			shown.Operators = shown.Instances[0].Operators
		}
		done(shown)
	}
	for i, binding := range bindings {
		in := q.instances[binding]
		if shown.Cost.Placed, shown.Cost.AtSink = shown.Cost.Placed+in.cost.Placed, shown.Cost.AtSink+in.cost.AtSink; i >= maxShown {
			continue
		}
		plan, reports := in.standing.read(), map[uint64]*wire.TaskReports_Report{}
		waiting++
		e.askReports(in, plan.GetTasks(), func(r *wire.TaskReports_Report) { reports[r.Id] = r }, func(silent []string) {
			shown.Instances[i] = e.describe(q, in, plan, reports, silent)
			step()
		})
	}
	step()
}

func unplaced(q *operators.Query, state string) map[string]api.QueryOperator {
	all := make(map[string]api.QueryOperator, len(q.Operators))
	for _, o := range q.Operators {
		all[o.ID] = api.QueryOperator{Type: o.Type, QueryPart: api.QueryPart{Node: o.Node, State: state, Rate: o.Rate}}
	}
	return all
}

func (e *Engine) describe(q *query, in *instance, plan *wire.Plan, reports map[uint64]*wire.TaskReports_Report, silent []string) api.QueryInstance {
	d := api.QueryInstance{State: api.QueryRunning, Epoch: in.epoch, Operators: unplaced(e.parsed(q), api.QueryWaiting), Cost: in.cost, Notes: slices.Clone(in.notes)}
	for _, token := range q.tokens {
		if d.Values == nil {
			d.Values = map[string]string{}
		}
		d.Values[token] = in.binding.Value(token)
	}
	switch {
	case in.problem != "":
		d.Notes = append(d.Notes, in.problem)
	case !in.placeable():
		d.Notes = append(d.Notes, "no publisher has sent on its subjects yet")
	}
	switch {
	case len(silent) > 0:
		d.State = api.QueryUnreachable
	case in.unsettled || plan == nil && in.attempt != nil:
		d.State = api.QueryPlacing
	case plan == nil:
		d.State = api.QueryWaiting
	}
	_, steps, _ := e.stepsOf(in.instanceKey, plan) // this node made it
	rates := map[string]float64{}
	maps.DeleteFunc(in.ailing, func(node, _ string) bool { return !slices.Contains(silent, node) })
	for i, s := range steps {
		t, r := plan.Tasks[i], reports[plan.Tasks[i].Id]
		part := partOf(t, r, slices.Contains(silent, t.Node))
		if !part.Measured {
			var inputs []float64
			for _, from := range s.Inputs {
				inputs = append(inputs, rates[from.From])
			}
			part.Rate = s.Estimate(inputs)
		}
		if rates[s.Key] = part.Rate; noteOf(r) != "" {
			with(&d.Notes, fmt.Sprintf("operator %s%.1000s", s.Operator.ID, noteOf(r)))
		}
		if ailment := worse(in.ailing[t.Node], part.State); ailment != "" {
			in.noteState(t.Node, ailment)
			d.State = worse(d.State, ailment)
		}
		if part.Gaps+part.Restarts > 0 && part.State != api.QuerySuspended {
			with(&d.Notes, fmt.Sprintf("operator %s has a gap: it missed %d events, and lost its state %d times; a delivery guarantee prevents both", s.Operator.ID, part.Gaps, part.Restarts))
		}
		if s.Role == stream.Guard {
			continue
		}
		if s.Role == stream.Part {
			part.Role = "partial"
		}
		o := d.Operators[s.Operator.ID]
		o.Parts = append(o.Parts, part)
		d.Operators[s.Operator.ID] = o
	}
	for id, o := range d.Operators {
		d.Operators[id] = sumOfParts(o)
	}
	return d
}

// noteOf follows an operator's name. The report may be nil.
func noteOf(r *wire.TaskReports_Report) string {
	switch {
	case r.GetFailed() != "":
		return " has failed, and drops its events: " + r.Failed
	case r.GetSuspended() != "":
		return " is suspended: " + r.Suspended
	case r.GetAwaited() != "":
		return " waits for its module: " + r.Awaited
	case r.GetReason() != "":
		return ": " + r.Reason
	}
	return ""
}

func partOf(t *wire.PlannedTask, r *wire.TaskReports_Report, silent bool) api.QueryPart {
	part := api.QueryPart{Node: t.Node, State: api.QueryRunning, Keeper: t.Keeper}
	switch {
	case silent:
		part.State = api.QueryUnreachable
	case r == nil || r.Waiting:
		part.State = api.QueryPlacing
	default:
		part.Measured = r.GetRate() >= 0 && r.GetRate() < 1e15 && r.Rate != nil
		part.Rate, part.In, part.Out, part.Counts, part.StateBytes = r.GetRate(), r.In, r.Out, r.Counts, int64(min(r.StateBytes, 1<<62))
		part.Gaps, part.Restarts, part.Moves, part.SharedWith = r.Gaps, r.Restarts, r.Moves, r.SharedWith
		switch part.Implementation = r.Implementation; {
		case r.Failed != "":
			part.State = api.QueryFailed
		case r.Suspended != "":
			part.State = api.QuerySuspended
		case r.Awaited != "":
			part.State = api.QueryWaiting
		}
	}
	return part
}

// sumOfParts takes the node of the last, which gives the output.
func sumOfParts(o api.QueryOperator) api.QueryOperator {
	if len(o.Parts) == 0 {
		return o
	}
	last := len(o.Parts) - 1
	if o.QueryPart = o.Parts[last]; last == 0 {
		o.Parts = nil
		return o
	}
	o.Counts = maps.Clone(o.Counts)
	for _, p := range o.Parts[:last] {
		if p.Role == o.Role {
			o.Rate, o.In, o.Out = o.Rate+p.Rate, o.In+p.In, o.Out+p.Out
		}
		for name, count := range p.Counts {
			if o.Counts == nil {
				o.Counts = map[string]uint64{}
			}
			o.Counts[name] += count
		}
		o.StateBytes, o.Gaps, o.Restarts, o.Moves = o.StateBytes+p.StateBytes, o.Gaps+p.Gaps, o.Restarts+p.Restarts, o.Moves+p.Moves
		if p.State != api.QueryRunning {
			o.State = cmp.Or(p.State, o.State)
		}
	}
	return o
}
