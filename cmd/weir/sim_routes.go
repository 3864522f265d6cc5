package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/weir-mesh/weir/internal/sim"
)

func printSimRoutes(ctx context.Context, w io.Writer, m *sim.Mesh, asJSON bool) error {
	settling, err := m.Settle(ctx)
	if err = cmp.Or(err, settling.Err()); err != nil {
		return err
	}
	each := func(r sim.Route) error { return printJSONLine(w, r) }
	if !asJSON {
		// A table would hold every pair in memory to find its widths.
		width := len("FROM")
		for _, n := range m.Nodes() {
			width = max(width, len(n.Name))
		}
		each = func(r sim.Route) error {
			_, err := fmt.Fprintf(w, "%-*s  %-*s  %s\n", width, r.From, width, r.To, cmp.Or(strings.Join(r.Path, " "), "-"))
			return err
		}
		if err := each(sim.Route{From: "FROM", To: "TO", Path: []string{"PATH"}}); err != nil {
			return err
		}
	}
	score, err := m.Routes(ctx, each)
	if err == nil && !score.Whole() {
		err = fmt.Errorf("delivery is not whole: %d of %d pairs that links connect have no path", score.Tried-score.Right, score.Tried)
	}
	return err
}
