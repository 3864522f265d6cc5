package acceptance

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/lab"
	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/internal/testmesh/horizon"
	"github.com/weir-mesh/weir/internal/topology"
	"github.com/weir-mesh/weir/qos"
)

func TestQueriesBeyondTheHorizon(t *testing.T) {
	t.Parallel()
	horizon.Zero(t, TestNoReadingCrossesAThinLink, TestTheValveClosesThoughTheLinkIsDead, TestAMovedAggregateEqualsOneThatStayed)
}

func dataOf[Data leak | window](s *subscriber) (data Data) {
	s.t.Helper()
	must(s.t, json.Unmarshal(s.next().Event.Data(), &data))
	return data
}

// leakQuery lacks the end of its sink. Its join is wide, so that a slow machine cannot part two readings.
const leakQuery = `name: leak
qos: {priority: 9, delivery: exactly-once}
operators:
  level:        {type: source, subject: "plant.{tank}.level"}
  pressure:     {type: source, subject: "plant.{tank}.pressure"}
  low-level:    {type: filter, in: level, where: value < 0}
  low-pressure: {type: filter, in: pressure, where: value < 0}
  both:         {type: join, in: [low-level, low-pressure], within: 1m}
  close:        {type: trigger, in: both, command: close-valve, every: 30s}
  out:          {type: sink, in: close, subject: "plant.{tank}.valve"`

type leak struct {
	Command string
	Cause   struct{ Left, Right reading }
}

// startLeak has the sensors at two nodes of a site, whose gate is behind a thin link from control.
func startLeak(t *testing.T, sinkEnd string) mesh {
	m := start(t, lab.Options{}, link("tank", "gate", time.Millisecond), link("pump", "gate", time.Millisecond),
		topology.Link{A: "gate", B: "control", Delay: 100 * time.Millisecond, BitsPerSecond: 256_000})
	testmesh.Submit(t, m.Conn("control"), leakQuery+sinkEnd)
	return m
}

func (m mesh) expectValveCloses(valve *subscriber) {
	m.t.Helper()
	m.sensor("tank", "/leak", "plant.t1.level", nil).sendValues(-1)
	m.sensor("pump", "/leak", "plant.t1.pressure", nil).sendValues(-2)
	if got := dataOf[leak](valve); got.Command != "close-valve" || got.Cause.Left.Value != -1 || got.Cause.Right.Value != -2 {
		m.t.Errorf("the valve got %+v", got)
	}
}

// awaitReadings returns the query once both filters have seen so many readings.
func (m mesh) awaitReadings(count uint64) api.Query {
	m.t.Helper()
	return testmesh.AwaitQuery(m.t, m.Conn("control"), "leak", func(q api.Query) bool {
		return q.Operators["low-level"].In >= count && q.Operators["low-pressure"].In >= count
	})
}

func TestNoReadingCrossesAThinLink(t *testing.T) {
	t.Parallel()
	for sink, sinkEnd := range map[string]string{"control": "}", "tank": ", with: level}"} {
		t.Run("sink at "+sink, func(t *testing.T) {
			const readings, noiseBytes = 100, 4000
			m := startLeak(t, sinkEnd)
			valve := m.subscribe(sink, "valve", "plant.t1.valve", qos.Requirement{})
			before := m.Carried("gate", "control")
			m.sensor("tank", "/level", "plant.t1.level", nil).send(ramp(0, readings, noiseBytes)...)
			m.sensor("pump", "/pressure", "plant.t1.pressure", nil).send(ramp(0, readings, noiseBytes)...)
			for id, o := range m.awaitReadings(readings).Operators {
				if (o.Node == "control") != (id == "out" && sink == "control") {
					t.Errorf("%s runs at %s", id, o.Node)
				}
			}
			m.expectValveCloses(valve)
			// Plans and probes cross too, so the bound is a tenth of what one sensor sent.
			if crossed := m.Carried("gate", "control") - before; crossed > readings*noiseBytes/10 {
				t.Errorf("%d bytes crossed the thin link", crossed)
			}
		})
	}
}

func TestTheValveClosesThoughTheLinkIsDead(t *testing.T) {
	m := startLeak(t, ", with: level}")
	valve := m.subscribe("tank", "valve", "plant.t1.valve", qos.Requirement{})
	m.sensor("tank", "/level", "plant.t1.level", nil).sendValues(50)
	m.sensor("pump", "/pressure", "plant.t1.pressure", nil).sendValues(3)
	m.awaitReadings(1)

	m.Link("gate", "control").SetTarget("")
	m.Link("gate", "control").Reset()
	for _, node := range []string{"gate", "tank", "pump"} {
		testmesh.Eventually(t, "the loss of control at "+node, func() bool { return lab.PathTo(m.status(node), "control") == nil })
	}
	m.expectValveCloses(valve)
}

type window struct {
	Value      float64
	Count      int
	Start, End time.Time
}

// sumQuery takes its name, its delivery, and the end of its aggregate. Each has a
// filter of its own, or the two would share the aggregate.
const sumQuery = `name: %[1]s
qos: {delivery: %[2]s}
operators:
  in:  {type: source, subject: flow}
  own: {type: filter, in: in, where: 'unit != "%[1]s"'}
  sum: {type: aggregate, in: own, fn: sum, window: 100s, step: 20s, idle: 1h%[3]s}
  out: {type: sink, in: sum, subject: %[1]s}
`

func TestAMovedAggregateEqualsOneThatStayed(t *testing.T) {
	t.Parallel()
	for _, delivery := range []qos.Delivery{qos.AtMostOnce, qos.ExactlyOnce} {
		t.Run(delivery.String(), func(t *testing.T) {
			const moves = 20
			m := start(t, lab.Options{}, link("field", "east", time.Millisecond), link("east", "west", 3*time.Millisecond), link("west", "control", time.Millisecond))
			nc := m.Conn("control")
			moved, stayed := m.subscribe("control", "moved", "moved", qos.Requirement{}), m.subscribe("control", "stayed", "stayed", qos.Requirement{})
			testmesh.Submit(t, nc, fmt.Sprintf(sumQuery, "moved", delivery, ""), fmt.Sprintf(sumQuery, "stayed", delivery, ", node: field"))
			stop := flow(m.Conn("field"))
			for i := range moves {
				to := []string{"east", "control", "field", "west"}[i%4]
				taken := testmesh.ShowQuery(t, nc, "moved").Operators["own"].In
				testmesh.AwaitQuery(t, nc, "moved", func(q api.Query) bool { return q.Operators["own"].In > taken })
				testmesh.Move(t, nc, "moved", "sum", to)
			}
			// The windows that end 20 s or more before the last reading have closed.
			for i := range stop()/20 - 1 {
				got, want := dataOf[window](moved), dataOf[window](stayed)
				first, end := max(20*i-80, 0), 20*i+20
				if got != want || got.Count != end-first || got.Value != float64((first+end-1)*(end-first)/2) {
					t.Fatalf("window %d, of the readings from %d up to %d, is %+v; the one that stayed has %+v", i, first, end, got, want)
				}
			}
			if sum := testmesh.ShowQuery(t, nc, "moved").Operators["sum"]; sum.Moves < moves || sum.Gaps+sum.Restarts > 0 {
				t.Errorf("the aggregate is %+v, want %d moves and nothing lost", sum, moves)
			}
		})
	}
}

// flow publishes 0, 1, 2… dated a second apart, about a thousand a second, until stop, which counts them.
func flow(nc *nats.Conn) (stop func() int) {
	done, count := make(chan struct{}), make(chan int, 1)
	go func() {
		n := 0
		for ; nc.PublishMsg(testmesh.Reading("flow", n)) == nil; n++ {
			select {
			case <-time.After(time.Millisecond):
			case <-done:
				count <- n + 1
				return
			}
		}
		count <- n
	}()
	return func() int {
		close(done)
		return <-count
	}
}

func TestConfidentialReadingsGiveConfidentialResults(t *testing.T) {
	t.Parallel()
	m := startCarried(t, false)
	member := m.control.subscribe("member", "batches", qos.Requirement{})
	outsider := m.carrier.subscribe("outsider", "batches", qos.Requirement{})
	nc := m.control.plainClient()
	testmesh.Submit(t, nc, `name: batches
operators:
  in:   {type: source, subject: recipe}
  note: {type: trigger, in: in, command: mix}
  out:  {type: sink, in: note, subject: batches}
`)
	mixer := m.field.sensor("/mixer", "recipe", offer{"confidentiality": "plant"})
	expectSealed := func(id string) {
		t.Helper()
		mixer.publish(mixer.event(id, []byte(secretBody)))
		if got := member.next().Event; !strings.Contains(string(got.Data()), secret) || got.Extensions()["confidentiality"] != "plant" {
			t.Errorf("the member got %v", got)
		}
	}
	expectSealed("first")

	if _, err := api.Call[api.QuerySummary](testmesh.Context(t), nc, api.SubjectQueryMove, api.QueryMoveRequest{Name: "batches", Operator: "note", Node: "carrier"}); err == nil {
		t.Error("an operator with confidential readings was moved to the outsider")
	}
	expectSealed("second")
	if q := testmesh.ShowQuery(t, nc, "batches"); q.Operators["note"].Node == "carrier" {
		t.Errorf("the query is %+v", q)
	}

	m.control.sensor("/last", "batches", nil).sendValues(1)
	outsider.expect("1")
	for what, content := range map[string][]byte{"links": m.links.bytes(), "store": filesIn(t, m.carrier.config.Store), "log": m.carrier.log.bytes()} {
		if strings.Contains(string(content), secret) {
			t.Errorf("the carrier's %s hold a secret", what)
		}
	}
}
