package wasm

import (
	"io/fs"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tetratelabs/wazero"
	"go.uber.org/goleak"

	"github.com/weir-mesh/weir/internal/module"
	"github.com/weir-mesh/weir/internal/wasm/wasmtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig is a pool with one module.
type rig struct {
	*Pool
	t     testing.TB
	call  module.Call
	loads atomic.Int32
}

func newRig(t testing.TB, code []byte) *rig {
	r := &rig{t: t, call: module.Call{Digest: module.Digest(code), Params: []byte("{}"), MemoryBytes: 32 << 20, Timeout: time.Minute}}
	r.Pool = NewPool(func(digest string) ([]byte, error) {
		if r.loads.Add(1); digest != r.call.Digest {
			return nil, fs.ErrNotExist
		}
		return code, nil
	})
	t.Cleanup(r.Close)
	return r
}

// onBothEngines also runs a test in the interpreter, which processors such as 32-bit ARM use.
func onBothEngines(t *testing.T, m wasmtest.Module, test func(*testing.T, *rig)) {
	t.Run("default", func(t *testing.T) { test(t, newRig(t, m.Bytes())) })
	t.Run("interpreter", func(t *testing.T) {
		r := newRig(t, m.Bytes())
		r.config = wazero.NewRuntimeConfigInterpreter()
		test(t, r)
	})
}

func (r *rig) with(state string, events ...module.Event) module.Call {
	c := r.call
	c.State, c.Events = []byte(state), events
	return c
}

// run repeats a call, as the engine does, until it has taken all of its events or failed.
func (r *rig) run(task *Task, state string, events ...module.Event) (all module.Reply) {
	r.t.Helper()
	for c := r.with(state, events...); ; {
		reply, err := task.Run(r.t.Context(), c)
		if err != nil {
			r.t.Fatal(err)
		}
		if all.Outcomes, all.Failure = append(all.Outcomes, reply.Outcomes...), reply.Failure; len(reply.Outcomes) > 0 {
			all.State = reply.State
		}
		if c.State, c.Events = all.State, c.Events[len(reply.Outcomes):]; len(c.Events) == 0 || all.Failure != "" {
			return all
		}
	}
}

var (
	plain  = module.Event{Subject: "pump.level", Data: []byte("7")}
	poison = module.Event{Subject: "pump.level", Data: []byte(wasmtest.Poison)}
)

func outputsOf(reply module.Reply) string {
	var all []string
	for _, outcome := range reply.Outcomes {
		for _, output := range outcome.Outputs {
			all = append(all, string(output))
		}
		if outcome.Refusal != "" {
			all = append(all, "refused: "+outcome.Refusal)
		}
	}
	return strings.Join(all, " ")
}

func expect(t testing.TB, reply module.Reply, outputs, state, failure string) {
	t.Helper()
	if outputsOf(reply) != outputs || string(reply.State) != state || !strings.Contains(reply.Failure, failure) || failure == "" && reply.Failure != "" {
		t.Errorf("got the outputs %.200q, the state %.200q and the failure %q\nwant %q, %q and %q", outputsOf(reply), reply.State, reply.Failure, outputs, state, failure)
	}
}
