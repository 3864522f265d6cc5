package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"
	"time"
)

// The heap may grow by leastGarbage between two collections, or by 1/garbageShare
// of what is live. Go's own rule, a doubling, collects too often for a small heap,
// and lets a node with a million ids in memory outgrow a small device.
const (
	leastGarbage = 20 << 20
	garbageShare = 3
	// maxPercent keeps Go's smallest heap, which is 4 MiB at 100, within leastGarbage.
	maxPercent = 500
	// Go starts a collection so late that the goroutines which allocate must help, and with a heap of
	// largeHeap that holds events up for a second. Those are started early instead, at 1/earlyShare.
	largeHeap  = 256 << 20
	earlyShare = 8
	lookEvery  = 100 * time.Millisecond
)

func collectorPercent(liveBytes uint64) int {
	if liveBytes >= largeHeap {
		return 100 // only in case the early ones fall behind
	}
	return int(min(max(100*leastGarbage/max(liveBytes, 1), 100/garbageShare), maxPercent))
}

// paceCollector applies that rule after each collection, unless the user has set one.
func paceCollector() {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	var (
		follow func(struct{})
		early  atomic.Bool
	)
	follow = func(struct{}) {
		if metrics.Read(live); live[0].Value.Uint64() > 0 {
			debug.SetGCPercent(collectorPercent(live[0].Value.Uint64()))
		}
		if live[0].Value.Uint64() >= largeHeap && early.CompareAndSwap(false, true) {
			go func() {
				defer early.Store(false)
				collectEarly()
			}()
		}
		runtime.AddCleanup(new([64]byte), follow, struct{}{})
	}
	follow(struct{}{})
}

// collectEarly returns once the heap is no longer large.
func collectEarly() {
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/objects:bytes"}}
	for metrics.Read(heap); heap[0].Value.Uint64() >= largeHeap; metrics.Read(heap) {
		if live := heap[0].Value.Uint64(); heap[1].Value.Uint64() > live+live/earlyShare {
			runtime.GC()
		}
		time.Sleep(lookEvery)
	}
}
