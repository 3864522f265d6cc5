package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/identity"
	"github.com/weir-mesh/weir/internal/units"
)

type whyFlags struct {
	connect connectFlags
	node    string
	asJSON  bool
}

func newWhyCommand() *cobra.Command {
	var flags whyFlags
	cmd := &cobra.Command{
		Use:   "why NAME",
		Short: "Explain what a subscription gets from each publisher, and why",
		Long: `Explain the subscription that 'weir sub --name NAME' opened, on any reachable node: for each
publisher, whether it is delivering, on standby or rejected, the rule that decided, and the path.
For a durable one it also shows the backlog, what holds it, and what was lost.
For a pool of 'weir work' it shows the workers, the queue, the drops, and the pools that it shares with.`,
		Example: `  weir sub 'plant.*.pressure' --name gauges --max-latency 50ms &
  weir why gauges`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("give one name, the one that `weir sub --name` was given")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error { return runWhy(cmd, &flags, args[0]) },
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().StringVar(&flags.node, "node", "", "the subscriber's `NODE`, if several have the name")
	cmd.Flags().BoolVar(&flags.asJSON, "json", false, "print one JSON object for each publisher and subject")
	flags.connect.register(cmd)
	return cmd
}

func runWhy(cmd *cobra.Command, flags *whyFlags, name string) error {
	if err := identity.CheckName(name); err != nil {
		if strings.ContainsAny(name, ".*>") {
			err = fmt.Errorf("%.80q is not a valid name; to ask about a subject, run `weir sub SUBJECT --name NAME`, and meanwhile `weir why NAME`", name)
		}
		return usageError(err)
	}
	reply, err := ask[api.WhyReply](cmd, &flags.connect, api.SubjectWhy, api.WhyRequest{Name: name, Node: flags.node}, api.WhyWait+answerTimeout)
	if err != nil {
		return err
	}
	if reply.Omitted > 0 {
		printWarning(cmd.ErrOrStderr(), fmt.Sprintf("%d verdicts did not fit the reply; subscribe to a narrower subject to see them", reply.Omitted))
	}
	if !flags.asJSON {
		printWhy(cmd.OutOrStdout(), reply)
		return nil
	}
	for _, v := range reply.Verdicts {
		if err := printJSONLine(cmd.OutOrStdout(), v); err != nil {
			return err
		}
	}
	return nil
}

func printWhy(w io.Writer, reply api.WhyReply) {
	summary := [][]string{{"subscription", fmt.Sprintf("%s, to %s at node %s", reply.Name, reply.Subject, reply.Node)}}
	_, roams := api.ClusterOf(reply.Require["share"], reply.Name)
	for _, name := range slices.Sorted(maps.Keys(reply.Require)) {
		if name != "share" || !roams {
			summary = append(summary, []string{"--" + name, reply.Require[name]})
		}
	}
	switch {
	case reply.Pool == nil:
	case roams:
		summary = append(summary, []string{"cluster", "it was made through one, and follows the active node"})
		for _, other := range reply.Pool.Others {
			summary = append(summary, []string{"also at", "node " + other.Node})
		}
	default:
		summary = append(summary, poolSummary(reply)...)
	}
	if reply.Durable != nil {
		summary = append(summary, durableSummary(*reply.Durable)...)
	}
	printTable(w, "", summary)
	fmt.Fprintln(w)

	rows := [][]string{{"SUBJECT", "SOURCE", "PATH", "DELIVERED", "STATE", "RULE", "REASON"}}
	for _, v := range reply.Verdicts {
		delivered := fmt.Sprint(v.Delivered)
		if v.Late > 0 {
			delivered += fmt.Sprintf(" (%d late)", v.Late)
		}
		path := strings.Join(v.Path, " > ")
		if path == "" && v.Node != "" {
			path = "none from " + v.Node
		}
		rows = append(rows, []string{v.Subject, cmp.Or(v.Source, "-"), cmp.Or(path, "-"), delivered, v.State, cmp.Or(v.Rule, "-"), v.Reason})
	}
	printTable(w, "", rows)
}

func durableSummary(d api.Durable) [][]string {
	backlog := fmt.Sprint(d.Backlog)
	if d.OldestSeconds > 0 {
		backlog += fmt.Sprintf("; its node holds %s, and the oldest has waited %s", units.FormatSize(d.Bytes), printableSeconds(d.OldestSeconds))
	}
	rows := [][]string{{"durable", d.State}, {"backlog", backlog}}
	for _, node := range slices.Sorted(maps.Keys(d.Upstream)) {
		if n := d.Upstream[node]; n > 0 {
			rows = append(rows, []string{"upstream", fmt.Sprintf("%d at node %s", n, node)})
		}
	}
	if d.Held != "" {
		rows = append(rows, []string{"held", d.Held})
	}
	rows = append(rows, []string{"lost", countsByReason(d.Lost)})
	if d.ExpiresSeconds > 0 {
		rows = append(rows, []string{"expires in", printableSeconds(d.ExpiresSeconds)})
	}
	return rows
}
