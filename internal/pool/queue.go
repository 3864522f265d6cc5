package pool

import (
	"container/list"
	"time"

	"github.com/weir-mesh/weir/qos"
)

// line is jobs in their order of arrival.
type line struct {
	jobs list.List
	// work sums their estimates.
	work time.Duration
}

func (l *line) first() *Job { return jobOf(l.jobs.Front()) }

func jobOf(e *list.Element) *Job {
	if e == nil {
		return nil
	}
	return e.Value.(*Job)
}

func (l *line) add(j *Job) {
	j.line, j.inLine = l, insertByArrival(&l.jobs, j)
	l.work += j.estimate
}

func (l *line) remove(j *Job) {
	l.jobs.Remove(j.inLine)
	j.line, j.inLine = nil, nil
	l.work -= j.estimate
}

// insertByArrival gives a job that is tried again, or changes lines, the place that it had.
func insertByArrival(jobs *list.List, j *Job) *list.Element {
	if first := jobOf(jobs.Front()); first == nil || j.number < first.number {
		return jobs.PushFront(j)
	}
	after := jobs.Back()
	for jobOf(after).number > j.number {
		after = after.Prev()
	}
	return jobs.InsertAfter(j, after)
}

// lane is workers and all the jobs that wait for them, in whichever lines. Only the strategy Lanes has more than one.
type lane struct {
	workers     []*worker
	byPriority  [qos.MaxPriority + 1]list.List
	jobs, bytes int
}

// last is the newest job of the lowest priority that passes a test, or nil.
func (l *lane) last(passes func(*Job) bool) *Job {
	for i := range l.byPriority {
		for e := l.byPriority[i].Back(); e != nil; e = e.Prev() {
			if passes(jobOf(e)) {
				return jobOf(e)
			}
		}
	}
	return nil
}

func notKept(j *Job) bool { return !j.Kept }

func (p *Pool) enqueue(j *Job) {
	l := j.kind.lane
	j.estimate, j.inLane = p.estimate(j.kind), insertByArrival(&l.byPriority[j.Priority], j)
	l.jobs, l.bytes = l.jobs+1, l.bytes+j.Bytes
	j.kind.queued++
	p.strategy.lineFor(p.now, j).add(j)
	if j.Expires > 0 {
		j.expiry.Fire = func() { p.drop(j, Expired) }
		p.timers.By(&j.expiry, j.Expires)
	}
}

func (p *Pool) dequeue(j *Job) {
	l := j.kind.lane
	l.byPriority[j.Priority].Remove(j.inLane)
	l.jobs, l.bytes = l.jobs-1, l.bytes-j.Bytes
	j.kind.queued--
	j.line.remove(j)
	p.timers.Stop(&j.expiry)
}

// drop ends a job that waits.
func (p *Pool) drop(j *Job, why Outcome) {
	p.dequeue(j)
	p.finish(j, why)
}

// dropAll ends the jobs in a lane that pass a test, the highest priority and the oldest first.
func (p *Pool) dropAll(l *lane, why Outcome, passes func(*Job) bool) {
	for i := qos.MaxPriority; i >= 0; i-- {
		for e := l.byPriority[i].Front(); e != nil; {
			j := jobOf(e)
			if e = e.Next(); passes(j) {
				p.drop(j, why)
			}
		}
	}
}

// shed refuses the newest jobs of the lowest priority until a lane is within its bounds.
func (p *Pool) shed(l *lane) {
	for l.jobs > p.config.QueueJobs || l.bytes > p.config.QueueBytes {
		j := l.last(notKept)
		if j == nil {
			return
		}
		p.drop(j, Full)
	}
}
