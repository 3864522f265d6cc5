package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-mesh/weir/internal/pki"
	"github.com/weir-mesh/weir/internal/pki/keyfile"
	"github.com/weir-mesh/weir/internal/signing"
)

func newKeysLsCommand() *cobra.Command {
	var out keysOutput
	return out.command(&cobra.Command{
		Use:   "ls DIR",
		Short: "List an authority's nodes, and warn of those that expire within 30 days",
	}, 1, func(cmd *cobra.Command, args []string) error {
		nodes, err := pki.Nodes(args[0])
		if err != nil {
			return err
		}
		rows := [][]string{{"NODE", "GROUPS", "EXPIRES", "STATE"}}
		for _, n := range nodes {
			state := "revoked"
			if !n.Revoked() {
				state = keysState(cmd, keyfile.ShellWord(args[0]), n.Name, n.NotAfter)
			}
			rows = append(rows, []string{n.Name, cmp.Or(strings.Join(n.Groups, ","), "-"), keysTime(n.NotAfter), state})
			if out.asJSON {
				report := keysReport{Name: n.Name, Groups: n.Groups, Serial: n.Serial.String(), Expires: n.NotAfter, State: state, Revoked: new(n.Revoked())}
				if err := printJSONLine(cmd.OutOrStdout(), report); err != nil {
					return err
				}
			}
		}
		if !out.asJSON {
			printTable(cmd.OutOrStdout(), "", rows)
		}
		return nil
	})
}

// keysState words a certificate's time left, and warns if that is short.
func keysState(cmd *cobra.Command, dir, name string, notAfter time.Time) string {
	state, verb := "expiring", "expire"
	switch left := time.Until(notAfter); {
	case left > pki.WarnBefore:
		return "valid"
	case left < 0:
		state, verb = "expired", "expired"
	}
	printWarning(cmd.ErrOrStderr(), fmt.Sprintf("the credentials of %s %s at %s; run `weir keys renew %s %[1]s`", name, verb, keysTime(notAfter), dir))
	return state
}

func keysTime(t time.Time) string { return t.UTC().Format(time.RFC3339) }

func newKeysShowCommand() *cobra.Command {
	var out keysOutput
	return out.command(&cobra.Command{
		Use:   "show FILE",
		Short: "Describe any file of weir keys, without its secret",
	}, 1, func(cmd *cobra.Command, args []string) error {
		file, err := keyfile.Read(args[0])
		if err != nil {
			return usageError(err)
		}
		kind, _ := keyfile.Decode(file.Data)
		report, err := describeKeyFile(cmd, kind, file.Data)
		if err != nil {
			return usageError(fmt.Errorf("%s: %w", file.Path, err))
		}
		if err := file.CheckPrivate(); err != nil && kind != keyfile.List && kind != keyfile.PublicKey {
			printWarning(cmd.ErrOrStderr(), err.Error())
		}
		if out.asJSON {
			return printJSONLine(cmd.OutOrStdout(), report)
		}
		printTable(cmd.OutOrStdout(), "", report.rows(kind))
		return nil
	})
}

func describeKeyFile(cmd *cobra.Command, kind keyfile.Kind, data []byte) (keysReport, error) {
	switch kind {
	case keyfile.Creds:
		c, err := pki.ParseCreds(data)
		if err != nil {
			return keysReport{}, err
		}
		return keysReport{
			Kind: "creds", Name: c.Name, Groups: c.Groups, Serial: c.Serial.String(), Expires: c.NotAfter,
			State: keysState(cmd, "DIR", c.Name, c.NotAfter), Authority: c.Trust().Authority(), List: new(c.Trust().List().Number()),
		}, nil
	case keyfile.Authority:
		name, notAfter, err := pki.DescribeAuthority(data)
		return keysReport{Kind: "authority", Authority: name, Expires: notAfter}, err
	case keyfile.List:
		list, authority, err := pki.DescribeList(data)
		if err != nil {
			return keysReport{}, err
		}
		return keysReport{Kind: "revocation-list", Authority: authority, List: new(list.Number()), Entries: new(list.Len())}, nil
	case keyfile.SigningKey:
		key, err := signing.PublicKeyIn(data)
		return keysReport{Kind: "private-key", PublicKey: key.String()}, err
	case keyfile.PublicKey:
		key, err := signing.PublicKeyIn(data)
		return keysReport{Kind: "public-key", PublicKey: key.String()}, err
	default:
		return keysReport{}, fmt.Errorf("it is %s; give a .creds, .key, .pub or .crl file that `weir keys` wrote", kind)
	}
}

func (r keysReport) rows(kind keyfile.Kind) [][]string {
	rows := [][]string{
		{"kind", string(kind)}, {"node", r.Name}, {"groups", strings.Join(r.Groups, ", ")}, {"serial", r.Serial},
		{"authority", r.Authority}, {"public key", r.PublicKey},
	}
	if !r.Expires.IsZero() {
		rows = append(rows, []string{"expires", keysTime(r.Expires)})
	}
	if r.List != nil {
		rows = append(rows, []string{"revocation list", fmt.Sprint(*r.List)})
	}
	if r.Entries != nil {
		rows = append(rows, []string{"revoked certificates", fmt.Sprint(*r.Entries)})
	}
	return slices.DeleteFunc(rows, func(row []string) bool { return row[1] == "" })
}
