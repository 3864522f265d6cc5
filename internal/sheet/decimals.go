package sheet

import (
	"fmt"
	"slices"
	"strings"
)

// Decimals learns a table's decimal mark from its numbers. Most numbers speak
// for themselves. 1,234 and 1.234 read two ways, and follow the others in their
// column, else those in the table, else what the delimiter suggests.
type Decimals struct {
	given     Mark
	delimiter byte
	table     marks
	columns   []marks
}

// marks is what a set of cells has shown.
type marks struct {
	point, comma         bool // a number that only this mark explains
	openPoint, openComma bool // a number such as 1.234, or 1,234
	// A whole number from 100 to 999, which beside 1,234 suggests a count that
	// passed a thousand. Beside 1,230 it nearly proves one, as a writer that
	// keeps the last zero would have given 999 decimals too.
	hundreds, zeroKept bool

	openLine int // of the first number that reads two ways
	openCell string
}

// NewDecimals returns one for r's columns. A mark that is given is the only
// one it takes; zero leaves the mark to be learned.
func NewDecimals(r *Reader, given Mark) *Decimals {
	return &Decimals{given: given, delimiter: r.Delimiter(), columns: make([]marks, len(r.Columns()))}
}

// readings parses cell under each mark. One that fails is empty.
func readings(cell string) (asPoint, asComma string) {
	asPoint, _ = ParseNumber(cell, Point)
	if !strings.ContainsAny(cell, ".,．，") {
		return asPoint, asPoint
	}
	asComma, _ = ParseNumber(cell, Comma)
	return asPoint, asComma
}

func twoWays(asPoint, asComma string) bool {
	return asPoint != "" && asComma != "" && asPoint != asComma
}

// Observe learns from one cell. It reports whether the cell reads two ways,
// and nothing has shown which.
func (d *Decimals) Observe(line, column int, cell string) (open bool) {
	if d.given != 0 {
		return false
	}
	asPoint, asComma := readings(cell)
	own := &d.columns[column]
	d.table.observe(asPoint, asComma)
	own.observe(asPoint, asComma)
	if !twoWays(asPoint, asComma) {
		return false
	}
	if own.openLine == 0 {
		own.openLine, own.openCell = line, cell
	}
	return d.isOpen(*own)
}

func (m *marks) observe(asPoint, asComma string) {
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
		m.zeroKept = m.zeroKept || strings.HasSuffix(asPoint, "0")
	}
}

// shown returns the mark that the cells agree on, or zero.
func (m marks) shown() Mark {
	switch {
	case m.point == m.comma:
		return 0
	case m.point:
		return Point
	}
	return Comma
}

// Known reports whether the mark was given, or the cells so far agree on one.
func (d *Decimals) Known() bool { return d.given != 0 || d.table.shown() != 0 }

// shownFor returns the mark that other numbers prove for a column, or zero.
func (d *Decimals) shownFor(own marks) Mark {
	if mark := own.shown(); mark != 0 {
		return mark
	}
	if mark := d.table.shown(); mark != Comma || !own.hundreds || !own.zeroKept {
		return mark
	}
	return 0
}

func (d *Decimals) isOpen(own marks) bool { return own.openLine != 0 && d.shownFor(own) == 0 }

// Open reports whether further cells could still settle a number that was seen.
func (d *Decimals) Open() bool { return slices.ContainsFunc(d.columns, d.isOpen) }

// markFor returns zero if the column's mark can be neither proved nor assumed.
func (d *Decimals) markFor(own marks) Mark {
	if mark := d.shownFor(own); mark != 0 {
		return mark
	}
	switch {
	case d.table.point || d.table.comma: // the table contradicts itself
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
	switch d.markFor(d.columns[column]) {
	case Point:
		return asPoint, nil
	case Comma:
		return asComma, nil
	}
	fault := ambiguous(line, cell)
	fault.OneRow = true
	return "", fault
}

// Check returns an *Error if Number would refuse any cell that was observed.
func (d *Decimals) Check() error {
	for _, own := range d.columns {
		if own.openLine != 0 && d.markFor(own) == 0 {
			return ambiguous(own.openLine, own.openCell)
		}
	}
	return nil
}

func ambiguous(line int, cell string) *Error {
	asPoint, asComma := readings(cell)
	return &Error{
		Line:    line,
		Cause:   fmt.Sprintf("%s may be %s or %s, and the other numbers do not settle the decimal mark", Quote(cell), asPoint, asComma),
		Remedy:  "write the numbers with a decimal point and no thousands separator",
		Setting: SetDecimal,
	}
}

// Assumed describes the first number whose reading rests on custom alone, or
// is empty. A point between commas is too usual to count.
func (d *Decimals) Assumed() string {
	for _, own := range d.columns {
		if mark := d.markFor(own); d.isOpen(own) && mark != 0 && (d.delimiter != ',' || own.openComma) {
			number, _ := ParseNumber(own.openCell, mark)
			return fmt.Sprintf("%s on line %d is taken to be %s", Quote(own.openCell), own.openLine, number)
		}
	}
	return ""
}

// HasCommas reports whether some number has shown a decimal comma.
func (d *Decimals) HasCommas() bool { return d.table.comma }
