package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/identity"
	"github.com/weir-mesh/weir/internal/units"
)

func newSubListCommand() *cobra.Command {
	var (
		flags  connectFlags
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "ls",
		Short: "List the durable subscriptions that a node knows",
		Long: `List the durable subscriptions of this node and of the others, with what waits for each here.
To subscribe to the subject ls, use 'weir sub -- ls'.`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error { return runSubList(cmd, &flags, asJSON) },
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object for each subscription")
	flags.register(cmd)
	return cmd
}

func runSubList(cmd *cobra.Command, flags *connectFlags, asJSON bool) error {
	if asJSON {
		// Raw, so that a newer node's members are not lost.
		list, err := ask[struct{ Subscriptions []json.RawMessage }](cmd, flags, api.SubjectSubList, nil, answerTimeout)
		for _, durable := range list.Subscriptions {
			err = cmp.Or(err, printJSONLine(cmd.OutOrStdout(), durable))
		}
		return err
	}
	list, err := ask[api.DurableList](cmd, flags, api.SubjectSubList, nil, answerTimeout)
	switch {
	case err != nil:
	case len(list.Subscriptions) == 0:
		printWarning(cmd.ErrOrStderr(), "the node knows no durable subscription; `weir sub SUBJECT --name NAME --delivery at-least-once` makes one")
	default:
		printTable(cmd.OutOrStdout(), "", durableTable(list.Subscriptions))
	}
	return err
}

func durableTable(durables []api.Durable) [][]string {
	rows := [][]string{{"DURABLE", "NODE", "SUBJECT", "STATE", "BACKLOG", "STORED HERE", "OLDEST", "EXPIRES IN", "LOST", "HELD"}}
	for _, d := range durables {
		rows = append(rows, []string{
			d.Name, d.Node, cmp.Or(d.Subject, "-"), d.State, fmt.Sprint(d.Backlog), units.FormatSize(d.Bytes),
			printableSeconds(d.OldestSeconds), printableSeconds(d.ExpiresSeconds), countsByReason(d.Lost), d.Held,
		})
	}
	return rows
}

// printableSeconds words a span that may be days long, or absent.
func printableSeconds(seconds float64) string {
	const day = 24 * time.Hour
	switch d := time.Duration(seconds * float64(time.Second)); {
	case d <= 0:
		return "-"
	case d < time.Second:
		return "<1s"
	case d < day:
		return d.Round(time.Second).String()
	default:
		d = d.Round(time.Hour)
		return fmt.Sprintf("%dd%dh", int64(d/day), int64(d%day/time.Hour))
	}
}

type subRemoveFlags struct {
	connect      connectFlags
	node         string
	here, asJSON bool
}

func newSubRemoveCommand() *cobra.Command {
	var flags subRemoveFlags
	cmd := &cobra.Command{
		Use:   "rm NAME...",
		Short: "Remove durable subscriptions, and the events that wait for them",
		Long: `Remove each durable subscription, on this node or else on the one that has it, and drop the events that wait for it.
To subscribe to the subject rm, use 'weir sub -- rm'.`,
		Example: `  weir sub rm historian
  weir sub rm historian --node control --here`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("the name is missing; give one that `weir sub ls` shows")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, names []string) error { return runSubRemove(cmd, &flags, names) },
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.StringVar(&flags.node, "node", "", "the subscriber's `NODE`, if several have the name")
	f.BoolVar(&flags.here, "here", false, "only drop what this node keeps, for a subscription whose node cannot be reached")
	f.BoolVar(&flags.asJSON, "json", false, "print one JSON object for each that was removed")
	flags.connect.register(cmd)
	return cmd
}

func runSubRemove(cmd *cobra.Command, flags *subRemoveFlags, names []string) error {
	for _, name := range names {
		if err := identity.CheckName(name); err != nil && name != api.OrdinaryName {
			return usageError(err)
		}
	}
	if err := identity.CheckName(flags.node); err != nil && cmd.Flags().Changed("node") {
		return usageError(fmt.Errorf("--node: %w", err))
	}
	var refusals error
	for _, name := range names {
		request := api.RemoveRequest{Name: name, Node: flags.node, Here: flags.here}
		reply, err := ask[api.RemoveReply](cmd, &flags.connect, api.SubjectSubRemove, request, api.WhyWait+answerTimeout)
		if errors.As(err, new(*api.Error)) {
			refusals = errors.Join(refusals, err)
			continue
		}
		if err == nil {
			err = printRemoval(cmd, flags, name, reply)
		}
		if err != nil {
			return errors.Join(refusals, err)
		}
	}
	return refusals
}

func printRemoval(cmd *cobra.Command, flags *subRemoveFlags, name string, reply api.RemoveReply) error {
	if flags.asJSON {
		return printJSONLine(cmd.OutOrStdout(), struct {
			Name string `json:"name"`
			api.RemoveReply
		}{name, reply})
	}
	form := "removed %s at node %s; waiting events dropped there: %d\n"
	if flags.here {
		form = "gave up %s of node %s; waiting events dropped here: %d\n"
	}
	_, err := fmt.Fprintf(cmd.OutOrStdout(), form, name, printable(reply.Node), reply.Dropped)
	return err
}
