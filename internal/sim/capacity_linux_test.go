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
	// Meshes of these sizes run side by side, with no link between them.
	sizes            []int
	perNode          int
	warmUp, measured time.Duration
}

type reading struct {
	at            time.Duration
	node, subject string
	value         int
}

func TestEveryResultOfManyQueriesArrives(t *testing.T) {
	long(t)
	for _, scattered := range []bool{false, true} {
		workload{scattered: scattered, sizes: []int{8}, perNode: 10, warmUp: time.Minute, measured: time.Minute}.run(t)
	}
}

// BenchmarkCapacity gives each node 200 queries. The queries that a mesh could run are those that it has, over a
// node's work; so it grows linearly as long as that work stays the same. The share of linear is by processor time.
//
// Simulated nodes share one processor's caches, which real ones do not, so each is slower the more there are, whatever
// it does. So the last case has the small meshes run beside the large one, where they suffer as much.
func BenchmarkCapacity(b *testing.B) {
	small := []int{1, 2, 4}
	for _, setting := range []string{"full", "scattered"} {
		means, busiests := map[int]effort{}, map[int]effort{}
		for _, sizes := range [][]int{{1}, {2}, {4}, {16}, {64}, {1, 1, 1, 1, 2, 2, 4, 4, 64}} {
			largest := slices.Max(sizes)
			name := fmt.Sprint(setting, "/nodes=", largest)
			if len(sizes) > 1 {
				name = setting + "/together"
			}
			b.Run(name, func(b *testing.B) {
				w := workload{scattered: setting == "scattered", sizes: sizes, perNode: 200, warmUp: 200 * time.Second}
				w.measured = time.Minute * time.Duration(max(1, 16/largest))
				for b.Loop() {
					for size, efforts := range w.run(b) {
						means[size], busiests[size] = meanAndMost(efforts)
					}
				}
				b.ReportMetric(means[largest].messages, "messages/s")
				b.ReportMetric(means[largest].bytes, "B/s")
				for name, of := range map[string]map[int]effort{"mean": means, "busiest": busiests} {
					b.ReportMetric(of[largest].microseconds, name+"-cpu-µs/s")
					for _, size := range small {
						if base, ran := of[size]; ran && size < largest {
							b.ReportMetric(100*base.microseconds/of[largest].microseconds, fmt.Sprintf("%s-%%linear-from-%d", name, size))
						}
					}
				}
			})
		}
	}
}

// layout also gives the nodes of each node's mesh.
func (w workload) layout(tb testing.TB) (all topology.Topology, meshOf map[string][]string) {
	meshOf = map[string][]string{}
	for i, size := range w.sizes {
		one, prefix, first := topology.Topology{Nodes: []string{"n0"}}, fmt.Sprint("m", i), len(all.Nodes)
		if size > 1 && w.scattered {
			one = generated(tb, "geo", size, 1)
		} else if size > 1 {
			one = generated(tb, "full", size, 1)
		}
		for _, node := range one.Nodes {
			all.Nodes = append(all.Nodes, prefix+node)
		}
		for _, node := range all.Nodes[first:] {
			meshOf[node] = all.Nodes[first:]
		}
		for _, l := range one.Links {
			if l.A, l.B = prefix+l.A, prefix+l.B; !w.scattered {
				l.Delay = 3 * time.Millisecond
			}
			all.Links = append(all.Links, l)
		}
	}
	return all, meshOf
}

// draw makes up a query of one of some nodes, and its readings. It returns how many results those must give.
func (w workload) draw(tb testing.TB, random *rand.Rand, nodes []string, home int, name string) (q *operators.Query, readings []reading, results int) {
	left, right := home, (home+1+random.IntN(max(len(nodes)-1, 1)))%len(nodes)
	least := [2]int{random.IntN(valueRange), random.IntN(valueRange)}
	if w.scattered {
		left, right, least = random.IntN(len(nodes)), random.IntN(len(nodes)), [2]int{}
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

// run fails unless every result arrives once and in order. It returns the nodes' efforts by the size of their mesh.
func (w workload) run(tb testing.TB) map[int][]effort {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var (
		watch    stopwatch
		arrived  []sim.Delivery
		readings []reading
	)
	layout, meshOf := w.layout(tb)
	owed, random := map[string]int{}, rand.New(rand.NewPCG(1, 1))
	m := settled(tb, layout, sim.Options{
		Seed: 1, Horizon: mesh.DefaultHorizon, Queries: true, Stopwatch: watch.read, Delivered: func(d sim.Delivery) { arrived = append(arrived, d) },
	})
	wait := func(d time.Duration) { check(tb, m.Wait(tb.Context(), d)) }
	for _, node := range layout.Nodes {
		queries := make([]*operators.Query, w.perNode)
		for i := range queries {
			q, its, results := w.draw(tb, random, meshOf[node], slices.Index(meshOf[node], node), fmt.Sprint("q", len(owed)))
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
	efforts := map[int][]effort{}
	for i, e := range watch.measure(tb, m, w.measured, play) {
		size := len(meshOf[layout.Nodes[i]])
		efforts[size] = append(efforts[size], e)
	}
	play(readingEvery)
	for subject, want := range owed {
		if got[subject] != want {
			tb.Fatalf("got %d of %d results on %s", got[subject], want, subject)
		}
	}
	return efforts
}
