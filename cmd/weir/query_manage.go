package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/nodeconn"
	"github.com/weir-mesh/weir/operators"
)

const (
	// queryTimeout outlasts the node's own waits, so that its reason is the one that is printed.
	queryTimeout = 90 * time.Second
	// submitBytes of queries go in one request.
	submitBytes = 512 << 10
)

// queryFlags are those of every command that asks a node about queries.
type queryFlags struct {
	connect connectFlags
	asJSON  bool
}

// manageCommands lists the subcommands of `weir query` that need a node.
func manageCommands() []*cobra.Command {
	return []*cobra.Command{
		newManageCommand("submit FILE...", "Start queries, and return once they run", `Start the queries in YAML or JSON files; - is stdin. Their operators run wherever they cost the
network least. If one is refused, none is started.`, 1, -1, runQuerySubmit),
		newManageCommand("ls", "List the mesh's queries", "", 0, 0, runQueryList),
		newManageCommand("show NAME", "Show where a query's operators run, with their rates and its cost", "", 1, 1, runQueryShow),
		newManageCommand("set NAME ID.PARAM=VALUE...", "Change parameters of a running query, keeping its state", "", 2, -1, runQuerySet),
		newManageCommand("move NAME ID [NODE]", "Hold an operator on a node, or with no NODE let it be placed again", "", 2, 3, runQueryMove),
		newManageCommand("stop NAME...", "Stop queries", "", 1, -1, runQueryStop),
	}
}

func newManageCommand(use, short, long string, least, most int, run func(*cobra.Command, *queryFlags, []string) error) *cobra.Command {
	var flags queryFlags
	cmd := &cobra.Command{
		Use: use, Short: short, Long: long,
		Args: arguments(least, most),
		RunE: func(cmd *cobra.Command, args []string) error {
			return blameUsage(run(cmd, &flags, args))
		},
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().BoolVar(&flags.asJSON, "json", false, "print one JSON object for each query")
	flags.connect.register(cmd)
	return cmd
}

// blameUsage marks a node's refusal of a bad request as bad usage.
func blameUsage(err error) error {
	if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Code == api.CodeBadRequest {
		return usageError(err)
	}
	return err
}

func runQuerySubmit(cmd *cobra.Command, flags *queryFlags, files []string) error {
	requests, err := submitRequests(cmd, files, sync.OnceValues(func() (added []operators.Descriptor, err error) {
		types, err := listAdded(cmd, &flags.connect)
		if err != nil {
			return nil, fmt.Errorf("if that is an added type, it cannot be looked up: %w", err)
		}
		for _, t := range types {
			added = append(added, t.Descriptor)
		}
		return added, nil
	}))
	if err != nil {
		return usageError(err)
	}
	conn, err := connect(cmd, &flags.connect, nodeconn.Dial)
	if err != nil {
		return err
	}
	defer conn.NATS.Close()
	var earlier api.QueryList
	if len(requests) > 1 {
		if earlier, err = callQuery[api.QueryList](cmd.Context(), conn, api.SubjectQueryList, nil); err != nil {
			return err
		}
	}
	var started []api.QuerySummary
	for _, request := range requests {
		reply, err := callQuery[api.QuerySubmitReply](cmd.Context(), conn, api.SubjectQuerySubmit, request)
		if err != nil {
			return errors.Join(err, withdraw(context.WithoutCancel(cmd.Context()), conn, started, earlier))
		}
		started = append(started, reply.Queries...)
	}
	return printQueries(cmd.OutOrStdout(), flags, started)
}

func callQuery[Reply any](ctx context.Context, conn *nodeconn.Conn, subject string, request any) (Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	return nodeconn.Call[Reply](ctx, conn, subject, request)
}

// submitRequests checks every query before any is sent.
func submitRequests(cmd *cobra.Command, files []string, added func() ([]operators.Descriptor, error)) ([]api.QuerySubmitRequest, error) {
	requests, bytes, fileOf := make([]api.QuerySubmitRequest, 1), 0, map[string]string{}
	for _, file := range files {
		queries, err := readQueries(cmd, file, added)
		if err != nil {
			return nil, err
		}
		for _, q := range queries {
			if first, twice := fileOf[q.Name]; twice {
				return nil, fmt.Errorf("%w: %s and %s both have a query named %q; rename one", operators.ErrInvalid, first, file, q.Name)
			}
			text, err := q.MarshalJSON()
			if err != nil {
				return nil, err
			}
			if bytes += len(text) + len(file); bytes > submitBytes && len(fileOf) > 0 {
				requests, bytes = append(requests, api.QuerySubmitRequest{}), len(text)
			}
			last := &requests[len(requests)-1]
			fileOf[q.Name], last.Queries = file, append(last.Queries, api.QueryText{File: file, Text: string(text)})
		}
	}
	return requests, nil
}

// withdraw stops what the earlier requests of one submission have started, but not what ran before it.
func withdraw(ctx context.Context, conn *nodeconn.Conn, started []api.QuerySummary, earlier api.QueryList) error {
	if earlier.Omitted > 0 && len(started) > 0 {
		return fmt.Errorf("the first %d queries run, up to %q; submit the files again once they are mended", len(started), started[len(started)-1].Name)
	}
	ran := map[string]bool{}
	for _, q := range earlier.Queries {
		ran[q.Name] = true
	}
	for _, q := range started {
		if ran[q.Name] {
			continue
		}
		if _, err := callQuery[api.QuerySummary](ctx, conn, api.SubjectQueryStop, api.QueryRequest{Name: q.Name}); err != nil {
			return fmt.Errorf("the query %q and some after it still run: %w", q.Name, err)
		}
	}
	return nil
}

func runQueryList(cmd *cobra.Command, flags *queryFlags, _ []string) error {
	list, err := ask[api.QueryList](cmd, &flags.connect, api.SubjectQueryList, nil, queryTimeout)
	if err != nil {
		return err
	}
	if len(list.Unreached) > 0 {
		printWarning(cmd.ErrOrStderr(), "the queries of these nodes are missing, as they did not answer: "+strings.Join(list.Unreached, ", "))
	}
	if list.Omitted > 0 {
		printWarning(cmd.ErrOrStderr(), fmt.Sprintf("%d queries did not fit the reply; `weir query show NAME` finds any", list.Omitted))
	}
	if len(list.Queries) == 0 && !flags.asJSON {
		fmt.Fprintln(cmd.ErrOrStderr(), "no query runs; start one with `weir query submit FILE`")
		return nil
	}
	return printQueries(cmd.OutOrStdout(), flags, list.Queries)
}

func runQueryStop(cmd *cobra.Command, flags *queryFlags, names []string) error {
	var (
		stopped []api.QuerySummary
		errs    []error
	)
	for _, name := range names {
		q, err := ask[api.QuerySummary](cmd, &flags.connect, api.SubjectQueryStop, api.QueryRequest{Name: name}, queryTimeout)
		if errs = append(errs, err); err == nil {
			stopped = append(stopped, q)
		}
	}
	return errors.Join(append(errs, printQueries(cmd.OutOrStdout(), flags, stopped))...)
}

func runQuerySet(cmd *cobra.Command, flags *queryFlags, args []string) error {
	return changeQuery(cmd, flags, api.SubjectQuerySet, api.QuerySetRequest{Name: args[0], Set: args[1:]})
}

func runQueryMove(cmd *cobra.Command, flags *queryFlags, args []string) error {
	return changeQuery(cmd, flags, api.SubjectQueryMove, api.QueryMoveRequest{Name: args[0], Operator: args[1], Node: strings.Join(args[2:], "")})
}

func changeQuery[Request api.QuerySetRequest | api.QueryMoveRequest](cmd *cobra.Command, flags *queryFlags, subject string, request Request) error {
	q, err := ask[api.QuerySummary](cmd, &flags.connect, subject, request, queryTimeout)
	if err != nil {
		return err
	}
	return printQueries(cmd.OutOrStdout(), flags, []api.QuerySummary{q})
}

func printQueries(w io.Writer, flags *queryFlags, queries []api.QuerySummary) error {
	rows := [][]string{{"QUERY", "STATE", "HOME", "INSTANCES", "NODES"}}
	for _, q := range queries {
		if !flags.asJSON {
			rows = append(rows, []string{q.Name, q.State, q.Home, fmt.Sprint(q.InstanceCount), strings.Join(q.Nodes, ", ")})
		} else if err := printJSONLine(w, q); err != nil {
			return err
		}
	}
	if len(rows) > 1 {
		printTable(w, "", rows)
	}
	return nil
}
