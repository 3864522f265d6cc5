package placertest

import (
	"math"
	"slices"

	"github.com/weir-mesh/weir/internal/topology"
)

// Judge scores placements on a topology, by delay alone: it ignores the costs of links.
// A cost is bytes a second times seconds, and infinite if an edge has no route.
type Judge struct {
	nodes []string
	// seconds is the least delay between two nodes.
	seconds [][]float64
}

// NewJudge finds the least delay between every two nodes.
func NewJudge(t topology.Topology) *Judge {
	j, graph := &Judge{nodes: t.Nodes}, t.Graph()
	for from := range t.Nodes {
		row := make([]float64, len(t.Nodes))
		for to, delay := range graph.LeastDelays(from) {
			if row[to] = delay.Seconds(); delay == topology.Unreachable {
				row[to] = math.Inf(1)
			}
		}
		j.seconds = append(j.seconds, row)
	}
	return j
}

// Cost is that of running each operator on the node with the same index.
func (j *Judge) Cost(q Query, nodes []string) float64 {
	total := 0.0
	for i, o := range q.Operators {
		for _, in := range o.Inputs {
			from, to := slices.Index(j.nodes, nodes[in]), slices.Index(j.nodes, nodes[i])
			if from < 0 || to < 0 {
				return math.Inf(1)
			}
			total += q.Operators[in].Rate * j.seconds[from][to]
		}
	}
	return total
}

// Optimum is the least cost over all placements on all nodes. It is zero if the sources are on the sink's node.
func (j *Judge) Optimum(q Query) float64 {
	// least has, by operator and node, the least cost of all that feeds the operator if it runs there.
	least := make([][]float64, len(q.Operators))
	for i, o := range q.Operators {
		least[i] = make([]float64, len(j.nodes))
		for n, node := range j.nodes {
			if o.Node != "" && o.Node != node {
				least[i][n] = math.Inf(1)
				continue
			}
			for _, in := range o.Inputs {
				best, rate := math.Inf(1), q.Operators[in].Rate
				for m, below := range least[in] {
					if cost := below + rate*j.seconds[n][m]; cost < best {
						best = cost
					}
				}
				least[i][n] += best
			}
		}
	}
	return slices.Min(least[len(least)-1])
}

// Ratio is a cost as a multiple of the optimum, and 1 if both are zero.
func Ratio(cost, optimum float64) float64 {
	if cost == optimum {
		return 1
	}
	return cost / optimum
}

// Summary gives the mean and the 95th percentile of at least one ratio.
func Summary(ratios []float64) (mean, p95 float64) {
	for _, r := range ratios {
		mean += r
	}
	return mean / float64(len(ratios)), slices.Sorted(slices.Values(ratios))[(len(ratios)*95+99)/100-1]
}
