package engine

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/placer"
	"github.com/weir-mesh/weir/internal/restrict"
	"github.com/weir-mesh/weir/internal/stream"
	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/operators"
	"github.com/weir-mesh/weir/placement"
)

const (
	// hostPatience outlasts a host's own wait for its routes.
	hostPatience = 15 * time.Second
	// maxRounds bounds the plans that one attempt proposes.
	maxRounds = 12
	// A node traces the routes to so many others for one plan, and the home asks so many what they are.
	maxSurveyed, maxAsked = 16, 128
	// nearestCount nodes are added round the point where the springs hold a step.
	nearestCount = 8

	silence = "it does not answer"
)

// attempt is the making of one plan: inquiries, a placement, and the hosts' consent.
type attempt struct {
	*instance
	why       urge
	callers   []func(error)
	cancelled bool
	rounds    int

	// plan is the standing one, or nil.
	plan   *wire.Plan
	parsed *operators.Query
	text   string
	steps  []*stream.Step
	// sources are the instance's publishers when it began, and demands what it then asked, of which carried goes with the plan.
	sources []*wire.Plan_Source
	demands
	carried string
	// trial is set if it is only to show that some nodes could run the query.
	trial bool
	// scope keeps apart the tasks of queries that would hinder each other.
	scope uint64
	// former holds the present plan's tasks by key, and shares those of other instances by id.
	former map[string]*wire.PlannedTask
	shares map[uint64]*wire.PlannedTask
	// shared and taken are the ids that hosts have objected to.
	shared, taken map[uint64]bool
	// salts holds the ids that it has drawn, by key.
	salts map[string]uint64

	links []placer.Link
	facts map[string]*wire.Facts
	// nodes holds what the facts say, and judged what has come of holding steps against that.
	nodes  map[string]candidate
	judged map[fitKey][]restrict.Misfit
	// hearsay lists the nodes whose facts are from before it began.
	hearsay []string
	// searched holds the operators that the mesh has been searched for, and stranded the steps that stay where they do not fit.
	searched, stranded []string
	// strandings say why.
	strandings []string
	// unheld lists the operators that may leave the nodes that they were moved to by hand, for the sake of a restriction.
	unheld []string
	// refusals holds the reasons of the nodes that are left out.
	refusals map[string]string
	refused  map[string]int
	widened  bool
	prepared []string

	newCost  api.QueryCost
	newNotes []string
}

func (e *Engine) beginAttempt(a *attempt) {
	a.parsed, a.text = e.parsed(a.query), a.query.text
	a.Terms, a.carried = e.termsOf(a.parsed, a.query.user)
	a.within, a.kept, a.nodes, a.judged = slices.Clone(a.groups), guaranteed(a.parsed), map[string]candidate{}, map[fitKey][]restrict.Misfit{}
	a.scope = e.scopeOf(a)
	a.expand(bySource(a.publishers))
	a.former, a.shares, a.shared, a.taken = map[string]*wire.PlannedTask{}, map[uint64]*wire.PlannedTask{}, map[uint64]bool{}, map[uint64]bool{}
	a.facts, a.refusals, a.refused, a.salts = map[string]*wire.Facts{}, map[string]string{}, map[string]int{}, map[string]uint64{}
	for _, t := range a.plan.GetTasks() {
		a.former[t.Key] = t
	}
	wary := a.doubted || a.trial || slices.ContainsFunc(a.steps, func(s *stream.Step) bool { return s.Node == "" && a.Need(s.Operator).Narrows() })
	if a.doubted = false; a.why == glance {
		a.why = optional
		if _, whole := e.graphs.current(e); whole {
			if p, err := e.makePlan(a); p == nil && err == nil {
				e.abandon(a, nil)
				return
			}
		}
	}
	terminals := e.terminals(a)
	questions := map[string]*wire.EngineMessage{}
	for _, node := range terminals {
		questions[node] = e.inquiry(a)
	}
	for _, s := range a.steps {
		if q := questions[s.Node]; s.IsSource() && q != nil {
			q.GetInquiry().Sources = append(q.GetInquiry().Sources, a.idOf(s))
		}
	}
	if _, whole := e.graphs.current(e); !whole && len(terminals) > 1 {
		for _, t := range a.plan.GetTasks() {
			with(&terminals, t.Node)
		}
		for i, node := range terminals {
			if questions[node] != nil {
				e.addRoutes(questions[node], slices.Concat(terminals[i+1:], terminals[:i]))
			}
		}
	}
	e.inquire(a, questions, func() {
		switch a.leaveOutSilent(); {
		case len(a.sources) == 0 && !a.placeable():
			e.abandon(a, nil)
		case wary:
			e.widen(a)
		default:
			e.propose(a)
		}
	})
}

func (a *attempt) expand(publishers map[string][]string) {
	a.steps, a.sources = stream.Expand(a.parsed, a.binding, publishers), nil
	for _, id := range sortedKeys(publishers) {
		a.sources = append(a.sources, &wire.Plan_Source{Id: id, Nodes: publishers[id]})
	}
}

// leaveOutSilent forgets the publishers' nodes that are new and do not answer. They speak up again when they are back.
func (a *attempt) leaveOutSilent() {
	if len(a.refusals) == 0 {
		return
	}
	placed := publishersIn(a.plan.GetPublishers())
	silent := func(p publisher) bool { return a.refusals[p.node] != "" && !slices.Contains(placed, p) }
	a.publishers = slices.DeleteFunc(a.publishers, silent)
	a.expand(bySource(slices.DeleteFunc(publishersIn(a.sources), silent)))
}

// scopeOf is equal for queries that may share. A shared source takes only what all its homes may read,
// and with a guarantee it waits for the slowest sink. A shared operator can keep only one set of restrictions, and it
// waits for one behind it that is suspended or slow.
func (e *Engine) scopeOf(a *attempt) uint64 {
	terms := slices.Clone(e.config.Groups())
	if rules := a.carried + (operators.Restrictions{System: a.parsed.Restrictions}).Canonical(); rules != "" {
		terms = append(terms, rules)
	}
	for _, o := range a.parsed.Operators {
		if len(o.Apart) > 0 || o.Added() != nil || o.Limits.CPU > 0 {
			with(&terms, "/"+e.config.Name+"/"+a.query.name)
		} else if !o.Require.IsZero() {
			with(&terms, fmt.Sprint(o.Require))
		}
		switch {
		case !a.kept || o.Type != "sink":
		case o.With != "" && a.parsed.Operator(o.With).Type == "source":
			with(&terms, "@")
		default:
			with(&terms, "@"+cmp.Or(o.Node, e.config.Name))
		}
	}
	slices.Sort(terms)
	return xxhash.Sum64String(strings.Join(terms, " "))
}

func (a *attempt) idOf(s *stream.Step) uint64 {
	return binary.BigEndian.Uint64(s.Signature[:]) ^ a.scope | 1
}

// terminals are the nodes that steps are pinned to.
func (e *Engine) terminals(a *attempt) (nodes []string) {
	for _, s := range a.steps {
		if pin := e.pinOf(a, s); pin != "" {
			with(&nodes, pin)
		}
	}
	return nodes
}

// pinOf is where the query itself, or its user, wants a step.
func (e *Engine) pinOf(a *attempt, s *stream.Step) string {
	switch {
	case a.trial && followsPublishers(s.Operator):
		return ""
	case s.Node != "":
		return s.Node
	case s.IsSink() && !slices.ContainsFunc(a.steps, func(other *stream.Step) bool { return other.Key == s.With }):
		return e.config.Name
	case s.Role == stream.Whole && !e.lost(a.query.held[s.Operator.ID]) && !slices.Contains(a.stranded, s.Key) && !slices.Contains(a.unheld, s.Operator.ID):
		return a.query.held[s.Operator.ID]
	}
	return ""
}

func (e *Engine) inquiry(a *attempt) *wire.EngineMessage {
	m := a.message(a.epoch)
	m.Kind = &wire.EngineMessage_Inquiry{Inquiry: &wire.Inquiry{RestrictionsDigest: digestOf(e.policy)}}
	return m
}

func (e *Engine) takeFacts(a *attempt, from string, f *wire.Facts) {
	a.facts[from], a.nodes[from], a.hearsay = f, candidate{e.nodeOf(from, f), f.Stored}, without(a.hearsay, from)
	for _, s := range a.steps {
		delete(a.judged, fitKey{s.Key, from})
	}
}

func (e *Engine) addRoutes(m *wire.EngineMessage, to []string) {
	for _, node := range to[:min(len(to), maxSurveyed)] {
		if !e.lost(node) {
			m.GetInquiry().RoutesTo = append(m.GetInquiry().RoutesTo, &wire.Inquiry_Node{Name: node, Position: coordinates(e.site(node).Position)})
		}
	}
}

func (e *Engine) inquire(a *attempt, questions map[string]*wire.EngineMessage, next func()) {
	e.ask(questions, hostPatience, func(from string, m *wire.EngineMessage) {
		f := m.GetFacts()
		if f == nil {
			return
		}
		e.takeFacts(a, from, f)
		e.refresh(from, f)
		for _, l := range f.Links {
			a.links = append(a.links, placer.Link{A: l.A, B: l.B, Delay: min(wire.Duration(l.DelayUs), time.Minute), Cost: int64(min(l.Cost, 1<<32))})
		}
		for _, t := range f.Running {
			a.shares[t.Id] = t
		}
	}, func(silent []string) {
		for _, node := range silent {
			a.refusals[node] = silence
		}
		if !a.cancelled {
			next()
		}
	})
}

// widen looks further, once some node is full or unfit: at all that lie on the routes, and at those nearest to where the springs hold each step.
func (e *Engine) widen(a *attempt) {
	a.widened = true
	terminals, positions := e.terminals(a), map[string]placement.Point{}
	for _, node := range terminals {
		positions[node] = e.site(node).Position
	}
	steps, _ := e.placerSteps(a)
	graph := e.graphOf(a)
	questions := map[string]*wire.EngineMessage{}
	var others []string
	for _, node := range slices.Concat(hostsOf(a.plan), graph.Between(terminals), graph.Nodes()) {
		switch {
		case a.facts[node] != nil, a.refusals[node] != "":
		case a.had(node):
			questions[node] = e.inquiry(a)
		case len(others) < maxAsked:
			with(&others, node)
		}
	}
	searching := 2
	step := func() {
		if searching--; searching == 0 && !a.cancelled {
			e.inquire(a, questions, func() { e.propose(a) })
		}
	}
	e.consult(a, others, step)
	points, err := placer.Springs(steps, positions)
	if _, whole := e.graphs.current(e); !whole && err == nil {
		var asked []placement.Point
		for i, p := range points {
			if steps[i].Pin != "" || len(asked) >= maxSurveyed || !with(&asked, p) {
				continue
			}
			searching++
			e.env.Nearest(p, nearestCount, func(now time.Duration, nearest []placement.Site, _ error) {
				defer e.begin(now)()
				for _, site := range nearest {
					if !graph.Has(site.Name) && len(questions) < maxAsked {
						e.notePosition(site.Name, coordinates(site.Position))
						questions[site.Name] = e.inquiry(a)
						e.addRoutes(questions[site.Name], terminals)
					}
				}
				step()
			})
		}
	}
	step()
}

// propose places the steps, and asks the hosts whether they will run them.
func (e *Engine) propose(a *attempt) {
	p, err := e.makePlan(a)
	if stuck, ok := errors.AsType[*placer.Error](err); ok && errors.Is(err, placer.ErrNotAllowed) {
		e.getRound(a, stuck)
		return
	}
	if a.rounds++; err == nil && p != nil && a.rounds > maxRounds {
		err = errors.New("the nodes keep refusing it")
	}
	if err != nil || p == nil || a.trial {
		e.abandon(a, err)
		return
	}
	a.lastEpoch++
	epoch, questions := a.lastEpoch, map[string]*wire.EngineMessage{}
	for _, node := range slices.Concat(hostsOf(p), hostsOf(a.plan)) {
		if m := a.message(epoch); e.reaches(node) || !a.had(node) && slices.ContainsFunc(p.Tasks, func(t *wire.PlannedTask) bool { return t.Node == node }) {
			m.Kind, questions[node] = &wire.EngineMessage_Prepare{Prepare: p}, m
			with(&a.prepared, node)
		}
	}
	refused, unfit := false, false
	e.ask(questions, hostPatience, func(from string, m *wire.EngineMessage) {
		answer := m.GetPrepared()
		if answer.GetFacts() != nil {
			e.takeFacts(a, from, answer.Facts)
			e.refresh(from, answer.Facts)
		}
		if answer.GetRefusal() == "" {
			return
		}
		for _, id := range answer.Shared {
			a.shared[id] = true
		}
		for _, id := range answer.Taken {
			a.taken[id] = true
		}
		refused, unfit = true, unfit || len(answer.Shared)+len(answer.Taken) == 0
		// Its facts explain most refusals to the placer. One that they have not rules it out.
		if a.refused[from]++; a.refused[from] > 2 && len(answer.Shared)+len(answer.Taken) == 0 {
			a.refusals[from] = fmt.Sprintf("%.300s", answer.Refusal)
		}
	}, func(silent []string) {
		for _, node := range silent {
			a.refusals[node], refused = silence, true
		}
		switch {
		case a.cancelled:
		case unfit && !a.widened:
			e.widen(a)
		case refused:
			e.propose(a)
		default:
			e.accept(a, epoch, p)
		}
	})
}

// had reports whether a node hosts the present plan.
func (a *attempt) had(node string) bool { return slices.Contains(hostsOf(a.plan), node) }

func (e *Engine) accept(a *attempt, epoch uint64, p *wire.Plan) {
	commit := func() {
		if a.cancelled {
			return
		}
		if slices.ContainsFunc(p.Tasks, func(t *wire.PlannedTask) bool { return len(t.Donors) > 0 }) && a.why == optional {
			a.movedAt, a.dwell = e.now, min(max(2*a.dwell, firstDwell), lastDwell)
		}
		for _, node := range a.prepared {
			with(&a.owing, node)
		}
		callers := a.callers
		a.callers, a.cost, a.notes = nil, a.newCost, a.newNotes
		e.commitPlan(a.instance, epoch, p, callers)
		e.endAttempt(a, nil)
	}
	if s := a.gate; s != nil {
		a.gate = nil
		s.arrive(commit)
	} else {
		commit()
	}
}

// abandon keeps the present plan. The error is nil if there was nothing to gain.
func (e *Engine) abandon(a *attempt, err error) {
	if _, worded := errors.AsType[*api.Error](err); err != nil && !worded {
		var reasons []string
		for _, node := range slices.Sorted(maps.Keys(a.refusals))[:min(len(a.refusals), 3)] {
			reasons = append(reasons, "node "+node+": "+a.refusals[node])
		}
		err = refusal(api.CodeUnavailable, "the query %q cannot be placed: %s; check its pins and requirements, and the nodes with `weir status`",
			a.query.name, strings.Join(append([]string{err.Error()}, reasons...), "; "))
	}
	in := a.instance
	if s := in.gate; s != nil && err == nil {
		in.gate = nil
		s.arrive(nil)
	}
	if in.attempt = nil; !in.unsettled {
		for _, node := range a.prepared {
			e.tellSettled(in, node)
		}
	}
	e.endAttempt(a, err)
}
