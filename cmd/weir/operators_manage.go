package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/module"
	"github.com/weir-mesh/weir/internal/nodeconn"
)

// addTimeout lets a small device compile large modules.
const addTimeout = 10 * time.Minute

func newOperatorsAddCommand() *cobra.Command {
	var flags operatorsFlags
	return flags.register(&cobra.Command{
		Use:   "add FILE...",
		Short: "Add types of operator that are written as WebAssembly modules",
		Long: `Add a type of operator to the mesh. FILE is its descriptor, which names its modules, or a .wasm
file with a descriptor of the same name beside it. The node checks and keeps the modules, and other
nodes fetch them when they need them. See docs/modules.md.`,
		Example: `  GOOS=wasip1 GOARCH=wasm go build -buildmode=c-shared -o spectrum.wasm
  weir operators add spectrum.yaml`,
		Args: arguments(1, -1),
		RunE: flags.add,
	})
}

func newOperatorsRemoveCommand() *cobra.Command {
	var flags operatorsFlags
	return flags.register(&cobra.Command{
		Use:   "rm NAME[@VERSION]...",
		Short: "Remove added types of operator",
		Long: `Remove a type from the node where it was added, and the copies that other nodes have fetched.
A node keeps it while an operator there uses it.`,
		Args: arguments(1, -1),
		RunE: flags.remove,
	})
}

func (f *operatorsFlags) add(cmd *cobra.Command, paths []string) error {
	types := make([]authoredType, len(paths))
	for i, path := range paths {
		var err error
		if types[i], err = readType(path); err != nil {
			return usageError(err)
		}
	}
	conn, err := connect(cmd, &f.connect, nodeconn.Dial)
	if err != nil {
		return err
	}
	defer conn.NATS.Close()
	for _, t := range types {
		added, err := addType(cmd.Context(), conn, t)
		if err != nil {
			return blameUsage(fmt.Errorf("%s: %w", t.path, err))
		}
		if err := f.printChange(cmd, "added", added); err != nil {
			return err
		}
	}
	return nil
}

func addType(ctx context.Context, conn *nodeconn.Conn, t authoredType) (api.OperatorType, error) {
	const tries = 3
	for range tries {
		compiling, cancel := context.WithTimeout(ctx, addTimeout)
		reply, err := nodeconn.Call[api.OperatorAddReply](compiling, conn, api.SubjectOperatorsAdd, api.OperatorAddRequest{Descriptor: string(t.Canonical())})
		if cancel(); err != nil {
			return api.OperatorType{}, err
		} else if reply.Added != nil {
			return *reply.Added, nil
		}
		for _, digest := range reply.Missing {
			if err := upload(ctx, conn, digest, t.modules[digest]); err != nil {
				return api.OperatorType{}, err
			}
		}
	}
	return api.OperatorType{}, errors.New("the node keeps losing the modules, as if others were adding or removing them too; try again")
}

func upload(ctx context.Context, conn *nodeconn.Conn, digest string, code []byte) error {
	if code == nil {
		return usageError(fmt.Errorf("the node does not have the module %s; name its file in the descriptor", module.Short(digest)))
	}
	for offset := 0; offset < len(code); offset += api.UploadPieceBytes {
		piece := api.OperatorUploadRequest{Digest: digest, Size: len(code), Offset: offset, Data: code[offset:min(offset+api.UploadPieceBytes, len(code))]}
		if _, err := callQuery[api.OperatorUploadReply](ctx, conn, api.SubjectOperatorsUpload, piece); err != nil {
			return err
		}
	}
	return nil
}

func (f *operatorsFlags) remove(cmd *cobra.Command, names []string) error {
	var errs []error
	for _, name := range names {
		left, err := ask[api.OperatorType](cmd, &f.connect, api.SubjectOperatorsRemove, api.OperatorRemoveRequest{Type: name}, queryTimeout)
		if err == nil {
			err = stillHeld(left)
		}
		if err == nil {
			err = f.printChange(cmd, "removed", left)
		}
		errs = append(errs, blameUsage(err))
	}
	return errors.Join(errs...)
}

func stillHeld(t api.OperatorType) error {
	var errs []error
	if len(t.AddedAt) > 0 {
		errs = append(errs, fmt.Errorf("%s@%s stays at %s, where it was added; run `weir operators rm` there", t.Type, t.Version, strings.Join(t.AddedAt, ", ")))
	}
	if len(t.CopiedTo) > 0 {
		errs = append(errs, fmt.Errorf("%s@%s is removed where it could be, but its copy at %s is in use or out of reach; stop the queries that use it, and run this again", t.Type, t.Version, strings.Join(t.CopiedTo, ", ")))
	}
	return errors.Join(errs...)
}

func (f *operatorsFlags) printChange(cmd *cobra.Command, change string, t api.OperatorType) error {
	if f.asJSON {
		return printJSONLine(cmd.OutOrStdout(), t)
	}
	_, err := fmt.Fprintf(cmd.OutOrStdout(), "%s %s@%s (%s)\n", change, t.Type, t.Version, module.Short(t.Digest))
	return err
}
