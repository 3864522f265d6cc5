//go:build linux

package crash

import (
	"encoding/json"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/client"
	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/netem"
	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/internal/testproc"
)

// A sum's windows overlap, so that its state is never empty.
const (
	sumQuery = `name: sums
qos: {delivery: exactly-once}
operators:
  in:  {type: source, subject: flow}
  sum: {type: aggregate, in: in, fn: sum, window: 100s, step: 20s, idle: 1h}
  out: {type: sink, in: sum, subject: sums}
`
	sumWindow, sumStep = 100, 20
	// sumBatch readings are published at a time. It ends no window.
	sumBatch = 510
)

// summing is a ring of four, which stays connected without any one. The sensor is at
// field, and the query's home, sink and subscriber are at control.
type summing struct {
	t                          *testing.T
	field, east, west, control *testproc.Node
	sums                       *client.Subscription
	readings, windows          int
}

func startSumming(t *testing.T) *summing {
	t.Parallel()
	s := &summing{t: t, field: testproc.NewNode(t, "field"), east: testproc.NewNode(t, "east"), west: testproc.NewNode(t, "west"), control: testproc.NewNode(t, "control")}
	for _, relay := range []*testproc.Node{s.east, s.west} {
		testproc.Join(s.field, relay, netem.Shape{})
		testproc.Join(relay, s.control, netem.Shape{})
	}
	testproc.Start(s.field, s.east, s.west, s.control)
	s.sums = attach(t, s.control, "sums", "sums")
	testmesh.Submit(t, s.control.NATS(), sumQuery)
	s.publish()
	s.expectSums()
	return s
}

// publish returns once field has stored a batch, which is then on its way through the query.
func (s *summing) publish() {
	s.t.Helper()
	_, err := testproc.Publish(s.field.NATS(), s.readings, s.readings+sumBatch, 64, func(n int) *nats.Msg {
		m := testmesh.Reading("flow", n)
		m.Header.Set("ce-delivery", "exactly-once")
		return m
	})
	must(s.t, err)
	s.readings += sumBatch
}

// expectSums wants each window that the readings have closed once, in order.
func (s *summing) expectSums() {
	s.t.Helper()
	for ; (s.windows+1)*sumStep+2 < s.readings; s.windows++ {
		end := (s.windows + 1) * sumStep
		first := max(end-sumWindow, 0)
		var got struct{ Value, Count int }
		m, err := s.sums.Next(testmesh.Context(s.t))
		if err != nil {
			s.t.Fatalf("no sum up to %d came, of %d readings: %v; the query is %+v", end, s.readings, err, testmesh.ShowQuery(s.t, s.control.NATS(), "sums").Operators)
		}
		m.AckAsync()
		data := m.Event.Data()
		must(s.t, json.Unmarshal(data, &got))
		if got.Count != end-first || got.Value != (first+end-1)*(end-first)/2 {
			s.t.Fatalf("got %s, want the sum from %d up to %d", data, first, end)
		}
	}
}

func (s *summing) holdOn(n *testproc.Node) {
	s.t.Helper()
	testmesh.Move(s.t, s.control.NATS(), "sums", "sum", n.Name)
}

func TestAnAggregateOutlivesItsNode(t *testing.T) {
	s := startSumming(t)
	for _, victim := range []*testproc.Node{s.east, s.west} {
		s.holdOn(victim)
		s.publish()
		victim.Kill()
		s.publish()
		s.expectSums()
		if sum := testmesh.ShowQuery(t, s.control.NATS(), "sums").Operators["sum"]; sum.Node == victim.Name || sum.Gaps+sum.Restarts > 0 {
			t.Fatalf("after the end of %s the aggregate is %+v", victim.Name, sum)
		}
		// It comes back with a plan and a state that are out of date.
		victim.Start()
		testproc.AwaitRoutes(s.field, s.east, s.west, s.control)
		s.publish()
		s.expectSums()
	}
}

func TestAQueryOutlivesRestarts(t *testing.T) {
	for name, victims := range map[string]func(*summing) []*testproc.Node{
		"home":   func(s *summing) []*testproc.Node { return []*testproc.Node{s.control} },
		"source": func(s *summing) []*testproc.Node { return []*testproc.Node{s.field} },
		"all":    func(s *summing) []*testproc.Node { return []*testproc.Node{s.control, s.east, s.west, s.field} },
	} {
		t.Run(name, func(t *testing.T) {
			s := startSumming(t)
			s.holdOn(s.east)
			for _, end := range []func(*testproc.Node){(*testproc.Node).Kill, (*testproc.Node).Stop} {
				s.publish()
				for _, n := range victims(s) {
					end(n)
				}
				for _, n := range victims(s) {
					n.Start()
				}
				s.publish()
				s.expectSums()
			}
			testmesh.AwaitQuery(t, s.west.NATS(), "sums", func(q api.Query) bool { return q.State == api.QueryRunning })
		})
	}
}
