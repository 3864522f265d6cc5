package pool

import (
	"math"
	"time"

	"github.com/weir-mesh/weir/internal/api"
)

// A histogram has 16 buckets to each doubling from a microsecond, so a quantile is within 2.2%, up to twelve days.
const bucketsPerOctave, octaves = 16, 40

type histogram struct {
	buckets     [bucketsPerOctave * octaves]uint64
	count       uint64
	sum         float64
	least, most time.Duration
}

func (h *histogram) add(d time.Duration) {
	if h.count == 0 {
		h.least = d
	}
	h.count, h.sum, h.least, h.most = h.count+1, h.sum+float64(d), min(h.least, d), max(h.most, d)
	h.buckets[min(int(bucketsPerOctave*math.Log2(max(float64(d)/float64(time.Microsecond), 1))), len(h.buckets)-1)]++
}

func (h *histogram) quantile(q float64) time.Duration {
	left := uint64(math.Ceil(q * float64(h.count)))
	for i, n := range &h.buckets {
		if left <= n {
			middle := time.Duration(float64(time.Microsecond) * math.Exp2((float64(i)+0.5)/bucketsPerOctave))
			return min(max(middle, h.least), h.most)
		}
		left -= n
	}
	return h.most
}

func (h *histogram) times() api.Times {
	if h.count == 0 {
		return api.Times{}
	}
	return api.Times{
		Mean: milliseconds(time.Duration(h.sum / float64(h.count))),
		P50:  milliseconds(h.quantile(0.5)), P95: milliseconds(h.quantile(0.95)), Max: milliseconds(h.most),
	}
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1e3 }
