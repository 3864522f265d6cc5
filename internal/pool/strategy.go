package pool

import (
	"slices"
	"time"

	"github.com/weir-mesh/weir/qos"
)

// Strategy names a way of giving jobs to workers.
type Strategy string

// The strategies. They follow Bindzus and Böhm, "vrobs: Datenbankzugangskontrolle mittels einer verteilten Warteschlange".
const (
	IdleFirst     Strategy = "idle-first"
	Cyclic        Strategy = "cyclic"
	ShortestQueue Strategy = "shortest-queue"
	Lanes         Strategy = "lanes"
	ByPriority    Strategy = "priority"
)

// Strategies lists them all.
var Strategies = []Strategy{IdleFirst, Cyclic, ShortestQueue, Lanes, ByPriority}

// strategy owns the lines in which jobs wait.
type strategy interface {
	lineFor(now time.Duration, j *Job) *line
	// next is the job for an idle worker, or nil.
	next(w *worker) *Job
}

func (p *Pool) newStrategy() strategy {
	switch p.config.Strategy {
	case Cyclic:
		return &cyclic{workers: p.workers}
	case ShortestQueue:
		return shortestQueue(p.workers)
	case ByPriority:
		return &byPriority{ageing: p.config.Ageing}
	}
	lines := lineEachLane{}
	for _, l := range p.lanes {
		lines[l] = new(line)
	}
	return lines
}

// lineEachLane is Lanes, and with a single lane IdleFirst.
type lineEachLane map[*lane]*line

func (s lineEachLane) lineFor(_ time.Duration, j *Job) *line { return s[j.kind.lane] }
func (s lineEachLane) next(w *worker) *Job                   { return s[w.lane].first() }

// cyclic deals jobs out in turn, whatever each worker has to do.
type cyclic struct {
	workers []*worker
	turn    int
}

func (s *cyclic) lineFor(time.Duration, *Job) *line {
	var w *worker
	for range s.workers {
		if w, s.turn = s.workers[s.turn], (s.turn+1)%len(s.workers); w.inService() {
			break
		}
	}
	return &w.line
}

func (*cyclic) next(w *worker) *Job { return w.line.first() }

// shortestQueue gives a job to the worker that is expected to be free first.
type shortestQueue []*worker

func (s shortestQueue) lineFor(now time.Duration, _ *Job) *line {
	best := s[0]
	for _, w := range s[1:] {
		if w.inService() && (!best.inService() || w.remaining(now)+w.line.work < best.remaining(now)+best.line.work) {
			best = w
		}
	}
	return &best.line
}

// next lets a worker with nothing to do take the oldest job of another, whose estimates were wrong.
func (s shortestQueue) next(w *worker) *Job {
	oldest := w.line.first()
	if oldest != nil {
		return oldest
	}
	for _, other := range s {
		if j := other.line.first(); j != nil && (oldest == nil || j.number < oldest.number) {
			oldest = j
		}
	}
	return oldest
}

// byPriority counts each level as a head start of ageing, so no job waits for those that come nine of them later.
type byPriority struct {
	lines  [qos.MaxPriority + 1]line
	ageing time.Duration
}

func (s *byPriority) lineFor(_ time.Duration, j *Job) *line { return &s.lines[j.Priority] }

func (s *byPriority) next(*worker) (best *Job) {
	since := func(j *Job) time.Duration { return j.arrived - time.Duration(j.Priority)*s.ageing }
	for i := range s.lines {
		if j := s.lines[i].first(); j != nil && (best == nil || since(j) <= since(best)) {
			best = j
		}
	}
	return best
}

// rehome moves the jobs that wait for a worker which is out of service, if another is in.
func (p *Pool) rehome() {
	if !slices.ContainsFunc(p.workers, (*worker).inService) {
		return
	}
	for _, w := range p.workers {
		for j := w.line.first(); j != nil && !w.inService(); j = w.line.first() {
			w.line.remove(j)
			p.strategy.lineFor(p.now, j).add(j)
		}
	}
}
