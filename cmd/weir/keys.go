package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-mesh/weir/internal/identity"
	"github.com/weir-mesh/weir/internal/pki"
	"github.com/weir-mesh/weir/internal/pki/keyfile"
	"github.com/weir-mesh/weir/internal/signing"
)

func newKeysCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "keys",
		Short: "Make a mesh authority, nodes' credentials and publishers' keys",
		Long: `A mesh authority is a directory. It issues each node a file with its name and groups, and nodes
link only to those of their own authority. Keep the directory off the nodes, and back it up.`,
		Example: `  weir keys init mesh
  weir keys issue mesh station --group plant/north
  weir node --creds mesh/station.creds`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newKeysInitCommand(), newKeysIssueCommand(), newKeysRenewCommand(), newKeysRevokeCommand(),
		newKeysPushCommand(), newKeysLsCommand(), newKeysShowCommand(), newKeysPublisherCommand(), newKeysPasswordCommand(), newKeysTokenCommand())
	return cmd
}

// keysOutput is the choice between text and JSON.
type keysOutput struct{ asJSON bool }

// command makes a subcommand that takes count arguments, those in its Use line.
func (o *keysOutput) command(cmd *cobra.Command, count int, run func(cmd *cobra.Command, args []string) error) *cobra.Command {
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		for _, arg := range args {
			if arg == "" {
				return errors.New("an argument is empty; give it as in `weir keys " + cmd.Use + "`")
			}
		}
		if len(args) != count {
			return wrongArguments(cmd)
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		err := run(cmd, args)
		if errors.As(err, new(pki.InputError)) {
			return usageError(err)
		}
		return err
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().BoolVar(&o.asJSON, "json", false, "print the result as JSON")
	return cmd
}

func (o *keysOutput) print(w io.Writer, report keysReport, text string) error {
	if o.asJSON {
		return printJSONLine(w, report)
	}
	_, err := fmt.Fprintln(w, printable(text))
	return err
}

// keysReport is the JSON of every subcommand. Each sets what it knows.
type keysReport struct {
	Kind      string    `json:"kind,omitempty"`
	Name      string    `json:"name,omitempty"`
	Groups    []string  `json:"groups,omitzero"`
	Serial    string    `json:"serial,omitempty"`
	Expires   time.Time `json:"expires,omitzero"`
	State     string    `json:"state,omitempty"`
	Revoked   *bool     `json:"revoked,omitempty"`
	Authority string    `json:"authority,omitempty"`
	PublicKey string    `json:"public_key,omitempty"`
	File      string    `json:"file,omitempty"`
	List      *uint64   `json:"list,omitempty"`
	Entries   *int      `json:"entries,omitempty"`
	Delivered *bool     `json:"delivered,omitempty"`
	Node      string    `json:"node,omitempty"` // the one that took the list
}

func newKeysInitCommand() *cobra.Command {
	var out keysOutput
	return out.command(&cobra.Command{
		Use:   "init DIR",
		Short: "Make a mesh authority, which lasts 30 years",
	}, 1, func(cmd *cobra.Command, args []string) error {
		dir := args[0]
		name, err := pki.Init(dir, time.Now())
		if err != nil {
			return err
		}
		warnOfSharedDir(cmd, dir)
		return out.print(cmd.OutOrStdout(), keysReport{Authority: name},
			fmt.Sprintf("made the authority %s in %s; add a node with `weir keys issue %s NODE`", name, dir, keyfile.ShellWord(dir)))
	})
}

func newKeysPublisherCommand() *cobra.Command {
	var out keysOutput
	return out.command(&cobra.Command{
		Use:   "publisher DIR NAME",
		Short: "Make a key that signs events",
		Long: `Write DIR/NAME.key for 'weir pub --sign' and DIR/NAME.pub for 'weir sub --signed-by', and print the
public key, which that flag takes as well. DIR needs no authority.`,
	}, 2, func(cmd *cobra.Command, args []string) error {
		dir, name := args[0], args[1]
		if err := identity.CheckName(name); err != nil {
			return usageError(err)
		}
		key, err := signing.CreateKey(dir, name)
		if errors.Is(err, fs.ErrExist) {
			return usageError(err)
		} else if err != nil {
			return err
		}
		warnOfSharedDir(cmd, dir)
		base := filepath.Join(dir, name)
		printWarning(cmd.ErrOrStderr(), fmt.Sprintf("wrote %s for `weir pub --sign`, and %s for `weir sub --signed-by`", base+signing.PrivateSuffix, base+signing.PublicSuffix))
		return out.print(cmd.OutOrStdout(), keysReport{Name: name, PublicKey: key.String(), File: base + signing.PrivateSuffix}, key.String())
	})
}

func warnOfSharedDir(cmd *cobra.Command, dir string) {
	if keyfile.IsShared(dir) {
		printWarning(cmd.ErrOrStderr(), fmt.Sprintf("other users have access to %s, though not to the keys in it; to close it, run: chmod 700 %s", dir, keyfile.ShellWord(dir)))
	}
}
