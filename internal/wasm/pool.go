package wasm

import (
	"container/list"
	"context"
	"maps"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/tetratelabs/wazero"
	"golang.org/x/sync/semaphore"
)

const (
	// At most maxCalls are in progress, and their limits of memory add up to runningBytes at most.
	maxCalls     = 16
	runningBytes = 1 << 30
	// maxModuleCalls keeps a module that loops in many tasks from taking every place.
	maxModuleCalls = 4
	maxIdle        = 256
	// idleFor is how long an instance is kept with no call, and compiled code with no task.
	idleFor = 5 * time.Minute
	// leastCodeBytes is what even a tiny module counts as, for its runtime.
	leastCodeBytes = 256 << 10
)

// limits bound what is kept between calls: the memory of instances, and the size of the modules that are compiled.
type limits struct{ idleBytes, codeBytes int64 }

// Pool runs the modules of one node. All that it keeps is a cache: compiled code, and each task's instance.
type Pool struct {
	load       func(digest string) ([]byte, error)
	config     wazero.RuntimeConfig
	limits     limits
	threadTime func() (time.Duration, bool)

	running *semaphore.Weighted
	// processors has a place for each module that may compute at once. One processor is left to the node.
	processors chan struct{}
	// compiling admits one compilation, which takes many times its module's size in memory.
	compiling chan struct{}
	// tidying is held while what was evicted is closed.
	tidying sync.Mutex

	mu       sync.Mutex
	programs map[string]*entry
	// tasks counts the open ones by digest.
	tasks map[string]int
	// idle holds the tasks that have an idle instance, the longest unused first.
	idle      list.List
	idleBytes int64
	evicted   []*instance
	timer     *time.Timer
	// tidyAt is zero while the timer is not set.
	tidyAt time.Time
}

// entry is the outcome of compiling a module: a program, or why it is invalid.
type entry struct {
	program   *program
	invalid   error
	codeBytes int64
	calls     *semaphore.Weighted
	holders   int
	used      time.Time
}

// NewPool takes the function that reads a module, and checks its digest.
func NewPool(load func(digest string) ([]byte, error)) *Pool {
	return &Pool{
		load: load, config: wazero.NewRuntimeConfig().WithDebugInfoEnabled(false), threadTime: threadTime,
		limits:  limits{idleBytes: 256 << 20, codeBytes: 64 << 20},
		running: semaphore.NewWeighted(runningBytes), compiling: make(chan struct{}, 1),
		processors: make(chan struct{}, max(1, runtime.GOMAXPROCS(0)-1)),
		programs:   map[string]*entry{}, tasks: map[string]int{},
	}
}

// NewTask returns a task, which must be closed.
func (p *Pool) NewTask() *Task { return &Task{pool: p} }

// Check compiles a module whose digest the caller has verified. The error wraps ErrInvalid, or is the context's.
func (p *Pool) Check(ctx context.Context, digest string, code []byte) error {
	e, err := p.hold(ctx, digest, func(string) ([]byte, error) { return code, nil })
	if err != nil {
		return err
	}
	defer p.drop(e)
	return e.invalid
}

// Compiled reports whether a call of a module would begin at once.
func (p *Pool) Compiled(digest string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.programs[digest] != nil
}

// hold compiles a module unless that has been done, and keeps it until drop.
func (p *Pool) hold(ctx context.Context, digest string, load func(string) ([]byte, error)) (*entry, error) {
	if e := p.holdCompiled(digest); e != nil {
		return e, nil
	}
	select {
	case p.compiling <- struct{}{}:
		defer func() { <-p.compiling }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if e := p.holdCompiled(digest); e != nil {
		return e, nil
	}
	code, err := load(digest)
	if err != nil {
		return nil, err
	}
	e := &entry{codeBytes: max(int64(len(code)), leastCodeBytes), calls: semaphore.NewWeighted(maxModuleCalls), holders: 1}
	e.program, e.invalid = compile(p.config, code)
	e.used = time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.programs[digest] = e
	p.tidySoon(0)
	return e, nil
}

func (p *Pool) holdCompiled(digest string) *entry {
	p.mu.Lock()
	defer p.mu.Unlock()
	e := p.programs[digest]
	if e != nil {
		e.holders++
	}
	return e
}

func (p *Pool) drop(e *entry) {
	p.mu.Lock()
	defer p.mu.Unlock()
	e.holders--
	e.used = time.Now()
	p.tidySoon(idleFor)
}

// wake takes a task's idle instance, or returns nil. It needs the lock, as do evict, tidySoon and sweep.
func (p *Pool) wake(t *Task) *instance {
	in := t.idle
	if in != nil {
		p.idle.Remove(t.place)
		p.idleBytes -= in.memory.size
		t.idle, t.idleIn, t.place = nil, nil, nil
	}
	return in
}

func (p *Pool) evict(t *Task) {
	if in := p.wake(t); in != nil {
		p.evicted = append(p.evicted, in)
		p.tidySoon(0)
	}
}

func (p *Pool) tidySoon(within time.Duration) {
	at := time.Now().Add(within)
	switch {
	case p.programs == nil, !p.tidyAt.IsZero() && !at.Before(p.tidyAt):
		return
	case p.timer == nil:
		p.timer = time.AfterFunc(within, func() { p.tidy(false) })
	default:
		p.timer.Reset(within)
	}
	p.tidyAt = at
}

// tidy closes what is no longer kept, which takes system calls, outside the lock.
func (p *Pool) tidy(all bool) {
	p.tidying.Lock()
	defer p.tidying.Unlock()
	p.mu.Lock()
	programs := p.sweep(all)
	instances := p.evicted
	p.evicted, p.tidyAt = nil, time.Time{}
	if p.timer != nil {
		p.timer.Stop()
	}
	if all {
		p.programs = nil
	} else if p.idle.Len() > 0 || len(p.programs) > len(p.tasks) {
		p.tidySoon(idleFor / 4)
	}
	p.mu.Unlock()
	for _, in := range instances {
		in.close()
	}
	for _, one := range programs {
		one.close()
	}
}

// sweep evicts the instances that are stale, and returns the programs that are stale or over the limit.
func (p *Pool) sweep(all bool) (stale []*program) {
	var codeBytes int64
	gone := map[*entry]bool{}
	latestFirst := func(a, b string) int { return p.programs[b].used.Compare(p.programs[a].used) }
	for _, digest := range slices.SortedFunc(maps.Keys(p.programs), latestFirst) {
		e := p.programs[digest]
		codeBytes += e.codeBytes
		if e.holders == 0 && (all || codeBytes > p.limits.codeBytes || p.tasks[digest] == 0 && time.Since(e.used) >= idleFor) {
			delete(p.programs, digest)
			if gone[e] = true; e.program != nil {
				stale = append(stale, e.program)
			}
		}
	}
	for place := p.idle.Front(); place != nil; {
		t := place.Value.(*Task)
		if place = place.Next(); gone[t.idleIn] || time.Since(t.idleSince) >= idleFor {
			p.evict(t)
		}
	}
	return stale
}

// Close lets go of everything. No call may be in progress, or follow.
func (p *Pool) Close() { p.tidy(true) }
