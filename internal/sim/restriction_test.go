package sim_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/mesh"
	"github.com/weir-mesh/weir/internal/sim"
	"github.com/weir-mesh/weir/internal/topology"
)

// byHops lists a topology's nodes, those with the most links between them and one node last.
func byHops(layout topology.Topology, from string) []string {
	nodes := []string{from}
	for i := 0; i < len(nodes); i++ {
		for _, l := range layout.Links {
			for _, ends := range [][2]string{{l.A, l.B}, {l.B, l.A}} {
				if ends[0] == nodes[i] && !slices.Contains(nodes, ends[1]) {
					nodes = append(nodes, ends[1])
				}
			}
		}
	}
	return nodes
}

func TestAnOperatorLandsOnTheOneDistantNodeWithItsLabel(t *testing.T) {
	long(t)
	layout := generated(t, "geo", 200, 1)
	nodes := byHops(layout, layout.Nodes[0])
	home, site, far, nearMiss := nodes[0], nodes[1], nodes[199], nodes[190]
	for _, horizon := range []int{mesh.DefaultHorizon, 0} {
		results := 0
		m := settled(t, layout, sim.Options{Seed: 1, Horizon: horizon, Queries: true, Delivered: func(sim.Delivery) { results++ }, Labels: map[string]map[string]string{
			far: {"gpu": "yes"}, nearMiss: {"gpu": "no", "zone": "safe"},
		}})
		submit := func(name, labels string) error {
			return m.Submit(t.Context(), home, parsed(t, fmt.Appendf(nil, `{"name":%q,"operators":{"in":{"type":"source","subject":"reading"},
				"count":{"type":"aggregate","in":"in","fn":"count","require":{"labels":%s}}, "out":{"type":"sink","in":"count","subject":"total"}}}`, name, labels)))
		}
		began := m.Now()
		check(t, submit("q", `{"gpu":"yes"}`))
		accepted := m.Now() - began
		_, err := m.Play(t.Context(), scriptOf(t, layout, fmt.Sprintf("0s subscribe %s total\n2s publish %s reading --count 20 --rate 5", home, site)))
		check(t, err)
		check(t, m.Wait(t.Context(), 10*time.Second))
		shown, err := m.Show(t.Context(), home, "q")
		if check(t, err); shown.Operators["count"].Node != far || results != 20 {
			t.Fatalf("with horizon %d, %d of 20 results came; want the count on %s, got %+v", horizon, results, far, shown)
		}

		began = m.Now()
		err = submit("none", `{"gpu":"yes","zone":"safe"}`)
		for _, want := range []string{"operator count requires the label zone=safe (set at the user level)", "node " + far + ":", "node " + nearMiss + ":"} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("with horizon %d got %v, want %s", horizon, err, want)
			}
		}
		t.Logf("with horizon %d, one was accepted in %v and the other refused in %v", horizon, accepted, m.Now()-began)
	}
}

func TestAQueryThatOnlyDistantNodesFitIsAccepted(t *testing.T) {
	layout := generated(t, "geo", 60, 1)
	nodes := byHops(layout, layout.Nodes[0])
	m := settled(t, layout, sim.Options{Seed: 1, Horizon: 0, Queries: true, Labels: map[string]map[string]string{
		nodes[0]: {"gpu": "yes", "zone": "safe"}, nodes[59]: {"gpu": "yes", "site": "far"},
	}})
	for name, operators := range map[string]string{
		"unpinned": `"a":{"type":"aggregate","in":"in","fn":"count","require":{"labels":{"site":"far"}}}, "out":{"type":"sink","in":"a","subject":"x","with":"in"}`,
		"apart": `"a":{"type":"aggregate","in":"in","fn":"count","require":{"labels":{"zone":"safe"}},"apart":"b"},
			"b":{"type":"aggregate","in":"a","fn":"count","require":{"labels":{"gpu":"yes"}}}, "out":{"type":"sink","in":"b","subject":"y"}`,
	} {
		text := fmt.Appendf(nil, `{"name":%q,"operators":{"in":{"type":"source","subject":"reading"},%s}}`, name, operators)
		if err := m.Submit(t.Context(), nodes[0], parsed(t, text)); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}
