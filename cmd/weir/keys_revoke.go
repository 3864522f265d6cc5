package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/pki"
	"github.com/weir-mesh/weir/internal/pki/keyfile"
)

type keysPushFlags struct {
	keysOutput
	connect connectFlags
}

func newKeysRevokeCommand() *cobra.Command {
	var flags keysPushFlags
	cmd := flags.command(&cobra.Command{
		Use:   "revoke DIR NODE",
		Short: "Shut a node out of the mesh",
		Long: `Revoke every certificate that NODE has had, write DIR/revoked.crl, and hand that list to a running
node, from where it spreads. Give the address of another node than the one to shut out. If no node
answers, the list is still written, and 'weir keys push' delivers it later.`,
	}, 2, func(cmd *cobra.Command, args []string) error { return flags.revoke(cmd, args[0], args[1]) })
	flags.connect.register(cmd)
	return cmd
}

func newKeysPushCommand() *cobra.Command {
	var flags keysPushFlags
	cmd := flags.command(&cobra.Command{
		Use:   "push DIR",
		Short: "Hand the revocation list to a running node",
		Long:  "Hand DIR/revoked.crl to a running node, from where it spreads. DIR needs no other file.",
	}, 1, func(cmd *cobra.Command, args []string) error {
		list, err := pki.ReadList(args[0])
		if err != nil {
			return err
		}
		node, err := flags.push(cmd, list)
		if err != nil {
			return err
		}
		return flags.print(cmd.OutOrStdout(), keysReport{List: new(list.Number()), Delivered: new(true), Node: node},
			fmt.Sprintf("node %s has list %d, and spreads it", node, list.Number()))
	})
	flags.connect.register(cmd)
	return cmd
}

func (f *keysPushFlags) revoke(cmd *cobra.Command, dir, name string) error {
	list, count, err := pki.Revoke(dir, name, time.Now())
	if err != nil {
		return err
	}
	file := filepath.Join(dir, pki.ListFile)
	text := fmt.Sprintf("revoked %s in list %d, %s", name, list.Number(), file)
	if count == 0 {
		text = fmt.Sprintf("%s is already revoked in list %d, %s", name, list.Number(), file)
	}
	later := fmt.Sprintf("deliver the list with `weir keys push %s -s URL`", keyfile.ShellWord(dir))
	node, pushErr := f.push(cmd, list)
	if pushErr == nil {
		text += fmt.Sprintf("; node %s has it, and spreads it", node)
	}
	report := keysReport{Name: name, Revoked: new(true), File: file, List: new(list.Number()), Delivered: new(pushErr == nil), Node: node}
	if err := f.print(cmd.OutOrStdout(), report, text); err != nil {
		return err
	}
	switch {
	case errors.As(pushErr, new(keysRefusal)), errors.As(pushErr, new(badUsage)), errors.Is(pushErr, nats.ErrAuthorization):
		return fmt.Errorf("%w\nthe mesh still trusts %s; %s", pushErr, name, later)
	case pushErr != nil:
		printWarning(cmd.ErrOrStderr(), pushErr.Error())
		printWarning(cmd.ErrOrStderr(), fmt.Sprintf("no node has the list yet, so the mesh still trusts %s; %s", name, later))
	case node == name:
		printWarning(cmd.ErrOrStderr(), fmt.Sprintf("only %s itself has the list, and might not pass it on; to be sure, %s to another node", name, later))
	}
	return nil
}

// keysRefusal is the error for a node that answered, and did not take the list.
type keysRefusal struct{ error }

// push returns the name of the node that took the list.
func (f *keysPushFlags) push(cmd *cobra.Command, list *pki.List) (string, error) {
	reply, err := ask[api.RevokeReply](cmd, &f.connect, api.SubjectRevoke, api.RevokeRequest{List: list.DER()}, answerTimeout)
	switch {
	case errors.As(err, new(*api.Error)):
		return "", keysRefusal{fmt.Errorf("the node refused the list: %w", err)}
	case err != nil:
		return "", err
	case !reply.OK || reply.Number < list.Number():
		return "", keysRefusal{fmt.Errorf("the reply does not confirm list %d; check that the address is a weir node's", list.Number())}
	case reply.Number > list.Number():
		return "", keysRefusal{fmt.Errorf("node %s keeps its list %d, which is newer than this list %d; use the latest copy of the authority's directory",
			reply.Node, reply.Number, list.Number())}
	}
	return reply.Node, nil
}
