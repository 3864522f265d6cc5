package gateway_test

import (
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/weir-mesh/weir/broker"
)

// BenchmarkPublish posts readings to one node for five seconds, and counts those that a stream at another has got by then.
// The clients hold back while it lags, so that none is shed.
func BenchmarkPublish(b *testing.B) {
	data := `{"value":17.25,"unit":"bar","note":"` + strings.Repeat("x", 90) + `"}`
	single := inBinaryMode("Content-Type: application/json")
	for _, c := range []struct {
		name    string
		clients int
		body    string
		headers []string
	}{
		{"binary/1", 1, data, single},
		{"binary/16", 16, data, single},
		{"batches-of-100/4", 4, numbered(0, 100, `"data":`+data), []string{batched}},
		{"guaranteed/1", 1, data, []string{guaranteed}},
		{"guaranteed/64", 64, data, []string{guaranteed}},
	} {
		b.Run(c.name, func(b *testing.B) {
			from, to := pair(b, broker.Config{})
			var arrived atomic.Int64
			var running sync.WaitGroup
			events, template := to.subscribe("x"), from.request("POST /v1/events/x", "", c.headers...)
			running.Go(func() {
				for data, open := events.block(); open; data, open = events.block() {
					arrived.Add(int64(min(len(data), 1)))
				}
			})
			const span = 5 * time.Second
			end, used := time.Now().Add(span), processorSeconds(b)
			var sent atomic.Int64
			for range c.clients {
				running.Go(func() {
					for time.Now().Before(end) {
						if sent.Load()-arrived.Load() > 2000 {
							time.Sleep(time.Millisecond)
							continue
						}
						sent.Add(int64(max(strings.Count(c.body, "specversion"), 1)))
						request := template.Clone(b.Context())
						request.Body, request.ContentLength = io.NopCloser(strings.NewReader(c.body)), int64(len(c.body))
						r, err := from.client.Do(request)
						if err != nil || r.StatusCode != http.StatusAccepted {
							b.Error(r, err)
							return
						}
						_, _ = io.Copy(io.Discard, r.Body)
						r.Body.Close()
					}
				})
			}
			time.Sleep(time.Until(end))
			b.ReportMetric(float64(arrived.Load())/span.Seconds(), "delivered/s")
			b.ReportMetric(float64(arrived.Load())/(processorSeconds(b)-used), "delivered/cpu-s")
			events.body.Close()
			running.Wait()
		})
	}
}

func processorSeconds(b *testing.B) float64 {
	times, err := (&process.Process{Pid: int32(os.Getpid())}).Times()
	must(b, err)
	return times.User + times.System
}
