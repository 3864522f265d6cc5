package wasm

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/module"
	w "github.com/weir-mesh/weir/internal/wasm/wasmtest"
)

// forking makes 2^60 calls, with no loop and little stack.
func forking() w.Module {
	m := w.Tally(w.Call(w.Helper, 60))
	deeper := w.Seq(w.Local(0), w.Const(-1), w.Add, w.Call(w.Helper))
	m.Helper = w.Seq(w.Local(0), w.If(deeper, deeper))
	return m
}

func TestMisbehavingModuleFailsAfterTheEventsBeforeIt(t *testing.T) {
	const tooLong = "ran for more than 20ms on the event of pump.level at 1970-01-01T00:00:00Z; look for a loop"
	grown := w.Seq(w.Const(256), w.Grow, w.Drop)
	ones := w.Seq(grown, w.Const(0), w.Const('1'), w.Const(1<<20), w.Fill)
	with := func(m w.Module, helper w.Code, data string) w.Module {
		m.Helper, m.Data = helper, data
		return m
	}
	const printable = "\x08\x80\x00\x00\x0c\x00\x00\x00" + "bad\x1b[2Jluck\n" // an iovec, and its text
	for name, c := range map[string]struct {
		module w.Module
		want   string
	}{
		"loop":          {w.Tally(w.Forever()), tooLong},
		"forking calls": {forking(), tooLong},
		"large fills":   {w.Tally(grown, w.Forever(w.Const(0), w.Const(0), w.Const(16<<20), w.Fill)), tooLong},
		"slow imports":  {w.Tally(grown, w.Forever(w.Call(w.WASI, 1, 1<<16, 1<<20, 0), w.Drop)), tooLong},
		"trap":          {with(w.Tally(w.Call(w.Helper, 0)), w.Trap, ""), "trapped on the event of pump.level at 1970-01-01T00:00:00Z (unreachable in helper); mend"},
		"exit":          {with(w.Tally(w.Call(w.WASI, 2, w.DataAt, 1, 0), w.Drop, w.Call(w.Exit, 3)), nil, printable), "exited with the status 3 on the event of pump.level at 1970-01-01T00:00:00Z (bad [2Jluck)"},
		"exit 0":        {w.Tally(w.Call(w.Exit, 0)), "exited with the status 0"},
		"memory":        {w.Tally(w.EatMemory), "needed more than its 32 MiB of memory"},
		"stack":         {with(w.Tally(w.Call(w.Helper, 0)), w.Seq(w.Const(0), w.CallHelper), ""), "nested its calls too deeply"},
		"garbage":       {with(w.Tally(w.Call(w.Emit, w.DataAt, 5)), nil, "{oops"), `emitted "{oops", which is not JSON`},
		"bad text":      {with(w.Tally(w.Call(w.Emit, w.DataAt, 3)), nil, "\"\xff\""), "not JSON"},
		"wild output":   {w.Tally(w.Call(w.Emit, -5, 10)), "gave emit an address outside its memory"},
		"wild input":    {w.Tally(w.Call(w.Read, 1<<16-1)), "gave read an address outside its memory"},
		"large output":  {w.Tally(ones, w.Call(w.Emit, 0, module.MaxDataBytes+1)), "an output of more than 512 KiB"},
		"large outputs": {w.Tally(ones, w.Forever(w.Call(w.Emit, 0, 1<<16))), "outputs of more than 1 MiB"},
		"many outputs":  {w.Tally(w.Forever(w.Call(w.Emit, 0, 1))), "more than 1024 outputs"},
	} {
		t.Run(name, func(t *testing.T) {
			onBothEngines(t, c.module, func(t *testing.T, r *rig) {
				task := r.NewTask()
				if c.want == tooLong {
					r.call.Timeout = 20 * time.Millisecond
				}
				expect(t, r.run(task, "1", plain, plain, poison, plain), "11 111", "111", c.want)
				expect(t, r.run(task, "111", plain), "1111", "1111", "")
			})
		})
	}
}

func TestStartingAndSavingFailToo(t *testing.T) {
	refusal := w.Call(w.Refuse, w.DataAt, 2)
	for want, m := range map[string]w.Module{
		"gave up while starting (no); check the operator's parameters": {Start: refusal, Data: "no"},
		"gave up while saving its state (no)":                          {Save: refusal, Data: "no"},
		"called emit while starting":                                   {Start: w.Call(w.Emit, 0, 0)},
		"ran for more than 10ms while starting":                        {Start: w.Forever()},
		"ran for more than 10ms while saving":                          {Save: w.Forever()},
		"emitted a state of more than 4 MiB":                           {Save: w.Forever(w.Call(w.Emit, 0, 1<<16))},
	} {
		r := newRig(t, m.Bytes())
		if strings.HasPrefix(want, "ran for") {
			r.call.Timeout = 10*time.Millisecond - setupTime
		}
		if reply := r.run(r.NewTask(), "", plain); len(reply.Outcomes) > 0 || !strings.Contains(reply.Failure, want) {
			t.Errorf("got %d outcomes and the failure %q, want none and %q", len(reply.Outcomes), reply.Failure, want)
		}
	}
}

// A collection stops every goroutine, so it would never end beside a module that cannot be preempted.
func TestEndlessModulesHoldUpNeitherCollectorNorOthers(t *testing.T) {
	for _, m := range []w.Module{w.Tally(w.Forever()), forking()} {
		r := newRig(t, m.Bytes())
		r.processors, r.call.Timeout = make(chan struct{}, 1), time.Hour
		healthy := w.Tally().Bytes()
		other := r.with("", plain)
		other.Digest = module.Digest(healthy)
		if err := r.Check(t.Context(), other.Digest, healthy); err != nil {
			t.Fatal(err)
		}
		spinning := make(chan struct{})
		looks := 0 // only the holder of the processor looks
		r.threadTime = func() (time.Duration, bool) {
			if looks++; looks == 10 {
				close(spinning)
			}
			return 0, true
		}
		ctx, cancel := context.WithCancel(t.Context())
		var stuck sync.WaitGroup
		for range 2 * maxCalls {
			stuck.Go(func() {
				if _, err := r.NewTask().Run(ctx, r.with("", poison)); !errors.Is(err, context.Canceled) {
					t.Errorf("an endless call ended with %v", err)
				}
			})
		}
		<-spinning
		for range 3 {
			runtime.GC()
			reply, _ := r.NewTask().Run(ctx, other)
			expect(t, reply, "1", "1", "")
		}
		cancel()
		stuck.Wait()
	}
}

func TestTimeOnTheClockDoesNotCountUntilTheBackstop(t *testing.T) {
	m := meter{ctx: t.Context(), processors: make(chan struct{}, 1), threadTime: func() (time.Duration, bool) { return 0, true }}
	m.acquire()
	m.begin(100 * time.Millisecond)
	after := func(gap time.Duration) error {
		m.looked = m.looked.Add(-gap)
		return m.check()
	}
	if err := after(time.Hour); err != nil {
		t.Fatalf("after the machine slept: %v", err)
	}
	seconds := 1
	for ; after(time.Second) == nil; seconds++ {
		if seconds > 100 {
			t.Fatal("there is no backstop")
		}
	}
	if seconds < 60 {
		t.Errorf("a starved module failed after %d s, want a minute or more", seconds)
	}
}

func TestUnusableModulesAreRefused(t *testing.T) {
	good := string(w.Tally().Bytes())
	renamed := func(from, to string) []byte { return []byte(strings.Replace(good, from, to, 1)) }
	for want, code := range map[string][]byte{
		"not a WebAssembly module":                 []byte("#!/bin/sh"),
		"ends too early":                           []byte(good[:len(good)/2]),
		"not valid WebAssembly":                    w.Tally(w.Drop).Bytes(),
		`built for the interface "weir_v2"`:        w.Module{Interface: "weir_v2"}.Bytes(),
		"does not export weir_v1_save":             renamed("_save", "_keep"),
		"does not export its memory":               renamed("memory", "hidden"),
		`imports "open" from "weir_v1"`:            renamed("read", "open"),
		"imports fd_close from wasi":               w.Module{WASI: "fd_close"}.Bytes(),
		"exports weir_v1_start with the wrong":     renamed("_start\x00\x05", "_start\x00\x07"),
		"leave out its debugging information":      make([]byte, module.MaxModuleBytes+1),
		"uses the global 1, which it does not":     w.Tally(w.Const(0), w.Code{0x24, 1}).Bytes(), // it would be the fuel
		"uses the local 4, which it does not":      w.Tally(w.Const(0), w.Code{0x21, 4}).Bytes(), // it would be the stack
		"uses table.grow":                          w.Tally(w.Code{0xd0, 0x70}, w.Const(1<<30), w.Code{0xfc, 15, 0}, w.Drop).Bytes(),
		"uses ref.func":                            w.Tally(w.Code{0xd2, w.Helper}, w.Drop).Bytes(),
		"its tables have more than 131072 entries": renamed("\x04\x04\x01\x70\x00\x01", "\x04\x07\x01\x70\x00\xff\xff\xff\x3f"),
	} {
		r := newRig(t, code)
		if err := r.Check(t.Context(), r.call.Digest, code); !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an invalid module: %s", err, want)
		}
		expect(t, r.run(r.NewTask(), "", plain), "", "", want)
	}
}

// FuzzModule finds modules that crash or hang the node, instead of failing.
func FuzzModule(f *testing.F) {
	for _, m := range []w.Module{w.Tally(w.EatMemory), forking(), w.Tally(w.Const(0), w.CallHelper)} {
		f.Add(m.Bytes())
	}
	f.Fuzz(func(t *testing.T, code []byte) {
		r := newRig(t, code)
		r.call.Timeout = time.Millisecond - setupTime
		r.run(r.NewTask(), "", plain, poison)
	})
}
