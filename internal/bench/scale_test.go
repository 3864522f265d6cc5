//go:build linux

package bench

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/internal/testproc"
)

// BenchmarkRefinery has 35,000 sensors publish once a second for 15 s, to 1,000 filtered subscriptions
// two links away. It counts the processor time of the three nodes, from the first reading on.
func BenchmarkRefinery(b *testing.B) {
	const sensors, units, seconds = 35_000, 1000, 15
	for b.Loop() {
		p := startPlant(b, sensors, units)
		before, began := cpuOf(p.nodes), time.Now()
		p.pace(seconds*sensors, sensors)
		took := time.Since(began)
		lost := p.await(p.wanted)
		b.ReportMetric(0, "ns/op")
		b.ReportMetric((cpuOf(p.nodes)-before).Seconds()/seconds, "cores")
		b.ReportMetric(float64(lost), "lost")
		b.ReportMetric(float64(p.sent)/took.Seconds(), "events/s")
		b.ReportMetric(megabytesOf(p.nodes...), "resident-MB")
		kill(p.nodes)
	}
}

// cost is what a load takes of all its nodes.
type cost struct {
	perEvent  time.Duration // of processor time
	megabytes float64
}

// BenchmarkTenTimes compares a load with one that has ten times its subjects, subscriptions or backlog.
// The ratio of the time for each event should be 1.5 at most, and that of the memory 10.
func BenchmarkTenTimes(b *testing.B) {
	for _, load := range []struct {
		name string
		run  func(b *testing.B, times int) cost
	}{
		{"subjects", func(b *testing.B, times int) cost { return plantCost(b, times*10_000, 1000) }},
		{"subscriptions", func(b *testing.B, times int) cost { return plantCost(b, 40_000, times*1000) }},
		{"backlog", func(b *testing.B, times int) cost { return backlogCost(b, times*50_000) }},
	} {
		b.Run(load.name, func(b *testing.B) {
			for b.Loop() {
				one, ten := load.run(b, 1), load.run(b, 10)
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(float64(one.perEvent), "1x-cpu-ns/event")
				b.ReportMetric(float64(ten.perEvent), "10x-cpu-ns/event")
				b.ReportMetric(float64(ten.perEvent)/float64(one.perEvent), "time-ratio")
				b.ReportMetric(ten.megabytes, "10x-resident-MB")
				b.ReportMetric(ten.megabytes/one.megabytes, "memory-ratio")
			}
		})
	}
}

// plantCost begins to count once every sensor has been heard.
func plantCost(b *testing.B, sensors, units int) cost {
	const count = 400_000
	p := startPlant(b, sensors, units)
	defer kill(p.nodes)
	p.flood(sensors)
	p.await(p.wanted)
	before := cpuOf(p.nodes)
	p.flood(count)
	if lost := p.await(p.wanted); lost > 0 {
		b.Fatalf("%d readings were lost", lost)
	}
	return cost{(cpuOf(p.nodes) - before) / count, megabytesOf(p.nodes...)}
}

// backlogCost stores guaranteed events while their subscriber's node is down, and then has them consumed.
func backlogCost(b *testing.B, count int) cost {
	nodes := startLine(b, "field", "control")
	defer kill(nodes)
	field, control := nodes[0], nodes[1]
	attachBare(b, control.URL(), "reading")
	control.Stop()
	before := field.CPU()
	check(b, dialBare(b, field.URL(), "_INBOX.acks").publish("reading", "_INBOX.acks", count))
	testproc.JoinDirectly(control, field)
	control.Start()
	before += control.CPU()
	testproc.AwaitRoutes(nodes...)
	check(b, askForDurable(b, control.URL(), "reading").consume(count))
	return cost{(cpuOf(nodes) - before) / time.Duration(count), megabytesOf(nodes...)}
}

// BenchmarkIdleNode starts a node five times, each with a new store and all its usual listeners. It gives
// the median time until it says that it is ready, and the most that any has resident after 2 s. The peak
// counts the pages of the program that it has touched to start, which it then lets go.
func BenchmarkIdleNode(b *testing.B) {
	testproc.Run(b, "--help").Exits(0) // builds it
	for b.Loop() {
		var times []time.Duration
		var resident, peak int64
		for range 5 {
			const anyPort = "127.0.0.1:0"
			store, began := b.TempDir(), time.Now()
			node := testproc.Run(b, "node", "--name", "idle", "--store", store, "--listen", anyPort, "--link-listen", anyPort, "--http", anyPort)
			for !strings.Contains(node.Stderr.String(), "msg=ready") {
				if time.Sleep(time.Millisecond); time.Since(began) > testmesh.Patience {
					b.Fatal("the node never gets ready")
				}
			}
			times = append(times, time.Since(began))
			time.Sleep(2 * time.Second)
			resident, peak = max(resident, node.RSS()), max(peak, node.PeakRSS())
			node.Stop()
		}
		slices.Sort(times)
		b.ReportMetric(0, "ns/op")
		reportMS(b, times[len(times)/2], "ready")
		b.ReportMetric(float64(resident)/1e6, "resident-MB")
		b.ReportMetric(float64(peak)/1e6, "starting-peak-MB")
	}
}
