package sheet

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Column describes one column of the table.
type Column struct {
	Name string // empty if the header gives none
	Unit string // from a row of units under the header, if there is one
}

// layout is all that detection decided. It does not change afterwards.
type layout struct {
	delimiter byte
	titles    []string
	columns   []Column
	headLine  int
	headRows  [][]string // the header and its units, which joined files repeat
	headEnd   int        // the last line of them
	rowNames  bool       // each row starts with a cell that is no column's
	minCells  int        // a row with fewer is cut short
	notes     []string
}

func newLayout(g guess, o Options) (layout, error) {
	if len(g.rows) == 0 {
		return layout{}, &Error{Cause: "the file is empty", Remedy: "it needs a line of column names, then the rows"}
	}
	if g.header < 0 {
		first := g.rows[max(slices.IndexFunc(g.rows, g.body.holds), 0)]
		return layout{}, &Error{
			Line:    first.line,
			Cause:   "no line above " + Quote(strings.Join(first.cells, string(rune(g.delimiter)))) + " names its columns",
			Remedy:  "add a header with a name for each",
			Setting: SetDelimiter,
		}
	}
	header, names := g.rows[g.header], g.names()
	units, data := g.below()
	l := layout{delimiter: g.delimiter, headRows: [][]string{header.cells}, headLine: header.line, headEnd: header.line}
	for _, r := range g.rows[:g.header] {
		l.titles = append(l.titles, strings.Join(trimEmpty(r.cells), " "))
	}
	if g.header > 0 {
		l.notes = append(l.notes, fmt.Sprintf("the header is line %d; the lines above it are skipped", header.line))
	}
	for _, r := range units {
		l.headRows, l.headEnd = append(l.headRows, r.cells), r.line
		l.notes = append(l.notes, fmt.Sprintf("line %d describes the columns, and is skipped", r.line))
	}
	unitsFrom := 0
	if o.RowNames && g.numbersRows(data) {
		if names[0] == "" {
			l.rowNames, names, unitsFrom = true, names[1:], 1
		} else {
			l.rowNames = g.namesAreShifted(names, o)
		}
	}
	if l.rowNames {
		l.notes = append(l.notes, "the first cell of each row is a row name, and is left out")
	}
	for i, name := range names {
		column := Column{Name: name}
		if len(units) > 0 && unitsFrom+i < len(units[0].cells) {
			column.Unit = units[0].cells[unitsFrom+i]
		}
		l.columns = append(l.columns, column)
	}
	l.minCells = usualLength(data)
	return l, nil
}

// numbersRows reports whether the first column could be row names: distinct,
// and each a whole number or quoted text.
func (g guess) numbersRows(data []row) bool {
	seen := map[string]bool{}
	for _, r := range data {
		if len(r.cells) != len(g.body.columns) || !r.hasValue() {
			continue
		}
		if !isWhole(r.cells[0]) && (!r.quoted || r.kinds[0] != kindText) {
			return false
		}
		if seen[r.cells[0]] {
			return false
		}
		seen[r.cells[0]] = true
	}
	return len(seen) > 0
}

// isWhole takes 12, 12.0 and 1,200, but nothing as large as a count of seconds.
func isWhole(cell string) bool {
	asPoint, asComma := readings(cell)
	return slices.ContainsFunc([]string{asPoint, asComma}, func(number string) bool {
		n, err := strconv.ParseFloat(number, 64)
		return err == nil && n >= 0 && n < 1e8 && n == math.Trunc(n)
	})
}

// namesAreShifted reports whether each name belongs to the column on its right.
// Where the times lie says more than the count of cells, which a trailing
// delimiter or an unquoted decimal comma raises too.
func (g guess) namesAreShifted(names []string, o Options) bool {
	named, columns := len(trimEmpty(names)), g.body.columns
	if len(columns) <= named {
		return false
	}
	if at := slices.Index(columns, kindTime); at > 0 && at <= named {
		if at < named && o.expects(names[at]) {
			return false
		}
		if o.expects(names[at-1]) {
			return true
		}
	}
	return len(columns) == len(names)+1 && g.body.used() == named+1
}

// usualLength is how far most rows are filled. Loggers may leave out the empty
// cells beyond it.
func usualLength(data []row) int {
	if len(data) == 0 {
		return 0
	}
	lengths := make([]int, len(data))
	for i, r := range data {
		lengths[i] = len(trimEmpty(r.cells))
	}
	slices.Sort(lengths)
	return lengths[(len(lengths)-1)/2]
}

// skips reports whether a row is blank, a comment or the header again.
func (l layout) skips(first line, cells []string) bool {
	if len(trimEmpty(cells)) == 0 {
		return true
	}
	if isComment(first.text) {
		return len(cells) < l.minCells || !hashCell.MatchString(cells[0]) || l.isHead(cells)
	}
	return l.isHead(cells)
}

func (l layout) isHead(cells []string) bool {
	return slices.ContainsFunc(l.headRows, func(head []string) bool { return sameCells(head, cells) })
}

// fit gives a row one cell for each column.
func (l layout) fit(number int, cells []string) (Record, error) {
	width, from := len(l.columns), 0
	if l.rowNames {
		width, from = width+1, 1
	}
	if filled := len(trimEmpty(cells)); filled > width {
		return Record{}, &Error{
			Line:   number,
			Cause:  fmt.Sprintf("the row has %d cells, not %d: %s has no column", filled, width, Quote(cells[filled-1])),
			Remedy: fmt.Sprintf("name the column, or put quotes round values that hold a %q", rune(l.delimiter)),
			OneRow: true,
		}
	}
	if len(cells) < min(l.minCells, width) {
		return Record{}, &Error{
			Line:   number,
			Cause:  fmt.Sprintf("the row ends at %s, after %d of %d cells", Quote(cells[len(cells)-1]), len(cells), width),
			Remedy: "complete it or remove it",
			OneRow: true,
		}
	}
	cells = append(cells, make([]string, max(width-len(cells), 0))...)
	return Record{Line: number, Cells: cells[from:width]}, nil
}
