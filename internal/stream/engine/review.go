package engine

import (
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/restrict"
	"github.com/weir-mesh/weir/internal/stream"
	"github.com/weir-mesh/weir/internal/timer"
	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/operators"
)

// A host holds its tasks to their restrictions by itself, so they hold while the home is cut off, or wrong.

const (
	// memoryEvery is how often free memory is looked at. It must be short twice running for a task to move.
	memoryEvery = 5 * time.Second
	// Word of trouble is repeated at intervals that double between these.
	firstHealth, lastHealth = 4 * time.Second, 10 * time.Minute
)

// oversight is a host's watch over a plan that restrictions bear on.
type oversight struct {
	// bornAt is when the query was submitted, if it has a lifetime.
	bornAt time.Duration
	// verdicts are by the task's index in the plan.
	verdicts map[int32]verdict
	// short is set if memory has been short at each look since shortAt.
	short   bool
	shortAt time.Duration
	again   timer.Timer

	// misfit is set if a task should run elsewhere, and told is what the home has heard.
	misfit bool
	told   health
	pause  time.Duration
	repeat timer.Timer
}

type health struct{ misfit, suspended, failed bool }

// verdict is how one plan lets a task run.
type verdict struct {
	// suspended is why it may not, if so.
	suspended string
	// awaited is set if it is suspended, and the tasks behind it should wait for its events.
	awaited bool
	limits  operators.Limits
	// module is nil for a built-in type.
	module *operators.Implementation
}

func (v verdict) isPlain() bool {
	return v.suspended == "" && v.module == nil && v.limits.CPU == 0 && v.limits.MemoryBytes == stream.MaxStateBytes
}

func (e *Engine) oversee(h *hosted) *oversight {
	if h.oversight == nil {
		h.oversight = new(oversight)
		h.again.Fire, h.repeat.Fire = func() { e.review(h) }, func() { e.tellHealth(h) }
	}
	return h.oversight
}

// takeAge reports whether a plan has one.
func (e *Engine) takeAge(h *hosted, p *wire.Plan) bool {
	if p.GetAgeUs() > 0 {
		e.oversee(h).bornAt = e.now - min(wire.Duration(p.AgeUs), event.Century)
	}
	return p.GetAgeUs() > 0
}

func (e *Engine) endOversight(h *hosted) {
	if h.oversight != nil {
		e.timers.Stop(&h.again)
		e.timers.Stop(&h.repeat)
		h.oversight = nil
	}
}

func (e *Engine) review(h *hosted) {
	if p := h.standing.read(); e.plans[h.instanceKey] == h && len(h.tasks) > 0 {
		q, steps, _ := e.stepsOf(h.instanceKey, p) // it has been applied
		e.judge(h, p, q, steps)
	}
}

// judge holds the plan's tasks here to their restrictions. The query is nil if the plan is empty.
func (e *Engine) judge(h *hosted, p *wire.Plan, q *operators.Query, steps []*stream.Step) {
	if len(h.tasks) == 0 {
		e.endOversight(h)
		return
	}
	d, _ := e.demandsOf(h.home, q, p) // stepsOf has tried it
	self, verdicts, misfit, short, over := e.self(), map[int32]verdict{}, false, false, ""
	if lifetime, _ := d.Life(); lifetime.Length > 0 {
		if end := e.oversee(h).bornAt + lifetime.Length; e.now < end {
			e.timers.By(&h.again, end)
		} else {
			over = lifetimeOver(lifetime)
		}
	}
	for _, t := range h.tasks {
		i := t.useBy(h).index
		o := steps[i].Operator
		v, found := verdict{suspended: over, limits: d.Limits(o, self)}, e.ownMisfits(d, p, steps, int(i))
		if lasting := slices.IndexFunc(found, func(m restrict.Misfit) bool { return !m.Passing }); lasting >= 0 && over == "" {
			v.suspended, misfit = "on node "+e.config.Name+", "+found[lasting].Explain(o), true
			v.awaited = steps[i].Role != stream.Copy || !steps[i].IsSource() && steps[i].With == ""
		}
		if short = short || len(found) > 0 && v.suspended == ""; o.Added() != nil && t.restrained {
			v.module = restrict.Implementation(o.Added(), d.creditMemory(o, self))
		} else if o.Added() != nil {
			v.module = restrict.Implementation(o.Added(), self)
		}
		if d.NeedsMemory(o, self) {
			e.timers.By(&e.oversee(h).again, e.now+memoryEvery)
		}
		if !v.isPlain() {
			verdicts[i] = v
		}
	}
	if h.oversight != nil || len(verdicts) > 0 {
		v := e.oversee(h)
		if !v.short {
			v.shortAt = e.now
		}
		v.verdicts, v.misfit, v.short = verdicts, misfit || short && e.now-v.shortAt >= memoryEvery, short
	}
	for _, t := range h.tasks {
		e.restrain(t)
	}
	e.noteHealth(h)
}

// noteHealth tells the home of a change.
func (e *Engine) noteHealth(h *hosted) {
	if h.oversight != nil && healthOf(h) != h.told {
		h.pause = 0
		e.tellHealth(h)
	}
}

func healthOf(h *hosted) health {
	now := health{misfit: h.misfit}
	for _, t := range h.tasks {
		now.suspended = now.suspended || h.verdicts[t.useBy(h).index].suspended != ""
		now.failed = now.failed || t.run != nil && t.run.Failure() != ""
	}
	return now
}

func (e *Engine) tellHealth(h *hosted) {
	h.told = healthOf(h)
	m := h.message(h.epoch)
	m.Kind = &wire.EngineMessage_Health{Health: &wire.Health{Misfit: h.told.misfit, Suspended: h.told.suspended, Failed: h.told.failed}}
	e.tell(h.home, m)
	if e.timers.Stop(&h.repeat); h.told != (health{}) {
		h.pause = min(max(2*h.pause, firstHealth), lastHealth)
		e.timers.By(&h.repeat, e.now+h.pause)
	}
}

// addVerdicts completes the reports on a plan's tasks. The plan may be nil.
func (e *Engine) addVerdicts(h *hosted, all *wire.TaskReports) *wire.TaskReports {
	for _, r := range all.Reports {
		t := e.tasks[r.Id]
		if h.oversight == nil || t == nil {
			continue
		}
		v := h.verdicts[t.useBy(h).index]
		if r.Suspended = v.suspended; v.module != nil && t.run != nil {
			if r.Implementation, r.Failed = v.module.Name, t.run.Failure(); e.config.Modules != nil && r.Failed == "" && v.suspended == "" {
				r.Awaited = e.config.Modules.Awaited(v.module.Digest)
			}
		}
	}
	return all
}
