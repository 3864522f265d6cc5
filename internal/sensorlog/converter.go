package sensorlog

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weir-mesh/weir/internal/sheet"
)

// field is a column that goes into the data.
type field struct {
	column      int
	name, token string
	// spare marks a column with no name and, in the first rows, no values. It
	// is left out of the rows in which it is empty.
	spare bool

	hasNumbers bool
	firstText  witness
}

// converter makes rows of records, by what the records have shown so far.
type converter struct {
	fields   []field
	decimals *sheet.Decimals
	timeline *timeline // nil if the log has no time
	remarks  []string
}

func newConverter(table *sheet.Reader, s settings) (*converter, error) {
	timeline, err := newTimeline(table, s)
	if err != nil {
		return nil, err
	}
	c := &converter{decimals: sheet.NewDecimals(table, s.decimal), timeline: timeline}
	if len(table.Sample()) == 0 {
		c.remarks = append(c.remarks, fmt.Sprintf("no rows follow the header on line %d", table.HeaderLine()))
	} else if timeline == nil && s.timeColumn == "" {
		c.remarks = append(c.remarks, "no column holds a date, so the rows have no time of their own (--time-column names one)")
	}
	names := columnNames(table.Columns())
	var kept []string
	for i, column := range table.Columns() {
		if timeline != nil && slices.Contains(timeline.columns.at, i) {
			continue
		}
		filled := func(r sheet.Record) bool { return r.Cells[i] != "" }
		f := field{column: i, name: names[i], spare: column.Name == "" && !slices.ContainsFunc(table.Sample(), filled)}
		if f.name != column.Name && !f.spare {
			c.remarks = append(c.remarks, fmt.Sprintf("column %d has no name of its own, and is called %s", i+1, sheet.Quote(f.name)))
		}
		c.fields, kept = append(c.fields, f), append(kept, f.name)
	}
	for i, token := range tokensOf(kept) {
		c.fields[i].token = token
	}
	return c, nil
}

// doubts says what cannot be read yet.
type doubts struct{ date, number bool }

// observe learns from a record, and says what in it is still ambiguous.
func (c *converter) observe(record sheet.Record) doubts {
	return doubts{date: c.timeline != nil && c.timeline.observe(record), number: c.observeNumbers(record)}
}

func (c *converter) observeNumbers(record sheet.Record) (open bool) {
	for _, f := range c.fields {
		open = c.decimals.Observe(record.Line, f.column, record.Cells[f.column]) || open
	}
	return open
}

// doubts says what further records could still settle.
func (c *converter) doubts() doubts {
	return doubts{date: c.timeline != nil && c.timeline.order.open(), number: c.decimals.Open()}
}

// sure reports whether the rest of a file has nothing to add.
func (c *converter) sure() bool {
	return c.decimals.Known() && !c.decimals.Open() && (c.timeline == nil || !c.timeline.order.undecided())
}

// settle ends a look ahead. It refuses the log if a doubt remains that no
// custom decides.
func (c *converter) settle() error {
	if c.timeline != nil {
		if err := c.timeline.order.settle(); err != nil {
			return err
		}
	}
	return c.decimals.Check()
}

func (c *converter) row(record sheet.Record, ordinal uint64) (Row, error) {
	row := Row{Line: record.Line, Cells: make([]Cell, 0, len(c.fields))}
	var err error
	if c.timeline != nil {
		if row.Time, err = c.timeline.instant(record); err != nil {
			return Row{}, err
		}
	}
	for i := range c.fields {
		f := &c.fields[i]
		if f.spare && record.Cells[f.column] == "" {
			continue
		}
		value, err := c.value(f, record)
		if err != nil {
			return Row{}, err
		}
		row.Cells = append(row.Cells, Cell{Name: f.name, Token: f.token, JSON: value})
	}
	row.ID = rowID(ordinal, row.Time, row.Cells)
	return row, nil
}

func (c *converter) value(f *field, record sheet.Record) ([]byte, error) {
	cell := record.Cells[f.column]
	if cell == "" || strings.EqualFold(strings.TrimPrefix(cell, "-"), "nan") {
		return []byte("null"), nil
	}
	number, err := c.decimals.Number(record.Line, f.column, cell)
	if number != "" || err != nil {
		f.hasNumbers = true
		return []byte(number), err
	}
	if f.firstText.line == 0 {
		f.firstText = witness{record.Line, cell}
	}
	return appendString(nil, cell), nil
}

func (c *converter) notes() []string {
	notes := slices.Clone(c.remarks)
	if c.timeline != nil {
		notes = append(notes, c.timeline.note())
	}
	if c.decimals.HasCommas() {
		notes = append(notes, "numbers have decimal commas")
	}
	if assumed := c.decimals.Assumed(); assumed != "" {
		notes = append(notes, assumed+" (--decimal changes that)")
	}
	for _, f := range c.fields {
		if f.firstText.line != 0 && (f.hasNumbers || sheet.IsQuantity(f.firstText.text)) {
			notes = append(notes, fmt.Sprintf("%s on line %d is not a plain number, so such cells of column %s are strings",
				sheet.Quote(f.firstText.text), f.firstText.line, sheet.Quote(f.name)))
		}
	}
	return notes
}
