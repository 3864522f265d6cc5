package engine

import (
	"maps"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/timer"
	"github.com/weir-mesh/weir/internal/wire"
)

const (
	// Rates are measured over periods that double between these, and only while events flow.
	firstMeasure, lastMeasure = 3 * time.Second, 48 * time.Second
	// A period with fewer than leastItems of output from each task is drawn out, up to lastMeasure.
	leastItems = 6
	// The home hears of a rate that has changed by this factor, and by leastRate bytes a second.
	rateFactor = 1.5
	leastRate  = 10
	// maxSharers bounds the other queries that a report names.
	maxSharers = 16
)

// volume is the output of a task since it started here.
type volume struct{ bytes, items int64 }

// meter measures the rates of an instance's tasks on one host.
type meter struct {
	measure timer.Timer
	// since is when the present period began, or 0 between periods.
	since, period time.Duration
	// counted holds each task's output at that time, and told the rates that the home has.
	counted map[*task]volume
	told    map[uint64]float64
}

func (e *Engine) startMeter(h *hosted) {
	if h.since > 0 || h.alone {
		return
	}
	if h.counted == nil {
		h.counted, h.told, h.measure.Fire = map[*task]volume{}, map[uint64]float64{}, func() { e.readMeter(h) }
	}
	h.since, h.period = e.now|1, min(max(2*h.period, firstMeasure), lastMeasure)
	e.timers.By(&h.measure, e.now+h.period)
}

func (e *Engine) readMeter(h *hosted) {
	if e.now-h.since < lastMeasure && !slices.ContainsFunc(h.tasks, func(t *task) bool { return t.items-h.counted[t].items >= leastItems }) {
		e.timers.By(&h.measure, min(e.now+(e.now-h.since), h.since+lastMeasure))
		return
	}
	counted, told := make(map[*task]volume, len(h.tasks)), make(map[uint64]float64, len(h.tasks))
	flowing, news := false, false
	for _, t := range h.tasks {
		bytes := t.bytes - h.counted[t].bytes
		t.rate, t.measured, counted[t], flowing = float64(bytes)/(e.now-h.since).Seconds(), true, t.volume, flowing || bytes > 0
		old, known := h.told[t.id]
		told[t.id], news = t.rate, news || !known || max(old, t.rate) > rateFactor*min(old, t.rate)+leastRate
	}
	if h.counted, h.since = counted, 0; flowing {
		e.startMeter(h)
	}
	if news && flowing {
		h.told = told
		e.tellRates(h)
	}
}

// tellRates is also for a home that may have missed them, or restarted. The plan may be nil.
func (e *Engine) tellRates(h *hosted) {
	if h == nil || len(h.told) == 0 {
		return
	}
	m, rates := h.message(h.epoch), new(wire.TaskReports)
	for _, id := range sortedKeys(h.told) {
		rates.Reports = append(rates.Reports, &wire.TaskReports_Report{Id: id, Rate: new(h.told[id])})
	}
	m.Kind = &wire.EngineMessage_Reports{Reports: rates}
	e.tell(h.home, m)
}

// reports is for `weir query show`. The plan may be nil.
func (e *Engine) reports(h *hosted) *wire.TaskReports {
	all := new(wire.TaskReports)
	if h == nil {
		return all
	}
	for _, t := range h.tasks {
		past := t.history()
		r := &wire.TaskReports_Report{Id: t.id, Waiting: t.run == nil, Gaps: past.gaps, Restarts: past.restarts, Moves: past.moves}
		switch all.Reports = append(all.Reports, r); {
		case t.measured:
			r.Rate = new(t.rate)
		case t.bytes > 0 && e.now-t.startedAt > time.Second:
			r.Rate = new(float64(t.bytes) / (e.now - t.startedAt).Seconds())
		}
		for _, u := range t.uses {
			if u.plan.query != h.query && len(r.SharedWith) < maxSharers {
				with(&r.SharedWith, u.plan.query)
			}
		}
		if t.run == nil {
			continue
		}
		c := t.run.Counts()
		r.In, r.Out, r.Reason, r.StateBytes = c.In, c.Out, c.Reason, uint64(t.run.StateBytes()+t.logBytes)
		r.Counts = map[string]uint64{"late": c.Late, "bad": c.Bad, "outliers": c.Outliers, "repeats": c.Repeats, "evicted": c.Evicted, "expired": c.Expired}
		maps.DeleteFunc(r.Counts, func(_ string, count uint64) bool { return count == 0 })
		if i := slices.IndexFunc(t.outs, func(o *out) bool { return o.barred != "" }); i >= 0 {
			r.Reason = "its output is kept within group " + t.outs[i].barred + ", which node " + t.outs[i].node + " is not in; pin the sink to a member"
		}
	}
	return all
}
