package work

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/weir-mesh/weir/internal/work/child"
)

// CheckType is that of the events which show whether an idle worker still answers.
const CheckType = "weir.work.check"

// dismissFor is how long workers have to exit after their stdin is closed, and again after SIGTERM.
const dismissFor = 2 * time.Second

var (
	errTimeout = errors.New("ran out of time")
	errFrozen  = errors.New("was stopped by a signal")
)

// member is a worker's place in the crew. Its process is nil between two.
type member struct {
	process *child.Process
	// task is nil while it is idle or has a check. answered is set once the process has.
	task     *task
	answered bool
}

// news is of the process in one place.
type news struct {
	worker int
	child.News
}

func (r *runner) startWorker(i int) error {
	spec := r.Worker
	spec.Env = append(slices.Clip(spec.Env), "WEIR_WORKER="+strconv.Itoa(i+1))
	process, err := child.Start(spec, func(n child.News) { r.news <- news{i, n} })
	r.crew[i] = member{process: process}
	return err
}

// ask ignores a process that could not be started, of which the pool is about to hear.
func (m *member) ask(t *task, line []byte) {
	if m.task = t; m.process != nil {
		m.process.Ask(line)
	}
}

func (r *runner) checkLine() []byte {
	r.lastID++
	return fmt.Appendf(nil, `{"specversion":"1.0","id":"%d","source":"/weir/work/%s","type":%q,"time":%q}`+"\n",
		r.lastID, slug(r.share()), CheckType, time.Now().UTC().Format(time.RFC3339Nano))
}

func (r *runner) hear(n news) {
	m := &r.crew[n.worker]
	if n.Ended == nil {
		if m.answered = true; m.task != nil {
			m.task.answer = n.Answer
		}
		r.core.Answered(r.now(), n.worker)
		return
	}
	cause := n.Ended
	if errors.Is(cause, errTimeout) {
		cause = r.overrun(m, n.Unread)
	}
	*m = member{}
	when := "now"
	if pause := r.core.Ended(r.now(), n.worker, cause, n.Unread); pause > 0 {
		when = "in " + pause.String()
	}
	text := fmt.Sprintf("worker %d is started again %s: it %v", n.worker+1, when, cause)
	if n.Garbage != nil {
		text += fmt.Sprintf(" (it printed %q)", n.Garbage)
	}
	r.warnings.add("worker "+strconv.Itoa(n.worker)+cause.Error(), text)
}

func (r *runner) overrun(m *member, unread bool) error {
	what, flag, limit := "job", "--timeout", r.Pool.Timeout
	if m.task == nil {
		if what = "check"; !m.answered {
			flag, limit = "--start-timeout", r.Pool.StartTimeout
		}
	}
	if unread {
		return fmt.Errorf("never read its %s in %v; have it read a line from stdin, or raise %s if it is slow to start", what, limit, flag)
	}
	return fmt.Errorf("did not answer its %s in %v; have it print a line and flush stdout, or raise %s", what, limit, flag)
}

// killFrozen leaves a worker with a job to its timeout.
func (r *runner) killFrozen() {
	for _, m := range r.crew {
		if m.process != nil && m.task == nil && m.process.Frozen() {
			m.process.Kill(errFrozen)
		}
	}
}

// dismissCrew returns once no process is left.
func (r *runner) dismissCrew() {
	steps := []func(member){
		func(m member) {
			if m.process.Dismiss(); m.task != nil {
				m.process.Terminate()
			}
		},
		func(m member) { m.process.Terminate() },
		func(m member) { m.process.Kill(errTimeout) },
	}
	next := time.After(0)
	for slices.ContainsFunc(r.crew, func(m member) bool { return m.process != nil }) {
		select {
		case n := <-r.news:
			if n.Ended != nil {
				r.crew[n.worker] = member{}
			}
		case <-next:
			for _, m := range r.crew {
				if m.process != nil {
					steps[0](m)
				}
			}
			if steps, next = steps[1:], nil; len(steps) > 0 {
				next = time.After(dismissFor)
			}
		}
	}
}
