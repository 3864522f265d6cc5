// Package placertest makes random tree queries, and finds their exact optimum with none of the placer's code.
package placertest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/weir-mesh/weir/internal/topology"
)

// Type is an operator's type in the query format.
type Type string

// These are the types that Random uses.
const (
	Source    Type = "source"
	Filter    Type = "filter"
	Map       Type = "map"
	Aggregate Type = "aggregate"
	Join      Type = "join"
	Union     Type = "union"
	Sink      Type = "sink"
)

// Operator is one vertex of a Query.
type Operator struct {
	ID     string
	Type   Type
	Inputs []int
	// Node is set for sources and the sink.
	Node string
	// Rate is its output in whole bytes a second: at least 1, but 0 for the sink.
	Rate float64
}

// Query is a tree. Each operator comes after its inputs, so the sink is last.
type Query struct {
	Name      string
	Operators []Operator
}

// Sink is the node of the sink.
func (q Query) Sink() string { return q.Operators[len(q.Operators)-1].Node }

// Terminals lists the nodes of the sources and the sink, sorted and each once.
func (q Query) Terminals() []string {
	var nodes []string
	for _, o := range q.Operators {
		if o.Node != "" {
			nodes = append(nodes, o.Node)
		}
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

// Random makes the queries q0, q1 and so on, each of two to six sources, on any nodes of a connected
// topology. The same seed gives the same queries, and a greater count only adds to them.
func Random(t topology.Topology, count int, seed uint64) []Query {
	queries := make([]Query, count)
	for i := range queries {
		g := grower{Rand: rand.New(rand.NewPCG(seed, uint64(i))), nodes: t.Nodes}
		queries[i] = Query{Name: fmt.Sprintf("q%d", i), Operators: g.grow()}
	}
	return queries
}

type grower struct {
	*rand.Rand
	nodes     []string
	operators []Operator
}

func (g *grower) grow() []Operator {
	open := make([]int, 2+g.IntN(5))
	for i := range open {
		// Rates within a factor of ten pull against each other. Further apart, the greatest alone decides.
		open[i] = g.refine(g.add(Source, g.between(500, 5000)), 0.7)
	}
	for len(open) > 1 {
		g.Shuffle(len(open), func(i, j int) { open[i], open[j] = open[j], open[i] })
		kind, arity, kept := Join, 2, g.between(0.2, 1.5)
		if g.IntN(3) == 0 {
			kind, arity, kept = Union, min(2+g.IntN(2), len(open)), 1
		}
		sum := 0.0
		for _, in := range open[:arity] {
			sum += g.operators[in].Rate
		}
		open = append(open[arity:], g.refine(g.add(kind, kept*sum, open[:arity]...), 0.4))
	}
	g.add(Sink, 0, open[0])
	return g.operators
}

// refine puts an operator of one input after another, by some chance, and returns the last.
func (g *grower) refine(in int, chance float64) int {
	if g.Float64() >= chance {
		return in
	}
	rate := g.operators[in].Rate
	switch draw := g.IntN(6); {
	case draw == 0:
		return g.add(Map, rate*g.between(1, 1.6), in)
	case draw <= 2 || g.operators[in].Type == Union:
		return g.add(Aggregate, rate*g.between(0.05, 0.8), in)
	default:
		return g.add(Filter, rate*g.between(0.1, 1), in)
	}
}

func (g *grower) add(kind Type, rate float64, inputs ...int) int {
	o := Operator{ID: fmt.Sprintf("%s-%d", kind, len(g.operators)), Type: kind, Inputs: slices.Clone(inputs)}
	if kind == Source || kind == Sink {
		o.Node = g.nodes[g.IntN(len(g.nodes))]
	}
	if kind != Sink {
		o.Rate = max(math.Round(rate), 1)
	}
	g.operators = append(g.operators, o)
	return len(g.operators) - 1
}

// between is uniform in the logarithm.
func (g *grower) between(low, high float64) float64 { return low * math.Pow(high/low, g.Float64()) }
