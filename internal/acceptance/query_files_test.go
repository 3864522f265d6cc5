package acceptance

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/feed"
	"github.com/weir-mesh/weir/internal/lab"
	"github.com/weir-mesh/weir/internal/nodeconn"
	"github.com/weir-mesh/weir/internal/sensorlog"
	"github.com/weir-mesh/weir/internal/stream/streamtest"
	"github.com/weir-mesh/weir/internal/testenv"
	"github.com/weir-mesh/weir/internal/testmesh"
)

// spreadQuery joins two replays of one file, which start at different nodes and keep no common pace.
const spreadQuery = `name: spread
operators:
  rows:   {type: source, subject: log}
  copies: {type: source, subject: copy}
  all:    {type: map, in: rows, set: {value: 'data[%[1]q]'}, node: field}
  again:  {type: map, in: copies, set: {value: 'data[%[1]q]'}, node: control}
  high:   {type: filter, in: again, where: value > %[2]v, node: field}
  mean:   {type: aggregate, in: all, fn: avg, lateness: %[6]v, window: %[3]v, step: %[4]v, node: relay}
  pair:   {type: join, in: [all, high], within: %[5]v, lateness: %[6]v, set: {value: left.value - right.value}, node: relay}
  trend:  {type: regression, in: all, window: %[3]v, node: control}
  slope:  {type: map, in: trend, set: {value: slope}}
  o1: {type: sink, in: high, subject: filter}
  o2: {type: sink, in: mean, subject: aggregate}
  o3: {type: sink, in: pair, subject: join}
  o4: {type: sink, in: slope, subject: regression}
`

func TestASpreadQueryAgreesWithAnIndependentComputation(t *testing.T) {
	t.Parallel()
	for _, c := range streamtest.Logs {
		t.Run(c.File, func(t *testing.T) {
			path, length, step, within := testenv.Shared(t, "sensors/"+c.File), 60*c.Gap, 25*c.Gap, 2*c.Gap
			all := streamtest.Column(t, path, c.Column)
			high, last := streamtest.Above(all, c.Least), all[len(all)-1].Time
			wanted := map[string][]streamtest.Reading{
				"filter": high, "join": streamtest.Differences(all, high, within), "regression": streamtest.Slopes(all, length),
				// The last windows stay open until the input has been idle for as long as they are.
				"aggregate": slices.DeleteFunc(streamtest.Averages(all, length, step), func(r streamtest.Reading) bool {
					return !r.Time.Add(length + c.Lateness).Before(last)
				}),
			}

			m := start(t, lab.Options{}, link("field", "relay", 2*time.Millisecond), link("relay", "control", 5*time.Millisecond))
			nc, results := m.Conn("control"), map[string]*nats.Subscription{}
			for subject := range wanted {
				var err error
				results[subject], err = nc.SubscribeSync(subject)
				must(t, err)
			}
			testmesh.Submit(t, nc, fmt.Sprintf(spreadQuery, c.Column, c.Least, length, step, within, c.Lateness))
			replayed := make(chan error, 1)
			go func() { replayed <- m.replay("field", "log", path) }()
			must(t, m.replay("control", "copy", path))
			must(t, <-replayed)

			for subject, want := range wanted {
				got := make([]streamtest.Reading, len(want))
				for i := range got {
					msg, err := results[subject].NextMsg(testmesh.Patience)
					if err != nil {
						t.Fatalf("%s gave %d results of %d: %v; the query is %+v", subject, i, len(want), err, testmesh.ShowQuery(t, nc, "spread"))
					}
					got[i] = readingOf(t, msg)
				}
				streamtest.Same(t, subject, got, want)
			}
			operators := testmesh.ShowQuery(t, nc, "spread").Operators
			for id, subject := range map[string]string{"high": "filter", "pair": "join", "trend": "regression"} {
				if got, want := operators[id].Out, uint64(len(wanted[subject])); got != want {
					t.Errorf("%s has put out %d events, want %d", id, got, want)
				}
			}
		})
	}
}

// replay does what `weir pub --csv` does.
func (m mesh) replay(node, subject, path string) error {
	ctx := testmesh.Context(m.t)
	conn, err := nodeconn.Dial(m.Node(node).URL())
	if err != nil {
		return err
	}
	defer conn.NATS.Close()
	reader, err := sensorlog.Open(ctx, path, sensorlog.Options{})
	if err != nil {
		return err
	}
	defer reader.Close()
	ignore := func(string) {}
	f, log := feed.Feed{Template: feed.NewTemplate(subject, "weir.reading"), Backpressure: true, Warn: ignore}, feed.Log{Reader: reader, Path: path, Note: ignore}
	return f.Publish(ctx, conn, log.Items(subject, false))
}

// readingOf dates a window by its start.
func readingOf(t *testing.T, msg *nats.Msg) streamtest.Reading {
	t.Helper()
	var data window
	must(t, json.Unmarshal(msg.Data, &data))
	if !data.Start.IsZero() {
		return streamtest.Reading{Time: data.Start, Value: data.Value}
	}
	at, err := time.Parse(time.RFC3339Nano, msg.Header.Get("ce-time"))
	must(t, err)
	return streamtest.Reading{Time: at, Value: data.Value}
}
