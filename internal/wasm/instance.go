package wasm

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"time"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"

	"github.com/weir-mesh/weir/internal/module"
	"github.com/weir-mesh/weir/internal/wasm/guard"
)

// setupTime is added to the time limit for starting and for saving, whose work does not depend on an event.
const setupTime = 2 * time.Second

// instance is a started module. It is for one goroutine at a time.
type instance struct {
	// ctx leads the imports back here. It never ends.
	ctx    context.Context
	module api.Module
	memory *memory
	stack  api.MutableGlobal
	event  api.Function
	save   api.Function

	// params are those that it started with, and state is what it last started with or saved.
	params, state []byte
	// uptime is its monotonic clock, which only reading and sleeping advance.
	uptime int64

	meter *meter
	step  step
}

type stepKind uint8

const (
	starting stepKind = iota
	processing
	saving
)

// step is one call into the module.
type step struct {
	kind stepKind
	// first and second are what read gives.
	first, second []byte
	// unixNano is the time of day that the module sees.
	unixNano int64

	emitted int
	outputs [][]byte
	state   []byte
	refusal string
	printed []byte
	aborted error
}

func (s *step) occasion() string {
	switch s.kind {
	case starting:
		return "while starting"
	case saving:
		return "while saving its state"
	}
	return fmt.Sprintf("on the event of %s at %s", s.first, time.Unix(0, s.unixNano).UTC().Format(time.RFC3339Nano))
}

func (p *program) start(c module.Call, m *meter) (*instance, error) {
	in := &instance{params: c.Params, state: c.State, meter: m}
	in.begin(step{kind: starting, first: c.Params, second: c.State}, c.Timeout+setupTime)
	limit := memoryLimit(c)
	if p.leastBytes > limit {
		return nil, &failure{fault: outOfMemory(limit), occasion: in.step.occasion()}
	}
	var err error
	if in.memory, err = reserve(limit); err != nil {
		return nil, fmt.Errorf("the node has no memory for the module: %w; lower the operator's memory, or run it on another node", err)
	}
	in.ctx = context.WithValue(context.Background(), instanceKey{}, in)
	if err := in.initialize(p); err != nil {
		in.close()
		return nil, err
	}
	return in, nil
}

func (in *instance) initialize(p *program) (err error) {
	allocator := experimental.MemoryAllocatorFunc(func(_, _ uint64) experimental.LinearMemory { return in.memory })
	m, err := p.runtime.InstantiateModule(experimental.WithMemoryAllocator(in.ctx, allocator), p.compiled, in.surroundings())
	if err != nil {
		return in.explain(err)
	}
	in.module, in.stack = m, m.ExportedGlobal(guard.Stack).(api.MutableGlobal)
	in.event, in.save = m.ExportedFunction(exportEvent), m.ExportedFunction(exportSave)
	if f := m.ExportedFunction(exportInitialize); f != nil {
		if err := in.call(f); err != nil {
			return err
		}
	}
	if err := in.call(m.ExportedFunction(exportStart), uint64(len(in.params)), uint64(len(in.state))); err != nil {
		return err
	}
	return in.refused("check the operator's parameters")
}

// surroundings are what WASI shows. By default wazero has no files, sockets, arguments or
// environment, and the same random numbers each time.
func (in *instance) surroundings() wazero.ModuleConfig {
	const resolution = time.Microsecond
	return wazero.NewModuleConfig().WithName("").WithStartFunctions().WithStdout(in).WithStderr(in).
		WithWalltime(func() (int64, int32) {
			t := time.Unix(0, in.step.unixNano)
			return t.Unix(), int32(t.Nanosecond())
		}, 1).
		WithNanotime(func() int64 { return in.advance(int64(resolution)) }, 1).
		WithNanosleep(func(nanoseconds int64) { in.advance(nanoseconds) })
}

func (in *instance) advance(nanoseconds int64) int64 {
	in.uptime += min(max(nanoseconds, 0), math.MaxInt64-in.uptime)
	return in.uptime
}

// Write keeps the beginning of what the module prints.
func (in *instance) Write(text []byte) (int, error) {
	s := &in.step
	s.printed = append(s.printed, text[:min(len(text), maxPrintedBytes-len(s.printed))]...)
	return len(text), nil
}

func (in *instance) begin(s step, limit time.Duration) {
	in.step = s
	in.meter.begin(limit)
}

func (in *instance) call(f api.Function, args ...uint64) error {
	in.stack.Set(guard.StackBytes)
	in.memory.refused = false
	if err := f.CallWithStack(in.ctx, args); err != nil {
		return in.explain(err)
	}
	return nil
}

// refused is the failure of a step that may not be refused, if it was.
func (in *instance) refused(remedy string) error {
	if s := &in.step; s.refusal != "" {
		return &failure{fault{"gave up", remedy}, s.occasion(), s.refusal}
	}
	return nil
}

func (in *instance) process(e module.Event, limit time.Duration) (module.Outcome, error) {
	in.begin(step{kind: processing, first: []byte(e.Subject), second: e.Data, unixNano: e.UnixNano}, limit)
	err := in.call(in.event, uint64(e.Port), uint64(e.UnixNano), uint64(len(e.Subject)), uint64(len(e.Data)))
	if in.step.refusal != "" {
		return module.Outcome{Refusal: in.step.refusal}, err
	}
	return module.Outcome{Outputs: in.step.outputs}, err
}

func (in *instance) saveState(limit time.Duration) error {
	in.begin(step{kind: saving, unixNano: in.step.unixNano}, limit+setupTime)
	if err := in.call(in.save); err != nil {
		return err
	}
	in.state = in.step.state
	return in.refused(mend)
}

// continues reports whether the instance is what starting anew for a call would give.
func (in *instance) continues(c module.Call) bool {
	return in.memory.limit() == memoryLimit(c) && bytes.Equal(in.params, c.Params) && bytes.Equal(in.state, c.State)
}

// close may be called on nil.
func (in *instance) close() {
	if in == nil {
		return
	}
	if in.module != nil {
		_ = in.module.Close(in.ctx) // it has no files, which alone could fail
	}
	release(in.memory.reserved)
}
