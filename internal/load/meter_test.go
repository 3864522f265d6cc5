package load

import (
	"testing"
	"time"
)

func at(ms int) time.Time { return time.Unix(1000, 0).Add(time.Duration(ms) * time.Millisecond) }

func TestReport(t *testing.T) {
	var m Meter
	for n := range 102 { // event n takes n+1 ms, and the last two never arrive
		if m.Send(at(1000 * n)); n < 100 {
			m.Arrive(n, at(1000*n+n+1))
		}
	}
	m.Arrive(7, at(500_000))
	m.Arrive(999, at(0))
	r := m.Report(Period{at(0), at(200_000)})
	if r.Sent != 102 || r.Missing != 2 || r.Duplicates != 1 {
		t.Errorf("got %+v", r)
	}
	if fates := m.Fates(); len(fates) != 102 || fates[7] != (Fate{at(7000), at(7008)}) || !fates[101].Arrived.IsZero() {
		t.Errorf("got the fates %v", fates)
	}
	for _, percent := range []int{1, 50, 99, 100} {
		if got, want := r.Percentile(float64(percent)), time.Duration(percent)*time.Millisecond; got != want {
			t.Errorf("p%d is %v, want %v", percent, got, want)
		}
	}
	if r := m.Settled(t.Context(), Period{at(1000), at(3000)}, time.Hour); r.Sent != 2 || r.Percentile(100) != 3*time.Millisecond {
		t.Errorf("events 1 and 2 gave %+v", r)
	}
}

func TestArrivalsCountsSilenceAtTheEnds(t *testing.T) {
	var m Meter
	for n, ms := range []int{10, 400, 50} {
		m.Send(at(0))
		m.Arrive(n, at(ms))
	}
	for end, want := range map[int]time.Duration{500: 350 * time.Millisecond, 1000: 600 * time.Millisecond} {
		if count, gap := m.Arrivals(Period{at(0), at(end)}); count != 3 || gap != want {
			t.Errorf("until %d ms: got %d and %v, want 3 and %v", end, count, gap, want)
		}
	}
}

func TestForgetKeepsNumbers(t *testing.T) {
	var m Meter
	m.Send(at(0))
	m.Send(at(10))
	m.Forget(at(5))
	n := m.Send(at(20))
	m.Arrive(0, at(25))
	m.Arrive(n, at(27))
	if r := m.Report(Period{at(0), at(30)}); n != 2 || r.Sent != 2 || r.Missing != 1 || r.Percentile(50) != 7*time.Millisecond {
		t.Errorf("event %d gave %+v", n, r)
	}
}
