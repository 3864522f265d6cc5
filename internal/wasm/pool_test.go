package wasm

import (
	"errors"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-mesh/weir/internal/module"
	"github.com/weir-mesh/weir/internal/wasm/guard"
	"github.com/weir-mesh/weir/internal/wasm/wasmtest"
)

func TestInstanceIsOnlyACacheOfTheState(t *testing.T) {
	onBothEngines(t, wasmtest.Tally(), func(t *testing.T, r *rig) {
		task := r.NewTask()
		expect(t, r.run(task, ""), "", "", "")
		first := task.idle
		expect(t, r.run(task, "", plain, plain), "1 11", "11", "")
		expect(t, r.run(task, "11", plain), "111", "111", "")
		if task.idle != first {
			t.Error("the instance was not used again")
		}
		expect(t, r.run(task, "1", plain), "11", "11", "")
		expect(t, r.run(r.NewTask(), "11", plain), "111", "111", "")
	})
}

func TestManyTasksShareOneCompilationAndBoundedMemory(t *testing.T) {
	r := newRig(t, wasmtest.Tally().Bytes())
	r.limits.idleBytes = 3 * guard.PageBytes
	var tasks sync.WaitGroup
	for range 20 {
		tasks.Go(func() {
			task := r.NewTask()
			for state := ""; len(state) < 10; state += "1" {
				expect(t, r.run(task, state, plain), state+"1", state+"1", "")
			}
		})
	}
	tasks.Wait()
	if instances, _ := r.kept(); instances != 3 || r.loads.Load() != 1 {
		t.Errorf("got %d idle instances and %d loads, want 3 and 1", instances, r.loads.Load())
	}
}

func (r *rig) kept() (instances, programs int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.idle.Len(), len(r.programs)
}

func TestWhatIsIdleIsLetGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, wasmtest.Tally().Bytes())
		after := func(wait time.Duration, wantInstances, wantPrograms int) {
			t.Helper()
			time.Sleep(wait)
			synctest.Wait()
			if instances, programs := r.kept(); instances != wantInstances || programs != wantPrograms {
				t.Errorf("got %d instances and %d programs, want %d and %d", instances, programs, wantInstances, wantPrograms)
			}
		}
		task := r.NewTask()
		r.run(task, "", plain)
		after(idleFor/2, 1, 1)
		after(idleFor, 0, 1)
		r.run(task, "1", plain)
		task.Close()
		after(0, 0, 1)
		after(2*idleFor, 0, 0)

		r.limits.codeBytes = 0
		r.run(r.NewTask(), "", plain)
		after(2*idleFor, 0, 0)
	})
}

func TestMissingModuleIsAnErrorAndNoFailure(t *testing.T) {
	r := newRig(t, nil)
	if _, err := r.NewTask().Run(t.Context(), module.Call{Digest: "sha256:other"}); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}

func TestReplyIsBounded(t *testing.T) {
	r := newRig(t, wasmtest.Tally().Bytes())
	reply, err := r.NewTask().Run(t.Context(), r.with(strings.Repeat("1", 30_000), slices.Repeat([]module.Event{plain}, 1000)...))
	if n := len(reply.Outcomes); err != nil || n == 0 || n > 35 || len(reply.State) != 30_000+n {
		t.Errorf("got %d outcomes, a state of %d bytes and %v; want a MiB of outputs at most", n, len(reply.State), err)
	}
}

func TestModuleFromTheSDK(t *testing.T) {
	r := newRig(t, wasmtest.Build(t, "./testdata/probe"))
	task := r.NewTask()
	order := func(subject string) module.Event {
		return module.Event{Subject: subject, Port: 1, UnixNano: 1_700_000_000_000_000_005, Data: []byte("7")}
	}
	expect(t, r.run(task, "6", order("echo"), order("nonsense")), `{} 7 "1 2023-11-14T22:13:20.000000005Z" refused: no such order`, "67", "")
	expect(t, r.run(task, "", order("look")), `"false 0 2023-11-14"`, "", "")
	expect(t, r.run(task, "", order("panic")), "", "", "(panic: runtime error: index out of range [1] with length 0, at main.go:")
	expect(t, r.run(task, "", order("eat")), "", "", "needed more than its 32 MiB of memory on the event of eat")
	r.call.Timeout = 20 * time.Millisecond
	expect(t, r.run(task, "", order("loop")), "", "", "ran for more than 20ms")
	r.call.Timeout, r.call.Params = time.Minute, []byte("null")
	expect(t, r.run(task, ""), "", "", "gave up while starting (no parameters)")
	r.call.MemoryBytes = 1 << 20
	expect(t, r.run(task, ""), "", "", "needed more than its 1 MiB of memory while starting")
}
