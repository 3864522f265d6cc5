//go:build linux

package main

import "fmt"

// idlePerSecond leaves every process asleep when the next message comes.
const idlePerSecond = 200

// Zenoh is left out, since the pipes to its clients would count against it.
var idleScenario = scenario{
	name: "idle", group: "idle", aim: lowLatency, length: 0.3, weight: 1, run: idle,
	takes: func(s system) bool { return s.product != zenoh && ofTiers(defaults, tuned)(s) },
	tables: []table{{"idle", "An idle hop over loopback, one way from client to client",
		[]column{{"p50_us", "median, µs"}, {"p99_us", "p99, µs"}}, judgeIdle}},
}

func idle(t *trial) ([]result, error) {
	b, err := t.startBrokers()
	if err != nil {
		return nil, err
	}
	f, err := t.openFlow(b, smallMessages(idlePerSecond), true)
	if err != nil {
		return nil, err
	}
	t.ready()
	p := lasting(t.duration)
	t.play(f, p)
	if err := t.sleep(t.duration); err != nil {
		return nil, err
	}
	f.meter.Settled(t.ctx, p, silence)
	var latencies []figure
	for _, a := range f.fates(p.From) {
		latencies = append(latencies, 1000*a.MS)
	}
	return []result{{Figures: figures{"p50_us": percentile(latencies, 50), "p99_us": percentile(latencies, 99)}}}, nil
}

func judgeIdle(weir row, peers rows) []verdict {
	return []verdict{against("At most 100 µs more than a leaf link, at the median", peers.of(natsLeaf.made), lowest("p50_us"), func(best row) (bool, string) {
		added := weir.median("p50_us") - best.median("p50_us")
		return added <= 100, fmt.Sprintf("%v µs more than %s", added, best.system.name())
	})}
}
