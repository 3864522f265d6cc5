package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-mesh/weir/internal/pki"
	"github.com/weir-mesh/weir/internal/pki/keyfile"
)

type keysIssueFlags struct {
	keysOutput
	groups   []string
	noGroups bool
	valid    keysValidity
}

// keysValidity is a duration that may also be given in days.
type keysValidity time.Duration

const keysDay = 24 * time.Hour

func (v *keysValidity) Type() string   { return "duration" }
func (v *keysValidity) String() string { return fmt.Sprintf("%dd", time.Duration(*v)/keysDay) }

func (v *keysValidity) Set(text string) error {
	d, err := time.ParseDuration(text)
	if count, inDays := strings.CutSuffix(text, "d"); inDays {
		var days uint64
		days, err = strconv.ParseUint(count, 10, 16)
		d = time.Duration(days) * keysDay
	}
	if err != nil || d <= 0 {
		return errors.New("give a duration such as 90d or 12h")
	}
	*v = keysValidity(d)
	return nil
}

func (f *keysIssueFlags) register(cmd *cobra.Command, write func(string, pki.Request, time.Time) (pki.Issued, error)) *cobra.Command {
	f.valid = keysValidity(pki.DefaultValidity)
	cmd.Flags().StringSliceVar(&f.groups, "group", nil, "put the node in `GROUP`; a member of plant/north is in plant too (repeatable)")
	cmd.Flags().Var(&f.valid, "valid", "how long the credentials last, such as 90d or 12h")
	return f.command(cmd, 2, func(cmd *cobra.Command, args []string) error {
		request := pki.Request{Name: args[1], Groups: f.groups, Validity: time.Duration(f.valid)}
		switch given := cmd.Flags().Changed("group"); {
		case given && f.noGroups:
			return usageError(errors.New("--group and --no-groups contradict each other; give one"))
		case given && len(f.groups) == 0:
			return usageError(errors.New("--group is empty; give a group's name"))
		case f.noGroups:
			request.Groups = []string{}
		}
		issued, err := write(args[0], request, time.Now())
		if err != nil {
			return err
		}
		return f.printIssued(cmd, args[0], issued)
	})
}

func (f *keysIssueFlags) printIssued(cmd *cobra.Command, dir string, issued pki.Issued) error {
	c := issued.Creds
	if issued.Revoked > 0 {
		printWarning(cmd.ErrOrStderr(), fmt.Sprintf("%s left a group, so its earlier certificates are revoked; copy the new file to it, then run `weir keys push %s`",
			c.Name, keyfile.ShellWord(dir)))
	}
	verb, groups := "wrote", "no group"
	if issued.Replaced {
		verb = "replaced"
	}
	if len(c.Groups) > 0 {
		groups = strings.Join(c.Groups, ", ")
	}
	report := keysReport{Name: c.Name, Groups: c.Groups, Serial: c.Serial.String(), Expires: c.NotAfter, Authority: c.Trust().Authority(), File: issued.Path}
	return f.print(cmd.OutOrStdout(), report, fmt.Sprintf("%s %s: node %s, in %s, until %s", verb, issued.Path, c.Name, groups, keysTime(c.NotAfter)))
}

func newKeysIssueCommand() *cobra.Command {
	return new(keysIssueFlags).register(&cobra.Command{
		Use:   "issue DIR NODE",
		Short: "Write DIR/NODE.creds for a new or revoked node",
		Long:  "Write DIR/NODE.creds, the one file that the node needs. Copy it there, and give it to 'weir node --creds'.",
	}, pki.Issue)
}

func newKeysRenewCommand() *cobra.Command {
	var flags keysIssueFlags
	cmd := flags.register(&cobra.Command{
		Use:   "renew DIR NODE",
		Short: "Replace a node's credentials before they expire",
		Long: `Replace DIR/NODE.creds with a new key and certificate. Copy it over the node's file: a running node
notices by itself. The groups stay unless --group or --no-groups is given. The earlier credentials
are good until they expire, unless the node leaves a group, which revokes them.`,
	}, pki.Renew)
	cmd.Flags().BoolVar(&flags.noGroups, "no-groups", false, "take the node out of all its groups")
	return cmd
}
