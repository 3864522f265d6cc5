package main

import (
	"cmp"
	"fmt"
	"regexp"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/weir-mesh/weir/internal/identity"
	"github.com/weir-mesh/weir/internal/wire"
)

// version and commit win over what Go recorded. A build sets them with -ldflags "-X main.version=v1.2.3".
var version, commit string

// build describes this binary, and what it can work with.
type build struct {
	Version string `json:"version"`
	// Commit is empty if it is not known, and Modified is set if the checkout had changes.
	Commit   string       `json:"commit"`
	Modified bool         `json:"modified"`
	Go       string       `json:"go"`
	Platform string       `json:"platform"`
	Protocol versionRange `json:"link_protocol"`
	Store    versionRange `json:"store_format"`
}

type versionRange struct {
	Oldest  int `json:"oldest"`
	Current int `json:"current"`
}

func thisBuild() build {
	info, _ := debug.ReadBuildInfo()
	return buildOf(cmp.Or(info, new(debug.BuildInfo)), version, commit)
}

func buildOf(info *debug.BuildInfo, version, commit string) build {
	b := build{
		Version: cmp.Or(version, info.Main.Version, "(devel)"), Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH,
		Protocol: versionRange{wire.OldestProtocol, wire.Protocol}, Store: versionRange{identity.OldestFormat, identity.Format},
	}
	if match := regexp.MustCompile(`\d{14}-([0-9a-f]{12})$`).FindStringSubmatch(info.Main.Version); match != nil {
		b.Commit = match[1] // `go install` records no more than a pseudo-version
	}
	for _, setting := range info.Settings {
		switch setting.Key {
		case "vcs.revision":
			b.Commit = setting.Value
		case "vcs.modified":
			b.Modified = setting.Value == "true"
		}
	}
	b.Commit = cmp.Or(commit, b.Commit)
	return b
}

func (b build) String() string {
	commit := cmp.Or(b.Commit, "unknown")
	if b.Modified {
		commit += ", with changes"
	}
	return fmt.Sprintf("weir version %s\ncommit         %s\ngo             %s %s\nlink protocol  %v\nstore format   %v\n",
		b.Version, commit, b.Go, b.Platform, b.Protocol, b.Store)
}

func (r versionRange) String() string {
	if r.Oldest == r.Current {
		return fmt.Sprint(r.Current)
	}
	return fmt.Sprintf("%d, and back to %d", r.Current, r.Oldest)
}

func newVersionCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print the release, and the link protocol and store format that it knows",
		Args:  noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if asJSON {
				return printJSONLine(cmd.OutOrStdout(), thisBuild())
			}
			_, err := fmt.Fprint(cmd.OutOrStdout(), thisBuild())
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object")
	return cmd
}
