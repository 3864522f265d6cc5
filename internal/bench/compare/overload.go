//go:build linux

package main

import (
	"time"

	"github.com/weir-mesh/weir/internal/load"
	"github.com/weir-mesh/weir/internal/netem"
)

const (
	warmUp      = 3 * time.Second
	sampleEvery = 100 * time.Millisecond
	// backlogPatience is how long after the load a backlog may still deliver an alarm.
	backlogPatience = 25 * time.Second
	// silence with no delivery shows that a backlog is gone.
	silence = 2 * time.Second
)

func alarmChannel(from site, link netem.Shape) channel {
	perSecond := 20.0
	if link.BitsPerSecond < 1e6 {
		perSecond = 1
	}
	return channel{load.Alarms(from.alarmSubject(), perSecond), from}
}

// bulkChannel offers twice the link's rate in data alone.
func bulkChannel(from site, link netem.Shape) channel {
	return channel{load.Bulk(from.bulkSubject(), 2*link.BitsPerSecond), from}
}

// lane is the traffic from one site.
type lane struct{ alarms, bulk *flow }

// openLanes starts the brokers, and returns once the trial may begin.
func (t *trial) openLanes(from ...site) (lanes []lane, err error) {
	b, err := t.startBrokers()
	if err != nil {
		return nil, err
	}
	for _, s := range from {
		var l lane
		if l.alarms, err = t.openFlow(b, alarmChannel(s, t.link), true); err != nil {
			return nil, err
		}
		if l.bulk, err = t.openFlow(b, bulkChannel(s, t.link), false); err != nil {
			return nil, err
		}
		if t.system.throttled() {
			if err := t.throttle(l.bulk); err != nil {
				return nil, err
			}
		}
		lanes = append(lanes, l)
	}
	t.ready()
	return lanes, nil
}

// sample counts the lanes' bytes until the load ends.
func (t *trial) sample(lanes []lane, p load.Period) ([]history, error) {
	histories := make([]history, len(lanes))
	for over := false; !over; {
		now, carried := time.Now(), t.network.carried()
		for i, l := range lanes {
			histories[i].samples = append(histories[i].samples, sample{
				at:      now.Sub(p.From),
				link:    carried[l.bulk.from],
				offered: l.bulk.sent.Load() * int64(l.bulk.Bytes),
				payload: l.bulk.arrived.Load() * int64(l.bulk.Bytes),
			})
		}
		over = !now.Before(p.To)
		if err := t.sleep(sampleEvery - time.Since(p.From)%sampleEvery); err != nil {
			return nil, err
		}
	}
	return histories, nil
}

// watch is sample, and then waits for the alarms that are still on their way.
func (t *trial) watch(lanes []lane, p load.Period) ([]history, error) {
	histories, err := t.sample(lanes, p)
	if err != nil {
		return nil, err
	}
	for i, l := range lanes {
		if histories[i].alarms, err = t.drain(l, p); err != nil {
			return nil, err
		}
	}
	return histories, nil
}

func (t *trial) drain(l lane, p load.Period) ([]alarm, error) {
	var seen int64
	for heard := time.Now(); time.Since(heard) < silence+2*t.link.Delay && l.alarms.meter.Report(load.Since(p.From)).Missing > 0; {
		if time.Since(p.To) > backlogPatience {
			return markQueued(l.alarms.fates(p.From)), nil
		}
		if arrived := l.alarms.arrived.Load() + l.bulk.arrived.Load(); arrived > seen {
			seen, heard = arrived, time.Now()
		}
		if err := t.sleep(sampleEvery); err != nil {
			return nil, err
		}
	}
	return l.alarms.fates(p.From), nil
}

// markQueued is for a backlog that still delivers. What no later alarm has overtaken may be in it.
func markQueued(alarms []alarm) []alarm {
	for i := len(alarms) - 1; i >= 0 && alarms[i].MS == never; i-- {
		alarms[i].Queued = true
	}
	return alarms
}

func lasting(d time.Duration) load.Period {
	now := time.Now()
	return load.Period{From: now, To: now.Add(d)}
}

// overload measures a full link that stays as it is.
func overload(t *trial) ([]result, error) {
	lanes, err := t.openLanes(plant)
	if err != nil {
		return nil, err
	}
	p := lasting(warmUp + t.duration)
	t.play(lanes[0].alarms, p)
	t.play(lanes[0].bulk, p)
	histories, err := t.watch(lanes, p)
	if err != nil {
		return nil, err
	}
	measured := histories[0].during(warmUp, warmUp+t.duration)
	return []result{{Figures: measured.figures(t.link), Alarms: histories[0].alarms}}, nil
}

func emulatedOverload(t *trial) ([]result, error) {
	if _, err := t.emulate(); err != nil {
		return nil, err
	}
	return overload(t)
}
