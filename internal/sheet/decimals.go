package sheet

import (
	"fmt"
	"strings"
)

// Decimals learns a table's decimal mark from its numbers. Most numbers speak
// for themselves; 1,234 and 1.234 do not, and follow the others in their
// column, else those in the table, else what the delimiter suggests.
type Decimals struct {
	given     Mark
	delimiter byte
	table     marks
	columns   []marks
}

// marks is what a set of cells has shown.
type marks struct {
	point, comma bool // a number that only this mark explains
	// A number such as 1.234 or 1,234, and a whole one from 100 to 999, which
	// beside 1.234 suggests a count that passed a thousand.
	openPoint, openComma, hundreds bool
}

// NewDecimals returns one for r's columns. A mark that is given is the only
// one it takes; zero leaves the mark to be learned.
func NewDecimals(r *Reader, given Mark) *Decimals {
	return &Decimals{given: given, delimiter: r.Delimiter(), columns: make([]marks, len(r.Columns()))}
}

// readings parses cell under each mark. One that fails is empty.
func readings(cell string) (asPoint, asComma string) {
	asPoint, _ = ParseNumber(cell, Point)
	asComma, _ = ParseNumber(cell, Comma)
	return asPoint, asComma
}

func twoWays(asPoint, asComma string) bool {
	return asPoint != "" && asComma != "" && asPoint != asComma
}

// Observe learns from one cell.
func (d *Decimals) Observe(column int, cell string) {
	if d.given != 0 {
		return
	}
	asPoint, asComma := readings(cell)
	for _, m := range []*marks{&d.table, &d.columns[column]} {
		switch {
		case asPoint == asComma:
			m.hundreds = m.hundreds || len(asPoint) == 3 && isDigits(asPoint)
		case asComma == "":
			m.point = true
		case asPoint == "":
			m.comma = true
		case strings.Contains(asPoint, "."):
			m.openPoint = true
		default:
			m.openComma = true
		}
	}
}

// Shown returns the mark if it was given, or the cells so far agree on one.
func (d *Decimals) Shown() (Mark, bool) {
	if d.given != 0 {
		return d.given, true
	}
	return d.table.shown()
}

func (m marks) shown() (Mark, bool) {
	if m.comma {
		return Comma, !m.point
	}
	return Point, m.point
}

// Open reports whether cell reads two ways, and nothing has shown which.
func (d *Decimals) Open(column int, cell string) bool {
	if _, ok := d.Shown(); ok {
		return false
	}
	_, ok := d.columns[column].shown()
	return !ok && twoWays(readings(cell))
}

// Assumes reports whether the column's mark is a guess that a user should hear
// of. A point between commas is too usual to count as one.
func (d *Decimals) Assumes(column int) bool {
	_, inTable := d.Shown()
	_, inColumn := d.columns[column].shown()
	return !inTable && !inColumn && (d.delimiter != ',' || d.table.openComma)
}

// Number returns cell as a JSON number, or "" if it is none. The error is an
// *Error for a number that reads two ways, with nothing to choose by.
func (d *Decimals) Number(line, column int, cell string) (string, error) {
	if d.given != 0 {
		number, _ := ParseNumber(cell, d.given)
		return number, nil
	}
	asPoint, asComma := readings(cell)
	if !twoWays(asPoint, asComma) {
		return max(asPoint, asComma), nil
	}
	switch d.markOf(column) {
	case Point:
		return asPoint, nil
	case Comma:
		return asComma, nil
	}
	return "", &Error{
		Line:    line,
		Cause:   fmt.Sprintf("%s may be %s or %s, and the other numbers do not settle the decimal mark", Quote(cell), asPoint, asComma),
		Remedy:  "write the numbers with a decimal point and no thousands separator",
		Setting: SetDecimal,
		OneRow:  true,
	}
}

// markOf returns zero if the column's mark cannot be told.
func (d *Decimals) markOf(column int) Mark {
	own := d.columns[column]
	if mark, ok := own.shown(); ok {
		return mark
	}
	if mark, ok := d.table.shown(); ok {
		return mark
	}
	switch {
	case d.table.point: // and a comma too
		return 0
	case d.delimiter == ',' && d.table.openPoint:
		return Point
	case own.hundreds || d.table.openPoint && d.table.openComma:
		return 0
	case d.table.openPoint:
		return Point
	case d.delimiter == ';': // what spreadsheets write where the mark is a comma
		return Comma
	}
	return 0
}
