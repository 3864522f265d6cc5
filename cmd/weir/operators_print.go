package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/weir-mesh/weir/internal/module"
	"github.com/weir-mesh/weir/internal/units"
	"github.com/weir-mesh/weir/operators"
)

func printType(w io.Writer, t listedType) {
	var text strings.Builder
	printDescriptor(&text, t.Descriptor)
	if t.Digest != "" {
		printAdded(&text, t)
	}
	for line := range strings.Lines(text.String()) {
		fmt.Fprintln(w, printable(strings.TrimSuffix(line, "\n")))
	}
	fmt.Fprintln(w)
}

func printAdded(w io.Writer, t listedType) {
	var limits []string
	if t.Limits.MemoryBytes > 0 {
		limits = append(limits, "memory "+units.FormatSize(t.Limits.MemoryBytes))
	}
	if t.Limits.CPU > 0 {
		limits = append(limits, fmt.Sprint("cpu ", t.Limits.CPU))
	}
	if t.Limits.Timeout > 0 {
		limits = append(limits, "timeout "+t.Limits.Timeout.String())
	}
	line := func(heading string, items ...string) {
		if len(items) > 0 {
			fmt.Fprintf(w, "  %s: %s\n", heading, strings.Join(items, ", "))
		}
	}
	line("limits", limits...)
	line("requires", requirementsOf(t.Require)...)
	for _, m := range t.Implementations {
		line("module "+m.Name, append([]string{module.Short(m.Digest)}, requirementsOf(m.Require)...)...)
	}
	line("digest", t.Digest)
	line("added at", t.AddedAt...)
	line("copied to", t.CopiedTo...)
}

func requirementsOf(r operators.Require) (all []string) {
	if r.Group != "" {
		all = append(all, "the group "+r.Group)
	}
	for _, label := range r.Labels {
		all = append(all, "the label "+label.Name+"="+label.Value)
	}
	if len(r.Nodes) > 0 {
		all = append(all, "the node "+strings.Join(r.Nodes, " or "))
	}
	if r.FreeMemoryBytes > 0 {
		all = append(all, units.FormatSize(r.FreeMemoryBytes)+" of free memory")
	}
	return all
}

func printDescriptor(w io.Writer, d operators.Descriptor) {
	var ports []string
	for _, port := range d.Inputs {
		if ports = append(ports, port.Name); port.Many {
			ports = append(ports, "…")
		}
	}
	heading := strings.TrimSuffix(strings.TrimSuffix(d.Type+"@"+d.Version, "@")+": "+d.Summary, ": ")
	fmt.Fprintf(w, "%s\n  ports: %s\n  output: %s\n", heading, cmp.Or(strings.Join(ports, ", "), "none"), cmp.Or(d.Output, "none"))
	var rows [][]string
	for _, p := range d.Params {
		need, form := "optional", string(p.Kind)
		if p.Required {
			need = "required"
		} else if p.Default != "" {
			need = "default " + p.Default
		}
		switch {
		case p.Values != nil:
			form = strings.Join(p.Values, "|")
		case p.Min != "" && p.Max != "":
			form += ", " + p.Min + " to " + p.Max
		case p.Min != "":
			form += ", " + p.Min + " or more"
		case p.Max != "":
			form += ", " + p.Max + " or less"
		}
		if p.MaxCount > 0 {
			form += fmt.Sprintf(" or 1 to %d events", p.MaxCount)
		}
		rows = append(rows, []string{p.Name, need, strings.TrimSpace(p.Summary + " (" + form + ")")})
	}
	printTable(w, "    ", rows)
	for _, preset := range d.Presets {
		var values []string
		for _, s := range preset.Params {
			values = append(values, s.Name+": "+s.Value)
		}
		fmt.Fprintf(w, "  preset %s: {%s}\n", preset.Name, strings.Join(values, ", "))
	}
}
