package sim_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/mesh"
	"github.com/weir-mesh/weir/internal/sim"
	"github.com/weir-mesh/weir/internal/sim/script"
	"github.com/weir-mesh/weir/internal/topology"
	"github.com/weir-mesh/weir/operators"
	"github.com/weir-mesh/weir/qos"
)

const (
	readingEvery = 10 * time.Second
	// pairCount joins each left reading with the right one that comes a second later, if both pass their filters.
	pairCount = `{"name":"%[1]s","operators":{
		"a":{"type":"source","subject":"in.%[1]s.a"}, "fa":{"type":"filter","in":"a","where":"value >= %[3]d"},
		"b":{"type":"source","subject":"in.%[1]s.b"}, "fb":{"type":"filter","in":"b","where":"value >= %[4]d"},
		"pair":{"type":"join","in":["fa","fb"],"within":"2s","set":{"value":"left.value + right.value"}},
		"count":{"type":"aggregate","in":"pair","fn":"count"},
		"out":{"type":"sink","in":"count","subject":"out.%[2]s.%[1]s","node":"%[2]s"}}}`
	// Readings and thresholds lie below valueRange.
	valueRange = 100
)

// workload is queries that each node takes, and whose results it subscribes to.
type workload struct {
	// The nodes are all linked, with equal delays. Each query has one publisher on its home and one on another
	// node, and random thresholds: the setting of the thesis whose capacity fell beyond four nodes. With
	// scattered, the mesh is a geographic one, both publishers are anywhere, and every reading passes.
	scattered bool
	// So many meshes of so many nodes run side by side, with no link between them.
	meshes, nodes, perNode int
	warmUp, measured       time.Duration
}

type reading struct {
	at            time.Duration
	node, subject string
	value         int
}

func TestEveryResultOfManyQueriesArrives(t *testing.T) {
	long(t)
	for _, scattered := range []bool{false, true} {
		workload{scattered: scattered, meshes: 1, nodes: 8, perNode: 10, warmUp: time.Minute, measured: time.Minute}.run(t)
	}
}

// BenchmarkCapacity gives each node 200 queries. The queries that a mesh could run are those that it has, over a
// node's work; so it grows linearly as long as that work stays the same. The share of linear is by processor time.
//
// The simulated nodes share one processor's caches, which real ones do not, so each is slower the more there are.
// The cases with several meshes show by how much: they are 64 nodes that do just what those of a small mesh do.
func BenchmarkCapacity(b *testing.B) {
	type size struct{ meshes, nodes int }
	for _, setting := range []string{"full", "scattered"} {
		means, busiests := map[size]effort{}, map[size]effort{}
		bases := []size{{1, 1}, {1, 2}, {1, 4}, {64, 1}, {32, 2}, {16, 4}}
		for _, s := range append(bases, size{1, 16}, size{1, 64}) {
			b.Run(fmt.Sprintf("%s/%dx%d", setting, s.meshes, s.nodes), func(b *testing.B) {
				w := workload{scattered: setting == "scattered", meshes: s.meshes, nodes: s.nodes, perNode: 200, warmUp: 200 * time.Second}
				w.measured = time.Minute * time.Duration(max(1, 16/(s.meshes*s.nodes)))
				var idle effort
				for b.Loop() {
					idle, means[s], busiests[s] = w.run(b)
				}
				b.ReportMetric(idle.microseconds, "idle-cpu-µs/s")
				for name, of := range map[string]map[size]effort{"mean": means, "busiest": busiests} {
					b.ReportMetric(of[s].microseconds, name+"-cpu-µs/s")
					b.ReportMetric(of[s].messages, name+"-messages/s")
					b.ReportMetric(of[s].bytes, name+"-B/s")
					for _, base := range bases {
						if small, ran := of[base]; ran && s.nodes > 4 {
							b.ReportMetric(100*small.microseconds/of[s].microseconds, fmt.Sprintf("%s-%%linear-from-%dx%d", name, base.meshes, base.nodes))
						}
					}
				}
			})
		}
	}
}

// layout lists the nodes mesh by mesh.
func (w workload) layout(tb testing.TB) (all topology.Topology) {
	one := topology.Topology{Nodes: []string{"n0"}}
	switch {
	case w.nodes > 1 && w.scattered:
		one = generated(tb, "geo", w.nodes, 1)
	case w.nodes > 1:
		one = generated(tb, "full", w.nodes, 1)
		for i := range one.Links {
			one.Links[i].Delay = 3 * time.Millisecond
		}
	}
	for i := range w.meshes {
		prefix := fmt.Sprint("m", i)
		for _, node := range one.Nodes {
			all.Nodes = append(all.Nodes, prefix+node)
		}
		for _, l := range one.Links {
			l.A, l.B = prefix+l.A, prefix+l.B
			all.Links = append(all.Links, l)
		}
	}
	return all
}

// draw makes up a query of the node at an index, and its readings. It returns how many results those must give.
func (w workload) draw(tb testing.TB, random *rand.Rand, nodes []string, home int, name string) (q *operators.Query, readings []reading, results int) {
	first := home / w.nodes * w.nodes
	left, right := home, first+(home+1+random.IntN(max(w.nodes-1, 1)))%w.nodes
	least := [2]int{random.IntN(valueRange), random.IntN(valueRange)}
	if w.scattered {
		left, right, least = first+random.IntN(w.nodes), first+random.IntN(w.nodes), [2]int{}
	}
	for at := time.Duration(random.Int64N(int64(readingEvery))); at < w.warmUp+w.measured; at += readingEvery {
		a, b := random.IntN(valueRange), random.IntN(valueRange)
		readings = append(readings, reading{at, nodes[left], "in." + name + ".a", a}, reading{at + time.Second, nodes[right], "in." + name + ".b", b})
		if a >= least[0] && b >= least[1] {
			results++
		}
	}
	return parsed(tb, fmt.Appendf(nil, pairCount, name, nodes[home], least[0], least[1])), readings, results
}

// run fails unless every result arrives once and in order. Idle is the mean before there are any queries.
func (w workload) run(tb testing.TB) (idle, mean, busiest effort) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var (
		watch    stopwatch
		arrived  []sim.Delivery
		readings []reading
	)
	layout, owed, random := w.layout(tb), map[string]int{}, rand.New(rand.NewPCG(1, 1))
	m := settled(tb, layout, sim.Options{
		Seed: 1, Horizon: mesh.DefaultHorizon, Queries: true, Stopwatch: watch.read, Delivered: func(d sim.Delivery) { arrived = append(arrived, d) },
	})
	wait := func(d time.Duration) { check(tb, m.Wait(tb.Context(), d)) }
	wait(30 * time.Second) // new links are probed more often
	idle, _ = watch.measure(tb, m, 10*time.Second, wait)

	for home, node := range layout.Nodes {
		queries := make([]*operators.Query, w.perNode)
		for i := range queries {
			q, its, results := w.draw(tb, random, layout.Nodes, home, fmt.Sprint("q", len(owed)))
			queries[i], readings, owed["out."+node+"."+q.Name] = q, append(readings, its...), results
		}
		m.Subscribe(script.Subscribe{Node: node, Subject: "out." + node + ".>"})
		check(tb, m.Submit(tb.Context(), node, queries...))
	}
	slices.SortStableFunc(readings, func(a, b reading) int { return cmp.Compare(a.at, b.at) })

	began, got := m.Now(), map[string]int{}
	play := func(d time.Duration) {
		end := m.Now() + d
		for ; len(readings) > 0 && began+readings[0].at < end; readings = readings[1:] {
			r := readings[0]
			wait(began + r.at - m.Now())
			m.Publish(script.Publish{Node: r.node, Subject: r.subject, Count: 1, Data: fmt.Sprintf(`{"value":%d}`, r.value), Offer: qos.Offer{Priority: qos.DefaultPriority}})
		}
		wait(end - m.Now())
		for _, d := range arrived {
			var result struct{ Value int }
			check(tb, json.Unmarshal([]byte(d.Data), &result))
			if got[d.Subject]++; result.Value != got[d.Subject] {
				tb.Fatalf("result %d on %s is %s", got[d.Subject], d.Subject, d.Data)
			}
		}
		arrived = arrived[:0]
	}
	play(w.warmUp)
	mean, busiest = watch.measure(tb, m, w.measured, play)
	play(readingEvery)
	for subject, want := range owed {
		if got[subject] != want {
			tb.Fatalf("got %d of %d results on %s", got[subject], want, subject)
		}
	}
	return idle, mean, busiest
}
