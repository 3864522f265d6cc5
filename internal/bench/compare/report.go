//go:build linux

package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// table is how a scenario's results are shown and judged.
type table struct {
	name, title string
	columns     []column
	// judge, if set, is given weir's row and the peers' measured ones.
	judge func(weir row, peers rows) []verdict
}

type column struct{ key, title string }

// String gives three digits or more, with commas between thousands.
func (f figure) String() string {
	switch v := math.Abs(float64(f)); {
	case f == never:
		return "∞"
	case v == math.Trunc(v) && v < 1000:
		return strconv.Itoa(int(f))
	case v < 10:
		return fmt.Sprintf("%.2f", float64(f))
	case v < 100:
		return fmt.Sprintf("%.1f", float64(f))
	}
	text := fmt.Sprintf("%.0f", float64(f))
	for i := len(text) - 3; i > 0 && text[i-1] != '-'; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

// report is the record in Markdown.
func report(saved record) string {
	var out strings.Builder
	for _, s := range saved.settings {
		fmt.Fprintf(&out, "Measured on %s with `%s`. Machine: %s. Versions: %s.\n\n", s.Date, s.Method, s.Machine, s.Versions)
	}
	met, judged := 0, 0
	for _, sc := range scenarios {
		for _, t := range sc.tables {
			all := saved.rows(t.name)
			if len(all) == 0 {
				continue
			}
			fmt.Fprintf(&out, "## %s\n\n", t.title)
			t.write(&out, all)
			verdicts := t.verdicts(all)
			var cells [][]string
			for _, v := range verdicts {
				cells = append(cells, []string{v.target, v.measured, string(v.outcome)})
				if v.outcome != unjudged {
					judged++
				}
				if v.outcome == targetMet {
					met++
				}
			}
			writeTable(&out, []string{"target", "measured", "verdict"}, cells)
		}
	}
	fmt.Fprintf(&out, "weir met %d of the %d targets that these runs can judge. ∞ stands for what never came, or not within the wait.\n", met, judged)
	return out.String()
}

func (t table) verdicts(all rows) []verdict {
	ours := all.of(system.isWeir)
	if t.judge == nil || len(ours) == 0 {
		return nil
	}
	return t.judge(ours[0], all.of(system.isPeer))
}

func (t table) write(out *strings.Builder, all rows) {
	head := []string{"system"}
	for _, c := range t.columns {
		head = append(head, c.title)
	}
	var cells [][]string
	for _, r := range all {
		next := []string{r.system.name()}
		for _, c := range t.columns {
			next = append(next, cell(r.values(c.key)))
		}
		if i := slices.IndexFunc(r.runs, func(run result) bool { return len(run.Figures) == 0 }); i >= 0 {
			next[0] += " (" + excuse(r.runs[i]) + ")"
		}
		cells = append(cells, next)
	}
	writeTable(out, head, cells)
}

// cell is the median of the repeats, and their range.
func cell(values []figure) string {
	if len(values) == 0 {
		return ""
	}
	text := percentile(values, 50).String()
	if least, most := slices.Min(values).String(), slices.Max(values).String(); least != most {
		text += " (" + least + "–" + most + ")"
	}
	return text
}

func excuse(r result) string {
	if r.Failed != "" {
		return "failed: " + r.Failed
	}
	return "skipped: " + r.Skipped
}

func writeTable(out *strings.Builder, head []string, cells [][]string) {
	if len(cells) == 0 {
		return
	}
	for i, r := range append([][]string{head}, cells...) {
		for _, text := range r {
			out.WriteString("| " + strings.ReplaceAll(text, "|", `\|`) + " ")
		}
		if out.WriteString("|\n"); i == 0 {
			out.WriteString(strings.Repeat("|---", len(head)) + "|\n")
		}
	}
	out.WriteString("\n")
}
