package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-mesh/weir/internal/backup"
	"github.com/weir-mesh/weir/internal/safefile"
)

func newStoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "store",
		Short: "Back up and restore a node's store",
		Long: `A backup is one file with all that a node keeps: its identity and keys, its guaranteed events and
durable subscriptions, its queries and operators, and its MQTT sessions. It is not encrypted.`,
		Example: `  weir store backup field.weir --store /var/lib/weir
  weir store backup - --store /var/lib/weir | zstd > field.weir.zst
  weir store verify field.weir
  weir store restore field.weir --store /var/lib/weir`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	var flags storeFlags
	take := flags.command(&cobra.Command{
		Use:   "backup FILE --store DIR",
		Short: "Write a store to a file, or with - to stdout",
		Long: `Write a store to a file, or with - to stdout. Its node may be running: the backup then
holds the store as it was at one instant. Run it on the node's machine, as its user or as root.`,
	}, "backed up", flags.take)
	take.Flags().BoolVar(&flags.force, "force", false, "replace FILE if it exists")
	restore := flags.command(&cobra.Command{
		Use:   "restore FILE --store DIR",
		Short: "Make a store from a backup, or with - from stdin",
		Long: `Make a store from a backup, in a directory that is new or empty. The clock must be right.
The node goes back to the time of the backup. It lacks what it took after that, and hands
its own subscribers again what waited for them then. Never run the old node beside it.`,
	}, "restored", func(cmd *cobra.Command, path string) (backup.Manifest, error) {
		return readBackup(cmd, path, func(r io.Reader) (backup.Manifest, error) { return backup.Restore(r, flags.dir, time.Now()) })
	})
	verify := flags.command(&cobra.Command{
		Use:   "verify FILE",
		Short: "Check that a backup is whole, and of a format that this release reads",
	}, "verified", func(cmd *cobra.Command, path string) (backup.Manifest, error) {
		return readBackup(cmd, path, backup.Verify)
	})
	for _, sub := range []*cobra.Command{take, restore} {
		sub.Flags().StringVar(&flags.dir, "store", "", "the store's `DIR`, which the ready line of its node's log names")
	}
	cmd.AddCommand(take, restore, verify)
	return cmd
}

type storeFlags struct {
	dir           string
	force, asJSON bool
}

func (s *storeFlags) command(cmd *cobra.Command, did string, run func(cmd *cobra.Command, path string) (backup.Manifest, error)) *cobra.Command {
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 || args[0] == "" || cmd.Flags().Lookup("store") != nil && s.dir == "" {
			return wrongArguments(cmd)
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		m, err := run(cmd, args[0])
		out := cmd.OutOrStdout()
		if args[0] == "-" && cmd.Name() == "backup" {
			out = cmd.ErrOrStderr()
		}
		switch {
		case errors.Is(err, backup.ErrArchive), errors.Is(err, backup.ErrDirectory):
			return usageError(err)
		case err != nil:
			return err
		case s.asJSON:
			return printJSONLine(out, m)
		}
		_, err = fmt.Fprintf(out, "%s the store of node %s as of %s\n", did, m.Node, m.Taken.UTC().Format(time.RFC3339))
		return err
	}
	cmd.Flags().BoolVar(&s.asJSON, "json", false, "print the result as JSON")
	return cmd
}

// take leaves either a whole file, or the one that was there.
func (s *storeFlags) take(cmd *cobra.Command, path string) (m backup.Manifest, err error) {
	write := func(w io.Writer) error {
		buffered := bufio.NewWriter(w)
		if m, err = backup.Take(cmd.Context(), s.dir, buffered); err != nil {
			return err
		}
		return buffered.Flush()
	}
	switch info, absent := os.Lstat(path); {
	case path == "-" && isTerminal(cmd.OutOrStdout()):
		return m, usageError(errors.New("a backup is not for a terminal; name a file, or redirect stdout"))
	case path == "-":
		err = write(cmd.OutOrStdout())
		return m, err
	case absent == nil && !info.Mode().IsRegular():
		return m, usageError(fmt.Errorf("%s is no plain file; name one, or give - for stdout", path))
	case absent == nil && !s.force:
		return m, usageError(fmt.Errorf("%s exists; name another file, or add --force", path))
	}
	temporary, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*.part")
	if err != nil {
		return m, usageError(fmt.Errorf("cannot write the backup: %w; name a file in a directory that this user may write to", err))
	}
	if err = write(temporary); err != nil {
		return m, errors.Join(err, temporary.Close(), os.Remove(temporary.Name()))
	}
	return m, safefile.Replace(path, temporary, nil)
}

// readBackup lets Ctrl-C end a read from a pipe that has stalled.
func readBackup(cmd *cobra.Command, path string, read func(io.Reader) (backup.Manifest, error)) (backup.Manifest, error) {
	source := cmd.InOrStdin()
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return backup.Manifest{}, usageError(fmt.Errorf("%w; give a file that `weir store backup` wrote", err))
		}
		defer file.Close()
		source = file
	}
	r, w := io.Pipe()
	defer r.Close()
	defer context.AfterFunc(cmd.Context(), func() { _ = w.CloseWithError(errors.New("interrupted")) })()
	go func() {
		_, err := io.Copy(w, source)
		_ = w.CloseWithError(err) // it never fails
	}()
	return read(r)
}
