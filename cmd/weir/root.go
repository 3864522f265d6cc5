package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

const (
	exitOK      = 0
	exitFailure = 1
	exitUsage   = 2
)

// commands lists the subcommands, one a line.
func commands() []*cobra.Command {
	return []*cobra.Command{
		newDemoCommand(),
		newNodeCommand(),
		newUpCommand(),
		newSimCommand(),
		newPubCommand(),
		newSubCommand(),
		newQueryCommand(),
		newOperatorsCommand(),
		newWorkCommand(),
		newPoolsCommand(),
		newWhyCommand(),
		newStatusCommand(),
		newTraceCommand(),
		newKeysCommand(),
		newStoreCommand(),
		newVersionCommand(),
	}
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "weir",
		Short:         "Publish and subscribe to sensor events over thin links",
		Version:       thisBuild().String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("{{.Version}}")
	root.SetFlagErrorFunc(hintAtFlag)
	root.AddCommand(commands()...)
	addCompletions(root)
	return root
}

// badUsage is an error that the user's flags, arguments or input caused.
type badUsage struct{ error }

func (e badUsage) Unwrap() error { return e.error }

// usageError marks err as bad usage or bad input, which is exit 2. It keeps nil.
func usageError(err error) error {
	if err == nil {
		return nil
	}
	return badUsage{err}
}

// execute runs the command line, prints any error, and returns the exit code.
func execute(ctx context.Context, root *cobra.Command) int {
	// cobra's own errors have no type, but they all come before RunE.
	var started bool
	beforeRun(root, func() { started = true })

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitOK
	}
	if !errors.As(err, new(loggedError)) {
		for line := range strings.SplitSeq("weir: "+strings.TrimSpace(err.Error()), "\n") {
			fmt.Fprintln(root.ErrOrStderr(), printable(strings.ReplaceAll(line, "\t", "  ")))
		}
	}
	switch {
	case !started:
		fmt.Fprintf(root.ErrOrStderr(), "Run '%s --help' for usage.\n", cmd.CommandPath())
		return exitUsage
	case errors.As(err, new(badUsage)):
		return exitUsage
	default:
		return exitFailure
	}
}

// beforeRun makes cmd and all below it call hook as their RunE starts.
func beforeRun(cmd *cobra.Command, hook func()) {
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			hook()
			return run(cmd, args)
		}
	}
	for _, child := range cmd.Commands() {
		beforeRun(child, hook)
	}
}
