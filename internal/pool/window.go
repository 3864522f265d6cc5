package pool

import (
	"math"
	"time"

	"github.com/weir-mesh/weir/internal/api"
)

// A window holds the present slice of time and so many whole ones before it.
const (
	pastSlices = 6
	sliceTime  = 10 * time.Second
)

type window struct {
	slices [pastSlices + 1]slice
	// number is that of the present slice, counted from the pool's start.
	number int64
}

type slice struct {
	arrivals, served float64
	// These are in seconds. busy sums over the workers.
	busy, service, serviceSquared float64
}

func (s *slice) addService(d time.Duration) {
	s.served, s.service, s.serviceSquared = s.served+1, s.service+d.Seconds(), s.serviceSquared+d.Seconds()*d.Seconds()
}

func (w *window) current() *slice { return &w.slices[w.number%int64(len(w.slices))] }

// advance passes time during which so many workers were busy.
func (w *window) advance(from, to time.Duration, busy int) {
	if first := int64(to/sliceTime) - pastSlices; first > w.number {
		*w, from = window{number: first}, time.Duration(first)*sliceTime
	}
	for {
		end := time.Duration(w.number+1) * sliceTime
		if w.current().busy += float64(busy) * (min(to, end) - from).Seconds(); to < end {
			return
		}
		w.number, from = w.number+1, end
		*w.current() = slice{}
	}
}

func (w *window) demand(now time.Duration, workers int) (d api.Demand) {
	var all slice
	for _, s := range w.slices {
		all = slice{all.arrivals + s.arrivals, all.served + s.served, all.busy + s.busy, all.service + s.service, all.serviceSquared + s.serviceSquared}
	}
	if span := (now - time.Duration(max(w.number-pastSlices, 0))*sliceTime).Seconds(); span > 0 {
		d.Utilisation, d.JobsPerSecond = rounded(all.busy/span/float64(workers)), rounded(all.arrivals/span)
	}
	if all.service > 0 {
		mean := all.service / all.served
		d.ServiceMS, d.ServiceCV = rounded(1e3*mean), rounded(math.Sqrt(max(all.serviceSquared/all.served-mean*mean, 0))/mean)
	}
	return d
}

func rounded(x float64) float64 { return math.Round(x*1e4) / 1e4 }
