package pool

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/testenv"
	"github.com/weir-mesh/weir/internal/timer"
)

func TestMain(m *testing.M) {
	testenv.SeedProperties()
	m.Run()
}

const ms = time.Millisecond

func configOf(workers int, strategy Strategy, lanes ...Lane) Config {
	return Config{
		Workers: workers, Strategy: strategy, Lanes: lanes, Ageing: time.Second, QueueJobs: 1 << 20, QueueBytes: 1 << 30,
		Timeout: time.Minute, Attempts: 3, StartTimeout: time.Minute,
	}
}

// sim is a pool on a virtual clock, whose workers take each job's own time and never fail.
type sim struct {
	*Pool
	clock   time.Duration
	answers timer.Timers
	// takes holds the jobs' times by ID, and took their times from arrival to answer by type.
	takes   []time.Duration
	took    map[string][]time.Duration
	started []Action
}

func newSim(config Config) *sim { return &sim{Pool: New(config), took: map[string][]time.Duration{}} }

func (s *sim) runUntil(t time.Duration) {
	for {
		for a, ok := s.Next(); ok; a, ok = s.Next() {
			switch {
			case a.Verb == Hand:
				s.started = append(s.started, a)
				s.answers.By(&timer.Timer{Fire: func() { s.Answered(s.clock, a.Worker) }}, s.clock+s.takes[a.Job.ID])
			case a.Verb == Finish && a.Outcome == Done:
				s.took[a.Job.Type] = append(s.took[a.Job.Type], s.clock-a.Job.arrived)
			}
		}
		if s.clock = min(s.answers.Due(), s.Due(), t); s.answers.Due() > t && s.Due() > t {
			return
		}
		s.answers.RunSome(s.clock, 1)
		s.Tick(s.clock)
	}
}

func (s *sim) offer(at time.Duration, j Job, takes time.Duration) {
	s.runUntil(at)
	j.ID, s.takes = uint64(len(s.takes)), append(s.takes, takes)
	s.Offer(at, &j)
}

// poisson offers jobs at random times, and waits for the last.
func (s *sim) poisson(count int, perSecond float64, job func(*rand.Rand) (Job, time.Duration)) {
	random := rand.New(rand.NewPCG(1, 9))
	for range count {
		j, takes := job(random)
		s.offer(s.clock+time.Duration(random.ExpFloat64()/perSecond*float64(time.Second)), j, takes)
	}
	for s.Jobs() > 0 {
		s.runUntil(s.clock + 100*ms)
	}
}

func p95(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)*95/100]
}

// mmcWait is the textbook's formula, in seconds, which shares nothing with WorkersNeeded.
func mmcWait(c int, arrivals, services float64) float64 {
	a, sum, term := arrivals/services, 0.0, 1.0
	for k := range c {
		sum, term = sum+term, term*a/float64(k+1)
	}
	last := term / (1 - a/float64(c))
	return last / (sum + last) / (float64(c)*services - arrivals)
}

func TestMeanWaitIsThatOfTheMMcFormula(t *testing.T) {
	for _, c := range []struct {
		workers int
		load    float64
	}{{1, 0.5}, {4, 0.7}, {8, 0.8}} {
		const service = 20 * ms
		rate := c.load * float64(c.workers) / service.Seconds()
		s := newSim(configOf(c.workers, IdleFirst))
		s.poisson(500_000, rate, func(r *rand.Rand) (Job, time.Duration) {
			return Job{Type: "job"}, time.Duration(r.ExpFloat64() * float64(service))
		})
		report, want := s.Report(s.clock, time.Second), 1e3*mmcWait(c.workers, rate, 1/service.Seconds())
		got := report.Types[0].Wait.Mean
		t.Logf("%d workers at %v: %.3f ms, and by the formula %.3f ms (%+.1f%%)", c.workers, c.load, got, want, 100*(got/want-1))
		if math.Abs(got/want-1) > 0.05 || math.Abs(report.Utilisation/c.load-1) > 0.1 || math.Abs(report.ServiceCV-1) > 0.1 {
			t.Errorf("want a mean wait of %.3f ms, and got %+v", want, report)
		}
	}
}

func TestWorkersNeededAreTheFewestThatKeepTheWait(t *testing.T) {
	for _, rate := range []float64{0.5, 30, 400, 5000} {
		for _, target := range []time.Duration{ms, 50 * ms, 10 * time.Second} {
			c := WorkersNeeded(api.Demand{JobsPerSecond: rate, ServiceMS: 100, ServiceCV: 1}, target)
			keeps := func(c int) bool { return float64(c) > rate/10 && mmcWait(c, rate, 10) <= target.Seconds() }
			if !keeps(c) || keeps(c-1) {
				t.Errorf("%v jobs a second within %v: got %d workers", rate, target, c)
			}
		}
	}
	if got := WorkersNeeded(api.Demand{}, ms); got != 1 {
		t.Errorf("an idle pool needs %d workers", got)
	}
}

func shortAndLong(r *rand.Rand) (Job, time.Duration) {
	if r.IntN(10) == 0 {
		return Job{Type: "long", Priority: 4}, 400 * ms
	}
	return Job{Type: "short", Priority: 7}, 3 * ms
}

func TestALaneKeepsShortJobsFromWaitingBehindLongOnes(t *testing.T) {
	short := map[Strategy]time.Duration{}
	for _, strategy := range Strategies {
		config := configOf(4, strategy)
		if strategy == Lanes {
			config.Lanes = []Lane{{"short", 1}}
		}
		s := newSim(config)
		s.poisson(60_000, 60, shortAndLong)
		short[strategy] = p95(s.took["short"])
		t.Logf("%-14s p95: short %v, long %v", strategy, short[strategy].Round(ms/10), p95(s.took["long"]).Round(ms))
	}
	if 4*short[Lanes] > short[IdleFirst] || short[ByPriority] > short[IdleFirst] || 2*short[ShortestQueue] > short[Cyclic] {
		t.Errorf("the p95 of short jobs: %v", short)
	}
}

func TestTheWorkersThatAReportAsksForKeepItsWait(t *testing.T) {
	run := func(workers int) (api.PoolReport, float64) {
		s := newSim(configOf(workers, IdleFirst))
		s.poisson(30_000, 60, shortAndLong)
		r := s.Report(s.clock, 30*ms)
		return r, 0.1*r.Types[0].Wait.Mean + 0.9*r.Types[1].Wait.Mean
	}
	report, wait := run(4)
	if _, then := run(report.WorkersNeeded); wait < 30 || report.WorkersNeeded != 5 || then > 30 {
		t.Errorf("4 workers give %.1f ms, and the %d that it asks for %.1f ms", wait, report.WorkersNeeded, then)
	}
}

func TestCyclicDealsInTurn(t *testing.T) {
	s := newSim(configOf(3, Cyclic))
	for i := range 7 {
		s.offer(time.Duration(i)*time.Second, Job{}, ms)
	}
	s.runUntil(time.Minute)
	for i, a := range s.started {
		if a.Worker != i%3 {
			t.Errorf("job %d went to worker %d", i, a.Worker)
		}
	}
}

func TestShortestQueueLearnsWhatEachTypeTakes(t *testing.T) {
	s := newSim(configOf(2, ShortestQueue))
	s.offer(0, Job{Type: "long"}, time.Second)
	s.offer(0, Job{Type: "short"}, 10*ms)
	s.offer(2*time.Second, Job{Type: "long"}, time.Second)
	for range 5 {
		s.offer(2*time.Second, Job{Type: "short"}, 10*ms)
	}
	if got := [2]int{s.workers[0].line.jobs.Len(), s.workers[1].line.jobs.Len()}; got != [2]int{0, 4} {
		t.Errorf("the workers' lines hold %v jobs, want none behind the long one", got)
	}
	if load := s.Load(s.clock); load.WaitMS != 30 || load.Idle != 0 || load.Jobs != 6 {
		t.Errorf("the load is %+v", load)
	}
}

func TestAgeingLetsALowPriorityThroughAFloodOfHighOnes(t *testing.T) {
	s := newSim(configOf(1, ByPriority))
	s.offer(0, Job{Type: "high", Priority: 9}, 20*ms)
	s.offer(0, Job{Type: "low", Priority: 0}, ms)
	for at := ms; at < time.Minute; at += 10 * ms {
		s.offer(at, Job{Type: "high", Priority: 9}, 10*ms)
	}
	if took := s.took["low"]; len(took) != 1 || took[0] < 9*time.Second || took[0] > 9100*ms {
		t.Errorf("the low job took %v, want nine times the ageing", took)
	}
}

func TestTypesBeyondTheLimitAreCountedTogether(t *testing.T) {
	s := newSim(configOf(1, IdleFirst))
	for i := range 200 {
		s.offer(s.clock+ms, Job{Type: string(rune('A' + i))}, 0)
	}
	s.runUntil(time.Hour)
	if r := s.Report(s.clock, ms); len(r.Types) != maxKinds+1 || r.Types[0].Type != OtherTypes || r.Types[0].Done != 200-maxKinds || r.JobsPerSecond != 0 {
		t.Errorf("the report is %+v", r)
	}
}
