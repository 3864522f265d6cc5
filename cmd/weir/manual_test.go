package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func TestTheManualNamesEveryCommandAndFlag(t *testing.T) {
	read := func(pattern string) (all string) {
		pages, _ := filepath.Glob("../../docs/" + pattern)
		for _, page := range pages {
			text, err := os.ReadFile(page)
			if err != nil {
				t.Fatal(err)
			}
			all += string(text)
		}
		return all
	}
	manual := read("*.md")
	index, _, _ := strings.Cut(read("cli.md"), "\n## ")
	names := func(text, name string) bool {
		return regexp.MustCompile(regexp.QuoteMeta(name) + `[^\w-]`).MatchString(text)
	}
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		path := cmd.CommandPath()
		if len(strings.Fields(path)) <= 2 {
			if !names(index, "`"+path) {
				t.Errorf("the table at the top of docs/cli.md lacks `%s`", path)
			}
		} else if parent := regexp.QuoteMeta(cmd.Parent().CommandPath()); !regexp.MustCompile("(?m)^\\| .*`" + parent + "`.*`" + cmd.Name() + "`").MatchString(index) {
			t.Errorf("in the table at the top of docs/cli.md, the row of `%s` lacks `%s`", cmd.Parent().CommandPath(), cmd.Name())
		}
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if !names(manual, "--"+flag.Name) {
				t.Errorf("no page in docs names --%s, a flag of `%s`", flag.Name, path)
			}
		})
		for _, child := range cmd.Commands() {
			visit(child)
		}
	}
	visit(newRootCommand())
}
