//go:build linux

package main

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"
)

const (
	// readingsPerSecond is 16 times what the link holds uncompressed.
	readingsPerSecond = 20_000
	pumps             = 200
)

var readingsScenario = scenario{
	name: "json", group: "throughput", aim: fewBytes, link: uplink, length: 0.3, weight: 1, run: readings,
	takes: func(s system) bool { return ofTiers(defaults, tuned)(s) || s == system{natsLeaf, general} },
	tables: []table{{"json", "1 KiB JSON readings: " + describe(uplink),
		[]column{{"per_second", "delivered a second"}, {"offered_per_second", "offered a second"}, {"link_pct", "link used, %"}}, judgeReadings}},
}

// gauges are what each pump reports. A value is in hundredths, and its noise is uniform.
var gauges = []struct {
	name, unit   string
	usual, noise int
}{
	{"suction_pressure", "bar", 210, 30}, {"discharge_pressure", "bar", 1480, 120}, {"flow_rate", "m3/h", 31200, 1500},
	{"motor_current", "A", 8650, 400}, {"motor_voltage", "V", 40000, 600}, {"shaft_speed", "rpm", 296000, 2000},
	{"bearing_temperature", "degC", 6800, 150}, {"winding_temperature", "degC", 9100, 150}, {"vibration_axial", "mm/s", 190, 80},
	{"vibration_radial", "mm/s", 280, 110}, {"seal_pressure", "bar", 420, 25}, {"oil_level", "%", 8200, 40},
}

// pumpReadings returns a maker of the JSON that the pumps send in turn, each once a second, padded to size.
func pumpReadings(size int) func(n int) []byte {
	random, epoch := rand.New(rand.NewPCG(1, 1)), time.Date(2026, time.March, 1, 6, 0, 0, 0, time.UTC)
	var out []byte
	return func(n int) []byte {
		pump := n % pumps
		out = strconv.AppendInt(append(out[:0], `{"site":"north","device":"pump-`...), int64(100+pump), 10)
		at := epoch.Add(time.Duration(n)*time.Second/pumps + time.Duration(random.IntN(5))*time.Millisecond)
		out = at.AppendFormat(append(out, `","time":"`...), time.RFC3339Nano)
		out = strconv.AppendInt(append(out, `","model":"centrifugal","firmware":"4.2.1","sequence":`...), int64(n/pumps), 10)
		out = append(out, `,"state":"running","measurements":[`...)
		for _, g := range gauges {
			value := g.usual*(900+pump)/1000 + random.IntN(g.noise) // no two pumps are alike
			out = append(append(append(out, `{"name":"`...), g.name...), `","value":`...)
			out = append(strconv.AppendInt(out, int64(value/100), 10), '.', byte('0'+value/10%10), byte('0'+value%10))
			out = append(append(append(out, `,"unit":"`...), g.unit...), `","quality":"good"},`...)
		}
		for out = append(out[:len(out)-1], "]}"...); len(out) < size; {
			out = append(out, ' ')
		}
		return out
	}
}

func readings(t *trial) ([]result, error) {
	if _, err := t.emulate(); err != nil {
		return nil, err
	}
	b, err := t.startBrokers()
	if err != nil {
		return nil, err
	}
	c := bulkChannel(plant, t.link)
	reading := pumpReadings(c.Bytes)
	c.PerSecond, c.JSON = readingsPerSecond, func(n int) string { return string(reading(n)) }
	f, err := t.openFlow(b, c, false)
	if err != nil {
		return nil, err
	}
	f.events.data = reading // which makes no string
	t.ready()
	p := lasting(warmUp + t.duration)
	t.play(f, p)
	histories, err := t.sample([]lane{{bulk: f}}, p)
	if err != nil {
		return nil, err
	}
	all := histories[0].during(warmUp, warmUp+t.duration).figures(t.link)
	eventsInPercent := figure(t.link.BitsPerSecond) / 100 / 8 / figure(c.Bytes)
	return []result{{Figures: figures{
		"per_second":         all["payload_pct"] * eventsInPercent,
		"offered_per_second": all["offered_pct"] * eventsInPercent,
		"link_pct":           all["link_pct"],
	}}}, nil
}

func judgeReadings(weir row, peers rows) []verdict {
	return []verdict{against("More events a second than any peer", peers, highest("per_second"), func(best row) (bool, string) {
		ours, theirs := weir.median("per_second"), best.median("per_second")
		return ours > theirs, fmt.Sprintf("%v; %s has %v", ours, best.system.name(), theirs)
	})}
}
