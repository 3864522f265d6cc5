package pool

import (
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/timer"
)

const (
	never = event.Never
	// A worker that fails twice in a row is started again after firstBackoff, and then ever later.
	firstBackoff, lastBackoff = 250 * time.Millisecond, 10 * time.Second
	// provenAfter is when a worker that has had nothing to do counts as sound again.
	provenAfter = 10 * time.Second
	// brokenAfter failures in a row that no job caused show that the command does not work.
	brokenAfter = 3
)

type state uint8

const (
	down     state = iota // it waits to be started again
	starting              // it has its first check
	idle
	checked // it has a later one
	busy
	dying   // it has been killed, and may still hold its job
	retired // the pool is over
)

// worker is a place for one process after another.
type worker struct {
	index int
	lane  *lane
	state state
	// since and until bound the present state.
	since, until time.Duration
	// warm is set once the present process has answered.
	warm bool
	job  *Job
	// line is for the strategies that give each worker its own.
	line line
	// failures counts those in a row, of which strikes were not caused by a job. problem is the latest.
	failures, strikes int
	problem           error
	deadline, proof   timer.Timer
}

func (w *worker) inService() bool { return w.state == idle || w.state == checked || w.state == busy }
func (w *worker) broken() bool    { return w.strikes >= brokenAfter }

// remaining takes a job that overruns its estimate to go on for a part of what it has run.
func (w *worker) remaining(now time.Duration) time.Duration {
	switch elapsed := now - w.since; {
	case w.job != nil:
		return max(w.job.estimate-elapsed, elapsed/4, 1)
	case w.state == down:
		return min(max(w.until-now, 0), lastBackoff)
	default:
		return 0
	}
}

func (w *worker) recover() { w.failures, w.strikes, w.problem = 0, 0, nil }

func (p *Pool) newWorker(index int, l *lane) *worker {
	w := &worker{index: index, lane: l}
	w.deadline.Fire = func() { p.overdue(w) }
	w.proof.Fire = func() {
		if w.state == idle || w.state == checked {
			w.recover()
		}
	}
	return w
}

func (p *Pool) enter(w *worker, s state, until time.Duration) {
	w.state, w.since, w.until = s, p.now, until
	p.timers.Stop(&w.deadline)
	p.timers.By(&w.deadline, until)
}

func (p *Pool) overdue(w *worker) {
	switch w.state {
	case down:
		p.restarts++
		p.start(w)
		p.rehome()
	case idle:
		p.enter(w, checked, p.now+p.config.Timeout)
		p.act(Action{Verb: Probe, Worker: w.index})
	default:
		p.enter(w, dying, never)
		p.act(Action{Verb: Kill, Worker: w.index})
	}
}

func (p *Pool) start(w *worker) {
	w.warm = false
	p.act(Action{Verb: Start, Worker: w.index})
	p.timers.Stop(&w.proof)
	p.timers.By(&w.proof, p.now+provenAfter)
	if p.config.CheckEvery == 0 {
		p.rest(w)
		return
	}
	p.enter(w, starting, p.now+p.config.StartTimeout)
	p.act(Action{Verb: Probe, Worker: w.index})
}

func (p *Pool) rest(w *worker) {
	if p.config.CheckEvery == 0 {
		p.enter(w, idle, never)
	} else {
		p.enter(w, idle, p.now+p.config.CheckEvery)
	}
}

func (p *Pool) hand(w *worker, j *Job) {
	if j.Attempts++; j.Attempts == 1 {
		j.Wait = p.now - j.arrived
		j.kind.waits.add(j.Wait)
	}
	w.job, j.worker, j.estimate = j, w.index, p.estimate(j.kind)
	p.busy++
	p.enter(w, busy, p.now+p.config.Timeout)
	p.act(Action{Verb: Hand, Worker: w.index, Job: j})
}

// release takes a worker's job from it, if it has one.
func (p *Pool) release(w *worker) *Job {
	j := w.job
	if w.job = nil; j != nil {
		p.busy--
	}
	return j
}

// Answered follows a worker's line, for a job or a check.
func (p *Pool) Answered(now time.Duration, index int) {
	p.advance(now)
	w := p.workers[index]
	was := w.state
	switch was {
	case busy:
		j := p.release(w)
		p.noteService(j.kind, now-w.since, w.warm)
		p.finish(j, Done)
		w.recover()
	case starting, checked:
		w.strikes = 0
	default:
		return // too late
	}
	w.warm = true
	if p.rest(w); was == starting {
		p.rehome()
	}
	p.dispatch()
}

// Ended follows the end of a worker's process, and returns the pause before the next.
// With unread, the process had taken in no part of its job.
func (p *Pool) Ended(now time.Duration, index int, cause error, unread bool) (pause time.Duration) {
	p.advance(now)
	w := p.workers[index]
	j, timedOut := p.release(w), w.state == dying
	if w.problem = cause; j == nil || unread {
		w.strikes++
	}
	if w.failures++; w.failures > 1 {
		pause = min(firstBackoff<<min(w.failures-2, 16), lastBackoff)
	}
	p.enter(w, down, now+pause)
	if j != nil {
		switch j.Failure = cause; {
		case !unread:
			j.read++
		case timedOut || !w.warm: // else it only came as a sound worker was ending
			j.unread++
		}
		p.retry(j)
	}
	p.rehome()
	p.dispatch()
	p.refuseIfBroken(w.lane)
	return pause
}

// retry holds nothing against a kept job that no worker has read. Any other gets a second chance, which is safe.
func (p *Pool) retry(j *Job) {
	switch {
	case j.read >= p.config.Attempts, !j.Kept && j.unread >= 2:
		p.finish(j, Failed)
	case j.Kept && p.closing:
		p.finish(j, Stopped)
	default:
		p.retries++
		p.enqueue(j)
	}
}

// refuseIfBroken spares callers a wait for workers that will not come.
func (p *Pool) refuseIfBroken(l *lane) {
	if l.jobs == 0 || slices.ContainsFunc(l.workers, func(w *worker) bool { return w.state != down || !w.broken() }) {
		return
	}
	p.dropAll(l, NoWorker, func(j *Job) bool {
		j.Failure = l.workers[0].problem
		return !j.Kept
	})
}
