//go:build linux

package bench

import (
	"runtime"
	"syscall"
	"testing"
	"time"
)

// usage is what this process has used. Unlike a rate, it depends little on what else the machine does.
type usage struct {
	cpu                          time.Duration
	allocations, bytes, switches int64
}

func usedSoFar(b *testing.B) usage {
	var system syscall.Rusage
	check(b, syscall.Getrusage(syscall.RUSAGE_SELF, &system))
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	return usage{
		cpu:         time.Duration(system.Utime.Nano() + system.Stime.Nano()),
		allocations: int64(memory.Mallocs), bytes: int64(memory.TotalAlloc), switches: int64(system.Nvcsw), //nolint:unconvert // it has 32 bits on some machines
	}
}

// report divides what has been used since among so many things.
func (before usage) report(b *testing.B, count int, thing string) {
	now := usedSoFar(b)
	b.ReportMetric(float64(now.cpu-before.cpu)/float64(count), "cpu-ns/"+thing)
	b.ReportMetric(float64(now.allocations-before.allocations)/float64(count), "allocs/"+thing)
	b.ReportMetric(float64(now.bytes-before.bytes)/float64(count), "B/"+thing)
	b.ReportMetric(float64(now.switches-before.switches)/float64(count), "sleeps/"+thing)
}
