package stream_test

import (
	"encoding/hex"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/stream"
)

const (
	sum  = "type: aggregate, in: a, fn: sum, window: 10s"
	join = "type: join, in: [a, b], within: 2s"
)

// samples give each type's results for 1, 2, 3, 11 and 12 on a, and 2 on b.
var samples = [][2]string{
	{sum, "6 23"},
	{sum + ", step: 4s", "1 6 6 23 23 12"},
	{"type: aggregate, in: a, fn: p75, window: 10s, by: value > 1", "1 2.75 11.75"},
	{"type: aggregate, in: a, fn: median", "1 1.5 2 2.5 3"},
	{"type: aggregate, in: a, fn: sum, window: 3, step: 2", "6 26"},
	{"type: filter, in: a, where: value > 3", "11 12"},
	{"type: map, in: a, set: {value: value * 2}", "2 4 6 22 24"},
	{"type: drop, in: a, one-in: 2", "1 3 12"},
	{"type: join, in: [a, b], within: 0s", `{"left":{"value":2},"right":{"value":2}}`},
	{"type: regression, in: a, window: 3, start: 10, alarm: 20", "11 12"},
	{"type: trigger, in: a, preset: valve, when: value > 2", `{"command":"close-valve","cause":{"value":3}}`},
	{"type: union, in: [a, b]", "1 2 3 11 12 2"},
	{"type: difference, in: [a, b], window: 10s", "1 3 11 12"},
	{"type: sort, in: a, window: 10s, order: descending", "3 2 1 12 11"},
	{"type: topk, in: a, window: 4, k: 1", "11 12"},
}

func sampled(t rapid.TB, x string) *rig {
	r := newRig(t, x, "n")
	if r.sendAll("a@n", 1, 2, 3, 11, 12); r.task("b@n") != nil {
		r.sendAll("b@n", 2)
	}
	return r
}

func TestEveryType(t *testing.T) {
	for _, sample := range samples {
		t.Run(sample[0], func(t *testing.T) {
			r := sampled(t, sample[0])
			r.flush()
			r.want(sample[1])
		})
	}
}

func TestReadingYearsAheadPoisonsNothing(t *testing.T) {
	for at := range 5 {
		times := slices.Insert([]int{1, 2, 3, 11, 45, 46}, at, years)
		for _, nodes := range [][]string{{"n"}, {"n", "quiet"}} {
			r := newRig(t, sum, nodes...)
			r.sendAll("a@n", times...)
			r.wait(time.Minute)
			r.want("6 11 91")
		}
		r := newRig(t, "type: trigger, in: a, preset: valve", "n")
		r.sendAll("a@n", times...)
		if len(r.results) != 3 || r.task("a@n").Counts().Outliers != 1 {
			t.Errorf("%v: %d commands, counts %+v", times, len(r.results), r.task("a@n").Counts())
		}
	}
}

func TestRealJumpIsFollowed(t *testing.T) {
	r := newRig(t, sum, "n")
	r.sendAll("a@n", 1, 2, years+1, years+2, years+3, years+12)
	r.want("3 6")
}

func TestBadLateAndRepeatedAreCounted(t *testing.T) {
	r := newRig(t, sum, "n")
	r.sendAll("a@n", 1, 2, 2, 12, 3)
	r.send("a@n", 13, `{"value":null}`)
	r.send("a@n", 14, `{"value":"off"}`)
	r.want("5")
	if c := r.task("x").Counts(); c.Late != 1 || c.Bad != 2 || r.task("a@n").Counts().Repeats != 1 {
		t.Errorf("got %+v", c)
	}
}

func TestDelayedInputIsNotSilent(t *testing.T) {
	r := newRig(t, sum, "n")
	r.sendAll("a@n", 1, 2)
	r.task("x").SetDelayed(r.now, "a@n", true)
	r.wait(time.Minute)
	r.want("")
	r.task("x").SetDelayed(r.now, "a@n", false)
	r.wait(time.Minute)
	if r.want("3"); r.task("x").Due() != event.Never {
		t.Error("a timer runs with nothing pending")
	}
}

func TestSilentInputDoesNotStallAJoin(t *testing.T) {
	r := newRig(t, join, "n")
	for second := 1; second < 200; second++ {
		r.sendAll("a@n", second)
		r.wait(time.Second)
	}
	size := r.task("x").StateBytes()
	if r.sendAll("b@n", 199); size > 1000 || len(r.results) != 3 {
		t.Errorf("%d bytes held, %d pairs", size, len(r.results))
	}
}

func TestConfidentialityIsTheStrictest(t *testing.T) {
	r := newRig(t, "type: aggregate, in: a, fn: sum", "n")
	for _, r.group = range []string{"plant", "plant/north", "", "office"} {
		r.send("a@n", 1, "1")
	}
	r.want("1 2 3")
	r.send("a@n", 1, `{"secret":1}`)
	if c := r.task("x").Counts(); r.results[2].Offer.Confidentiality != "plant/north" || c.Bad != 2 || strings.Contains(c.Reason, "secret") {
		t.Errorf("got %+v, %+v", r.results[2].Offer, c)
	}
}

func TestAResultKeepsTheTraceOfASampledCause(t *testing.T) {
	r := newRig(t, sum, "n", "m")
	r.sendAll("a@n", 1)
	r.trace = &event.Trace{TraceID: [16]byte{15: 7}, SpanID: [8]byte{7: 9}}
	r.sendAll("a@m", 2)
	r.trace = nil
	r.sendAll("a@n", 3)
	r.restore()
	r.flush()
	r.want("6")
	if got := r.messages()[0]; !strings.Contains(got, "traceparent: 00-00000000000000000000000000000007-0000000000000009-01") {
		t.Errorf("got %q", got)
	}
}

func TestSecondNodeKeepsTheState(t *testing.T) {
	r := newRig(t, sum, "n")
	r.sendAll("a@n", 1, 2)
	r.grow(sum, "n", "m")
	r.sendAll("a@m", 3)
	r.sendAll("a@n", 4)
	r.flush()
	r.want("10")
}

func TestStateIsBounded(t *testing.T) {
	for _, x := range []string{join, sum + ", by: value", "type: aggregate, in: a, fn: sum, by: value", "type: sort, in: a, window: 1s"} {
		r := newRig(t, x, "n")
		for i := range 35_000 {
			r.send("a@n", 1, fmt.Sprint(i))
		}
		if task := r.task("x"); task.StateBytes() > stream.MaxStateBytes || task.Counts().Evicted == 0 {
			t.Errorf("%s: %d bytes, %+v", x, task.StateBytes(), task.Counts())
		}
	}
}

func TestIdleTaskIsSmall(t *testing.T) {
	q, tasks := queryOf(t, join), make([]*stream.Task, 0, 20_000)
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	for len(tasks) < cap(tasks) {
		for _, s := range stream.Expand(q, "", map[string][]string{"a": {"n"}, "b": {"n"}}) {
			tasks = append(tasks, stream.NewTask(s, host, 0))
			for _, in := range s.Inputs {
				tasks[len(tasks)-1].AddInput(0, in.From, in.Port)
			}
		}
	}
	runtime.GC()
	runtime.ReadMemStats(&after)
	each := (after.HeapAlloc - before.HeapAlloc) / uint64(len(tasks))
	if t.Logf("%d bytes for a task", each); each > 350 {
		t.Fail()
	}
	runtime.KeepAlive(tasks)
}

// drawTimes mostly rise, with stragglers and repeats.
func drawTimes(t *rapid.T) []int {
	times, at := rapid.SliceOfN(rapid.IntRange(-3, 6), 0, 30).Draw(t, "steps"), 100
	for i, step := range times {
		at += step
		times[i] = at
	}
	return times
}

func TestRestoreChangesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		x := rapid.SampledFrom(samples).Draw(t, "operator")[0]
		steady, moved := newRig(t, x, "n", "m"), newRig(t, x, "n", "m")
		for _, at := range drawTimes(t) {
			source := rapid.SampledFrom([]string{"a@n", "a@m", "b@n"}).Draw(t, "source")
			at += rapid.SampledFrom([]int{0, 0, 0, 0, years}).Draw(t, "ahead")
			pause := rapid.SampledFrom([]time.Duration{0, 0, 4 * time.Second, 13 * time.Second}).Draw(t, "pause")
			for _, r := range []*rig{steady, moved} {
				if r.wait(pause); r.task(source) != nil {
					r.sendAll(source, at)
				}
			}
			moved.restore()
		}
		steady.flush()
		if moved.flush(); !slices.Equal(steady.messages(), moved.messages()) {
			t.Fatalf("got %q, want %q", moved.messages(), steady.messages())
		}
	})
}

func TestSplitAggregateEqualsWhole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		x := "type: aggregate, in: a, window: 10s, step: 4s, lateness: 100s, fn: " + rapid.SampledFrom([]string{"count", "sum", "avg", "min", "max", "first", "last"}).Draw(t, "fn")
		whole, split := newRig(t, x, "n"), newRig(t, x, "n", "m")
		for _, at := range drawTimes(t) {
			whole.sendAll("a@n", at)
			split.sendAll(rapid.SampledFrom([]string{"a@n", "a@m"}).Draw(t, "node"), at)
		}
		whole.flush()
		if split.flush(); !slices.Equal(whole.messages(), split.messages()) {
			t.Fatalf("got %q, want %q", split.messages(), whole.messages())
		}
	})
}

func TestJoinIgnoresInterleaving(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sides, sources := [2][]int{drawTimes(t), drawTimes(t)}, [2]string{"a@n", "b@n"}
		apart, mixed := newRig(t, join, "n"), newRig(t, join, "n")
		apart.sendAll("a@n", sides[0]...)
		apart.sendAll("b@n", sides[1]...)
		for len(sides[0])+len(sides[1]) > 0 {
			i := rapid.IntRange(0, 1).Draw(t, "side")
			if len(sides[i]) == 0 {
				i = 1 - i
			}
			mixed.sendAll(sources[i], sides[i][0])
			sides[i] = sides[i][1:]
		}
		got, want := slices.Sorted(slices.Values(mixed.messages())), slices.Sorted(slices.Values(apart.messages()))
		if !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestSnapshotOfVersionOneIsRead(t *testing.T) {
	const frozen = "0107008090dfc04a8090dfc04a05010000000000000080afbbf9510001000100010361406e000080e08bb4590080b8b5fa5100018090dfc04a0201" +
		"0100662c5666af3a5ef55ea268cc275f343f0001610000000240370000000000003fe00000000000004026000000000000402800000000000040" +
		"26000000000000402800000000000080b8b5fa5180a8d6b90700"
	r := sampled(t, sum)
	snapshot, _ := hex.DecodeString(frozen)
	task, err := stream.Restore(r.steps[r.task("x")], host, 0, snapshot)
	if err != nil {
		t.Fatalf("%v; now written as %x", err, r.task("x").Snapshot(nil, 0))
	}
	r.replace(1, task)
	r.flush()
	r.want("6 23")
}

func FuzzRestore(f *testing.F) {
	for i, sample := range samples {
		f.Add(uint8(i), sampled(f, sample[0]).task(keyOf(sample[0])).Snapshot(nil, 0))
	}
	f.Fuzz(func(t *testing.T, i uint8, snapshot []byte) {
		x := samples[int(i)%len(samples)][0]
		r := newRig(t, x, "n")
		old := r.task(keyOf(x))
		if task, err := stream.Restore(r.steps[old], host, 0, snapshot); err == nil {
			r.replace(slices.Index(r.tasks, old), task)
			r.sendAll("a@n", 13, 14, 30)
			r.flush()
		}
	})
}

func keyOf(x string) string {
	if strings.HasPrefix(x, "type: filter") || strings.HasPrefix(x, "type: map") {
		return "x@n"
	}
	return "x"
}

func FuzzDecodeItem(f *testing.F) {
	f.Add(stream.FromEvent(&event.Event{Subject: "a", Body: []byte("1"), UnixNano: 5}, "n").Append(nil, 0))
	f.Fuzz(func(t *testing.T, b []byte) {
		if it, _, err := stream.DecodeItem(b, 0); err == nil {
			if _, _, err := stream.DecodeItem(it.Append(nil, 0), 0); err != nil {
				t.Fatal(err)
			}
		}
	})
}
