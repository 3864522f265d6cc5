package pool

import (
	"cmp"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/api"
)

// Load is what the pool's node needs to compare it with others. With lanes, the wait is that of a job of any type.
func (p *Pool) Load(now time.Duration) api.LoadRequest {
	p.advance(now)
	load := api.LoadRequest{Workers: len(p.workers), Jobs: p.Jobs(), Paused: true}
	service := p.meanService()
	for _, w := range p.workers {
		if w.state == idle || w.state == checked {
			load.Idle++
		}
		if load.Paused = load.Paused && (w.broken() || w.state == starting); w.job != nil && p.outcomes[Done] == 0 {
			service = max(service, guessedService, now-w.since)
		}
	}
	var wait float64
	for _, l := range p.lanes {
		if len(l.workers) > 0 {
			work, weight := p.queuedFor(l)
			wait += float64(l.wait(now, work)) * weight / max(p.weight, 1)
			load.Room += max(p.config.QueueJobs-l.jobs, 0)
		}
	}
	if load.WaitMS, load.ServiceMS = milliseconds(time.Duration(wait)), milliseconds(service); wait > 0 {
		load.Idle = 0
	}
	return load
}

// queuedFor sums the work that waits in a lane, by what has been learned since it came, and the lane's part of the arrivals.
func (p *Pool) queuedFor(l *lane) (work time.Duration, weight float64) {
	for _, k := range p.kinds {
		if k.lane != l {
			continue
		}
		if weight += k.weight; k.queued > 0 {
			work += time.Duration(k.queued) * p.estimate(k)
		}
	}
	return work, weight
}

func (l *lane) wait(now, queued time.Duration) time.Duration {
	firstFree, serving := never, 0
	for _, w := range l.workers {
		if w.inService() {
			firstFree, serving = min(firstFree, w.remaining(now)), serving+1
		}
	}
	if serving == 0 {
		return l.workers[0].remaining(now) + queued + guessedService
	}
	return firstFree + queued/time.Duration(serving)
}

// Report says how many workers would keep the mean wait within target.
func (p *Pool) Report(now, target time.Duration) api.PoolReport {
	p.advance(now)
	r := api.PoolReport{
		Strategy: string(p.config.Strategy), UptimeSeconds: now.Round(time.Millisecond).Seconds(),
		Workers: len(p.workers), Busy: p.busy, Queued: p.Jobs() - p.busy,
		Taken: p.taken, Done: p.outcomes[Done], Dropped: map[string]uint64{}, Retries: p.retries, Restarts: p.restarts,
		Demand: p.recent.demand(now, len(p.workers)), TargetWaitMS: milliseconds(target), Types: []api.JobType{},
	}
	if r.ServiceMS == 0 { // its jobs take longer than the window
		r.ServiceMS = milliseconds(p.meanService())
	}
	r.WorkersNeeded = WorkersNeeded(r.Demand, target)
	for why := Done + 1; why < numOutcomes; why++ {
		r.Dropped[why.String()] = p.outcomes[why]
	}
	for _, w := range p.workers {
		if w.state == down || w.state == starting {
			r.Down++
		}
		if w.problem != nil {
			r.Problem = w.problem.Error()
		}
	}
	for _, k := range p.kinds {
		r.Types = append(r.Types, api.JobType{Type: k.name, Done: k.done, Dropped: k.dropped, Wait: k.waits.times(), Service: k.services.times()})
	}
	slices.SortFunc(r.Types, func(a, b api.JobType) int { return cmp.Compare(a.Type, b.Type) })
	return r
}
