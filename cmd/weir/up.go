package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-mesh/weir/broker"
	"github.com/weir-mesh/weir/internal/lab"
	"github.com/weir-mesh/weir/internal/mesh"
	"github.com/weir-mesh/weir/internal/topology"
)

// maxUpNodes keeps a table meant for a simulator from exhausting the machine.
const maxUpNodes = 200

type upFlags struct {
	asJSON  bool
	timeout time.Duration
	horizon int
	log     logFlags
}

func newUpCommand() *cobra.Command {
	var flags upFlags
	cmd := &cobra.Command{
		Use:   "up TOPOLOGY.csv",
		Short: "Run a topology as real nodes on emulated links",
		Long: `Run real nodes in one process, on free ports, joined by emulated links, until SIGTERM or Ctrl-C.
Each row of the table is a link, with the columns a, b, delay_ms and optionally mbit and cost. - is stdin.
The nodes' addresses are printed once every link is up and every node has its map.`,
		Example: `  printf 'a,b,delay_ms,mbit\nfield,relay,2,\nrelay,control,20,10\n' > line.csv
  weir up line.csv`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("give one topology file, with the columns a, b and delay_ms")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error { return runUp(cmd, &flags, args[0]) },
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.BoolVar(&flags.asJSON, "json", false, "print the addresses as one JSON object")
	f.IntVar(&flags.horizon, "horizon", mesh.DefaultHorizon, "have each node keep `N` nodes beyond its neighbours on its map")
	f.DurationVar(&flags.timeout, "timeout", 2*time.Minute, "fail if the mesh is not ready after `DURATION`")
	flags.log.register(f, slog.LevelWarn)
	return cmd
}

func runUp(cmd *cobra.Command, flags *upFlags, path string) error {
	if flags.timeout <= 0 {
		return usageError(fmt.Errorf("--timeout is %v; give a positive duration such as 2m", flags.timeout))
	}
	if err := mesh.CheckHorizon(flags.horizon); err != nil {
		return usageError(fmt.Errorf("--%w", err))
	}
	t, err := readTopology(cmd.InOrStdin(), path)
	if err != nil {
		return usageError(err)
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "starting %d nodes\n", len(t.Nodes))
	ctx, cancel := context.WithTimeout(cmd.Context(), flags.timeout)
	defer cancel()
	log := newNodeLog(cmd.ErrOrStderr(), slog.Level(flags.log.level), bool(flags.log.json))
	nodes, err := lab.Start(ctx, t, lab.Options{Logger: log.Logger, Controls: true, Configure: func(c *broker.Config) { c.Horizon = &flags.horizon }})
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("%w; raise --timeout if the links or the machine are slow", err)
	}
	if err != nil {
		return startFailure(cmd, err)
	}
	if err = printAddresses(cmd.OutOrStdout(), nodes, flags.asJSON); err == nil {
		fmt.Fprintf(cmd.ErrOrStderr(), "ready; Ctrl-C stops the mesh\nthe console, which can throttle and cut links, is at %s/\n", nodes.Node(t.Nodes[0]).HTTPURL())
		<-cmd.Context().Done()
	}
	log.level.Set(slog.LevelError) // each node would warn of losing the others
	return errors.Join(err, nodes.Close())
}

func readTopology(in io.Reader, path string) (topology.Topology, error) {
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return topology.Topology{}, fmt.Errorf("%w; give a CSV file with the columns a, b and delay_ms", err)
		}
		defer file.Close()
		in = file
	}
	t, err := topology.Read(in)
	switch {
	case err != nil:
		return t, fmt.Errorf("%s: %w", path, err)
	case len(t.Nodes) > maxUpNodes:
		return t, fmt.Errorf("%s has %d nodes, and one process runs %d at most; give a part of it", path, len(t.Nodes), maxUpNodes)
	}
	return t, nil
}

func printAddresses(w io.Writer, nodes *lab.Lab, asJSON bool) error {
	type addresses struct {
		URL  string `json:"url"`
		HTTP string `json:"http"`
	}
	byName, rows := map[string]addresses{}, [][]string{{"NODE", "URL", "HTTP"}}
	for _, name := range nodes.Names() {
		node := nodes.Node(name)
		byName[name], rows = addresses{node.URL(), node.HTTPURL()}, append(rows, []string{name, node.URL(), node.HTTPURL()})
	}
	if asJSON {
		return printJSONLine(w, map[string]map[string]addresses{"nodes": byName})
	}
	printTable(w, "", rows)
	return nil
}
