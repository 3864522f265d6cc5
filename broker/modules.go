package broker

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/weir-mesh/weir/internal/module"
	"github.com/weir-mesh/weir/internal/repository"
	"github.com/weir-mesh/weir/internal/stream/engine"
	"github.com/weir-mesh/weir/internal/wasm"
)

// modules runs the WebAssembly operators of the node's queries. Fetching,
// compiling and running all happen outside the turns, in its own goroutines.
type modules struct {
	core       *core
	repository *repository.Repository
	pool       *wasm.Pool
	// ctx ends within a turn, and after that no goroutine is started.
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	// The rest needs a turn.
	tasks map[uint64]*moduleTask
	// requests counts those of clients that are being served.
	requests int
}

type moduleTask struct {
	*wasm.Task
	digest string
	ctx    context.Context
	forget context.CancelFunc
}

// openModules leaves the mesh alone until repository.Start.
func openModules(c *core, config Config) (*modules, error) {
	m := &modules{core: c, tasks: map[uint64]*moduleTask{}}
	m.pool = wasm.NewPool(func(digest string) ([]byte, error) { return m.repository.Module(digest) })
	var err error
	m.repository, err = repository.Open(repository.Config{
		Node: c.name, Store: config.Store, QuotaBytes: config.Limits.ModuleBytes,
		Mesh: (*moduleMesh)(c), Check: m.pool.Check, InUse: m.inUse, Log: c.log,
	})
	m.ctx, m.stop = context.WithCancel(context.Background())
	return m, err
}

// Close waits for a compilation that has begun.
func (m *modules) Close() {
	m.core.enter()
	m.stop()
	m.core.leave()
	m.running.Wait()
	m.repository.Close()
	m.pool.Close()
}

func (m *modules) Run(id uint64, call module.Call, done func(time.Duration, module.Reply)) {
	if m.ctx.Err() != nil {
		return
	}
	t := m.tasks[id]
	if t == nil {
		t = &moduleTask{Task: m.pool.NewTask()}
		t.ctx, t.forget = context.WithCancel(m.ctx)
		m.tasks[id] = t
	}
	t.digest = call.Digest
	m.running.Go(func() {
		reply := m.call(t, call)
		m.core.withEngine(func(*engine.Engine) {
			if t.ctx.Err() == nil {
				done(m.core.now, reply)
			}
		})
	})
}

func (m *modules) call(t *moduleTask, call module.Call) module.Reply {
	for {
		reply, err := t.Run(t.ctx, call)
		if err == nil {
			return reply
		}
		if errors.Is(err, repository.ErrAbsent) {
			err = m.repository.Fetch(t.ctx, call.Digest)
		}
		if err != nil {
			return module.Reply{Failure: err.Error()}
		}
	}
}

func (m *modules) Forget(id uint64) {
	if t := m.tasks[id]; t != nil {
		delete(m.tasks, id)
		t.forget()
		t.Close()
	}
}

func (m *modules) Awaited(digest string) string {
	if progress := m.repository.Progress(digest); progress != "" || m.pool.Compiled(digest) {
		return progress
	}
	return "compiling the module"
}

func (m *modules) inUse(digest string) bool {
	m.core.enter()
	defer m.core.leave()
	for _, t := range m.tasks {
		if t.digest == digest {
			return true
		}
	}
	return false
}

// withEngine takes a turn.
func (c *core) withEngine(call func(*engine.Engine)) {
	c.enter()
	defer c.leave()
	c.mesh.WithQueries(c.now, call)
}

// typesTopic is that of the notices of added types.
const typesTopic = "operators"

// moduleMesh is the core as the repository sees it. Each method takes a turn.
type moduleMesh core

func (v *moduleMesh) Post(terms []byte) (id uint64, err error) {
	(*core)(v).withEngine(func(e *engine.Engine) { id, err = e.Post(v.now, typesTopic, terms) })
	return id, err
}

func (v *moduleMesh) Unpost(id uint64) {
	(*core)(v).withEngine(func(e *engine.Engine) { e.Unpost(v.now, id) })
}

func (v *moduleMesh) Notices() (all []repository.Notice) {
	(*core)(v).withEngine(func(e *engine.Engine) {
		for _, n := range e.Notices(typesTopic) {
			all = append(all, repository.Notice{Node: n.Node, Terms: n.Terms})
		}
	})
	return all
}

func (v *moduleMesh) Reaches(node string) (ok bool) {
	(*core)(v).withEngine(func(e *engine.Engine) { ok = e.Reaches(v.now, node) })
	return ok
}

func (v *moduleMesh) Send(node string, parcel []byte) {
	(*core)(v).withEngine(func(e *engine.Engine) { e.SendParcel(v.now, node, parcel) })
}
