//go:build linux

package crash

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/internal/testproc"
)

// gauge is a metric that must stay flat: from the middle third of a run to the last, the median
// of its samples may rise by a share and a margin at most. The first third is for warming up.
type gauge struct {
	metric        string
	share, margin float64
}

var gauges = []gauge{
	{metric: "go_goroutines", margin: 3},
	{metric: "process_open_fds", margin: 3},
	// This is the live heap and a fixed room for garbage. What is allocated swings by all that room, which would hide a leak or feign one.
	{metric: "go_memstats_next_gc_bytes", margin: 2 << 20},
	{metric: "process_resident_memory_bytes", share: 0.1, margin: 4 << 20},
}

// flatAfter is the shortest run whose first third fills the nodes' buffers and caches.
const flatAfter = 15 * time.Minute

// usage holds the samples of each node, in the order of their times.
type usage map[string][]sample

type sample struct {
	at time.Time
	// values are in the order of gauges.
	values []float64
}

// measure takes a sample of each node that can answer.
func (u usage) measure(t *testing.T, nodes ...*testproc.Node) {
	for _, n := range nodes {
		if !n.Running() {
			continue
		}
		metrics, s := scrape(t, n), sample{at: time.Now(), values: make([]float64, len(gauges))}
		for i, g := range gauges {
			_, line, _ := strings.Cut(metrics, "\n"+g.metric+" ")
			if _, err := fmt.Sscan(line, &s.values[i]); err != nil {
				t.Fatalf("node %s has no metric %s: %v", n.Name, g.metric, err)
			}
		}
		u[n.Name] = append(u[n.Name], s)
	}
}

func scrape(t *testing.T, n *testproc.Node) string {
	ports, err := n.Ports()
	must(t, err)
	client := http.Client{Timeout: testmesh.Patience, Transport: &http.Transport{DisableKeepAlives: true, DisableCompression: true}}
	response, err := client.Get("http://" + ports.HTTP + "/metrics")
	must(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(t, err)
	return string(text)
}

// thirds gives a gauge's median in each third of the samples, and whether that is flat.
func thirds(samples []sample, index int) (levels [3]float64, flat bool) {
	g := gauges[index]
	for third := range levels {
		var values []float64
		for _, s := range samples[third*len(samples)/3 : (third+1)*len(samples)/3] {
			values = append(values, s.values[index])
		}
		slices.Sort(values)
		levels[third] = values[len(values)/2]
	}
	return levels, levels[2] <= levels[1]*(1+g.share)+g.margin
}

func (u usage) expectFlat(t *testing.T, nodes ...*testproc.Node) {
	for _, n := range nodes {
		for i, g := range gauges {
			levels, flat := thirds(u[n.Name], i)
			if t.Logf("%s by thirds at %s: %.0f", g.metric, n.Name, levels); !flat {
				t.Errorf("%s grows at node %s", g.metric, n.Name)
			}
		}
	}
}

func (u usage) csv() string {
	var text strings.Builder
	text.WriteString("node,time")
	for _, g := range gauges {
		text.WriteString("," + g.metric)
	}
	for node, samples := range u {
		for _, s := range samples {
			fmt.Fprintf(&text, "\n%s,%s", node, clock(s.at))
			for _, value := range s.values {
				fmt.Fprintf(&text, ",%.0f", value)
			}
		}
	}
	return text.String() + "\n"
}
