package main

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/nodeconn"
	"github.com/weir-mesh/weir/operators"
)

// operatorsFlags are those of weir operators and its subcommands.
type operatorsFlags queryFlags

func (f *operatorsFlags) register(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().SortFlags = false
	cmd.Flags().BoolVar(&f.asJSON, "json", false, "print each type as one line of JSON")
	f.connect.register(cmd)
	return cmd
}

func newOperatorsCommand() *cobra.Command {
	var flags operatorsFlags
	cmd := flags.register(&cobra.Command{
		Use:   "operators",
		Short: "List, add and remove types of operator",
		Long: `List the types of operator, with their ports, parameters and presets.
The built-in ones need no node. If one answers, the types that were added to its mesh follow.`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error { return flags.list(cmd) },
	})
	cmd.AddCommand(newOperatorsAddCommand(), newOperatorsRemoveCommand())
	return cmd
}

// listedType is a type as weir operators prints it. A built-in one has only its descriptor.
type listedType struct {
	operators.Descriptor
	Digest   string   `json:"digest,omitempty"`
	AddedAt  []string `json:"added_at,omitempty"`
	CopiedTo []string `json:"copied_to,omitempty"`
}

func (f *operatorsFlags) list(cmd *cobra.Command) error {
	var types []listedType
	for _, d := range operators.Types() {
		types = append(types, listedType{Descriptor: d})
	}
	added, unlisted := listAdded(cmd, &f.connect)
	for _, t := range append(types, added...) {
		if !f.asJSON {
			printType(cmd.OutOrStdout(), t)
		} else if err := printJSONLine(cmd.OutOrStdout(), t); err != nil {
			return err
		}
	}
	if unlisted == nil {
		return nil
	}
	unlisted = fmt.Errorf("added types are not listed: %w", unlisted)
	if f.connect.server != "" {
		return unlisted
	}
	printWarning(cmd.ErrOrStderr(), unlisted.Error())
	return nil
}

// listAdded asks a node for the added types of its mesh. One of a release without them has none.
func listAdded(cmd *cobra.Command, flags *connectFlags) (types []listedType, err error) {
	conn, err := connect(cmd, flags, nodeconn.Dial)
	if err != nil {
		return nil, err
	}
	defer conn.NATS.Close()
	for skip, more := 0, true; more; {
		list, err := callQuery[api.OperatorList](cmd.Context(), conn, api.SubjectOperatorsList, api.OperatorListRequest{Skip: skip})
		if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Code == api.CodeUnsupported {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		skip, more = skip+len(list.Types), list.More
		for _, t := range list.Types {
			if d, err := operators.ParseDescriptor(t.Type, bytes.NewReader(t.Descriptor)); err != nil {
				printWarning(cmd.ErrOrStderr(), fmt.Sprintf("the type %s@%s is left out, since only a later release of weir can read it", t.Type, t.Version))
			} else {
				types = append(types, listedType{d, t.Digest, t.AddedAt, t.CopiedTo})
			}
		}
	}
	return types, nil
}
