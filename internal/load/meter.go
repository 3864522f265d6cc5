package load

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"
)

// Meter records when each event of a flow was sent and when it arrived. It is
// safe for concurrent use.
type Meter struct {
	mu        sync.Mutex
	forgotten int // the number of events[0]
	events    []record
}

type record struct {
	sent, arrived time.Time
	copies        int
}

// Period runs from From up to, but not including, To.
type Period struct{ From, To time.Time }

// Since returns the period from a time until now.
func Since(from time.Time) Period { return Period{from, time.Now()} }

// Seconds is the period's length.
func (p Period) Seconds() float64 { return p.To.Sub(p.From).Seconds() }

func (p Period) holds(t time.Time) bool { return !t.Before(p.From) && t.Before(p.To) }

// Send records an event as sent, and returns its number.
func (m *Meter) Send(now time.Time) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.events = append(m.events, record{sent: now})
	return m.forgotten + len(m.events) - 1
}

// Arrive records a copy of event n.
func (m *Meter) Arrive(n int, now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if n < m.forgotten || n-m.forgotten >= len(m.events) {
		return
	}
	r := &m.events[n-m.forgotten]
	if r.copies++; r.copies == 1 {
		r.arrived = now
	}
}

// Forget frees the records of the events sent before a time.
func (m *Meter) Forget(before time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	n, _ := slices.BinarySearchFunc(m.events, before, func(r record, t time.Time) int { return r.sent.Compare(t) })
	m.events, m.forgotten = slices.Clone(m.events[n:]), m.forgotten+n
}

// Fate is what has become of one event. Arrived is zero while it is missing.
type Fate struct{ Sent, Arrived time.Time }

// Fates lists the events in the order in which they were sent.
func (m *Meter) Fates() []Fate {
	m.mu.Lock()
	defer m.mu.Unlock()
	fates := make([]Fate, len(m.events))
	for i, r := range m.events {
		fates[i] = Fate{r.sent, r.arrived}
	}
	return fates
}

// Report is the fate, so far, of the events sent in a period.
type Report struct {
	Sent, Missing, Duplicates int
	latencies                 []time.Duration // sorted
}

// Report covers the events that were sent in p.
func (m *Meter) Report(p Period) Report {
	var report Report
	m.mu.Lock()
	for _, r := range m.events {
		if p.holds(r.sent) {
			report.Sent++
			if r.copies > 0 {
				report.Duplicates += r.copies - 1
				report.latencies = append(report.latencies, r.arrived.Sub(r.sent))
			}
		}
	}
	m.mu.Unlock()
	report.Missing = report.Sent - len(report.latencies)
	slices.Sort(report.latencies)
	return report
}

// Settled is Report, once nothing is missing or after patience at most.
func (m *Meter) Settled(ctx context.Context, p Period, patience time.Duration) Report {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		if report := m.Report(p); report.Missing == 0 || ctx.Err() != nil {
			return report
		}
		select {
		case <-time.After(10 * time.Millisecond):
		case <-ctx.Done():
		}
	}
}

// Percentile is the latency, by nearest rank, of the events that arrived. 100
// gives the highest. It is zero if none did.
func (r Report) Percentile(percent float64) time.Duration {
	if len(r.latencies) == 0 {
		return 0
	}
	return r.latencies[max(int(math.Ceil(percent*float64(len(r.latencies))/100)), 1)-1]
}

// Arrivals counts the events that arrived in p, and finds its longest silence.
func (m *Meter) Arrivals(p Period) (count int, longestGap time.Duration) {
	times := []time.Time{p.From, p.To}
	m.mu.Lock()
	for _, r := range m.events {
		if r.copies > 0 && p.holds(r.arrived) {
			times = append(times, r.arrived)
		}
	}
	m.mu.Unlock()
	slices.SortFunc(times, time.Time.Compare)
	for i := range times[1:] {
		longestGap = max(longestGap, times[i+1].Sub(times[i]))
	}
	return len(times) - 2, longestGap
}
