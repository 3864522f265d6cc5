package mesh

import "time"

// guessedService stands for a job's time until some pool has measured one.
const guessedService = 100 * time.Millisecond

// tank follows a pool's queue between reports: each job fills it
// by one, and the workers drain it. Its zero value is an idle pool.
type tank struct {
	// ahead is the level at a time: the turns that a new job would wait. Each spare idle worker puts it one below 0.
	ahead float64
	at    time.Duration
	set   bool
	// full is the level at which the pool refuses jobs, or 0 if that is unknown.
	full float64
	// service is a job's mean time, or 0 if that is unknown.
	service time.Duration
}

// pace is how fast a pool drains.
type pace struct {
	workers int
	service time.Duration
}

// turn is the time from one job's start to the next while all workers are busy.
func (p pace) turn() time.Duration { return max(p.service/time.Duration(p.workers), time.Microsecond) }

func (p pace) wait(level float64) time.Duration {
	return time.Duration(min(max(level, 0)*float64(p.turn()), float64(maxPoolWait)))
}

func (p pace) turns(wait time.Duration) float64 { return float64(wait) / float64(p.turn()) }

func (t *tank) level(now time.Duration, p pace) float64 {
	idle := float64(1 - p.workers)
	if !t.set {
		return idle
	}
	return max(t.ahead-p.turns(now-t.at), idle)
}

func (t *tank) fill(now time.Duration, p pace, jobs float64) {
	t.ahead, t.at, t.set = t.level(now, p)+jobs, now, true
}
