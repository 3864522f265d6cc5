package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// The heap may grow by leastGarbage between two collections, or by 1/garbageShare
// of what is live. Go's own rule, a doubling, collects too often for a small heap,
// and lets a node with a million ids in memory outgrow a small device.
const (
	leastGarbage = 20 << 20
	garbageShare = 3
	// maxPercent keeps Go's smallest heap, which is 4 MiB at 100, within leastGarbage.
	maxPercent = 500
)

func collectorPercent(liveBytes uint64) int {
	return int(min(max(100*leastGarbage/max(liveBytes, 1), 100/garbageShare), maxPercent))
}

// paceCollector applies that rule after each collection, unless the user has set one.
func paceCollector() {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	var follow func(struct{})
	follow = func(struct{}) {
		if metrics.Read(live); live[0].Value.Uint64() > 0 {
			debug.SetGCPercent(collectorPercent(live[0].Value.Uint64()))
		}
		runtime.AddCleanup(new([64]byte), follow, struct{}{})
	}
	follow(struct{}{})
}
