package engine

import (
	"fmt"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/stream"
	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/operators"
	"github.com/weir-mesh/weir/placement"
)

const (
	// When no other has room, a node takes up to so many times its capacity, or the default if that is more.
	overfill = 2
	// maxShares bounds the tasks that a node offers for reuse in one answer.
	maxShares = 4096
)

// answerInquiry adds the links on the routes to some nodes, and the tasks that others could share.
func (e *Engine) answerInquiry(m *wire.EngineMessage, q *wire.Inquiry) {
	f, offered := e.facts(), map[uint64]bool{}
	if e.tellRates(e.plans[keyOf(m)]); f.RestrictionsDigest != q.GetRestrictionsDigest() {
		f.Restrictions = e.policy
	}
	for _, id := range q.GetSources() {
		if t := e.tasks[id]; t != nil {
			for _, u := range t.uses {
				for _, other := range u.plan.standing.open().Tasks {
					if u.plan.instanceKey != keyOf(m) && !offered[other.Id] && len(f.Running) < maxShares {
						offered[other.Id], f.Running = true, append(f.Running, &wire.PlannedTask{Id: other.Id, Signature: other.Signature, Node: other.Node})
					}
				}
			}
		}
	}
	answer := func() { e.reply(m.Home, m, &wire.EngineMessage{Kind: &wire.EngineMessage_Facts{Facts: f}}) }
	if len(q.GetRoutesTo()) == 0 {
		answer()
		return
	}
	var sites []placement.Site
	for _, node := range q.RoutesTo[:min(len(q.RoutesTo), maxSurveyed)] {
		if _, known := e.positions[node.Name]; !known {
			e.notePosition(node.Name, node.Position)
		}
		sites = append(sites, e.site(node.Name))
	}
	e.env.Survey(sites, func(now time.Duration, links []Link, _ []string) {
		defer e.begin(now)()
		for _, l := range links {
			f.Links = append(f.Links, &wire.Facts_Link{A: l.A, B: l.B, DelayUs: wire.Micros(l.Delay), Cost: uint64(l.Cost)})
		}
		answer()
	})
}

// prepare checks a plan, and keeps the logs whole until it has settled.
func (e *Engine) prepare(key instanceKey, epoch uint64, p *wire.Plan) *wire.Prepared {
	answer := &wire.Prepared{Facts: e.facts()}
	h := e.hostedOf(key)
	defer e.forgetIfEmpty(h)
	q, steps, err := e.stepsOf(key, p)
	switch {
	case err != nil:
		answer.Refusal = err.Error()
		return answer
	case epoch <= h.epoch:
		answer.Refusal = "it has a later plan of that name"
		return answer
	}
	others := func(t *task) bool {
		return t != nil && slices.ContainsFunc(t.uses, func(u use) bool { return u.plan != h })
	}
	added := 0
	for i, planned := range p.GetTasks() {
		t, here := e.tasks[planned.Id], planned.Node == e.config.Name
		switch ours := slices.Contains(h.tasks, t); {
		case ours && others(t) && (!here || planned.Stranded || planned.Signature != t.signature || givesOwnInput(t, p, steps[i])):
			answer.Shared = append(answer.Shared, planned.Id)
		case here && !ours && t != nil && (planned.Signature != t.signature || len(planned.Donors) > 0 || t.suspended || e.hasPassed(t, h, steps[i])):
			answer.Taken = append(answer.Taken, planned.Id)
		case here && t == nil:
			added++
		}
	}
	if answer.Refusal = e.objection(key.home, q, p, steps); answer.Refusal != "" {
		answer.Facts.Restrictions = e.policy
	}
	room := e.config.Capacity
	if slices.Contains(p.GetOverfilled(), e.config.Name) {
		room = e.mostTasks()
	}
	switch {
	case answer.Refusal != "":
	case added > 0 && len(e.tasks)+e.reserved(h)+added > room:
		answer.Facts.Load += uint64(e.reserved(h))
		answer.Refusal = fmt.Sprintf("it has room for %d operators, and runs %d", e.config.Capacity, answer.Facts.Load)
	case len(answer.Shared)+len(answer.Taken) > 0:
		answer.Refusal = "other queries use some of its operators"
	default:
		e.reserve(h, added)
		h.next, h.nextEpoch = p, epoch
		e.pin(h)
	}
	return answer
}

// givesOwnInput reports whether a plan gives a task a new producer that its other plans would not have. They would get its events twice.
func givesOwnInput(t *task, p *wire.Plan, step *stream.Step) bool {
	return slices.ContainsFunc(p.Tasks, func(from *wire.PlannedTask) bool {
		if !slices.ContainsFunc(step.Inputs, func(in stream.Input) bool { return in.From == from.Key }) ||
			slices.ContainsFunc(t.inputs, func(in *input) bool { return in.from == from.Id }) {
			return false
		}
		twin := func(other *wire.PlannedTask) bool { return other.Signature == from.Signature && other.Id != from.Id }
		return from.Id != from.Signature || slices.ContainsFunc(t.uses, func(u use) bool { return slices.ContainsFunc(u.plan.standing.read().Tasks, twin) })
	})
}

// objection is the first restriction that a plan would break here, or empty.
func (e *Engine) objection(home string, q *operators.Query, p *wire.Plan, steps []*stream.Step) string {
	if q == nil {
		return ""
	}
	d, _ := e.demandsOf(home, q, p) // stepsOf has tried it
	for i, planned := range p.Tasks {
		if planned.Node != e.config.Name || planned.Stranded {
			continue
		}
		if found := e.ownMisfits(d, p, steps, i); len(found) > 0 {
			return found[0].Explain(steps[i].Operator)
		}
	}
	return ""
}

func (e *Engine) mostTasks() int { return max(overfill*e.config.Capacity, DefaultCapacity) }

// reserve sets room aside from a prepare until its commit, so that many plans at once do not all count on the same.
func (e *Engine) reserve(h *hosted, tasks int) {
	e.promised, h.promised = e.promised-h.promised+tasks, tasks
}

// reserved is the room that is promised to the other instances.
func (e *Engine) reserved(h *hosted) int { return e.promised - h.promised }
