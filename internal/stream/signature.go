package stream

import (
	"fmt"

	"github.com/weir-mesh/weir/operators"
)

// sign digests what an operator computes, from what, and on what terms.
func (x *expansion) sign(o *operators.Operator, p *spec) ID {
	w := make(writer, 0, 256)
	w.raw(p.digest[:])
	for _, id := range o.In {
		in := x.flows[id]
		w.raw(in.signature[:])
	}
	w.text(x.binding.Fill(o.Param("subject")))
	w.int(int64(x.patience(o, p)))

	offer := x.query.Offer(o.ID)
	for _, n := range [...]int64{int64(offer.Priority), int64(offer.Delivery), int64(offer.Validity), int64(offer.MaxLatency), int64(max(offer.Paths, 1))} {
		w.int(n)
	}
	w.text(offer.Confidentiality)
	w.text(o.Node)
	w.text(o.Require.Group)
	w.count(len(o.Require.Labels))
	for _, label := range o.Require.Labels {
		w.text(label.Name)
		w.text(label.Value)
	}
	if len(o.Require.Nodes) > 0 || o.Require.FreeMemoryBytes > 0 || o.Limits != (operators.Limits{}) {
		w.text(fmt.Sprint(o.Require.Nodes, o.Require.FreeMemoryBytes, o.Limits))
	}

	// An operator that is tied to a later one goes where only this query decides.
	beside, known := x.flows[o.With]
	if w.raw(beside.signature[:]); p.kind == sinkKind || o.With != "" && !known {
		w.text(x.query.Name)
		w.text(string(x.binding))
		w.text(o.ID)
	}
	return hashOf(w)
}
