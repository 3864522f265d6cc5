package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/units"
	"github.com/weir-mesh/weir/operators"
)

func runQueryShow(cmd *cobra.Command, flags *queryFlags, args []string) error {
	// Raw, so that a newer node's members are not lost.
	raw, err := ask[json.RawMessage](cmd, &flags.connect, api.SubjectQueryShow, api.QueryRequest{Name: args[0]}, queryTimeout)
	if err != nil {
		return err
	}
	if flags.asJSON {
		return printJSONLine(cmd.OutOrStdout(), raw)
	}
	var q api.Query
	if err := json.Unmarshal(raw, &q); err != nil {
		return fmt.Errorf("the node's reply cannot be read: %w", err)
	}
	printQuery(cmd.OutOrStdout(), q)
	return nil
}

func printQuery(w io.Writer, q api.Query) {
	summary := [][]string{{"query", fmt.Sprintf("%s, %s, taken by node %s", q.Name, q.State, q.Home)}, {"cost", costSummary(q.Cost)}}
	if len(q.Instances) < q.InstanceCount && q.InstanceCount > 1 {
		summary = append(summary, []string{"instances", fmt.Sprintf("%d, of which %d are shown", q.InstanceCount, len(q.Instances))})
	}
	printTable(w, "", append(summary, noteRows(q.Notes)...))
	order := operatorOrder(q.Text)
	if len(q.Instances) == 0 {
		fmt.Fprintln(w)
		printTable(w, "", operatorRows(q.Operators, order))
	}
	for _, instance := range q.Instances {
		var values []string
		for _, token := range slices.Sorted(maps.Keys(instance.Values)) {
			values = append(values, token+"="+instance.Values[token])
		}
		fmt.Fprintln(w)
		printTable(w, "", append([][]string{{"instance", strings.Join(values, " ") + ", " + instance.State}}, noteRows(instance.Notes)...))
		printTable(w, "", operatorRows(instance.Operators, order))
	}
}

func noteRows(notes []string) (rows [][]string) {
	for _, note := range notes {
		heading := "note"
		for line := range strings.SplitSeq(note, "\n") {
			rows, heading = append(rows, []string{heading, line}), ""
		}
	}
	return rows
}

func costSummary(c api.QueryCost) string {
	text := fmt.Sprintf("%.0f bytes a second × ms, against %.0f with everything at the sink", c.Placed, c.AtSink)
	if c.AtSink > 0 {
		text += fmt.Sprintf(" (%.0f%%)", 100*c.Placed/c.AtSink)
	}
	return text
}

// operatorOrder lists the ids from the sources to the sinks. It is empty for a text that only a later release can read.
func operatorOrder(text string) (ids []string) {
	if queries, err := operators.Parse("", strings.NewReader(text)); err == nil && len(queries) == 1 {
		for _, o := range queries[0].Operators {
			ids = append(ids, o.ID)
		}
	}
	return ids
}

func operatorRows(all map[string]api.QueryOperator, order []string) [][]string {
	rows := [][]string{{"OPERATOR", "TYPE", "NODE", "STATE", "IN", "OUT", "RATE", "HOLDS", "REMARKS"}}
	for _, id := range slices.SortedFunc(maps.Keys(all), func(a, b string) int {
		return cmp.Or(cmp.Compare(slices.Index(order, a), slices.Index(order, b)), cmp.Compare(a, b))
	}) {
		o := all[id]
		parts := o.Parts
		if len(parts) == 0 {
			parts = []api.QueryPart{o.QueryPart}
		}
		for _, p := range parts {
			rate := units.FormatSize(int64(p.Rate)) + "/s"
			if !p.Measured {
				rate = "about " + rate
			}
			rows = append(rows, []string{id, o.Type, cmp.Or(p.Node, "-"), p.State, fmt.Sprint(p.In), fmt.Sprint(p.Out), rate, units.FormatSize(p.StateBytes), remarksOn(p)})
		}
	}
	return rows
}

func remarksOn(p api.QueryPart) string {
	counts := map[string]uint64{"missed": p.Gaps, "restarts": p.Restarts, "moves": p.Moves}
	maps.Copy(counts, p.Counts)
	remarks := []string{p.Role, strings.TrimSuffix(countsByReason(counts), "none")}
	if len(p.SharedWith) > 0 {
		remarks = append(remarks, "shared with "+strings.Join(p.SharedWith, " "))
	}
	if p.Implementation != "" {
		remarks = append(remarks, "implementation "+p.Implementation)
	}
	if p.Keeper != "" {
		remarks = append(remarks, "checkpoint at "+p.Keeper)
	}
	return strings.Join(slices.DeleteFunc(remarks, func(remark string) bool { return remark == "" }), ", ")
}
