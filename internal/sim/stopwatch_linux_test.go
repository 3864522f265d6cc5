package sim_test

import (
	"runtime"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weir-mesh/weir/internal/sim"
)

// effort is a node's work in a simulated second.
type effort struct{ microseconds, messages, bytes float64 }

// stopwatch stands still between measurements, since each reading is a system call.
type stopwatch struct{ running bool }

func (s *stopwatch) read() time.Duration {
	if !s.running {
		return 0
	}
	return threadTime()
}

// measure has pass let time go by. It returns the effort of each node.
func (s *stopwatch) measure(tb testing.TB, m *sim.Mesh, d time.Duration, pass func(time.Duration)) (all []effort) {
	check(tb, m.Wait(tb.Context(), 0))
	runtime.GC()
	s.running = true
	defer func() { s.running = false }()
	before := m.Work()
	// The cost of reading the stopwatch drifts with the machine's load, so it is sampled throughout.
	var reading time.Duration
	seconds := d / time.Second
	for range seconds {
		pass(time.Second)
		reading += readingCost()
	}
	reading /= seconds
	for i, w := range m.Work() {
		busy := w.Busy - before[i].Busy - time.Duration(w.Spells-before[i].Spells)*reading
		all = append(all, effort{busy.Seconds() * 1e6 / d.Seconds(), float64(w.Messages-before[i].Messages) / d.Seconds(), float64(w.Bytes-before[i].Bytes) / d.Seconds()})
	}
	return all
}

// meanAndMost may take each of the greatest figures from another node.
func meanAndMost(all []effort) (mean, most effort) {
	n := float64(len(all))
	for _, e := range all {
		mean = effort{mean.microseconds + e.microseconds/n, mean.messages + e.messages/n, mean.bytes + e.bytes/n}
		most = effort{max(most.microseconds, e.microseconds), max(most.messages, e.messages), max(most.bytes, e.bytes)}
	}
	return mean, most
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
