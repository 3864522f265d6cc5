//go:build linux

package main

import (
	"fmt"
	"time"

	"github.com/weir-mesh/weir/internal/load"
)

const (
	floodBurst = 1000
	countEvery = 5 * time.Millisecond
	// ordinaryPriority is that of an event that names none.
	ordinaryPriority = 4
)

// smallMessages have 128 bytes of incompressible data.
func smallMessages(perSecond float64) channel {
	return channel{load.Stream{Subject: plant.bulkSubject(), Priority: ordinaryPriority, PerSecond: perSecond, Bytes: 128}, plant}
}

func floodScenario(name, form string, cloudEvents bool) scenario {
	return scenario{
		name: name, group: "throughput", aim: manyMessages, length: 0.2, weight: 1, takes: ofTiers(defaults, tuned),
		run: func(t *trial) ([]result, error) { return flood(t, cloudEvents) },
		tables: []table{{name, "128-byte messages over loopback, " + form,
			[]column{{"per_second", "delivered a second"}, {"sent", "sent"}, {"lost", "lost"}}, judgeFlood}},
	}
}

// flood publishes as fast as the broker takes it. The time runs to the last arrival.
func flood(t *trial, cloudEvents bool) ([]result, error) {
	b, err := t.startBrokers()
	if err != nil {
		return nil, err
	}
	var to sink
	send, err := b.flood(smallMessages(0), cloudEvents, &to)
	if err != nil {
		return nil, err
	}
	if err := t.sendUntilArrival(&to, func(int) error { return send(1) }); err != nil {
		return nil, err
	}
	t.ready()
	to.arrived.Store(0)
	began, sent := time.Now(), int64(0)
	for ; time.Since(began) < t.duration && t.ctx.Err() == nil; sent += floodBurst {
		if err := send(floodBurst); err != nil {
			return nil, err
		}
	}
	arrived, lastAt, err := t.awaitArrivals(&to, sent)
	return []result{{Figures: figures{
		"per_second": figure(float64(arrived) / lastAt.Sub(began).Seconds()),
		"sent":       figure(sent),
		"lost":       figure(sent - arrived),
	}}}, err
}

// awaitArrivals returns when the sink has counted to sent, or has fallen silent.
func (t *trial) awaitArrivals(to *sink, sent int64) (arrived int64, lastAt time.Time, err error) {
	lastAt = time.Now()
	err = t.await("the backlog to arrive", countEvery, func() (bool, error) {
		if now := min(to.arrived.Load(), sent); now > arrived {
			arrived, lastAt = now, time.Now()
		}
		return arrived == sent || time.Since(lastAt) > silence, nil
	})
	return arrived, lastAt, err
}

func judgeFlood(weir row, peers rows) []verdict {
	times := func(factor figure, p product, what string) verdict {
		return against(fmt.Sprintf("At least %.2g × %s", float64(factor), what), peers.of(p.made), highest("per_second"), func(best row) (bool, string) {
			ratio := weir.median("per_second") / best.median("per_second")
			return ratio >= factor, fmt.Sprintf("%v × %s, with %v lost", ratio, best.system.name(), weir.median("lost"))
		})
	}
	return []verdict{times(0.6, natsLeaf, "a leaf link"), times(4, mosquitto, "Mosquitto")}
}
