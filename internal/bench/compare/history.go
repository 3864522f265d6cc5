//go:build linux

package main

import (
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/netem"
)

const (
	// usedShare of the link must be used over each usageSpan.
	usedShare = 0.8
	usageSpan = time.Second
	// lastingFor is how long before a phase's end things must have settled, to count as settled.
	lastingFor = 2 * time.Second
)

// sample counts one direction's bytes so far: all on the link, and the data of the bulk that was published and that arrived.
type sample struct {
	at                     time.Duration
	link, offered, payload int64
}

// history is what happened in one direction. Times count from the start of the load.
type history struct {
	from, to time.Duration
	alarms   []alarm
	samples  []sample
}

// during keeps the alarms that were sent in a phase, and the samples that span it.
func (h history) during(from, to time.Duration) history {
	first := func(at time.Duration) int {
		i, _ := slices.BinarySearchFunc(h.samples, at, func(s sample, at time.Duration) int { return int(s.at - at) })
		return min(i, len(h.samples)-1)
	}
	return history{
		from: from, to: to,
		alarms:  slices.DeleteFunc(slices.Clone(h.alarms), func(a alarm) bool { return float64(a.At) < from.Seconds() || float64(a.At) >= to.Seconds() }),
		samples: h.samples[min(first(from), max(first(to)-1, 0)) : first(to)+1],
	}
}

func (h history) figures(link netem.Shape) figures {
	var latencies []figure
	var lost, queued figure
	for _, a := range h.alarms {
		if latencies = append(latencies, a.MS); a.Queued {
			queued++
		} else if a.MS == never {
			lost++
		}
	}
	first, last := h.samples[0], h.samples[len(h.samples)-1]
	percent := func(bytes int64) figure { return figure(100 * share(bytes, last.at-first.at, link)) }
	return figures{
		"alarm_p50_ms":  percentile(latencies, 50),
		"alarm_p99_ms":  percentile(latencies, 99),
		"alarms_sent":   figure(len(latencies)),
		"alarms_lost":   lost,
		"alarms_queued": queued,
		"offered_pct":   percent(last.offered - first.offered),
		"payload_pct":   percent(last.payload - first.payload),
		"link_pct":      percent(last.link - first.link),
	}
}

func share(bytes int64, d time.Duration, link netem.Shape) float64 {
	return 8 * float64(bytes) / max(d, 1).Seconds() / float64(link.BitsPerSecond)
}

// alarmsBack is the time into the phase after which no alarm that is sent takes longer than limit.
func (h history) alarmsBack(limit figure) figure {
	for _, a := range slices.Backward(h.alarms) {
		if a.MS > limit {
			return h.settledAt(seconds(float64(a.At)))
		}
	}
	return 0
}

// linkUsed is the time into the phase at which the last usageSpan ended that used less than usedShare.
func (h history) linkUsed(link netem.Shape) figure {
	for i, end := range slices.Backward(h.samples) {
		for _, start := range slices.Backward(h.samples[:i]) {
			if span := end.at - start.at; span >= usageSpan-sampleEvery/2 {
				if share(end.link-start.link, span, link) < usedShare {
					return h.settledAt(end.at)
				}
				break
			}
		}
	}
	return 0
}

func (h history) settledAt(at time.Duration) figure {
	if at > h.to-lastingFor {
		return never
	}
	return figure((at - h.from).Seconds())
}
