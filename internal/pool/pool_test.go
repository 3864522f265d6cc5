package pool

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

var errCrash = errors.New("crashed")

// steps takes the pool's actions, in words.
func steps(p *Pool) string {
	var all []string
	for a, ok := p.Next(); ok; a, ok = p.Next() {
		switch a.Verb {
		case Hand:
			all = append(all, fmt.Sprintf("job %d to %d", a.Job.ID, a.Worker))
		case Finish:
			all = append(all, fmt.Sprintf("job %d %v", a.Job.ID, a.Outcome))
		default:
			all = append(all, fmt.Sprint(map[Verb]string{Start: "start ", Probe: "probe ", Kill: "kill "}[a.Verb], a.Worker))
		}
	}
	return strings.Join(all, ", ")
}

func expect(t *testing.T, p *Pool, want string) {
	t.Helper()
	if got := steps(p); got != want {
		t.Fatalf("at %v: got %q, want %q", p.now, got, want)
	}
}

func TestAJobThatKeepsKillingWorkersIsGivenUp(t *testing.T) {
	p := New(configOf(1, IdleFirst))
	p.Offer(0, &Job{ID: 1, Kept: true})
	p.Offer(0, &Job{ID: 2})
	expect(t, p, "start 0, job 1 to 0")
	for _, want := range []time.Duration{0, firstBackoff} {
		if pause := p.Ended(p.now, 0, errCrash, false); pause != want {
			t.Fatalf("the pause is %v, want %v", pause, want)
		}
		p.Tick(p.Due())
		expect(t, p, "start 0, job 1 to 0")
	}
	p.Tick(p.now + time.Minute)
	expect(t, p, "kill 0")
	p.Answered(p.now, 0)
	p.Ended(p.now, 0, errCrash, false)
	expect(t, p, "job 1 failed")
	p.Tick(p.Due())
	p.Answered(p.now, 0)
	expect(t, p, "start 0, job 2 to 0, job 2 done")
	if pause := p.Ended(p.now, 0, errCrash, false); pause != 0 {
		t.Errorf("a worker that has done a job since waits %v", pause)
	}
}

func TestACommandThatCannotStartRefusesCallersAndKeepsGuaranteedJobs(t *testing.T) {
	p := New(configOf(1, IdleFirst))
	p.Offer(0, &Job{ID: 1, Kept: true})
	p.Offer(0, &Job{ID: 2})
	var pause time.Duration
	for range 20 {
		pause = p.Ended(p.now, 0, errCrash, true)
		p.Tick(p.now + pause)
	}
	if got := steps(p); !strings.Contains(got, "job 2 no_worker") || strings.Contains(got, "failed") || pause != lastBackoff || !p.Load(p.now).Paused {
		t.Fatalf("got %s, and a pause of %v", got, pause)
	}
	p.Answered(p.now, 0)
	if expect(t, p, "job 1 done"); p.Load(p.now).Paused {
		t.Error("it is still paused")
	}
}

func TestChecksComeBeforeTheFirstJobAndWhileIdle(t *testing.T) {
	config := configOf(1, IdleFirst)
	config.CheckEvery = time.Second
	p := New(config)
	p.Offer(0, &Job{ID: 1})
	if expect(t, p, "start 0, probe 0"); !p.Starting() {
		t.Error("it is not starting")
	}
	p.Answered(5*time.Second, 0)
	p.Answered(6*time.Second, 0)
	p.Tick(7 * time.Second)
	p.Tick(7*time.Second + config.Timeout)
	expect(t, p, "job 1 to 0, job 1 done, probe 0, kill 0")
}

func TestAFullQueueRefusesTheNewestOfTheLowestPriorityInItsOwnLane(t *testing.T) {
	config := configOf(2, Lanes, Lane{"short", 1})
	config.QueueJobs = 2
	p := New(config)
	for id, priority := range []int{4, 4, 4, 4, 9} {
		p.Offer(time.Duration(id), &Job{ID: uint64(id), Priority: priority, Expires: time.Second})
	}
	p.Offer(ms, &Job{ID: 5, Type: "short"})
	p.Offer(ms, &Job{ID: 6, Type: "short"})
	expect(t, p, "start 0, start 1, job 0 to 1, job 3 full, job 2 full, job 5 to 0")
	p.Answered(time.Second, 1)
	expect(t, p, "job 0 done, job 1 expired, job 4 expired")
}

// model is a driver that does anything a driver may, and checks each action.
type model struct {
	*Pool
	t       *rapid.T
	running []bool
	// asked is what each worker owes an answer to, and holds its job if that is one.
	asked   []bool
	holds   []*Job
	open    map[*Job]bool
	offered uint64
}

func (m *model) check() {
	for a, ok := m.Next(); ok; a, ok = m.Next() {
		switch w := a.Worker; a.Verb {
		case Start:
			if m.running[w] {
				m.t.Fatalf("worker %d is started twice", w)
			}
			m.running[w] = true
		case Hand, Probe:
			if j := a.Job; !m.running[w] || m.asked[w] || j != nil &&
				(!m.open[j] || slices.Contains(m.holds, j) || j.Expires > 0 && m.now >= j.Expires || j.kind.lane != m.workers[w].lane) {
				m.t.Fatalf("%+v must not be done", a)
			}
			m.asked[w], m.holds[w] = true, a.Job
		case Finish:
			if !m.open[a.Job] || a.Job.Kept && (a.Outcome == Full || a.Outcome == NoWorker) {
				m.t.Fatalf("%+v must not be done", a)
			}
			delete(m.open, a.Job)
		}
	}
	r := m.Report(m.now, ms)
	accounted := r.Done + uint64(r.Busy+r.Queued)
	for _, n := range r.Dropped {
		accounted += n
	}
	if load := m.Load(m.now); r.Taken != m.offered || accounted != r.Taken || m.Jobs() != len(m.open) || r.Utilisation > 1 || load.WaitMS < 0 {
		m.t.Fatalf("%d jobs were offered, and %d are open: %+v, %+v", m.offered, len(m.open), r, load)
	}
	for _, w := range m.workers {
		if w.state == idle && w.lane.jobs > 0 && m.config.Strategy != Cyclic {
			m.t.Fatalf("worker %d is idle while jobs wait", w.index)
		}
	}
}

func (m *model) answer(w int) {
	if m.asked[w] && m.workers[w].state != dying {
		m.asked[w], m.holds[w] = false, nil
		m.Answered(m.now, w)
	}
}

func (m *model) end(w int, unread bool) {
	if m.running[w] {
		m.running[w], m.asked[w], m.holds[w] = false, false, nil
		m.Ended(m.now, w, errCrash, unread)
	}
}

func TestEveryJobFinishesOnceWhateverBefallsTheWorkers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.IntRange(1, 4).Draw(t, "workers")
		config := configOf(n, rapid.SampledFrom(Strategies).Draw(t, "strategy"))
		config.QueueJobs, config.QueueBytes, config.Timeout = rapid.IntRange(0, 6).Draw(t, "queue"), 400, 2*time.Second
		config.CheckEvery = time.Duration(rapid.IntRange(0, 1).Draw(t, "check")) * time.Second
		if config.Strategy == Lanes {
			config.Lanes = []Lane{{"a", rapid.IntRange(1, n).Draw(t, "lane")}}
		}
		m := &model{Pool: New(config), t: t, running: make([]bool, n), asked: make([]bool, n), holds: make([]*Job, n), open: map[*Job]bool{}}
		m.check()
		for range 150 {
			switch step, w := rapid.IntRange(0, 99).Draw(t, "step"), rapid.IntRange(0, n-1).Draw(t, "worker"); step % 5 {
			case 0, 1:
				j := &Job{Type: []string{"a", "b"}[step%2], Priority: step / 10, Bytes: 2 * step, Kept: step%3 == 0, Expires: time.Duration(w%2) * (m.now + time.Second)}
				m.open[j], m.offered = true, m.offered+1
				m.Offer(m.now, j)
			case 2:
				m.answer(w)
			case 3:
				m.end(w, step%2 == 0)
			default:
				if m.Tick(m.now + time.Duration(step*step)*ms/3); step == 99 {
					m.Close(m.now)
				}
			}
			m.check()
		}
		if rapid.Bool().Draw(t, "abort") {
			m.Abort(m.now)
			m.check()
		}
		for round := 0; len(m.open) > 0; round++ {
			for w := range n {
				if m.answer(w); m.workers[w].state == dying {
					m.end(w, false)
				}
				m.check()
			}
			if m.Tick(m.now + 100*ms); round > 1000 {
				t.Fatalf("%d jobs never finish", len(m.open))
			}
			m.check()
		}
	})
}
