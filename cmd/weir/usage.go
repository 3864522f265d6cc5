package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weir-mesh/weir/internal/yamldoc"
)

// arguments accepts from least to most, or with -1 any number more.
func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || most >= 0 && len(args) > most {
			return wrongArguments(cmd)
		}
		return nil
	}
}

func wrongArguments(cmd *cobra.Command) error {
	return fmt.Errorf("give the arguments as in `%s %s`", cmd.Parent().CommandPath(), cmd.Use)
}

// noArguments takes an argument for a mistaken subcommand, if there are any, or for a file that lacks its flag.
func noArguments(cmd *cobra.Command, args []string) error {
	switch {
	case len(args) == 0:
		return nil
	case cmd.HasSubCommands():
		var names []string
		for _, child := range cmd.Commands() {
			names = append(names, child.Name())
		}
		return fmt.Errorf("unknown command %.64q for %q; use one of %s", args[0], cmd.CommandPath(), strings.Join(names, ", "))
	case cmd.Flags().Lookup("config") != nil:
		return fmt.Errorf("`%s` takes only flags, and %.64q is none; give a file with -c", cmd.CommandPath(), args[0])
	}
	return fmt.Errorf("`%s` takes only flags, and %.64q is none", cmd.CommandPath(), args[0])
}

// hintAtFlag adds what was probably meant to the error for an unknown flag.
func hintAtFlag(cmd *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	name := unknown.GetSpecifiedName()
	if unknown.GetSpecifiedShortnames() != "" {
		if strings.ContainsAny(name, "0123456789.") {
			return fmt.Errorf("%w; give a negative number after all flags and --", err)
		}
		return err
	}
	var known []string
	cmd.Flags().VisitAll(func(flag *pflag.Flag) { known = append(known, flag.Name) })
	if nearest, ok := yamldoc.Nearest(name, known); ok {
		return fmt.Errorf("%w; did you mean --%s?", err, nearest)
	}
	return err
}
