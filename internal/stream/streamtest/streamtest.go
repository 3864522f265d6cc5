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
	for _, l := range left {
		for _, r := range right {
			if apart := r.Time.Sub(l.Time); apart.Abs() <= within {
				pairs = append(pairs, Reading{l.Time.Add(max(apart, 0)), l.Value - r.Value})
			}
		}
	}
	return pairs
}

// Slopes has, for each of some readings in order of time, the slope a second over the window that ends with it.
func Slopes(all []Reading, window time.Duration) (slopes []Reading) {
	for i, last := range all {
		var n, x, y, xx, xy float64
		for j := i; j >= 0 && last.Time.Sub(all[j].Time) < window; j-- {
			at := all[j].Time.Sub(last.Time).Seconds()
			n, x, y, xx, xy = n+1, x+at, y+all[j].Value, xx+at*at, xy+at*all[j].Value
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
