// Package pool decides for a pool of workers: which job starts where, when a
// worker is killed or started again, and what becomes of each job.
//
// It does no I/O, starts no goroutine and reads no clock. A driver tells it the
// time, as a duration since the pool began, and what happened, and then does its [Action]s.
package pool

import (
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/timer"
)

// Verb is what an Action asks for.
type Verb uint8

// The verbs. After Start, the driver calls Ended once that process is gone, or could not be started.
const (
	Start  Verb = iota
	Hand        // the Job to the Worker
	Probe       // send the Worker a check
	Kill        // the Worker, whose time is up
	Finish      // the Job is over, with an Outcome; the Worker is the last that had it
)

// Action is a step for the driver.
type Action struct {
	Verb    Verb
	Worker  int
	Job     *Job
	Outcome Outcome
}

// Pool is the state of one pool.
type Pool struct {
	config   Config
	now      time.Duration
	strategy strategy
	workers  []*worker
	// The last of lanes is for the types that have none of their own, and may have no workers.
	lanes   []*lane
	closing bool
	timers  timer.Timers
	actions []Action
	stats
}

// New asks for every worker to be started. The config must have passed its Check.
func New(config Config) *Pool {
	p := &Pool{config: config, stats: stats{byType: map[string]*kind{}}}
	addLane := func(workers int) *lane {
		l := new(lane)
		for range workers {
			w := p.newWorker(len(p.workers), l)
			p.workers, l.workers = append(p.workers, w), append(l.workers, w)
		}
		p.lanes = append(p.lanes, l)
		return l
	}
	for _, l := range config.Lanes {
		p.addKind(l.Type, addLane(l.Workers))
	}
	addLane(config.Workers - len(p.workers))
	p.strategy = p.newStrategy()
	for _, w := range p.workers {
		p.start(w)
	}
	return p
}

// Next takes the oldest action that has not been done.
func (p *Pool) Next() (a Action, ok bool) {
	if len(p.actions) == 0 {
		return a, false
	}
	a, p.actions[0], p.actions = p.actions[0], Action{}, p.actions[1:]
	return a, true
}

func (p *Pool) act(a Action) { p.actions = append(p.actions, a) }

// Due is when to call Tick.
func (p *Pool) Due() time.Duration { return p.timers.Due() }

// Tick does what is due by now.
func (p *Pool) Tick(now time.Duration) {
	p.advance(now)
	p.timers.Run(now)
	p.dispatch()
}

func (p *Pool) advance(now time.Duration) {
	p.recent.advance(p.now, now, p.busy)
	p.now = now
}

// Offer takes a job. Each gets one Finish, which may come at once.
func (p *Pool) Offer(now time.Duration, j *Job) {
	p.advance(now)
	j.number, j.arrived, j.kind = p.taken, now, p.kindOf(j.Type)
	p.noteArrival(j.kind)
	switch l := j.kind.lane; {
	case p.closing:
		p.finish(j, Stopped)
	case len(l.workers) == 0:
		p.finish(j, NoLane)
	default:
		p.enqueue(j)
		p.dispatch()
		p.refuseIfBroken(l)
		p.shed(l)
	}
}

// dispatch prefers workers that have answered before, since another may still be starting.
func (p *Pool) dispatch() {
	for _, warm := range [...]bool{true, false} {
		for _, w := range p.workers {
			for w.state == idle && w.warm == warm && w.lane.jobs > 0 {
				j := p.strategy.next(w)
				if j == nil {
					break
				}
				if p.dequeue(j); j.Expires > 0 && p.now >= j.Expires {
					p.finish(j, Expired)
				} else {
					p.hand(w, j)
				}
			}
		}
	}
}

func (p *Pool) finish(j *Job, outcome Outcome) {
	if p.outcomes[outcome]++; outcome == Done {
		j.kind.done++
	} else {
		j.kind.dropped++
	}
	p.act(Action{Verb: Finish, Worker: j.worker, Job: j, Outcome: outcome})
}

// Close refuses new jobs, and lets go of the kept ones that wait, since their node still has them. The others go on.
func (p *Pool) Close(now time.Duration) {
	p.advance(now)
	p.closing = true
	for _, l := range p.lanes {
		p.dropAll(l, Stopped, func(j *Job) bool { return j.Kept })
	}
}

// Abort ends every job. The driver then ends the workers, and tells the pool no more of them.
func (p *Pool) Abort(now time.Duration) {
	p.Close(now)
	for _, w := range p.workers {
		if j := p.release(w); j != nil {
			p.finish(j, Stopped)
		}
		p.enter(w, retired, never)
	}
	for _, l := range p.lanes {
		p.dropAll(l, Stopped, notKept)
	}
}

// Jobs counts those that wait or run.
func (p *Pool) Jobs() int {
	jobs := p.busy
	for _, l := range p.lanes {
		jobs += l.jobs
	}
	return jobs
}

// Starting reports whether every worker has yet to answer its first check, or fail.
func (p *Pool) Starting() bool {
	return !slices.ContainsFunc(p.workers, func(w *worker) bool { return w.state != starting || w.failures > 0 })
}
