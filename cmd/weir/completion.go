package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weir-mesh/weir/internal/topology"
)

// flagChoices holds the values of the flags that have few, and whose help does not give them as `a|b`.
func flagChoices() map[string][]string {
	return map[string][]string{
		"answers":    {"text", "json"},
		"date-order": {"dmy", "mdy", "ymd"},
		"decimal":    {".", ","},
		"delivery":   {"at-most-once", "at-least-once", "exactly-once"},
		"generate":   topology.Shapes,
		"log-level":  {"debug", "info", "warn", "error"},
		"order":      {"source", "time"},
		"paths":      {"1", "2"},
		"priority":   strings.Split("0123456789", ""),
		"strategy":   {"idle-first", "cyclic", "shortest-queue", "lanes", "priority"},
	}
}

// addCompletions goes by the names that the help gives to values, so that only a FILE or a DIR offers paths.
func addCompletions(root *cobra.Command) {
	choices := flagChoices()
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			value, _ := pflag.UnquoteUsage(flag)
			complete := completeValue(value)
			switch {
			case flag.NoOptDefVal != "":
				return
			case choices[flag.Name] != nil:
				complete = cobra.FixedCompletions(choices[flag.Name], cobra.ShellCompDirectiveNoFileComp)
			case flag.Name == "config":
				complete = cobra.FixedCompletions([]string{"yaml", "yml", "json"}, cobra.ShellCompDirectiveFilterFileExt)
			}
			_ = cmd.RegisterFlagCompletionFunc(flag.Name, complete) // it fails only for a flag that has one
		})
		cmd.ValidArgsFunction = completeArguments
		for _, child := range cmd.Commands() {
			visit(child)
		}
	}
	visit(root)

	// cobra's own would answer a shell that it does not know with its help, which that shell would then run.
	root.InitDefaultCompletionCmd()
	if completion, _, err := root.Find([]string{"completion"}); err == nil {
		completion.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	}
}

// completeArguments reads the command's Use, in which a name that ends in ... may repeat.
func completeArguments(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	names := slices.DeleteFunc(strings.Fields(cmd.Use)[1:], func(name string) bool { return name == "[flags]" })
	if i := slices.IndexFunc(names, func(name string) bool { return strings.HasPrefix(name, "--") && name != "--" }); i >= 0 {
		names = names[:i]
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name == "--" })
	if last := len(names) - 1; len(args) <= last || last >= 0 && strings.HasSuffix(names[last], "...") {
		return completeValue(strings.Trim(names[min(len(args), last)], "[]."))(cmd, args, typed)
	}
	return cobra.NoFileCompletions(cmd, args, typed)
}

func completeValue(name string) cobra.CompletionFunc {
	switch name {
	case "FILE", "KEY", "COMMAND", "TOPOLOGY.csv":
		return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)
	case "DIR":
		return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
	}
	if values := strings.Split(name, "|"); len(values) > 1 && name == strings.ToLower(name) {
		return cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)
	}
	return cobra.NoFileCompletions
}
