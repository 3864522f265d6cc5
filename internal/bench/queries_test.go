//go:build linux

package bench

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/internal/testproc"
)

// pairQuery counts the pairs of readings of the tank with a number.
const pairQuery = `name: tank-%[1]d
operators:
  level:        {type: source, subject: level.%[1]d}
  pressure:     {type: source, subject: pressure.%[1]d}
  low-level:    {type: filter, in: level, where: value < 20}
  low-pressure: {type: filter, in: pressure, where: value < 1.5}
  both:         {type: join, in: [low-level, low-pressure], within: 2s}
  count:        {type: aggregate, in: both, fn: count}
  out:          {type: sink, in: count, subject: pairs.%[1]d}
`

var lowLevel, lowPressure = []byte(`{"value":10}`), []byte(`{"value":1}`)

// BenchmarkManyQueries gives each query of one node a pair of readings every 10 s, and times
// each result from the second reading. With 50,000 the node should stay within 1 GB and a
// p99 of 20 ms. A query is placed at its first readings, which is timed apart.
func BenchmarkManyQueries(b *testing.B) {
	const rounds, period = 4, 10 * time.Second
	for _, count := range []int{5_000, 50_000} {
		b.Run(strconv.Itoa(count), func(b *testing.B) {
			for b.Loop() {
				node := testproc.NewNode(b, "a")
				node.Start()
				began := time.Now()
				submitPairQueries(b, node.NATS(), count)
				b.ReportMetric(time.Since(began).Seconds(), "submit-s")
				b.ReportMetric(float64(node.PeakRSS())/1e6, "submitted-MB")

				began = time.Now()
				placePairQueries(b, node.NATS(), count)
				b.ReportMetric(time.Since(began).Seconds(), "place-s")

				took := slices.Sorted(slices.Values(timePairs(b, node.NATS(), node.NATS(), count, rounds, period)))
				for name, d := range map[string]time.Duration{"p50-ms": took[len(took)/2], "p99-ms": took[len(took)*99/100], "max-ms": took[len(took)-1]} {
					b.ReportMetric(1e3*d.Seconds(), name)
				}
				b.ReportMetric(float64(node.PeakRSS())/1e6, "peak-MB")
				b.ReportMetric(0, "ns/op")
			}
		})
	}
}

func submitPairQueries(b *testing.B, nc *nats.Conn, count int) {
	const perRequest = 500
	for first := 0; first < count; first += perRequest {
		var request api.QuerySubmitRequest
		for tank := first; tank < min(first+perRequest, count); tank++ {
			request.Queries = append(request.Queries, api.QueryText{Text: fmt.Sprintf(pairQuery, tank)})
		}
		_, err := api.Call[api.QuerySubmitReply](testmesh.Context(b), nc, api.SubjectQuerySubmit, request)
		check(b, err)
	}
}

// placePairQueries gives each query its first pair, as fast as the node answers.
func placePairQueries(b *testing.B, nc *nats.Conn, count int) {
	const inFlight = 500
	results, err := nc.SubscribeSync("pairs.*")
	check(b, err)
	for tank := range count + inFlight {
		if tank >= inFlight {
			_, err := results.NextMsg(testmesh.Patience)
			check(b, err)
		}
		if tank < count {
			check(b, nc.Publish("level."+strconv.Itoa(tank), lowLevel))
			check(b, nc.Publish("pressure."+strconv.Itoa(tank), lowPressure))
		}
	}
	check(b, results.Unsubscribe())
}

// timePairs spreads the tanks evenly over each period.
func timePairs(b *testing.B, sensors, listener *nats.Conn, count, rounds int, period time.Duration) []time.Duration {
	var (
		sent     = make([]atomic.Int64, count*rounds)
		took     = make([]time.Duration, count*rounds)
		results  = make([]int, count)
		received atomic.Int64
		began    = time.Now()
	)
	sub, err := listener.Subscribe("pairs.*", func(m *nats.Msg) {
		tank, _ := strconv.Atoi(strings.TrimPrefix(m.Subject, "pairs.")) // as pairQuery wrote it
		if i := results[tank]*count + tank; i < len(took) {
			took[i] = time.Since(began) - time.Duration(sent[i].Load())
		}
		results[tank]++
		received.Add(1)
	})
	check(b, err)
	check(b, sub.SetPendingLimits(-1, -1))
	check(b, listener.Flush())

	start := time.Now().Add(period / 2) // the last first readings must be too old to pair
	for i := range sent {
		time.Sleep(time.Until(start.Add(time.Duration(i) * period / time.Duration(count))))
		tank := strconv.Itoa(i % count)
		check(b, sensors.Publish("level."+tank, lowLevel))
		sent[i].Store(int64(time.Since(began)))
		check(b, sensors.Publish("pressure."+tank, lowPressure))
	}
	for deadline := time.Now().Add(3 * period); received.Load() < int64(len(took)) && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	if got := received.Load(); got != int64(len(took)) {
		b.Fatalf("got %d results, want %d", got, len(took))
	}
	return took
}
