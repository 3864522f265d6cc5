package main

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/weir-mesh/weir/broker"
	"github.com/weir-mesh/weir/internal/identity"
)

func newNodeCommand() *cobra.Command {
	var flags nodeFlags
	cmd := &cobra.Command{
		Use:   "node",
		Short: "Run one node",
		Long: `Run one node until SIGTERM or Ctrl-C, on which it drains its queues and exits.
With no flags it serves NATS on 127.0.0.1:4222 and HTTP on 127.0.0.1:8422. It logs on stderr.
It keeps guaranteed events and durable subscriptions in its store, which the log's ready line names.
On SIGHUP it takes up the file's peers, topics, users, labels, open groups, restrictions and log level.`,
		Example: `  weir node --name control --link-listen 127.0.0.1:7422
  weir node --name field --listen 127.0.0.1:4223 --http off --peer 127.0.0.1:7422
  weir node -c weir.yaml
  weir node -c weir.yaml --check`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error { return runNode(cmd, &flags) },
	}
	flags.register(cmd.Flags())
	return cmd
}

func runNode(cmd *cobra.Command, flags *nodeFlags) error {
	config, err := flags.config(cmd.Flags())
	if err != nil {
		return newNodeLog(cmd.ErrOrStderr(), slog.LevelInfo, bool(flags.log.json)).failure(usageError(err))
	}
	log := newNodeLog(cmd.ErrOrStderr(), config.LogLevel, config.LogJSON)
	config.Logger = log.Logger
	if flags.check {
		return checkNode(cmd.OutOrStdout(), config)
	}
	slog.SetDefault(log.Logger) // for the libraries
	return log.failure(serveNode(cmd, flags, config, log))
}

func checkNode(out io.Writer, config broker.Config) error {
	if base, err := stateDir(); err == nil && config.Store == "" {
		config.Store = base // the default store lies there, and the check asks only whether there is one
	}
	if err := config.Check(); err != nil {
		return usageError(err)
	}
	_, err := fmt.Fprintln(out, "the configuration is valid")
	return err
}

func serveNode(cmd *cobra.Command, flags *nodeFlags, config broker.Config, log *nodeLog) error {
	paceCollector()
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	defer signal.Stop(hangUps)
	storeIsDefault := config.Store == ""
	node, err := startNode(cmd.Context(), &config)
	if err != nil {
		return startFailure(cmd, err)
	}
	releaseStartupPages()
	for {
		select {
		case <-cmd.Context().Done():
			return node.Close()
		case <-hangUps:
			next, err := flags.config(cmd.Flags())
			if storeIsDefault && next.Store == "" {
				next.Store = config.Store
			}
			if err == nil {
				err = node.Reconfigure(next)
			}
			if err != nil {
				log.Error("the configuration is not reloaded, and stays as it was", "node", node.Name(), "error", err)
			} else {
				log.level.Set(next.LogLevel)
			}
		}
	}
}

// startFailure gives the error from starting nodes its exit code. An
// interruption is no failure.
func startFailure(cmd *cobra.Command, err error) error {
	switch {
	case errors.Is(err, broker.ErrConfig), errors.Is(err, identity.ErrOtherNode):
		return usageError(err)
	case cmd.Context().Err() != nil:
		return nil //nolint:nilerr // the user asked for the end
	}
	return err
}
