//go:build linux

package main

import (
	"testing"
	"time"
)

// played is 10 s on the uplink, with 20 alarms a second. Its functions take the time in seconds.
func played(latency, usedShare func(at float64) figure) (h history) {
	for i := range 200 {
		at := float64(i) / 20
		h.alarms = append(h.alarms, alarm{At: figure(at), MS: latency(at)})
	}
	var bytes int64
	for at := time.Duration(0); at <= 10*time.Second; at += sampleEvery {
		h.samples = append(h.samples, sample{at: at, link: bytes, payload: bytes / 2})
		bytes += int64(float64(usedShare(at.Seconds())) * float64(uplink.BitsPerSecond) / 8 * sampleEvery.Seconds())
	}
	return h
}

// between is inside from one time up to another, and outside at all others.
func between(from, to float64, inside, outside figure) func(float64) figure {
	return func(at float64) figure {
		if at >= from && at < to {
			return inside
		}
		return outside
	}
}

func always(f figure) func(float64) figure { return between(0, 0, f, f) }

func expectFigures(t *testing.T, got, want figures) {
	t.Helper()
	for key, value := range want {
		if found, ok := got[key]; !ok || found.String() != value.String() {
			t.Errorf("%s is %v, want %v", key, found, value)
		}
	}
}

func TestLostAlarmsAreInfinitelyLate(t *testing.T) {
	h := played(between(5, 5.1, never, 25), always(1)).during(warmUp, 10*time.Second)
	expectFigures(t, h.figures(uplink), figures{"alarm_p50_ms": 25, "alarm_p99_ms": never, "alarms_lost": 2, "alarms_sent": 140})
}

func TestAlarmsInABacklogAreNotCalledLost(t *testing.T) {
	h := played(between(9, 10, never, 25), always(1))
	h.alarms[3].MS = never
	markQueued(h.alarms)
	expectFigures(t, h.figures(uplink), figures{"alarm_p99_ms": never, "alarms_lost": 1, "alarms_queued": 20})
}

func TestTheWarmUpIsLeftOut(t *testing.T) {
	h := played(between(0, 3, never, 25), between(0, 3, 0, 0.5)).during(warmUp, 10*time.Second)
	expectFigures(t, h.figures(uplink), figures{"alarm_p99_ms": 25, "alarms_lost": 0, "link_pct": 50, "payload_pct": 25})
}

func TestSettlingTimes(t *testing.T) {
	for name, c := range map[string]struct {
		latency, used  func(float64) figure
		back, linkUsed figure
	}{
		"undisturbed":             {always(25), always(1), 0, 0},
		"disturbed before":        {between(0, 2, 500, 25), between(0, 2, 0, 1), 0, 0},
		"disturbed at first":      {between(2, 4.01, 500, 25), between(2, 5, 0.25, 1), 2, 3.7},
		"a relapse counts":        {between(7, 7.01, never, 25), between(6, 6.5, 0.25, 1), 5, 5.2},
		"disturbed near the end":  {between(9, 9.01, 500, 25), between(8.5, 9, 0, 1), never, never},
		"just outside its limits": {always(73), always(0.79), never, never},
	} {
		t.Run(name, func(t *testing.T) {
			got := phase{link: uplink}.figures([]history{played(c.latency, c.used)}, 2*time.Second, 10*time.Second)
			expectFigures(t, got, figures{"alarms_back_s": c.back, "link_used_s": c.linkUsed})
		})
	}
}

func TestTheWorseDirectionCounts(t *testing.T) {
	both := []history{played(always(500), always(1)), played(always(25), always(0.5))}
	expectFigures(t, phase{link: uplink}.figures(both, 0, 10*time.Second),
		figures{"alarm_p99_ms": 500, "link_pct": 50, "alarms_back_s": never, "link_used_s": never, "alarms_sent": 400})
}
