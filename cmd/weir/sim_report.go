package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/weir-mesh/weir/internal/sim"
	"github.com/weir-mesh/weir/internal/units"
)

// maxPickedShown is how many of the nodes that a share picked are named in text.
const maxPickedShown = 12

func printSimRun(ctx context.Context, w io.Writer, m *sim.Mesh, plan sim.Plan, asJSON bool) error {
	r, err := m.Run(ctx, plan)
	switch {
	case err != nil:
		return err
	case asJSON:
		return cmp.Or(printSimJSON(w, &r), r.Err())
	}
	printSimNodes(w, &r)
	fmt.Fprintln(w)
	printTable(w, "", simSummaryRows(&r.Summary))
	for _, after := range r.Recoveries {
		printSimRecovery(w, after)
	}
	if len(r.Publications) > 0 {
		fmt.Fprintln(w)
	}
	for _, p := range r.Publications {
		fmt.Fprintf(w, "publisher of %s on %s: %d of %d taken\n", printable(p.Subject), p.Node, p.Taken, p.Count)
	}
	for _, s := range r.Subscriptions {
		printSimSubscription(w, s)
	}
	return r.Err()
}

func printSimNodes(w io.Writer, r *sim.Report) {
	rows := [][]string{{"NODE", "POSITION (ms)", "MAP: HELD", "SENT", "OVERLAY: HELD", "SENT", "SUBSCRIPTIONS: HELD", "SENT"}}
	add := func(name, position string, c sim.Control) {
		row := []string{name, position}
		for _, u := range []sim.Usage{c.Map, c.Overlay, c.Subscriptions} {
			row = append(row, fmt.Sprintf("%.0f in %s", u.Entries, units.FormatSize(int64(u.StateBytes))), units.FormatSize(int64(u.SentBytes)))
		}
		rows = append(rows, row)
	}
	for _, n := range r.Nodes {
		position := "none"
		if p := n.PositionMS; p != nil {
			position = fmt.Sprintf("%.1f %.1f %.1f", p[0], p[1], p[2])
		}
		add(n.Name, position, n.Control)
	}
	add("(mean)", "", r.Summary.Mean)
	add("(max)", "", r.Summary.Max)
	printTable(w, "", rows)
}

func simSummaryRows(s *sim.Summary) (rows [][]string) {
	add := func(label, text string) { rows = append(rows, []string{label, text}) }
	add("mesh", fmt.Sprintf("%s and %s%s, horizon %d, seed %d", simCount(s.Nodes, "node"), simCount(s.Links, "link"), simParts(s.Parts), s.Horizon, s.Seed))
	if !s.Settled {
		add("settled", "no")
		return rows
	}
	add("settled", fmt.Sprintf("after %v of simulated time, and %d link messages", s.After, s.Messages))
	which := "every ordered pair"
	if !s.AllPairs {
		which = "a sample of the pairs"
	}
	add("to a node", fmt.Sprintf("%d of %d QMEvents arrived (%s)", s.Pairs.Right, s.Pairs.Tried, which))
	add("to a point", fmt.Sprintf("%d of %d reached the nearest node", s.Points.Right, s.Points.Tried))
	add("k nearest", fmt.Sprintf("%d of %d answers were right", s.Nearest.Right, s.Nearest.Tried))
	for _, failure := range s.Failures {
		add("failed", failure)
	}
	if s.Stretch.Max > 0 {
		add("stretch", fmt.Sprintf("mean %.3f, p95 %.3f, max %.3f", s.Stretch.Mean, s.Stretch.P95, s.Stretch.Max))
		add("coordinates", fmt.Sprintf("median error %.1f%%", 100*s.CoordinateError.Median))
	}
	longest := simCount(s.LongestPath, "link")
	if links := s.ScriptLongestPath; links != nil {
		longest += fmt.Sprintf(", and %d during the script", *links)
	}
	add("longest path", longest)
	if l := s.Load; l != nil {
		add("subscribers", fmt.Sprintf("%d of %d ready after %v; %d of %d events arrived, %d twice",
			l.Ready, l.Subscribers, l.ReadyAfter, l.Received, l.Published, l.Doubled))
	}
	if idle := s.Idle; idle != nil {
		rate := func(bps sim.Figure) string { return units.FormatRate(float64(bps)) }
		for _, r := range idle.Busiest {
			add("busiest idle link", fmt.Sprintf("%s to %s: %s, or %s with TCP/IP headers", r.From, r.To, rate(r.BPS), rate(r.WithHeadersBPS)))
		}
		add("mean idle link", fmt.Sprintf("%s each way, over %v", rate(idle.MeanBPS), idle.For))
		add("mean idle node", fmt.Sprintf("map %s, overlay %s, subscriptions %s", rate(idle.MapBPS), rate(idle.OverlayBPS), rate(idle.SubscriptionsBPS)))
	}
	return rows
}

func printSimRecovery(w io.Writer, r sim.Recovery) {
	fmt.Fprintf(w, "\nat %v: %s\n", r.At, printable(strings.Join(r.Faults, "; ")))
	took := func(done bool, after sim.Seconds) string {
		switch {
		case done:
			return "after " + after.String()
		case r.Interrupted:
			return "not by the next faults, " + r.Watched.String() + " later"
		}
		return "not within " + r.Watched.String()
	}
	var rows [][]string
	if more := len(r.Picked) - maxPickedShown; more > 0 {
		rows = append(rows, []string{"picked", fmt.Sprintf("%s and %d more", strings.Join(r.Picked[:maxPickedShown], " "), more)})
	} else if len(r.Picked) > 0 {
		rows = append(rows, []string{"picked", strings.Join(r.Picked, " ")})
	}
	printTable(w, "  ", append(rows,
		[]string{"running", simCount(r.Running, "node") + simParts(r.Parts)},
		[]string{"whole", took(r.Whole, r.WholeAfter)},
		[]string{"settled", took(r.Settled, r.After)},
	))
}

func printSimSubscription(w io.Writer, s sim.Subscription) {
	fmt.Fprintf(w, "\n%s to %s on %s\n", strings.TrimSpace("subscriber "+s.Name), printable(s.Subject), s.Node)
	rows := [][]string{
		{"ready", "never"},
		{"events", fmt.Sprintf("%d published, %d received, %d missing, %d doubled", s.Published, s.Received, s.Missing, s.Doubled)},
	}
	if s.Ready {
		rows[0][1] = "after " + s.ReadyAfter.String()
	}
	if s.Received > 0 {
		rows = append(rows, []string{"latency", "mean " + printableMS(float64(s.MeanLatencyMS)) + ", max " + printableMS(float64(s.MaxLatencyMS))})
	}
	for _, p := range s.Paths {
		rows = append(rows, []string{"path", strings.Join(p.Nodes, " ") + " (" + simCount(p.Events, "event") + ")"})
	}
	for _, reason := range s.Reasons {
		rows = append(rows, []string{"reason", reason})
	}
	printTable(w, "  ", rows)
}

func simParts(parts int) string {
	if parts < 2 {
		return ""
	}
	return fmt.Sprintf(" in %d separate parts", parts)
}

func simCount(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return strconv.Itoa(n) + " " + noun + "s"
}
