package pool

import (
	"math"
	"time"

	"github.com/weir-mesh/weir/internal/api"
)

// mostNeeded ends the search of WorkersNeeded.
const mostNeeded = 1 << 20

// WorkersNeeded is the fewest workers behind one queue that keep the mean wait within a target, if
// jobs come at random. It is Erlang's C formula for M/M/c, with the Allen-Cunneen factor for how much service times vary.
func WorkersNeeded(d api.Demand, target time.Duration) int {
	load, blocking := d.JobsPerSecond*d.ServiceMS/1e3, 1.0
	for workers := 1; workers < mostNeeded; workers++ {
		// Erlang's B by its recurrence, which cannot overflow.
		blocking = load * blocking / (float64(workers) + load*blocking)
		if meanWaitMS(d, float64(workers), load, blocking) <= float64(target)/float64(time.Millisecond) {
			return workers
		}
	}
	return mostNeeded
}

func meanWaitMS(d api.Demand, workers, load, blocking float64) float64 {
	if load >= workers {
		return math.Inf(1)
	}
	waiting := workers * blocking / (workers - load*(1-blocking))
	return waiting * d.ServiceMS / (workers - load) * (1 + d.ServiceCV*d.ServiceCV) / 2
}
