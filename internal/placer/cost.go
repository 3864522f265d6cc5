package placer

import (
	"cmp"
	"fmt"
	"time"
)

// minRate stands in for a lower rate in a weight, so that silent steps too stay near their inputs.
const minRate = 1e-6

// Cost is a sum over a query's edges. One step's output to several steps on one node counts once.
type Cost struct {
	// Bytes is bytes a second times seconds of delay: the bytes in flight. It is the figure to report.
	Bytes float64
	// Weight is what Place minimizes, and the figure to compare placements by. It is Bytes
	// with a minute added for each unit of a link's cost, and 100 ns for each hop.
	Weight float64
}

// Cost is that of running each step on the node with the same index, allowed or not.
func (g *Graph) Cost(steps []Step, nodes []string) (Cost, error) {
	if err := check(steps); err != nil {
		return Cost{}, err
	}
	if len(nodes) < len(steps) {
		return Cost{}, refuse(steps, len(nodes), ErrInvalid, "it was given no node")
	}
	type delivery struct{ step, node int }
	counted := map[delivery]bool{}
	var total Cost
	for i, s := range steps {
		for _, in := range s.Inputs {
			if nodes[in] == nodes[i] {
				continue
			}
			from, to := g.find(nodes[in]), g.find(nodes[i])
			if !g.joins(from, to) {
				return Cost{}, refuse(steps, i, ErrUnreachable,
					fmt.Sprintf("no route is known to its node %q from %q, where %q runs", nodes[i], nodes[in], steps[in].Name))
			}
			if counted[delivery{in, to}] {
				continue
			}
			counted[delivery{in, to}] = true
			r := g.from(from)
			total.Bytes += steps[in].Rate * r.delay[to].Seconds()
			total.Weight += max(steps[in].Rate, minRate) * r.weight[to] / float64(time.Second)
		}
	}
	return total, nil
}

// CostAtSink is that of running every step on the sink's node, but for those that are pinned or with one that is.
func (g *Graph) CostAtSink(steps []Step, sink string) (Cost, error) {
	if err := check(steps); err != nil {
		return Cost{}, err
	}
	together := companions(steps)
	pins := make([]string, len(steps))
	for i, s := range steps {
		if s.Pin != "" {
			pins[together.first(i)] = s.Pin
		}
	}
	nodes := make([]string, len(steps))
	for i, s := range steps {
		nodes[i] = cmp.Or(s.Pin, pins[together.first(i)], sink)
	}
	return g.Cost(steps, nodes)
}
