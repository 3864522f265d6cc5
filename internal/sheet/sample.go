package sheet

import (
	"errors"
	"io"
	"slices"
)

// row is one row of the sample, as some delimiter cuts it.
type row struct {
	line    int
	cells   []string
	kinds   []kind
	comment bool
	quoted  bool // its first cell is
}

func (r row) kindAt(column int) kind {
	if column >= len(r.kinds) {
		return kindEmpty
	}
	return r.kinds[column]
}

func (r row) hasValue() bool { return !r.comment && slices.ContainsFunc(r.kinds, kind.isValue) }

// isUnits reports whether the row has no values, and mostly units.
func (r row) isUnits() bool {
	units, others := 0, 0
	for i, cell := range r.cells {
		switch {
		case isUnit(cell):
			units++
		case r.kinds[i] != kindEmpty:
			others++
		}
	}
	return units >= others && !r.hasValue()
}

// cutSample splits the sample, leaving out blank and malformed rows. Its error
// is for a row that is past the limits.
func cutSample(sample []line, delimiter byte) ([]row, error) {
	lines := &lineReader{ahead: sample, err: io.EOF}
	s := splitter{lines: lines, delimiter: delimiter}
	var rows []row
	for len(lines.ahead) > 0 {
		first := lines.ahead[0]
		lines.ahead = lines.ahead[1:]
		cells, err := s.split(first)
		if bad, ok := errors.AsType[*Error](err); ok && !bad.OneRow {
			return nil, err
		}
		if len(trimEmpty(cells)) == 0 {
			continue
		}
		r := row{line: first.number, cells: cells, kinds: make([]kind, len(cells)), quoted: first.text[0] == '"'}
		r.comment = isComment(first.text) && (len(cells) == 1 || !hashCell.MatchString(cells[0]))
		for i, cell := range cells {
			r.kinds[i] = kindOf(cell)
		}
		rows = append(rows, r)
	}
	return rows, nil
}

// body is what the data rows of a sample have in common.
type body struct {
	rows    []row
	columns []kind // the usual kind of each column
}

// findBody goes by the later half of the rows that hold values, since the
// earlier ones may be details such as "Serial,1234" above the table.
func findBody(rows []row) body {
	data := slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return !r.hasValue() })
	if len(data) == 0 {
		data = slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return r.comment })
	}
	data = data[max(len(data)-1, 0)/2:]
	cellsByWidth := map[int]int{}
	width := 0
	for _, r := range data {
		n := len(r.cells)
		if cellsByWidth[n] += n; cellsByWidth[n] > cellsByWidth[width] {
			width = n
		}
	}
	b := body{rows: slices.DeleteFunc(data, func(r row) bool { return len(r.cells) != width })}
	for column := range width {
		b.columns = append(b.columns, usualKind(b.rows, column))
	}
	return b
}

func usualKind(rows []row, column int) kind {
	var n [numKinds]int
	for _, r := range rows {
		n[r.kindAt(column)]++
	}
	switch {
	case n[kindEmpty] == len(rows):
		return kindEmpty
	case n[kindText] > n[kindNumber]+n[kindTime]:
		return kindText
	case n[kindTime] > n[kindNumber]:
		return kindTime
	}
	return kindNumber
}

// used returns the width without the empty columns at the end.
func (b body) used() int {
	n := len(b.columns)
	for n > 0 && b.columns[n-1] == kindEmpty {
		n--
	}
	return n
}

// valueShare is the share of the filled columns that hold numbers or times.
func (b body) valueShare() float64 {
	values, filled := 0, 0
	for _, k := range b.columns {
		if k != kindEmpty {
			filled++
		}
		if k.isValue() {
			values++
		}
	}
	return float64(values) / float64(max(filled, 1))
}

// holds reports whether r is plainly one of the data rows.
func (b body) holds(r row) bool {
	if !r.hasValue() || len(r.cells) < b.used() {
		return false
	}
	clean := true
	for i, k := range b.columns {
		if k == kindTime && r.kindAt(i) == kindTime {
			return true
		}
		clean = clean && (!k.isValue() || r.kindAt(i) != kindText)
	}
	return clean && !slices.Contains(b.columns, kindTime)
}
