package sim_test

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/sim"
	"github.com/weir-mesh/weir/internal/sim/script"
	"github.com/weir-mesh/weir/internal/topology"
	"github.com/weir-mesh/weir/operators"
)

const tankQuery = `{"name":"tank-%[1]d","operators":{
	"level":{"type":"source","subject":"level.%[1]d"}, "low-level":{"type":"filter","in":"level","where":"value > 0"},
	"pressure":{"type":"source","subject":"pressure.%[1]d"}, "low-pressure":{"type":"filter","in":"pressure","where":"value > 0"},
	"both":{"type":"join","in":["low-level","low-pressure"],"within":"2s"},
	"count":{"type":"aggregate","in":"both","fn":"count"},
	"out":{"type":"sink","in":"count","subject":"pairs.%[1]d"}}}`

// A node's resident memory is about one and a half times what is live, so 50,000 queries need this to fit 1 GB.
func TestARunningQueryIsSmall(t *testing.T) {
	const batch, mostBytes = 2000, 13_500
	results := 0
	m := settled(t, topology.Topology{Nodes: []string{"n"}}, sim.Options{Seed: 1, Queries: true, Delivered: func(sim.Delivery) { results++ }})
	m.Subscribe(script.Subscribe{Node: "n", Subject: "pairs.*"})
	liveAfter := func(first int) uint64 {
		var queries []*operators.Query
		for tank := first; tank < first+batch; tank++ {
			queries = append(queries, parsed(t, fmt.Appendf(nil, tankQuery, tank)))
		}
		check(t, m.Submit(t.Context(), "n", queries...))
		for tank := first; tank < first+batch; tank++ {
			for _, sensor := range []string{"level", "pressure"} {
				m.Publish(script.Publish{Node: "n", Subject: fmt.Sprint(sensor, ".", tank), Count: 3, Every: 10 * time.Second})
			}
		}
		check(t, m.Wait(t.Context(), 25*time.Second))
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return stats.HeapAlloc
	}
	before := liveAfter(0) // with the caches full
	each := (liveAfter(batch) - before) / batch
	if t.Logf("%d live bytes for a query", each); each > mostBytes || results != 2*3*batch {
		t.Errorf("got %d bytes for a query and %d results, want at most %d, and %d", each, results, mostBytes, 2*3*batch)
	}
	runtime.KeepAlive(m)
}
