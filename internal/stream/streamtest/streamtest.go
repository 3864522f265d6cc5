// Package streamtest computes what queries should give, by their definitions and with none of their code.
package streamtest

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/sensorlog"
)

// Reading is a number at a time.
type Reading struct {
	Time  time.Time
	Value float64
}

// Log is one of the shared sensor files, with a column to compute on.
type Log struct {
	File, Column string
	// Least is a threshold that some of the readings pass.
	Least float64
	// Gap is the usual time between two rows, and Lateness covers any step back in time.
	Gap, Lateness time.Duration
}

// Logs lists them all.
var Logs = []Log{
	{"skab-leak.csv", "Volume Flow RateRMS", 76, time.Second, time.Second},
	{"skab-valve1.csv", "Pressure", 0.3, time.Second, time.Second},
	{"uci-occupancy.csv", "CO2", 900, time.Minute, time.Second},
	{"uci-air-quality.csv", "T", 30, time.Hour, time.Second},
	{"nab-machine-temperature.csv", "value", 93, 5 * time.Minute, time.Hour}, // it has one hour twice
	{"hobo-u23.csv", "Temp, °F (LGR S/N: 10173910, SEN S/N: 10173910)", 33, time.Hour, time.Second},
	{"campbell-toa5.dat", "PAR_Den_Avg", 200, 24 * time.Hour, time.Second}, // it has NAN where the sensor failed
}

// Column reads the numbers of one column of a sensor log.
func Column(t testing.TB, path, name string) (all []Reading) {
	t.Helper()
	log, err := sensorlog.Open(context.Background(), path, sensorlog.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	for {
		row, err := log.Next()
		if errors.Is(err, io.EOF) {
			return all
		} else if err != nil {
			t.Fatal(err)
		}
		for _, cell := range row.Cells {
			if x, err := strconv.ParseFloat(string(cell.JSON), 64); err == nil && cell.Name == name {
				all = append(all, Reading{row.Time, x})
			}
		}
	}
}

// Above is the filter value > least.
func Above(all []Reading, least float64) []Reading {
	return slices.DeleteFunc(slices.Clone(all), func(r Reading) bool { return r.Value <= least })
}

// Averages has the mean of each window that is not empty, at its start. Spans are whole seconds.
func Averages(all []Reading, window, step time.Duration) (means []Reading) {
	length, stride := int64(window.Seconds()), int64(step.Seconds())
	sums, counts := map[int64]float64{}, map[int64]float64{}
	for _, r := range all {
		for start := r.Time.Unix() / stride * stride; start+length > r.Time.Unix(); start -= stride {
			sums[start] += r.Value
			counts[start]++
		}
	}
	for start, sum := range sums {
		means = append(means, Reading{time.Unix(start, 0), sum / counts[start]})
	}
	return means
}

// Differences has left - right for each pair of a join, at the later time.
func Differences(left, right []Reading, within time.Duration) (pairs []Reading) {
	right = slices.SortedFunc(slices.Values(right), func(a, b Reading) int { return a.Time.Compare(b.Time) })
	for _, l := range left {
		i, _ := slices.BinarySearchFunc(right, l.Time.Add(-within), func(r Reading, at time.Time) int { return r.Time.Compare(at) })
		for ; i < len(right) && right[i].Time.Sub(l.Time) <= within; i++ {
			pairs = append(pairs, Reading{l.Time.Add(max(right[i].Time.Sub(l.Time), 0)), l.Value - right[i].Value})
		}
	}
	return pairs
}

// Slopes has, for each reading, the slope a second over those so far, in the window that ends with the latest of them.
func Slopes(all []Reading, window time.Duration) (slopes []Reading) {
	var (
		recent []Reading
		end    time.Time
	)
	for _, last := range all {
		if last.Time.After(end) {
			end = last.Time
		}
		recent = slices.DeleteFunc(append(recent, last), func(r Reading) bool { return end.Sub(r.Time) >= window })
		var n, x, y, xx, xy float64
		for _, r := range recent {
			at := r.Time.Sub(last.Time).Seconds()
			n, x, y, xx, xy = n+1, x+at, y+r.Value, xx+at*at, xy+at*r.Value
		}
		if xx > 0 {
			slopes = append(slopes, Reading{last.Time, (n*xy - x*y) / (n*xx - x*x)})
		}
	}
	return slopes
}

// Same fails the test unless both hold the same readings, in any order and but for rounding. It sorts them.
func Same(t testing.TB, what string, got, want []Reading) {
	t.Helper()
	if len(got) != len(want) || len(want) == 0 {
		t.Fatalf("%s: got %d results, want %d", what, len(got), len(want))
	}
	for _, all := range [][]Reading{got, want} {
		slices.SortFunc(all, func(a, b Reading) int { return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Value, b.Value)) })
	}
	for i, w := range want {
		if !got[i].Time.Equal(w.Time) || math.Abs(got[i].Value-w.Value) > 1e-9*max(1, math.Abs(w.Value)) {
			t.Fatalf("%s: result %d is %v, want %v", what, i, got[i], w)
		}
	}
}
