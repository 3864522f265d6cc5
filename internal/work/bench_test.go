//go:build linux

package work

import (
	"flag"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/pool"
	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/internal/testproc"
	"github.com/weir-mesh/weir/internal/work/child"
)

var benchJobs = flag.Int("jobs", 3600, "how many jobs each strategy gets, at 60 a second")

// BenchmarkStrategies gives the same jobs to four worker processes in six ways:
//
//	go test ./internal/work -run '^$' -bench Strategies -benchtime 1x -timeout 20m
func BenchmarkStrategies(b *testing.B) {
	b.Run("queue-group", func(b *testing.B) {
		node := startNode(b)
		for range 4 {
			joinQueueGroup(b, node)
		}
		measure(b, node)
	})
	for _, strategy := range pool.Strategies {
		b.Run(string(strategy), func(b *testing.B) {
			flags := []string{"--workers", "4", "--strategy", string(strategy)}
			if strategy == pool.Lanes {
				flags = append(flags, "--lane", "short=1")
			}
			node := startNode(b)
			startWork(b, node, flags...)
			measure(b, node)
		})
	}
}

// BenchmarkEmptyJobs shows what a pool costs: 64 callers each wait for one answer after another.
func BenchmarkEmptyJobs(b *testing.B) {
	node := startNode(b)
	startWork(b, node, "--workers", "4")
	nc, ctx := node.NATS(), testmesh.Context(b)
	b.SetParallelism(32)
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			if _, err := nc.RequestWithContext(ctx, "jobs", []byte("{}")); err != nil {
				b.Error(err)
			}
		}
	})
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "jobs/s")
}

func startNode(t testing.TB) *testproc.Node {
	node := testproc.NewNode(t, "a")
	node.Start()
	return node
}

func startWork(t testing.TB, node *testproc.Node, flags ...string) {
	testproc.Run(t, slices.Concat([]string{"work", "jobs", "-s", node.URL()}, flags, []string{"--"}, workerCommand(t))...).Await("ready")
}

// joinQueueGroup is a plain NATS client that has one worker do its jobs in turn.
func joinQueueGroup(b *testing.B, node *testproc.Node) {
	news := make(chan child.News, 2)
	worker, err := child.Start(child.Spec{Command: workerCommand(b)}, func(n child.News) { news <- n })
	must(b, err)
	b.Cleanup(worker.Dismiss)
	nc := node.NATS()
	_, err = nc.QueueSubscribe("jobs", "workers", func(m *nats.Msg) {
		worker.Ask([]byte(`{"data":` + string(m.Data) + "}\n"))
		_ = m.Respond((<-news).Answer) // the caller misses it
	})
	must(b, err)
	must(b, nc.Flush())
}

// measure sends jobs at random times that are the same in each run. A job's time counts from when it was due.
func measure(b *testing.B, node *testproc.Node) {
	nc, random := node.NATS(), rand.New(rand.NewPCG(1, 9))
	var (
		mu       sync.Mutex
		took     = map[string][]time.Duration{}
		requests sync.WaitGroup
	)
	due := time.Now().Add(time.Second)
	for i := range *benchJobs {
		kind, priority, sleep := "short", "7", 3*time.Millisecond
		if random.IntN(10) == 0 {
			kind, priority, sleep = "long", "4", 400*time.Millisecond
		}
		due = due.Add(time.Duration(random.ExpFloat64() / 60 * float64(time.Second)))
		time.Sleep(time.Until(due))
		began, say := due, strconv.Itoa(i)
		requests.Go(func() {
			answer, err := nc.RequestMsg(message("jobs", order{Say: say, Sleep: sleep}, "type", kind, "priority", priority), testmesh.Patience)
			if err != nil || strings.TrimSpace(string(answer.Data)) != say {
				b.Errorf("job %s: %v, %v", say, answer, err)
			}
			mu.Lock()
			defer mu.Unlock()
			took[kind] = append(took[kind], time.Since(began))
		})
	}
	requests.Wait()
	b.ReportMetric(0, "ns/op")
	for kind, times := range took {
		slices.Sort(times)
		for _, percent := range []int{50, 95} {
			b.ReportMetric(float64(times[len(times)*percent/100].Microseconds())/1e3, kind+"-p"+strconv.Itoa(percent)+"-ms")
		}
	}
}
