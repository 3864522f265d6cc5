package sim

import (
	"math"
	"slices"
	"strconv"
	"time"
)

// Seconds is simulated time, which JSON gives in seconds.
type Seconds time.Duration

// MarshalJSON rounds to a microsecond.
func (s Seconds) MarshalJSON() ([]byte, error) {
	return Figure(time.Duration(s).Seconds()).MarshalJSON()
}

func (s Seconds) String() string { return time.Duration(s).Round(time.Millisecond).String() }

// Figure is a measurement.
type Figure float64

// MarshalJSON rounds to six decimals.
func (f Figure) MarshalJSON() ([]byte, error) {
	return strconv.AppendFloat(nil, math.Round(float64(f)*1e6)/1e6, 'f', -1, 64), nil
}

func milliseconds(d time.Duration) Figure { return Figure(d) / Figure(time.Millisecond) }

// Spread sums up some figures. It is zero if there are none.
type Spread struct {
	Mean   Figure `json:"mean"`
	Median Figure `json:"median"`
	P95    Figure `json:"p95"`
	Max    Figure `json:"max"`
}

// spreadOf sorts the figures.
func spreadOf(figures []Figure) Spread {
	if len(figures) == 0 {
		return Spread{}
	}
	slices.Sort(figures)
	var sum Figure
	for _, f := range figures {
		sum += f
	}
	rank := func(percent int) Figure { return figures[(len(figures)*percent+99)/100-1] }
	return Spread{Mean: sum / Figure(len(figures)), Median: rank(50), P95: rank(95), Max: rank(100)}
}

// Score counts tries, and those that came out right.
type Score struct {
	Tried int `json:"tried"`
	Right int `json:"right"`
}

// Whole reports whether none went wrong.
func (s Score) Whole() bool { return s.Right == s.Tried }

func (s *Score) add(right bool) {
	if s.Tried++; right {
		s.Right++
	}
}
