package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/weir-mesh/weir/operators"
)

func newQueryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "query",
		Short: "Run and manage queries",
		Args:  noArguments,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(manageCommands()...)
	cmd.AddCommand(
		newQueryRunCommand(),
	)
	return cmd
}

// readQueries reads a file, or for - stdin. It calls added only if the built-in types do not suffice.
func readQueries(cmd *cobra.Command, path string, added func() ([]operators.Descriptor, error)) ([]*operators.Query, error) {
	input := cmd.InOrStdin()
	if path == "-" {
		path = "stdin"
	} else {
		file, err := os.Open(path)
		if err != nil {
			return nil, usageError(fmt.Errorf("%w; name a query's YAML or JSON file", err))
		}
		defer file.Close()
		input = file
	}
	var read bytes.Buffer
	queries, err := operators.Parse(path, io.TeeReader(input, &read))
	if !errors.Is(err, operators.ErrUnknownType) {
		return queries, usageError(err)
	}
	types, unlisted := added()
	if unlisted != nil {
		return nil, usageError(fmt.Errorf("%w\n%w", err, unlisted))
	}
	queries, err = operators.Parse(path, io.MultiReader(&read, input), types...)
	return queries, usageError(err)
}
