package placertest

import (
	"github.com/weir-mesh/weir/internal/placer"
	"github.com/weir-mesh/weir/internal/topology"
)

// Steps is the query as the placer takes it.
func (q Query) Steps() []placer.Step {
	steps := make([]placer.Step, len(q.Operators))
	for i, o := range q.Operators {
		steps[i] = placer.Step{Name: o.ID, Rate: o.Rate, Inputs: o.Inputs, Pin: o.Node}
	}
	return steps
}

// Links is the topology as the placer takes it.
func Links(t topology.Topology) []placer.Link {
	links := make([]placer.Link, len(t.Links))
	for i, l := range t.Links {
		links[i] = placer.Link{A: l.A, B: l.B, Delay: l.Delay, Cost: l.Cost}
	}
	return links
}
