package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-mesh/weir/internal/demo"
	"github.com/weir-mesh/weir/internal/event"
)

func newDemoCommand() *cobra.Command {
	var length time.Duration
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch alarms cross an overloaded uplink, a cut link routed round, and a query close a valve",
		Long: `Run a small refinery in one process, on free ports, and narrate what is measured there:
a thin uplink under overload, alarms that arrive anyway, a silent link that is routed round,
and a query that closes a leaking tank's valve while the control room is cut off.
It prints the address of its console. In a terminal it then runs until Ctrl-C, unless --for is given.`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if length <= 0 {
				return usageError(fmt.Errorf("--for is %v; give a positive duration such as 10s or 5m", length))
			}
			if !cmd.Flags().Changed("for") && isTerminal(cmd.OutOrStdout()) {
				length = event.Century // somebody may be looking at the console
			}
			return startFailure(cmd, demo.Run(cmd.Context(), demo.Options{For: length, Out: cmd.OutOrStdout(), PrintTrace: printTrace}))
		},
	}
	cmd.Flags().DurationVar(&length, "for", demo.DefaultLength, "a shorter `DURATION` hurries the story; a longer one keeps the mesh running after it")
	return cmd
}
