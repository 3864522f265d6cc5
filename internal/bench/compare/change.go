//go:build linux

package main

import (
	"time"

	"github.com/weir-mesh/weir/internal/load"
	"github.com/weir-mesh/weir/internal/netem"
)

// changeAt leaves some steady running between the warm-up and the first change.
const changeAt = warmUp + time.Second

// phase is a state of the link that lasts for the trial's duration, and has a table of its own.
type phase struct {
	table, title string
	link         netem.Shape
	bothWays     bool // the control room begins to send bulk too
}

// changes measures how a full link copes with each phase in turn.
func changes(phases []phase) func(*trial) ([]result, error) {
	return func(t *trial) ([]result, error) {
		link, err := t.emulate()
		if err != nil {
			return nil, err
		}
		from := []site{plant}
		if phases[0].bothWays {
			from = append(from, control)
		}
		lanes, err := t.openLanes(from...)
		if err != nil {
			return nil, err
		}
		start := func(i int) time.Duration { return changeAt + time.Duration(i)*t.duration }
		p := lasting(start(len(phases)))
		for i, l := range lanes {
			t.play(l.alarms, p)
			t.play(l.bulk, load.Period{From: p.From.Add(time.Duration(i) * changeAt), To: p.To})
		}
		for i, ph := range phases {
			timer := time.AfterFunc(start(i), func() { link.SetShape(ph.link) })
			defer timer.Stop()
		}
		histories, err := t.watch(lanes, p)
		if err != nil {
			return nil, err
		}
		results := make([]result, len(phases))
		for i, ph := range phases {
			results[i] = result{Figures: ph.figures(histories, start(i), start(i+1))}
			results[i].Alarms = histories[0].during(start(i), start(i+1)).alarms
		}
		results[0].Alarms = histories[0].during(0, start(1)).alarms
		return results, nil
	}
}

// figures gives the worse direction's.
func (ph phase) figures(histories []history, from, to time.Duration) (worst figures) {
	for _, whole := range histories {
		h := whole.during(from, to)
		f := h.figures(ph.link)
		f["alarms_back_s"], f["link_used_s"] = h.alarmsBack(2*alarmTarget(ph.link)), h.linkUsed(ph.link)
		f["from_s"], f["to_s"] = figure(from.Seconds()), figure(to.Seconds())
		for key, other := range worst {
			switch key {
			case "offered_pct", "payload_pct", "link_pct":
				f[key] = min(f[key], other)
			case "alarms_sent", "alarms_lost", "alarms_queued":
				f[key] += other
			default:
				f[key] = max(f[key], other)
			}
		}
		worst = f
	}
	return worst
}
