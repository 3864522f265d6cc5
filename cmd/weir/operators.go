package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir-mesh/weir/operators"
)

func newOperatorsCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "operators",
		Short: "List the types of operator, with their ports, parameters and presets",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			for _, d := range operators.Types() {
				if !asJSON {
					printDescriptor(cmd.OutOrStdout(), d)
				} else if err := printJSONLine(cmd.OutOrStdout(), d); err != nil {
					return err
				}
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print each type as one line of JSON")
	return cmd
}

func printDescriptor(w io.Writer, d operators.Descriptor) {
	var ports []string
	for _, port := range d.Inputs {
		if ports = append(ports, port.Name); port.Many {
			ports = append(ports, "…")
		}
	}
	fmt.Fprintf(w, "%s: %s\n  ports: %s\n  output: %s\n", d.Type, d.Summary, cmp.Or(strings.Join(ports, ", "), "none"), cmp.Or(d.Output, "none"))
	var rows [][]string
	for _, p := range d.Params {
		need, form := "optional", string(p.Kind)
		if p.Required {
			need = "required"
		} else if p.Default != "" {
			need = "default " + p.Default
		}
		if p.Values != nil {
			form = strings.Join(p.Values, "|")
		} else if p.Min != "" {
			form += ", " + p.Min + " to " + p.Max
		}
		if p.MaxCount > 0 {
			form += fmt.Sprintf(" or 1 to %d events", p.MaxCount)
		}
		rows = append(rows, []string{p.Name, need, p.Summary + " (" + form + ")"})
	}
	printTable(w, "    ", rows)
	for _, preset := range d.Presets {
		var values []string
		for _, s := range preset.Params {
			values = append(values, s.Name+": "+s.Value)
		}
		fmt.Fprintf(w, "  preset %s: {%s}\n", preset.Name, strings.Join(values, ", "))
	}
	fmt.Fprintln(w)
}
