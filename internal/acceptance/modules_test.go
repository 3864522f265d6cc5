package acceptance

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/broker"
	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/lab"
	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/internal/testmesh/horizon"
	"github.com/weir-mesh/weir/internal/wasm/wasmtest"
	"github.com/weir-mesh/weir/qos"
)

func TestModulesBeyondTheHorizon(t *testing.T) {
	t.Parallel()
	horizon.Zero(t, TestAnAddedTypeRunsElsewhereAndItsStateMoves)
}

// through is a running testmesh.Through, which is fed at field and read at control. Its
// guarantee keeps the state even if a slow machine makes a node seem lost.
type through struct {
	mesh
	name string
	out  *subscriber
}

func (m mesh) through(name, work string) through {
	m.t.Helper()
	q := through{m, name, m.subscribe("control", name, name+".out", qos.Requirement{})}
	testmesh.Submit(m.t, m.Conn("control"), testmesh.Through(name, work)+"qos: {delivery: exactly-once}")
	return q
}

func (q through) feed(bodies ...string) {
	q.t.Helper()
	for _, body := range bodies {
		must(q.t, q.Conn("field").Publish(q.name+".in", []byte(body)))
	}
}

// expectTally feeds a wasmtest.Tally its nth event.
func (q through) expectTally(n int) {
	q.t.Helper()
	q.feed("7")
	if got := string(q.out.next().Event.Data()); got != strings.Repeat("1", n) {
		q.t.Fatalf("the query %s gave %s, want a tally of %d", q.name, got, n)
	}
}

func awaitNote(t *testing.T, nc *nats.Conn, query, text string) api.Query {
	t.Helper()
	return testmesh.AwaitQuery(t, nc, query, func(q api.Query) bool { return strings.Contains(strings.Join(q.Notes, "\n"), text) })
}

func listTypes(t *testing.T, nc *nats.Conn) api.OperatorList {
	t.Helper()
	list, err := api.Call[api.OperatorList](testmesh.Context(t), nc, api.SubjectOperatorsList, nil)
	must(t, err)
	return list
}

func TestAnAddedTypeRunsElsewhereAndItsStateMoves(t *testing.T) {
	m := start(t, lab.Options{}, link("field", "east", time.Millisecond), link("east", "control", time.Millisecond), link("control", "desk", time.Millisecond))
	testmesh.AddType(t, m.Conn("desk"), "tally", wasmtest.Tally().Bytes(), "")
	q := m.through("count", "type: tally")
	q.expectTally(1)
	for i, node := range []string{"control", "east", "field", "control"} {
		testmesh.Move(t, m.Conn("control"), "count", "work", node)
		q.expectTally(2 + i)
	}
	testmesh.Eventually(t, "three copies", func() bool {
		return slices.Equal(listTypes(t, m.Conn("desk")).Types[0].CopiedTo, []string{"control", "east", "field"})
	})
}

func TestTheSpectrumExampleKeepsItsWindowAcrossAMove(t *testing.T) {
	m := startPair(t)
	testmesh.AddType(t, m.Conn("control"), "spectrum", wasmtest.Build(t, "../../examples/spectrum"),
		"parameters: {sample-rate: {kind: number}, window: {kind: count}, field: {kind: text, default: value}}\nlimits: {timeout: 1m}")
	q := m.through("pump", "type: spectrum, sample-rate: 640, window: 64")
	wave := func(from, to int) {
		for i := from; i < to; i++ {
			q.feed(fmt.Sprint(9.81 + 3*math.Sin(2*math.Pi*120*float64(i)/640)))
		}
	}
	expectPeak := func() {
		var got struct {
			Peak   float64 `json:"peak"`
			PeakHz float64 `json:"peak_hz"`
		}
		if must(t, json.Unmarshal(q.out.next().Event.Data(), &got)); got.PeakHz != 120 || math.Abs(got.Peak-3) > 1e-5 {
			t.Fatalf("got %+v, want 3 at 120 Hz", got)
		}
	}
	wave(0, 100)
	expectPeak()
	for i, node := range []string{"control", "field"} {
		testmesh.Move(t, m.Conn("control"), "pump", "work", node)
		wave(100+64*i, 164+64*i)
		expectPeak()
	}
}

func TestAFaultyModuleFailsOnlyItsOwnQuery(t *testing.T) {
	m := startPair(t)
	nc := m.Conn("control")
	testmesh.AddType(t, nc, "healthy", wasmtest.Tally().Bytes(), "")
	healthy, taken := m.through("healthy", "type: healthy, node: field"), 0
	for name, c := range map[string]struct {
		misdeed      wasmtest.Code
		limits, note string
	}{
		"loops": {wasmtest.Forever(), "timeout: 50ms", "ran for more than 50ms on the event of loops.in"},
		"traps": {wasmtest.Trap, "", "trapped on the event of traps.in"},
		"eats":  {wasmtest.EatMemory, "memory: 8MiB", "needed more than its 8 MiB of memory"},
	} {
		testmesh.AddType(t, nc, name, wasmtest.Tally(c.misdeed).Bytes(), "")
		faulty := m.through(name, fmt.Sprintf("type: %s, limits: {%s}", name, c.limits))
		spared := m.through("spared-"+name, "node: field, type: "+name)
		faulty.expectTally(1)
		testmesh.Move(t, nc, name, "work", "field")
		faulty.feed(wasmtest.Poison)
		if q := awaitNote(t, nc, name, c.note); q.State != api.QueryFailed || q.Operators["work"].State != api.QueryFailed {
			t.Errorf("the query that %s is %s, and its operator %s", name, q.State, q.Operators["work"].State)
		}
		spared.expectTally(1)
		testmesh.Move(t, nc, name, "work", "control")
		faulty.expectTally(2)
		taken++
		healthy.expectTally(taken)
	}
	if q := testmesh.ShowQuery(t, nc, "healthy"); q.State != api.QueryRunning {
		t.Errorf("the healthy query is %+v", q)
	}
}

// connectTo returns a client of a node that is in no lab.
func connectTo(t *testing.T, node *broker.Node) *nats.Conn {
	t.Helper()
	nc, err := nats.Connect(node.URL(), nats.Timeout(testmesh.Patience), nats.NoReconnect())
	must(t, err)
	t.Cleanup(nc.Close)
	return nc
}

// tallyAt feeds the query count an event.
func tallyAt(t *testing.T, nc *nats.Conn) (await func() string) {
	t.Helper()
	sub, err := nc.SubscribeSync("count.out")
	must(t, err)
	must(t, nc.Publish("count.in", []byte("7")))
	return func() string {
		t.Helper()
		msg, err := sub.NextMsgWithContext(testmesh.Context(t))
		must(t, err)
		return string(msg.Data)
	}
}

func TestAModuleThatIsDamagedOnDiskIsNeverRun(t *testing.T) {
	t.Parallel()
	config := broker.Config{Name: "field", Store: t.TempDir()}
	field, code := testmesh.StartWith(t, config), wasmtest.Tally().Bytes()
	testmesh.AddType(t, connectTo(t, field), "tally", code, "")
	must(t, field.Close())
	files, _ := filepath.Glob(filepath.Join(config.Store, "operators", "*", "*.wasm.zst"))
	pack, err := os.ReadFile(files[0])
	must(t, err)
	pack[len(pack)/2] ^= 1
	must(t, os.WriteFile(files[0], pack, 0o600))

	field = testmesh.StartWith(t, config)
	nc := connectTo(t, field)
	testmesh.Submit(t, nc, testmesh.Through("count", "type: tally, node: field"))
	await := tallyAt(t, nc)
	awaitNote(t, nc, "count", "no other node announces its type")
	if problems := testmesh.Status(t, field).Problems; len(problems) != 1 || !strings.Contains(problems[0], "damaged in the store") {
		t.Errorf("got the problems %q", problems)
	}
	testmesh.AddType(t, connectTo(t, testmesh.Start(t, "desk", field.LinkAddr())), "tally", code, "")
	if got, problems := await(), testmesh.Status(t, field).Problems; got != "1" || len(problems) > 0 {
		t.Errorf("got %s and the problems %q, want 1 and none", got, problems)
	}
}
