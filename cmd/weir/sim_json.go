package main

import (
	"cmp"
	"io"

	"github.com/weir-mesh/weir/internal/sim"
)

// simKind tells the lines of a report apart.
type simKind struct {
	Kind string `json:"kind"`
}

func printSimJSON(w io.Writer, r *sim.Report) (err error) {
	type (
		node struct {
			simKind
			sim.Node
		}
		recovery struct {
			simKind
			sim.Recovery
		}
		publication struct {
			simKind
			sim.Publication
		}
		subscription struct {
			simKind
			sim.Subscription
		}
		summary struct {
			simKind
			sim.Summary
		}
	)
	for _, n := range r.Nodes {
		err = cmp.Or(err, printJSONLine(w, node{simKind{"node"}, n}))
	}
	for _, after := range r.Recoveries {
		err = cmp.Or(err, printJSONLine(w, recovery{simKind{"faults"}, after}))
	}
	for _, p := range r.Publications {
		err = cmp.Or(err, printJSONLine(w, publication{simKind{"publication"}, p}))
	}
	for _, s := range r.Subscriptions {
		err = cmp.Or(err, printJSONLine(w, subscription{simKind{"subscription"}, s}))
	}
	return cmp.Or(err, printJSONLine(w, summary{simKind{"summary"}, r.Summary}))
}
