//go:build linux

package crash

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/internal/testproc"
	"github.com/weir-mesh/weir/qos"
)

// Each of the plant's queries has a state that one lost or doubled reading would put wrong.
const (
	totalQuery = `name: total
qos: {delivery: exactly-once}
operators:
  in:   {type: source, subject: plant.tank.level}
  work: {type: aggregate, in: in, fn: sum}
  out:  {type: sink, in: work, subject: result.total}
`
	windowsQuery = `name: windows
qos: {delivery: exactly-once}
operators:
  in:   {type: source, subject: "plant.{site}.level"}
  work: {type: aggregate, in: in, fn: sum, window: 20s, step: 4s, idle: 1h}
  out:  {type: sink, in: work, subject: "result.{site}.sum"}
`
	windowsWidth, windowsStep = 20, 4

	pairsQuery = `name: pairs
qos: {delivery: exactly-once}
operators:
  left:  {type: source, subject: secret.pump.recipe}
  right: {type: source, subject: secret.well.recipe}
  work:  {type: join, in: [left, right], within: 100ms, idle: 1h}
  out:   {type: sink, in: work, subject: secret.both.pair}
`
)

// plantQueries names them. The operator with the state is "work" in each.
var plantQueries = []string{"total", "windows", "pairs"}

// startTraffic says who publishes what, and who must get it. It returns once each subscriber has had some of each of its streams.
func (p *plant) startTraffic() {
	const ms = time.Millisecond
	var publishers []func()
	sensor := func(by func(*sensor) error, at *testproc.Node, subject string, every time.Duration, size int, offer string) *stream {
		s := newSensor(subject, every, size, offer)
		s.wire = p.newWire("publisher of "+subject, at)
		p.streams = append(p.streams, s.stream)
		publishers = append(publishers, func() { p.run(&p.publishing, s.wire.name, func() error { return by(s) }) })
		return s.stream
	}
	const once, least, secret = "delivery=exactly-once ", "delivery=at-least-once ", "confidentiality=plant "
	sensor(p.byNATS, p.pump, "plant.pump.flow", 500*ms, 60, once+"priority=mixed")
	sensor(p.byNATS, p.pump, "plant.pump.alarm", 2000*ms, 20, least+"paths=2")
	sensor(p.byNATS, p.tank, "plant.tank.alarm", 2000*ms, 20, once)
	sensor(p.byNATS, p.tank, "plant.tank.image", 5000*ms, 12_000, least+"priority=1")
	sensor(p.byNATS, p.control, "secret.well.valve", 2000*ms, 20, once+secret+"priority=8 paths=2")
	sensor(p.byNATS, p.pump, "secret.pump.notice", 1000*ms, 20, once)
	sensor(p.byMQTT, p.tank, "plant.tank.flow", 1000*ms, 60, once)
	sensor(p.byMQTT, p.pump, "secret.pump.dose", 2000*ms, 20, once+secret)
	sensor(p.byHTTP, p.well, "plant.well.flow", 1000*ms, 60, once)
	sensor(p.byHTTP, p.pump, "plant.pump.hours", 2000*ms, 20, least)
	sensor(p.unacknowledged, p.pump, "plant.pump.vibration", 250*ms, 400, "priority=1 validity=2s supersede=true")
	sensor(p.unacknowledged, p.well, "plant.well.pressure", 500*ms, 20, "paths=2")
	sensor(p.unacknowledged, p.tank, "secret.tank.mix", 500*ms, 200, secret+"paths=2")
	tankLevel := sensor(p.byNATS, p.tank, "plant.tank.level", 500*ms, 20, once)
	pumpLevel := sensor(p.byNATS, p.pump, "plant.pump.level", 500*ms, 20, once)
	left := sensor(p.byNATS, p.pump, "secret.pump.recipe", 1000*ms, 100, once+secret)
	right := sensor(p.byNATS, p.well, "secret.well.recipe", 1000*ms, 100, once+secret)
	p.streams = append(p.streams, totals(tankLevel), windows("result.tank.sum", tankLevel), windows("result.pump.sum", pumpLevel), pairs(left, right))

	exactly := qos.Requirement{Delivery: qos.ExactlyOnce}
	ordered := qos.Requirement{Delivery: qos.ExactlyOnce, Order: qos.BySource}
	thirds := qos.Requirement{Delivery: qos.ExactlyOnce, Confidential: "plant", Where: everyThird + ` && note != "` + secretMarker + `-filter"`}
	p.subscribe(p.withClient, p.control, "recipes", "secret.>", exactly)
	p.subscribe(p.withClient, p.control, "results", "result.>", exactly)
	p.subscribe(p.withNATS, p.control, "plain", "plant.>", qos.Requirement{})
	// Once this is ready, so is the plain one before it.
	p.subscribe(p.withClient, p.control, "historian", "plant.>", qos.Requirement{Delivery: qos.AtLeastOnce})
	p.subscribe(p.withHTTP, p.control, "browser", "plant.*.alarm", qos.Requirement{Delivery: qos.AtLeastOnce})
	p.subscribe(p.withMQTT, p.control, "siren", "plant.tank.alarm", exactly)
	p.subscribe(p.withClient, p.office, "ledger", "plant.*.flow", ordered)
	p.subscribe(p.withClient, p.office, "vault", "secret.*.recipe", thirds)
	p.subscribe(p.withHTTP, p.office, "report", "plant.tank.*", exactly)
	p.subscribe(p.withClient, p.hub, "alarms", "plant.*.alarm", qos.Requirement{Delivery: qos.AtLeastOnce, WarnLatency: 100 * ms})
	p.subscribe(p.withClient, p.hub, "panel", "plant.pump.vibration", qos.Requirement{Where: everyThird})
	p.subscribe(p.withClient, p.hub, "mixer", "secret.tank.mix", qos.Requirement{Confidential: "plant"})
	p.subscribe(p.withMQTT, p.hub, "display", "plant.*.flow", exactly)
	p.subscribe(p.withClient, p.well, "valve", "secret.well.valve", ordered)
	p.subscribe(p.withNATS, p.carrier, "eavesdropper", "secret.>", qos.Requirement{})
	p.subscribe(p.withClient, p.carrier, "hoarder", "secret.>", exactly)
	p.subscribe(p.withClient, p.partner, "snooper", "secret.>", exactly)

	testmesh.Submit(p.t, p.control.NATS(), totalQuery, pairsQuery)
	testmesh.Submit(p.t, p.office.NATS(), windowsQuery)
	for _, start := range publishers {
		start()
	}
	p.awaitTraffic()
	p.lookout.search()
}

// subscribe returns once the subscriber reads.
func (p *plant) subscribe(by func(*subscriber) error, at *testproc.Node, name, subject string, need qos.Requirement) {
	s := &subscriber{account: newAccount(name, subject, need, p.streams, p.lookout.watches(at)), wire: p.newWire(name, at), ready: make(chan struct{})}
	p.accounts = append(p.accounts, s.account)
	p.run(&p.reading, name, func() error { return by(s) })
	select {
	case <-s.ready:
	case <-p.ctx.Done():
		p.t.FailNow()
	}
}

// result is the stream of a query's sink. Its identify tells an event's number from its data, and whether that is right.
func result(subject string, owed func() int, identify func(data []byte) (id int, right bool)) *stream {
	return &stream{subject: subject, delivery: qos.ExactlyOnce, confidential: strings.HasPrefix(subject, "secret."), computed: true, owed: owed, identify: identify}
}

// sum is an aggregate's result.
type sum struct {
	Value, Count int
	End          time.Time
}

// is reports whether it is that of the readings from first up to end.
func (s sum) is(first, end int) bool {
	return s.Count == end-first && s.Value == (first+end-1)*(end-first)/2
}

func totals(of *stream) *stream {
	return result("result.total", of.owed, func(data []byte) (int, bool) {
		var got sum
		err := json.Unmarshal(data, &got)
		return got.Count - 1, err == nil && got.is(0, got.Count)
	})
}

func windows(subject string, of *stream) *stream {
	// The reading that is a second past a window's end closes it.
	closed := func() int { return max(of.owed()-3, 0) / windowsStep }
	return result(subject, closed, func(data []byte) (int, bool) {
		var got sum
		err := json.Unmarshal(data, &got)
		end := int(got.End.Sub(firstReading) / time.Second)
		return end/windowsStep - 1, err == nil && got.is(max(end-windowsWidth, 0), end)
	})
}

func pairs(left, right *stream) *stream {
	return result("secret.both.pair", func() int { return min(left.owed(), right.owed()) }, func(data []byte) (int, bool) {
		var got struct{ Left, Right reading }
		err := json.Unmarshal(data, &got)
		l, isLeft := left.identify(got.Left.bytes())
		r, isRight := right.identify(got.Right.bytes())
		return l, err == nil && isLeft && isRight && l == r
	})
}

func (p *plant) summary() string {
	var acknowledged, results, deliveries int
	var longest time.Duration
	for _, s := range p.streams {
		if s.computed {
			results += s.owed()
		} else {
			acknowledged += s.owed()
		}
	}
	for _, a := range p.accounts {
		for _, count := range a.counts() {
			deliveries += count
		}
		longest = max(longest, a.longestWait)
	}
	return fmt.Sprintf("%d faults; %d acknowledged events and %d results of queries; %d deliveries to %d subscribers, none lost or doubled; the longest wait was about %v",
		p.count, acknowledged, results, deliveries, len(p.accounts), longest.Round(time.Second))
}
