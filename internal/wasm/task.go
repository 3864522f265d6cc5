package wasm

import (
	"container/list"
	"context"
	"runtime"
	"time"

	"github.com/weir-mesh/weir/internal/module"
)

// A call takes no further event once it has run for callTime, or its outputs have callBytes.
const (
	callTime  = 50 * time.Millisecond
	callBytes = 1 << 20
)

// Task is one operator's use of a Pool. It makes one call at a time.
type Task struct {
	pool *Pool

	// The pool's lock guards the rest.
	closed bool
	digest string
	// idle is its instance between calls, if the pool had room. The rest is set with it.
	idle      *instance
	idleIn    *entry
	idleSince time.Time
	place     *list.Element
}

// Run makes a call. One with no events starts the module, and so finds out whether it can.
// The error is the context's, or that of the pool's load function.
func (t *Task) Run(ctx context.Context, c module.Call) (module.Reply, error) {
	p := t.pool
	e, err := p.hold(ctx, c.Digest, p.load)
	if err != nil {
		return module.Reply{}, err
	}
	defer p.drop(e)
	if e.invalid != nil {
		return module.Reply{Failure: e.invalid.Error()}, nil
	}
	if err := e.calls.Acquire(ctx, 1); err != nil {
		return module.Reply{}, err
	}
	defer e.calls.Release(1)
	weight := max(memoryLimit(c), runningBytes/maxCalls)
	if err := p.running.Acquire(ctx, weight); err != nil {
		return module.Reply{}, err
	}
	defer p.running.Release(weight)

	r := run{program: e.program, call: c, in: t.take(c.Digest), meter: &meter{ctx: ctx, processors: p.processors, threadTime: p.threadTime}}
	reply := r.timed()
	if reply.Failure != "" || !t.keep(r.in, e) {
		r.in.close()
	}
	return reply, ctx.Err()
}

// Close lets go of what is kept for the task. It does not block, and may be called during Run.
func (t *Task) Close() {
	p := t.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	t.closed = true
	t.use("")
	p.evict(t)
	p.tidySoon(0)
}

// use needs the lock.
func (t *Task) use(digest string) {
	tasks := t.pool.tasks
	if t.digest != "" {
		if tasks[t.digest]--; tasks[t.digest] == 0 {
			delete(tasks, t.digest)
		}
	}
	if t.digest = digest; digest != "" {
		tasks[digest]++
	}
}

// take returns the task's instance of a module, or nil.
func (t *Task) take(digest string) *instance {
	p := t.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if t.digest != digest && !t.closed {
		t.use(digest)
		p.evict(t)
	}
	return p.wake(t)
}

// keep reports whether the pool has taken the instance over.
func (t *Task) keep(in *instance, e *entry) bool {
	p := t.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if t.closed {
		return false
	}
	in.meter, in.step = nil, step{}
	t.idle, t.idleIn, t.idleSince, t.place = in, e, time.Now(), p.idle.PushBack(t)
	for p.idleBytes += in.memory.size; p.idleBytes > p.limits.idleBytes || p.idle.Len() > maxIdle; {
		p.evict(p.idle.Front().Value.(*Task))
	}
	return true
}

// run is a call in progress.
type run struct {
	program *program
	call    module.Call
	meter   *meter
	// in is nil until the module has started.
	in *instance
}

func (r *run) timed() module.Reply {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	r.meter.acquire()
	defer r.meter.release()
	began := r.meter.now()

	reply, err := r.attempt(r.call.Events)
	if err != nil {
		reply = r.salvage(len(reply.Outcomes))
		reply.Failure = err.Error()
	}
	r.meter.advance()
	reply.Spent = r.meter.now() - began
	return reply
}

// salvage runs the events before a failure again, since an instance that has failed cannot save the state that they left.
func (r *run) salvage(taken int) module.Reply {
	if taken == 0 || r.in.step.kind == saving || r.meter.ctx.Err() != nil {
		return module.Reply{}
	}
	r.in.close()
	r.in = nil
	if reply, err := r.attempt(r.call.Events[:taken]); err == nil {
		return reply
	}
	return module.Reply{}
}

func (r *run) attempt(events []module.Event) (reply module.Reply, err error) {
	again := len(events) < len(r.call.Events)
	if r.in == nil || !r.in.continues(r.call) {
		r.in.close()
		if r.in, err = r.program.start(r.call, r.meter); err != nil {
			return reply, err
		}
	}
	if r.in.meter = r.meter; len(events) == 0 {
		return reply, nil
	}
	r.meter.advance()
	until, outputBytes := r.meter.ran+callTime, 0
	for _, e := range events {
		outcome, err := r.in.process(e, r.call.Timeout)
		if err != nil {
			return reply, err
		}
		reply.Outcomes = append(reply.Outcomes, outcome)
		outputBytes += r.in.step.emitted
		if !again && (r.meter.ran >= until || outputBytes >= callBytes) {
			break
		}
	}
	err = r.in.saveState(r.call.Timeout)
	reply.State = r.in.state
	return reply, err
}
