package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-mesh/weir/internal/meshsvg"
	"github.com/weir-mesh/weir/internal/sim"
	"github.com/weir-mesh/weir/internal/topology"
)

func newSimCommand() *cobra.Command {
	var flags simFlags
	cmd := &cobra.Command{
		Use:   "sim TOPOLOGY.csv",
		Short: "Run a topology on a virtual clock, and measure it",
		Long: `Run the nodes' own protocol code on a virtual clock until the mesh settles, and report on it.
The same seed gives the same output. The table is as for weir up. - is stdin.

A script of faults has one action a line, after its time:
  cut A B [closed]   heal [A B]     loss [A B] 5%      delay A B 40ms
  crash NODES        leave NODES    partition NODES    restart [NODE…]
  join NODE PEER 10ms [PEER 20ms]…
  subscribe NODE SUBJECT [the flags of weir sub]
  publish NODE SUBJECT [DATA] [--count N] [--rate N] [--size B] [the QoS flags of weir pub]
NODES are names, or a share such as 20%.`,
		Example: `  weir sim plant.csv --horizon 0 --svg plant.svg
  weir sim plant.csv --queries queries.jsonl --json
  printf '0s crash 20%%\n60s restart\n' | weir sim --generate geo --nodes 100 --faults -`,
		Args: flags.checkArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			err := runSim(cmd, &flags, args)
			if errors.Is(err, context.Canceled) {
				return errors.New("interrupted before the simulation was over")
			}
			return err
		},
	}
	flags.register(cmd.Flags())
	return cmd
}

func runSim(cmd *cobra.Command, flags *simFlags, args []string) (err error) {
	t, plan, err := flags.read(cmd.InOrStdin(), args)
	if err != nil {
		return usageError(err)
	}
	var queries []simQuery
	if flags.Queries = flags.queries != ""; flags.Queries {
		if queries, err = readSimQueries(cmd.InOrStdin(), flags.queries, t); err != nil {
			return usageError(err)
		}
	}
	out := bufio.NewWriter(cmd.OutOrStdout())
	defer func() { err = cmp.Or(out.Flush(), err) }()
	if flags.save == "-" {
		return topology.Write(out, t)
	}
	if err := saveFile("--save", flags.save, func(w io.Writer) error { return topology.Write(w, t) }); err != nil {
		return err
	}

	began := time.Now()
	plan.Done = func(stage string) {
		fmt.Fprintf(cmd.ErrOrStderr(), "%s took %v of real time\n", stage, time.Since(began).Round(time.Millisecond))
		began = time.Now()
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "simulating %d nodes\n", len(t.Nodes))
	flags.Stores = plan.Script.Guaranteed() || slices.ContainsFunc(queries, func(q simQuery) bool { return sim.Guaranteed(q.Query) })
	m := sim.New(t, flags.Options)
	switch {
	case flags.routes:
		err = printSimRoutes(cmd.Context(), out, m, flags.asJSON)
	case flags.Queries:
		err = printSimQueries(cmd.Context(), out, m, queries, flags.asJSON)
	default:
		err = printSimRun(cmd.Context(), out, m, plan, flags.asJSON)
	}
	if errors.Is(err, context.Canceled) {
		return err
	}
	return errors.Join(err, saveFile("--svg", flags.svg, func(w io.Writer) error { return meshsvg.Draw(w, m.Picture()) }))
}
