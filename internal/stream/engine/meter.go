package engine

import (
	"maps"
	"math"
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
	// Slow output is counted on, until it is so many standard deviations from that at the rate which the home has.
	// Else the chance of which readings pass a filter would have the home plan again and again.
	deviations = 3
	// That count is halved when it spans longer than this, so that the distant past cannot hide a change.
	rateMemory = 10 * time.Minute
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
	gauges        []gauge
}

// gauge follows a task's output.
type gauge struct {
	task *task
	// counted is its volume when the period began.
	counted volume
	// told is the rate that the home has, if known. Since that last changed, it has put out so many items, of so many bytes, in so many seconds.
	told, items, bytes, seconds float64
	known                       bool
}

// read ends a period, and reports whether the rate is no longer what the home was told.
func (g *gauge) read(period time.Duration) (news bool) {
	t := g.task
	bytes, items := float64(t.bytes-g.counted.bytes), float64(t.items-g.counted.items)
	if g.seconds > rateMemory.Seconds() {
		g.items, g.bytes, g.seconds = g.items/2, g.bytes/2, g.seconds/2
	}
	g.counted, g.items, g.bytes, g.seconds = t.volume, g.items+items, g.bytes+bytes, g.seconds+period.Seconds()
	t.rate, t.measured = float32(bytes/period.Seconds()), true
	if !g.known || g.differs(bytes, period.Seconds()) {
		g.items, g.bytes, g.seconds = items, bytes, period.Seconds()
		return true
	}
	return g.differs(g.bytes, g.seconds)
}

func (g *gauge) differs(bytes, seconds float64) bool {
	rate, each := bytes/seconds, float64(g.task.bytes)/float64(max(g.task.items, 1))
	most, least := max(g.told, rate), min(g.told, rate)
	return most > rateFactor*least+leastRate && (most-least)*seconds > deviations*math.Sqrt(most*seconds*each)
}

func (e *Engine) startMeter(h *hosted) {
	if h.since > 0 || h.alone {
		return
	}
	if h.measure.Fire == nil {
		h.measure.Fire = func() { e.readMeter(h) }
	}
	h.since, h.period = e.now|1, min(max(2*h.period, firstMeasure), lastMeasure)
	e.timers.By(&h.measure, e.now+h.period)
}

// fitGauges gives each of the plan's tasks one, in their order.
func (h *hosted) fitGauges() {
	if slices.EqualFunc(h.gauges, h.tasks, func(g gauge, t *task) bool { return g.task == t }) {
		return
	}
	old := make(map[*task]gauge, len(h.gauges))
	for _, g := range h.gauges {
		old[g.task] = g
	}
	h.gauges = make([]gauge, len(h.tasks))
	for i, t := range h.tasks {
		h.gauges[i] = old[t]
		h.gauges[i].task = t
	}
}

func (e *Engine) readMeter(h *hosted) {
	h.fitGauges()
	period := e.now - h.since
	if period < lastMeasure && !slices.ContainsFunc(h.gauges, func(g gauge) bool { return g.task.items-g.counted.items >= leastItems }) {
		e.timers.By(&h.measure, min(e.now+period, h.since+lastMeasure))
		return
	}
	flowing, news := false, false
	for i := range h.gauges {
		g := &h.gauges[i]
		flowing = flowing || g.task.bytes > g.counted.bytes
		news = g.read(period) || news
	}
	if h.since = 0; !flowing {
		return
	}
	if e.startMeter(h); news {
		for i := range h.gauges {
			g := &h.gauges[i]
			g.told, g.known = g.bytes/g.seconds, true
		}
		e.tellRates(h)
	}
}

// tellRates is also for a home that may have missed them, or restarted. The plan may be nil.
func (e *Engine) tellRates(h *hosted) {
	if h == nil {
		return
	}
	rates := new(wire.TaskReports)
	for _, g := range h.gauges {
		if g.known {
			rates.Reports = append(rates.Reports, &wire.TaskReports_Report{Id: g.task.id, Rate: new(g.told)})
		}
	}
	if m := h.message(h.epoch); len(rates.Reports) > 0 {
		m.Kind = &wire.EngineMessage_Reports{Reports: rates}
		e.tell(h.home, m)
	}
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
			r.Rate = new(float64(t.rate))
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
