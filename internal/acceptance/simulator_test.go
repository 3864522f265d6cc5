package acceptance

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/weir-mesh/weir/broker"
	"github.com/weir-mesh/weir/internal/lab"
	"github.com/weir-mesh/weir/internal/sim"
	"github.com/weir-mesh/weir/internal/sim/script"
	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/internal/topology"
	"github.com/weir-mesh/weir/qos"
)

// In the workload each node publishes the values from 1 to readingsEach on plant.NODE, and has one of the interests.
const readingsEach = 6

type interest struct{ subject, where string }

func interestOf(layout topology.Topology, node string) interest {
	i := slices.Index(layout.Nodes, node)
	opposite := layout.Nodes[(i+len(layout.Nodes)/2)%len(layout.Nodes)]
	return []interest{{"plant.>", ""}, {"plant.*", "value % 2 == 0"}, {"plant." + opposite, ""}}[i%3]
}

// journey is from a publisher's node to a subscriber's.
type journey struct{ from, to string }

// deliveries are the data of the events that made each journey, in order.
type deliveries map[journey][]string

func TestAbileneDeliversAsTheSimulatorDoes(t *testing.T) {
	t.Parallel()
	abilene := testmesh.SharedTopology(t, "abilene")
	for _, horizon := range []int{64, 0} {
		t.Run(fmt.Sprint("horizon ", horizon), func(t *testing.T) {
			m := start(t, lab.Options{Configure: func(c *broker.Config) { c.Horizon = &horizon }}, abilene.Links...)
			want := simulate(t, abilene, horizon)
			got := m.deliver(abilene, want)
			if !maps.EqualFunc(got, want, slices.Equal) {
				t.Fatalf("real nodes delivered\n%v\nand the simulator\n%v", got, want)
			}
		})
	}
}

func simulate(t *testing.T, layout topology.Topology, horizon int) deliveries {
	var text strings.Builder
	for _, node := range layout.Nodes {
		wanted := interestOf(layout, node)
		fmt.Fprintf(&text, "0s subscribe %s %s --name %[1]s", node, wanted.subject)
		if wanted.where != "" {
			fmt.Fprintf(&text, " --where '%s'", wanted.where)
		}
		fmt.Fprintf(&text, "\n5s publish %s plant.%[1]s --count %d --rate 0.5\n", node, readingsEach)
	}
	steps, err := script.Read(strings.NewReader(text.String()), layout)
	must(t, err)

	d := deliveries{}
	simulated := sim.New(layout, sim.Options{Seed: 1, Horizon: horizon, Delivered: func(e sim.Delivery) {
		j := journey{e.Path[0], e.Node}
		d[j] = append(d[j], e.Data)
	}})
	settling, err := simulated.Settle(t.Context())
	must(t, err)
	must(t, settling.Err())
	_, err = simulated.Play(t.Context(), steps)
	must(t, err)
	if len(d) < len(layout.Nodes) {
		t.Fatalf("the simulator delivered only %v", d)
	}
	return d
}

// deliver runs the workload on real nodes. A last event of each journey shows that nothing more is on its way.
func (m mesh) deliver(layout topology.Topology, simulated deliveries) deliveries {
	const last = 1000
	subscribers := map[string]*subscriber{}
	for _, node := range layout.Nodes {
		wanted := interestOf(layout, node)
		subscribers[node] = m.subscribe(node, node, wanted.subject, qos.Requirement{Where: wanted.where})
	}
	for _, node := range layout.Nodes {
		m.sensor(node, "/"+node, "plant."+node, nil).send(append(ramp(1, readingsEach+1, 0), reading{Value: last})...)
	}
	d := deliveries{}
	for node, sub := range subscribers {
		open := maps.Clone(simulated)
		maps.DeleteFunc(open, func(j journey, _ []string) bool { return j.to != node })
		for len(open) > 0 {
			msg := sub.next()
			if j := (journey{msg.Node, node}); msg.Event.ID() == fmt.Sprint(last) {
				delete(open, j)
			} else {
				d[j] = append(d[j], string(msg.Event.Data()))
			}
		}
	}
	return d
}
