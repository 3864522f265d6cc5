package engine

import (
	"cmp"
	"time"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/module"
	"github.com/weir-mesh/weir/internal/restrict"
	"github.com/weir-mesh/weir/internal/stream"
)

const (
	// A task that has rested may use at once its share of the processor for burstSpan.
	burstSpan = time.Second
	// lagAfter is how long a task may keep events waiting before those behind it are told that it is held up.
	lagAfter = 250 * time.Millisecond
)

// restraint holds a task to its limits, and drives its module if it has one. Most tasks have none.
type restraint struct {
	verdict
	// freeAt is when its share of the processor has paid for what it has used.
	freeAt time.Duration
	// suspendedAt is when it was last suspended.
	suspendedAt time.Duration
	// signature is that under which the module was last started, and calling the run that a call is under way for, since calledAt.
	signature uint64
	calling   *stream.Task
	calledAt  time.Duration
}

// restrain joins the verdicts of a task's plans: it runs if any lets it, within the limits of all.
func (e *Engine) restrain(t *task) {
	var joined verdict
	for i, u := range t.uses {
		v := verdict{}
		if u.plan.oversight != nil {
			v = u.plan.verdicts[u.index]
		}
		if i == 0 || v.suspended == "" {
			joined.suspended, joined.awaited = v.suspended, v.awaited
		}
		joined.limits, joined.module = restrict.Least(joined.limits, v.limits), cmp.Or(joined.module, v.module)
	}
	r := e.restraints[t]
	if r == nil && joined == (verdict{}) {
		return
	} else if r == nil {
		r = &restraint{freeAt: e.now - burstSpan}
		e.restraints[t], t.restrained = r, true
	}
	if r.module != nil && joined.module != nil && (r.module.Digest != joined.module.Digest || r.limits != joined.limits) {
		r.signature = 0
	}
	if !t.suspended {
		r.suspendedAt = e.now
	}
	if r.verdict, t.suspended = joined, joined.suspended != ""; t.suspended {
		e.hangUp(t, r)
	}
	e.pace(t)
	e.wakeTask(t)
}

// unrestrain comes before a task ends.
func (e *Engine) unrestrain(t *task) {
	if r := e.restraints[t]; r != nil {
		e.hangUp(t, r)
		delete(e.restraints, t)
		t.restrained = false
	}
}

func (e *Engine) hangUp(t *task, r *restraint) {
	if r.calling = nil; r.module != nil && e.config.Modules != nil {
		e.config.Modules.Forget(t.id)
	}
}

// pace decides whether a restrained task takes input. A source that is suspended does, and drops it.
func (e *Engine) pace(t *task) {
	r, full := e.restraints[t], false
	if t.run != nil {
		_, full = t.run.Queued()
		t.run.LimitState(r.limits.MemoryBytes)
	}
	t.paused = t.suspended && t.source == nil || r.freeAt > e.now || full
}

// stopwatch is read before a task's work, and given to charge after it.
func (e *Engine) stopwatch(t *task) time.Duration {
	if !t.restrained || e.config.Stopwatch == nil {
		return 0
	}
	return e.config.Stopwatch()
}

func (e *Engine) charge(t *task, began time.Duration) {
	if t.restrained {
		e.spend(t, e.stopwatch(t)-began)
	}
}

func (e *Engine) spend(t *task, spent time.Duration) {
	if r := e.restraints[t]; r.limits.CPU > 0 {
		r.freeAt = max(r.freeAt, e.now-burstSpan) + time.Duration(float64(spent)/r.limits.CPU)
	}
	e.pace(t)
}

// tendRestraint calls the module if that is due. It says when to look again, and whether the task's output is held up.
func (e *Engine) tendRestraint(t *task) (due time.Duration, lags bool) {
	r := e.restraints[t]
	if until := r.suspendedAt + patienceOf(t); r.awaited && e.now < until {
		return until, true
	}
	if r.freeAt > e.now {
		return r.freeAt, r.freeAt-e.now > lagAfter
	}
	if r.module == nil || t.suspended {
		return event.Never, false
	}
	queued, _ := t.run.Queued()
	if r.calling != t.run && (queued || r.signature != t.signature) {
		e.callModule(t, r)
	}
	if queued && e.now < r.calledAt+lagAfter {
		return r.calledAt + lagAfter, false
	}
	return event.Never, queued
}

// patienceOf is how long the tasks behind a suspended one wait for it: as long as for a node that is cut off.
func patienceOf(t *task) time.Duration {
	if t.guaranteed {
		return waitForAway
	}
	return waitForCutOff
}

// callModule may have no event for it. That has it fetched and started, so that a fault shows early.
func (e *Engine) callModule(t *task, r *restraint) {
	if r.calling != nil { // for a run that has been replaced
		e.hangUp(t, r)
	}
	run := t.run
	run.Retry()
	r.signature, r.calling, r.calledAt = t.signature, run, e.now
	finish := func(now time.Duration, reply module.Reply) {
		defer e.begin(now)()
		if e.restraints[t] == r && r.calling == run && t.run == run {
			r.calling = nil
			e.finishCall(t, reply)
		}
	}
	if e.config.Modules == nil {
		e.later(0, func() { finish(e.now, module.Reply{Failure: "this node runs no modules"}) })
		return
	}
	c := run.NextCall()
	c.Digest, c.MemoryBytes, c.Timeout = r.module.Digest, r.limits.MemoryBytes, r.limits.Timeout
	e.config.Modules.Run(t.id, c, finish)
}

func (e *Engine) finishCall(t *task, reply module.Reply) {
	t.run.Finish(e.now, reply, &e.output)
	e.emit(t)
	e.spend(t, reply.Spent)
	for _, u := range t.uses {
		if e.noteHealth(u.plan); reply.Failure != "" {
			e.config.Log.Warn("an operator's module has failed", "query", u.plan.query, "operator", u.planned().Key, "see", "weir query show "+u.plan.query)
		}
	}
	e.wakeTask(t)
	e.tend(t)
}
