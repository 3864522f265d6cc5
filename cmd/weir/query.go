package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/weir-mesh/weir/operators"
)

func newQueryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "query",
		Short: "Run and manage queries",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(manageCommands()...)
	cmd.AddCommand(
		newQueryRunCommand(),
	)
	return cmd
}

// readQueries reads a file, or for - stdin.
func readQueries(cmd *cobra.Command, path string) ([]*operators.Query, error) {
	if path == "-" {
		queries, err := operators.Parse("stdin", cmd.InOrStdin())
		return queries, usageError(err)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, usageError(fmt.Errorf("%w; name a query's YAML or JSON file", err))
	}
	defer file.Close()
	queries, err := operators.Parse(path, file)
	return queries, usageError(err)
}
