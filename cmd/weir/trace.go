package main

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/subject"
)

type traceFlags struct {
	connect connectFlags
	since   time.Duration
	asJSON  bool
}

func newTraceCommand() *cobra.Command {
	var flags traceFlags
	cmd := &cobra.Command{
		Use:   "trace SUBJECT",
		Short: "Show recent sampled, late and dropped events, hop by hop",
		Long: `Ask every reachable node for its recent sampled, late and dropped events on SUBJECT,
which may hold wildcards, and show where each one waited. It needs no collector.
A sampled event that no subscriber wanted, by its own requirements, is shown as withheld.`,
		Example: `  weir pub plant.tank1.alarm high --trace
  weir trace 'plant.*.alarm' --since 5m`,
		Args: subjectArgument,
		RunE: func(cmd *cobra.Command, args []string) error { return runTrace(cmd, &flags, args[0]) },
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.DurationVar(&flags.since, "since", 0, "only events of the last `DURATION` (default all that the nodes remember)")
	f.BoolVar(&flags.asJSON, "json", false, "print one JSON object for each event")
	flags.connect.register(cmd)
	return cmd
}

func runTrace(cmd *cobra.Command, flags *traceFlags, pattern string) error {
	if err := subject.CheckPattern(pattern); err != nil {
		return usageError(err)
	}
	request := api.TraceRequest{Subject: pattern}
	if cmd.Flags().Changed("since") {
		if flags.since <= 0 {
			return usageError(fmt.Errorf("--since is %v; give a positive duration such as 5m", flags.since))
		}
		request.Since = flags.since.String()
	}
	reply, err := ask[api.TraceReply](cmd, &flags.connect, api.SubjectTrace, request, api.TraceWait+answerTimeout)
	if err != nil {
		return err
	}
	for _, e := range reply.Events {
		if !flags.asJSON {
			printTrace(cmd.OutOrStdout(), e)
		} else if err := printJSONLine(cmd.OutOrStdout(), e); err != nil {
			return err
		}
	}
	if len(reply.Unanswered) > 0 {
		printWarning(cmd.ErrOrStderr(), "out of reach, or slow to answer: "+strings.Join(reply.Unanswered, ", ")+"; events that ended there are not shown")
	}
	if len(reply.Events) == 0 {
		printWarning(cmd.ErrOrStderr(), "no sampled, late or dropped events on "+pattern+
			"; to sample some, publish with `weir pub --trace`, or set `trace: 1` under `topics` in their node's configuration")
	}
	return nil
}

func printTrace(w io.Writer, e api.TracedEvent) {
	outcome := e.Outcome
	if e.Reason != "" {
		outcome += " (" + e.Reason + ")"
	}
	fmt.Fprintln(w, printable(fmt.Sprintf("%s  %s  priority %d  %s after %s", printableTime(e.Time), e.Subject, e.Priority, outcome, printableMS(e.LatencyMS))))
	identity := "source " + e.Source + "  id " + e.ID
	if e.TraceID != "" {
		identity += "  trace " + e.TraceID
	}
	fmt.Fprintln(w, "  "+printable(identity))

	rows := make([][]string, len(e.Hops))
	for i, hop := range e.Hops {
		row := []string{hop.Node, "waited " + printableMS(hop.WaitMS), ""}
		if hop.To != "" {
			row[0] += " > " + hop.To
		}
		switch {
		case i == len(e.Hops)-1 && e.Detail != "":
			row[2] = outcome + ": " + e.Detail
		case i == len(e.Hops)-1:
			row[2] = outcome
		default:
			row[2] = "crossed in " + printableMS(hop.TransitMS)
		}
		rows[i] = row
	}
	printTable(w, "  ", rows)
}
