package feed

import (
	"testing"
	"time"
)

func TestPacer(t *testing.T) {
	const ms = time.Millisecond
	type step struct{ now, eventTime, due time.Duration }
	for name, c := range map[string]struct {
		pacer pacer
		steps []step
	}{
		"no pace":                       {pacer{}, []step{{0, 0, 0}, {ms, time.Hour, ms}}},
		"a rate makes up for jitter":    {pacer{rate: 100}, []step{{0, 0, 0}, {0, 0, 10 * ms}, {25 * ms, 0, 25 * ms}, {25 * ms, 0, 30 * ms}}},
		"a pause earns no burst":        {pacer{rate: 2}, []step{{0, 0, 0}, {9000 * ms, 0, 9000 * ms}, {9000 * ms, 0, 9400 * ms}}},
		"speed, with a clock set back":  {pacer{speed: 60}, []step{{0, 0, 0}, {0, time.Minute, 1000 * ms}, {1000 * ms, -time.Minute, 1000 * ms}, {1000 * ms, 2 * time.Minute, 2000 * ms}}},
		"a rate limits a replay":        {pacer{rate: 1, speed: 1000}, []step{{0, 0, 0}, {0, time.Second, 1000 * ms}}},
		"a tiny rate does not overflow": {pacer{rate: 1e-300}, []step{{0, 0, 0}, {0, 0, longestWait}}},
	} {
		start, firstRow := time.Unix(1e9, 0), time.Unix(5e8, 0)
		for i, s := range c.steps {
			if got := c.pacer.due(start.Add(s.now), firstRow.Add(s.eventTime)).Sub(start); got != s.due {
				t.Errorf("%s: event %d is due at %v, want %v", name, i, got, s.due)
			}
		}
	}
}

func TestTheCellsOfARowStayTogetherAtAHighRate(t *testing.T) {
	const ms = time.Millisecond
	for rate, want := range map[float64][]time.Duration{1000: {0, 0, 0, 3 * ms}, 10: {0, 100 * ms, 200 * ms, 300 * ms}} {
		p, now := pacer{rate: rate}, time.Unix(1e9, 0)
		for i, line := range []int{2, 2, 2, 3} {
			if got := p.wait(now, Item{Line: line}); got != want[i] {
				t.Errorf("at %v a second, cell %d waits %v, want %v", rate, i, got, want[i])
			}
		}
	}
}
