package engine

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/restrict"
	"github.com/weir-mesh/weir/internal/timer"
	"github.com/weir-mesh/weir/internal/units"
	"github.com/weir-mesh/weir/internal/wire"
)

const (
	// The sources' counts are asked for so many times in an idle timeout.
	looksPerIdle = 4
	// keepEnded is how long a query that has stopped by itself stays listed, to say why.
	keepEnded = 24 * time.Hour
)

// life stops a query when its lifetime is over, or when it has been idle for long enough.
type life struct {
	end, look timer.Timer
	// counts sums up those of its sources, which last changed before activeAt.
	counts   uint64
	activeAt time.Duration
}

func lifetimeOver(s restrict.Span) string {
	return fmt.Sprintf("its lifetime of %s, set at %s, is over", units.FormatDuration(s.Length), s.Level)
}

// since is the time of day of a moment on the clock, as a record holds it, and moment its inverse.
func (e *Engine) since(at time.Duration) int64 { return e.env.Wall().Add(at - e.now).UnixMicro() }

func (e *Engine) moment(since int64) time.Duration {
	return e.now - max(e.env.Wall().Sub(time.UnixMicro(since)), 0)
}

func (e *Engine) forgetLife(q *query) {
	if l := q.life; l != nil {
		e.timers.Stop(&l.end)
		e.timers.Stop(&l.look)
		q.life = nil
	}
}

// watchLife follows a submission, a restart or a change of restrictions.
func (e *Engine) watchLife(q *query) {
	e.forgetLife(q)
	l := &life{activeAt: e.now}
	if q.ended != "" {
		q.life, l.end.Fire = l, func() { e.stop(q, nil) }
		e.timers.By(&l.end, q.sinceAt+keepEnded)
		return
	}
	terms, _ := e.termsOf(e.parsed(q), q.user)
	lifetime, idle := terms.Life()
	if lifetime.Length > 0 {
		q.life, l.end.Fire = l, func() { e.expire(q, lifetimeOver(lifetime)) }
		e.timers.By(&l.end, q.sinceAt+lifetime.Length)
	}
	if idle.Length > 0 {
		q.life, l.look.Fire = l, func() { e.lookForEvents(q, l, idle) }
		e.timers.By(&l.look, e.now+idle.Length/looksPerIdle)
	}
}

// lookForEvents takes a node that is cut off for one that has some.
func (e *Engine) lookForEvents(q *query, l *life, idle restrict.Span) {
	var counts uint64
	waiting, unsure, askedAt := 1, false, e.now
	step := func(silent []string) {
		unsure = unsure || len(silent) > 0
		if waiting--; waiting > 0 || q.life != l {
			return
		}
		if unsure || counts != l.counts {
			l.counts, l.activeAt = counts, e.now
		}
		if askedAt-l.activeAt >= idle.Length {
			e.expire(q, fmt.Sprintf("no event came for its idle-timeout of %s, set at %s", units.FormatDuration(idle.Length), idle.Level))
		} else {
			e.timers.By(&l.look, e.now+idle.Length/looksPerIdle)
		}
	}
	for _, binding := range sortedKeys(q.instances) {
		in := q.instances[binding]
		sources := slices.DeleteFunc(slices.Clone(in.standing.read().GetTasks()), func(t *wire.PlannedTask) bool {
			o := e.parsed(q).Operator(sourceOf(t))
			return o == nil || len(o.In) > 0
		})
		waiting, unsure = waiting+1, unsure || e.mayHoldEvents(in)
		e.askReports(in, sources, func(r *wire.TaskReports_Report) {
			if slices.ContainsFunc(sources, func(t *wire.PlannedTask) bool { return t.Id == r.Id }) {
				counts += (r.In + r.Out + r.Gaps) * r.Id
			}
		}, step)
	}
	step(nil)
}

// mayHoldEvents is true if an instance's sources would not count the events that come: they wait for a plan, or in a store.
func (e *Engine) mayHoldEvents(in *instance) bool {
	suspended := slices.Contains(slices.Collect(maps.Values(in.ailing)), api.QuerySuspended)
	return in.problem != "" || guaranteed(e.parsed(in.query)) && (suspended || slices.ContainsFunc(in.watched, e.lost))
}

// ageOf is for the plan of a query that has a lifetime.
func (e *Engine) ageOf(q *query) uint64 { return max(wire.Micros(e.now-q.sinceAt), 1) }

// expire stops a query, but keeps its name and the reason.
func (e *Engine) expire(q *query, why string) {
	e.config.Log.Info("a query has stopped", "query", q.name, "reason", why)
	q.ended, q.sinceAt, q.partial = why, e.now, nil
	e.env.Save([]Record{e.queryRecord(q)}, nil)
	e.endInstances(q, nil)
	_ = e.announce(q) // it has just withdrawn more than it adds
	e.watchLife(q)
}
