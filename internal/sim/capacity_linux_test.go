package sim_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weir-mesh/weir/internal/mesh"
	"github.com/weir-mesh/weir/internal/sim"
	"github.com/weir-mesh/weir/internal/sim/script"
	"github.com/weir-mesh/weir/internal/topology"
	"github.com/weir-mesh/weir/operators"
	"github.com/weir-mesh/weir/qos"
)

const (
	readingEvery = 10 * time.Second
	// pairCount passes every reading, and joins each left one with the right one that comes a second later.
	pairCount = `{"name":"%[1]s","operators":{
		"a":{"type":"source","subject":"in.%[1]s.a"}, "fa":{"type":"filter","in":"a","where":"value > 0"},
		"b":{"type":"source","subject":"in.%[1]s.b"}, "fb":{"type":"filter","in":"b","where":"value > 0"},
		"pair":{"type":"join","in":["fa","fb"],"within":"2s","set":{"value":"left.value + right.value"}},
		"count":{"type":"aggregate","in":"pair","fn":"count"},
		"out":{"type":"sink","in":"count","subject":"out.%[2]s.%[1]s","node":"%[2]s"}}}`
)

// workload is queries that each node takes, and whose results it subscribes to.
type workload struct {
	nodes, perNode   int
	warmUp, measured time.Duration
}

// effort is a node's work in a simulated second.
type effort struct{ microseconds, messages, bytes float64 }

func TestEveryResultOfManyQueriesArrives(t *testing.T) {
	long(t)
	workload{nodes: 8, perNode: 10, warmUp: time.Minute, measured: time.Minute}.run(t)
}

// BenchmarkCapacity gives each node 200 queries, with publishers on random nodes. The queries that a mesh could
// run are those that it has, over a node's work; so it grows linearly as long as that work stays the same.
// The share of linear is by processor time, against the mesh of one node and against that of four.
func BenchmarkCapacity(b *testing.B) {
	means, busiests := map[int]effort{}, map[int]effort{}
	for _, size := range []int{1, 2, 4, 16, 64} {
		b.Run(fmt.Sprintf("nodes=%d", size), func(b *testing.B) {
			var idle effort
			for b.Loop() {
				idle, means[size], busiests[size] = workload{nodes: size, perNode: 200, warmUp: 100 * time.Second, measured: 40 * time.Second}.run(b)
			}
			b.ReportMetric(idle.microseconds, "idle-cpu-µs/s")
			for name, of := range map[string]map[int]effort{"mean": means, "busiest": busiests} {
				b.ReportMetric(of[size].microseconds, name+"-cpu-µs/s")
				b.ReportMetric(of[size].messages, name+"-messages/s")
				b.ReportMetric(of[size].bytes, name+"-B/s")
				for _, base := range []int{1, 4} {
					if small, ran := of[base]; ran {
						b.ReportMetric(100*small.microseconds/of[size].microseconds, fmt.Sprintf("%s-%%linear-from-%d", name, base))
					}
				}
			}
		})
	}
}

// run fails unless every result arrives once and in order. Idle is the mean before there are any queries.
func (w workload) run(tb testing.TB) (idle, mean, busiest effort) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	layout, results, arrived := topology.Topology{Nodes: []string{"n0"}}, map[string]int{}, 0
	if w.nodes > 1 {
		layout = generated(tb, "geo", w.nodes, 1)
	}
	var watch stopwatch
	m := settled(tb, layout, sim.Options{Seed: 1, Horizon: mesh.DefaultHorizon, Queries: true, Stopwatch: watch.read, Delivered: func(d sim.Delivery) {
		var result struct{ Value int }
		check(tb, json.Unmarshal([]byte(d.Data), &result))
		arrived++
		if results[d.Subject]++; result.Value != results[d.Subject] {
			tb.Fatalf("result %d on %s is %s", results[d.Subject], d.Subject, d.Data)
		}
	}})
	idle, _ = watch.measure(tb, m, w.measured)

	var names []string
	for _, node := range layout.Nodes {
		queries := make([]*operators.Query, w.perNode)
		for i := range queries {
			names = append(names, fmt.Sprintf("q%d", len(names)))
			queries[i] = parsed(tb, fmt.Appendf(nil, pairCount, names[len(names)-1], node))
		}
		m.Subscribe(script.Subscribe{Node: node, Subject: "out." + node + ".>"})
		check(tb, m.Submit(tb.Context(), node, queries...))
	}

	random, readings := rand.New(rand.NewPCG(1, 1)), int((w.warmUp+w.measured)/readingEvery)
	type start struct {
		at      time.Duration
		subject string
	}
	var starts []start
	for _, name := range names {
		at := m.Now() + time.Duration(random.Int64N(int64(readingEvery)))
		starts = append(starts, start{at, "in." + name + ".a"}, start{at + time.Second, "in." + name + ".b"})
	}
	slices.SortFunc(starts, func(a, b start) int { return int(a.at - b.at) })
	for _, s := range starts {
		check(tb, m.Wait(tb.Context(), s.at-m.Now()))
		m.Publish(script.Publish{Node: layout.Nodes[random.IntN(w.nodes)], Subject: s.subject, Count: readings, Every: readingEvery, Offer: qos.Offer{Priority: qos.DefaultPriority}})
	}
	check(tb, m.Wait(tb.Context(), starts[0].at+w.warmUp-m.Now()))
	mean, busiest = watch.measure(tb, m, w.measured)
	for end := m.Now() + time.Minute; arrived < readings*len(names) && m.Now() < end; {
		check(tb, m.Wait(tb.Context(), time.Second))
	}

	for i, name := range names {
		home := layout.Nodes[i/w.perNode]
		if got := results["out."+home+"."+name]; got != readings {
			shown, err := m.Show(tb.Context(), home, name)
			tb.Fatalf("%s gave %d of %d results: %+v, %v", name, got, readings, shown, err)
		}
	}
	return idle, mean, busiest
}

// stopwatch stands still between measurements, since each reading is a system call.
type stopwatch struct{ running bool }

func (s *stopwatch) read() time.Duration {
	if !s.running {
		return 0
	}
	return threadTime()
}

// measure lets time pass. Each of the busiest figures may be another node's.
func (s *stopwatch) measure(tb testing.TB, m *sim.Mesh, d time.Duration) (mean, busiest effort) {
	check(tb, m.Wait(tb.Context(), 0))
	s.running = true
	defer func() { s.running = false }()
	before := m.Work()
	// The cost of reading the stopwatch drifts with the machine's load, so it is sampled throughout.
	var reading time.Duration
	seconds := d / time.Second
	for range seconds {
		check(tb, m.Wait(tb.Context(), time.Second))
		reading += readingCost()
	}
	reading /= seconds
	for i, w := range m.Work() {
		busy := w.Busy - before[i].Busy - time.Duration(w.Spells-before[i].Spells)*reading
		e := effort{busy.Seconds() * 1e6 / d.Seconds(), float64(w.Messages-before[i].Messages) / d.Seconds(), float64(w.Bytes-before[i].Bytes) / d.Seconds()}
		n := float64(len(before))
		mean = effort{mean.microseconds + e.microseconds/n, mean.messages + e.messages/n, mean.bytes + e.bytes/n}
		busiest = effort{max(busiest.microseconds, e.microseconds), max(busiest.messages, e.messages), max(busiest.bytes, e.bytes)}
	}
	return mean, busiest
}

// threadTime leaves out other processes, and the garbage collector's own threads.
func threadTime() time.Duration {
	var t unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &t); err != nil {
		panic(err)
	}
	return time.Duration(t.Nano())
}

func readingCost() time.Duration {
	const readings = 100
	began := threadTime()
	for range readings - 1 {
		threadTime()
	}
	return (threadTime() - began) / readings
}
