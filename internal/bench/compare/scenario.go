//go:build linux

package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/netem"
	"github.com/weir-mesh/weir/internal/units"
)

var (
	uplink    = netem.Shape{BitsPerSecond: 10e6, Delay: 20 * time.Millisecond}
	satellite = netem.Shape{BitsPerSecond: 1e6, Delay: 150 * time.Millisecond}
	fibre     = netem.Shape{BitsPerSecond: 100e6, Delay: 5 * time.Millisecond}
	radio     = netem.Shape{BitsPerSecond: 64e3, Delay: 300 * time.Millisecond}

	droppedUplink = netem.Shape{BitsPerSecond: uplink.BitsPerSecond / 10, Delay: uplink.Delay}
)

// scenario is one kind of run.
type scenario struct {
	name, group string
	optIn       bool
	aim         aim
	link        netem.Shape
	// length is the multiple of --duration for which it measures.
	length float64
	// weight is the part of the machine that a run must have to itself.
	weight float64
	takes  func(system) bool
	// lacks, if set, says why it cannot run here, or nothing.
	lacks func(*tools) string
	// run returns a result for each table, in their order.
	run    func(*trial) ([]result, error)
	tables []table
}

func (s scenario) aliases() []string {
	if s.optIn {
		return []string{"all", s.group, s.name}
	}
	return []string{"all", "default", s.group, s.name}
}

func scenarioNames() []string { return allAliases(scenarios) }

var scenarios = []scenario{
	overloadScenario("10mbit", uplink, 90, 1),
	overloadScenario("1mbit", satellite, 85, 1),
	overloadScenario("100mbit", fibre, 90, 0.6),
	overloadScenario("64kbit", radio, 70, 3),
	changeScenario("rate",
		phase{table: "drop", title: "The link drops to a tenth of its rate", link: droppedUplink},
		phase{table: "recover", title: "The link recovers", link: uplink}),
	changeScenario("both", phase{table: "both", title: "The other direction fills too", link: uplink, bothWays: true}),
	changeScenario("jitter", phase{table: "jitter", title: "The delay begins to jitter by a fifth",
		link: netem.Shape{BitsPerSecond: uplink.BitsPerSecond, Delay: uplink.Delay, Jitter: uplink.Delay / 5}}),
	floodScenario("bare", "bare", false),
	floodScenario("cloudevents", "as CloudEvents", true),
	readingsScenario,
	idleScenario,
	sensorsScenario("sensors", "over "+describe(uplink), uplink),
	sensorsScenario("sensors-near", "over a link with no delay", netem.Shape{}),
	kernelScenario("cubic", 0),
	kernelScenario("cubic", 1),
	kernelScenario("bbr", 0),
	kernelScenario("bbr", 1),
	refineryScenario,
	tenTimesScenario,
	idleNodeScenario,
}

// tableNamed is zero if there is none.
func tableNamed(name string) table {
	for _, sc := range scenarios {
		if i := slices.IndexFunc(sc.tables, func(t table) bool { return t.name == name }); i >= 0 {
			return sc.tables[i]
		}
	}
	return table{}
}

// ofTiers takes weir, and the peers with these settings.
func ofTiers(tiers ...tier) func(system) bool {
	return func(s system) bool { return s.isWeir() || slices.Contains(tiers, s.tier) }
}

func describe(link netem.Shape) string {
	return fmt.Sprintf("%s, %v ms", units.FormatRate(float64(link.BitsPerSecond)), milliseconds(link.Delay))
}

// weightOf lets weir run beside the three hand-tuned peers, but on the fastest link alone. The untuned
// peers join them only on the slowest: on a distant link nats-server's default compression takes much of a core.
func weightOf(link netem.Shape) float64 {
	switch {
	case link.BitsPerSecond > uplink.BitsPerSecond:
		return 1.5
	case link.BitsPerSecond >= satellite.BitsPerSecond:
		return 0.25
	default:
		return 0.1
	}
}

var overloadColumns = []column{
	{"alarm_p50_ms", "alarm p50, ms"}, {"alarm_p99_ms", "alarm p99, ms"},
	{"alarms_sent", "alarms sent"}, {"alarms_lost", "lost"}, {"alarms_queued", fmt.Sprintf("still queued %v s after the load", backlogPatience.Seconds())},
	{"payload_pct", "bulk payload, %"}, {"link_pct", "link used, %"}, {"offered_pct", "bulk offered, %"},
}

func overloadScenario(name string, link netem.Shape, payloadPercent figure, length float64) scenario {
	return scenario{
		name: name, group: "overload", link: link, length: length, weight: weightOf(link),
		takes: ofTiers(defaults, general, tuned), run: emulatedOverload,
		tables: []table{{name, "A full link: " + describe(link), overloadColumns, judgeOverload(link, payloadPercent)}},
	}
}

func changeScenario(name string, phases ...phase) scenario {
	s := scenario{name: name, group: "change", link: uplink, length: 0.8, weight: weightOf(uplink), takes: ofTiers(general, tuned), run: changes(phases)}
	columns := append([]column{{"alarms_back_s", "alarms back, s"}, {"link_used_s", "link 80% used, s"}}, overloadColumns[:6]...)
	for _, ph := range phases {
		s.tables = append(s.tables, table{ph.table, ph.title, columns, judgeChange(ph.link)})
		if ph.bothWays {
			s.weight *= 2
		}
	}
	return s
}
