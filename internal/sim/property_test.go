package sim_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir-mesh/weir/internal/sim"
	"github.com/weir-mesh/weir/internal/topology"
)

// drawTopology is a tree with more links at random, whose delays need not fit any space.
func drawTopology(t *rapid.T) (layout topology.Topology) {
	size := rapid.IntRange(2, 12).Draw(t, "nodes")
	linked := map[[2]int]bool{}
	link := func(a, b int) {
		if !linked[[2]int{a, b}] {
			linked[[2]int{a, b}] = true
			delay := time.Duration(rapid.IntRange(0, 600).Draw(t, "delay")) * 100 * time.Microsecond
			layout.Links = append(layout.Links, topology.Link{A: layout.Nodes[a], B: layout.Nodes[b], Delay: delay})
		}
	}
	for i := range size {
		layout.Nodes = append(layout.Nodes, fmt.Sprint("n", i))
		for range min(i, rapid.IntRange(1, 3).Draw(t, "links")) {
			link(rapid.IntRange(0, i-1).Draw(t, "peer"), i)
		}
	}
	return layout
}

// drawScript runs a guaranteed flow through faults, and ends by undoing them.
func drawScript(t *rapid.T, layout topology.Topology) string {
	var text strings.Builder
	fmt.Fprintln(&text, "0s subscribe", rapid.SampledFrom(layout.Nodes).Draw(t, "subscriber"), "x --name kept --delivery exactly-once")
	fmt.Fprintln(&text, "3s publish", rapid.SampledFrom(layout.Nodes).Draw(t, "publisher"), "x --count 60 --rate 3 --delivery exactly-once")
	at := 4 * time.Second
	for i := range rapid.IntRange(1, 5).Draw(t, "faults") {
		node, link := rapid.SampledFrom(layout.Nodes).Draw(t, "node"), rapid.SampledFrom(layout.Links).Draw(t, "link")
		ends := link.A + " " + link.B
		fmt.Fprintln(&text, at, rapid.SampledFrom([]string{
			"crash 20%", "partition 40%", "heal", "restart", "cut " + ends, "cut " + ends + " closed", "delay " + ends + " 45ms",
			"loss " + ends + " 2%", "crash " + node, "leave " + node, "restart " + node, fmt.Sprintf("join new%d %s 7ms %s 2ms", i, link.A, link.B),
		}).Draw(t, "fault"))
		at += rapid.SampledFrom([]time.Duration{0, 300 * time.Millisecond, 3 * time.Second, 12 * time.Second, 31 * time.Second}).Draw(t, "pause")
	}
	fmt.Fprintf(&text, "%v heal\n%[1]v restart\n", at)
	return text.String()
}

func TestAnyMeshGetsOverAnyFaults(t *testing.T) {
	long(t)
	rapid.Check(t, func(t *rapid.T) {
		layout := drawTopology(t)
		text := drawScript(t, layout)
		o := sim.Options{Seed: rapid.Uint64Range(0, 999).Draw(t, "seed"), Horizon: rapid.SampledFrom([]int{0, 3, 64}).Draw(t, "horizon"), Timeout: 2 * time.Minute}
		var csv strings.Builder
		check(t, topology.Write(&csv, layout))
		t.Logf("weir sim --seed %d --horizon %d, with this topology and these faults:\n%s\n%s", o.Seed, o.Horizon, &csv, text)
		_, outcome := play(t, table(t, csv.String()), o, text)
		checkRecoveries(t, outcome)
		if s := outcome.Subscriptions[0]; s.Missing > 0 || s.Doubled > 0 {
			t.Fatalf("got %+v, want each event once", s)
		}
	})
}
