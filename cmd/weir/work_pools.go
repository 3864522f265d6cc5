package main

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/nodeconn"
	"github.com/weir-mesh/weir/internal/work"
)

// poolsAtOnce bounds the pools that are being asked for their reports.
const poolsAtOnce = 32

type poolsFlags struct {
	connect    connectFlags
	targetWait time.Duration
	asJSON     bool
}

func newPoolsCommand() *cobra.Command {
	var flags poolsFlags
	cmd := &cobra.Command{
		Use:   "pools [NAME|SUBJECT]",
		Short: "Show how busy the worker pools are, and how many workers they need",
		Long: `Show the report of each pool that 'weir work' runs on any reachable node, or of those with one name or subject:
its utilisation, its jobs' wait and service time by type, and the workers that would keep a given wait.`,
		Example: `  weir pools
  weir pools render --target-wait 20ms --json`,
		Args: arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error { return runPools(cmd, &flags, args) },
	}
	f := cmd.Flags()
	f.SortFlags = false
	registerTargetWait(f, &flags.targetWait)
	f.Lookup("target-wait").DefValue = "each pool's own"
	f.BoolVar(&flags.asJSON, "json", false, "print one JSON object for each pool")
	flags.connect.register(cmd)
	return cmd
}

func runPools(cmd *cobra.Command, flags *poolsFlags, only []string) error {
	if flags.targetWait <= 0 {
		return usageError(fmt.Errorf("--target-wait is %v; give a positive duration", flags.targetWait))
	}
	conn, err := connect(cmd, &flags.connect, nodeconn.Dial)
	if err != nil {
		return err
	}
	defer conn.NATS.Close()
	ctx, cancel := context.WithTimeout(cmd.Context(), answerTimeout)
	defer cancel()
	list, err := work.ListPools(ctx, conn)
	if err != nil {
		return err
	}
	pools := slices.DeleteFunc(list.Pools, func(p api.Pool) bool {
		_, roams := api.ClusterOf(p.Share, p.Name)
		return roams || len(only) > 0 && !slices.Contains([]string{p.Name, p.Subject, p.Share}, only[0])
	})
	switch {
	case len(pools) == 0 && len(only) > 0:
		return fmt.Errorf("no pool has the name or subject %.80q; `weir pools` lists them all", only[0])
	case len(pools) == 0:
		printWarning(cmd.ErrOrStderr(), "the node knows no pool; `weir work SUBJECT -- COMMAND` starts one")
	}
	for batch := range slices.Chunk(pools, poolsAtOnce) {
		views, errs := make([]poolView, len(batch)), make([]error, len(batch))
		var asking sync.WaitGroup
		for i, p := range batch {
			asking.Go(func() { views[i], errs[i] = askPool(cmd.Context(), conn, p) })
		}
		asking.Wait()
		for i, view := range views {
			if errs[i] != nil {
				printWarning(cmd.ErrOrStderr(), fmt.Sprintf("the pool %s on node %s gives no report: %v", view.Name, view.Node, errs[i]))
			}
			if cmd.Flags().Changed("target-wait") {
				view.aimAt(flags.targetWait)
			}
			if err := printPool(cmd.OutOrStdout(), view, flags.asJSON); err != nil {
				return err
			}
		}
	}
	return nil
}

// askPool returns what is known of the pool, even with an error.
func askPool(ctx context.Context, conn *nodeconn.Conn, p api.Pool) (poolView, error) {
	if p.State == api.DurableUnreachable || p.Name == "" {
		return poolView{Pool: p}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, api.WhyWait+answerTimeout)
	defer cancel()
	reply, err := nodeconn.Call[api.WhyReply](ctx, conn, api.SubjectWhy, api.WhyRequest{Name: p.Name, Node: p.Node})
	if reply.Pool == nil {
		return poolView{Pool: p}, err
	}
	return viewOf(reply), nil
}
