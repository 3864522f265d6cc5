package main

import "testing"

func TestGarbageIsBoundedForSmallAndLargeHeaps(t *testing.T) {
	for live, want := range map[uint64]int{0: 500, 10 << 20: 200, 40 << 20: 50, 1 << 30: 33} {
		if got := collectorPercent(live); got != want {
			t.Errorf("with %d bytes live: got %d%%, want %d%%", live, got, want)
		}
	}
}
