// Package sheet reads delimited text as people and loggers save it. It detects
// the encoding, the delimiter and the header from the first lines, then streams
// the rows in bounded memory.
package sheet

import (
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
)

// Record is one data row.
type Record struct {
	// Line is where the row starts, counted from 1.
	Line int
	// Cells has one entry for each column, without surrounding spaces.
	Cells []string
}

// Reader yields the data rows of one table.
type Reader struct {
	options Options
	layout  layout
	lines   *lineReader
	split   splitter
	sample  []Record
}

// NewReader reads as far as it must to find the table. An error from in is
// passed on as it is, here or by Next; faults in the text are of type *Error.
func NewReader(in io.Reader, o Options) (*Reader, error) { return open(in, o, nil) }

// Continue reads the text that took the place of r's, as when a log is rotated.
// If it has no header of its own, r's holds for it.
func (r *Reader) Continue(in io.Reader) (*Reader, error) { return open(in, r.options, &r.layout) }

// Again reads the same text from its start, given as in, and finds the same
// table in it. It does not disturb r.
func (r *Reader) Again(in io.Reader) (*Reader, error) {
	o := r.options
	o.Ready = nil
	lines, err := newLineReader(in, o)
	if err != nil {
		return nil, err
	}
	return newReader(lines, r.layout, o), nil
}

func newReader(lines *lineReader, l layout, o Options) *Reader {
	return &Reader{options: o, layout: l, lines: lines, split: splitter{lines: lines, delimiter: l.delimiter}}
}

func open(in io.Reader, o Options, previous *layout) (*Reader, error) {
	lines, err := newLineReader(in, o)
	if err != nil {
		return nil, err
	}
	sample, readErr := readSample(lines, o)
	if err := refuseMarkup(sample); err != nil {
		return nil, err
	}
	g, err := detect(sample, o)
	if err != nil {
		return nil, err
	}
	if readErr != nil && !g.reachesData() {
		return nil, readErr
	}
	l, err := newLayout(g, o)
	if previous != nil && g.header < 0 {
		l, err = *previous, nil
		l.headEnd = 0
	}
	if err != nil {
		return nil, err
	}
	lines.unread(sample)
	r := newReader(lines, l, o)
	r.sample = newReader(&lineReader{ahead: sample, err: io.EOF}, l, o).goodRecords()
	return r, nil
}

// readSample stops early only if the input pauses after data has begun. Its
// error is any other than io.EOF that ended the input.
func readSample(lines *lineReader, o Options) ([]line, error) {
	var sample []line
	size, filled := 0, 0
	for filled < sampleLines && size < sampleBytes {
		if !lines.available(o.ready) && suffices(sample, o) {
			break
		}
		l, err := lines.next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return sample, err
		}
		if trim(l.text) != "" {
			filled++
		} else if filled == 0 {
			continue
		}
		const lineOverhead = 32 // so that blank lines fill the sample too
		sample, size = append(sample, l), size+len(l.text)+lineOverhead
	}
	return sample, nil
}

// suffices reports whether the sample shows a table, or a reason to refuse it.
func suffices(sample []line, o Options) bool {
	g, err := detect(sample, o)
	return err != nil || g.reachesData()
}

// reachesData reports whether the sample goes past the titles and the header.
func (g guess) reachesData() bool {
	const enoughText = 8 // rows, for a table that has no numbers or times
	if len(g.rows) == 0 {
		return false
	}
	last := len(g.rows) - 1
	inData := last > g.header && g.body.holds(g.rows[last])
	if g.header < 0 {
		return inData && (slices.Contains(g.body.columns, kindTime) || last >= 2)
	}
	return inData || last-g.header >= enoughText
}

var markup = regexp.MustCompile(`(?i)^(\[?\s*\{\s*("|$)|\[$|<\?xml|<!doctype|<html|<table)`)

func refuseMarkup(sample []line) error {
	if len(sample) == 0 || !markup.MatchString(trim(sample[0].text)) {
		return nil
	}
	format := "JSON"
	if strings.HasPrefix(trim(sample[0].text), "<") {
		format = "HTML or XML"
	}
	return &Error{Line: sample[0].number, Cause: "the file is " + format + ", not a table", Remedy: exportCSV}
}

func (r *Reader) goodRecords() []Record {
	var records []Record
	for {
		record, err := r.Next()
		if errors.Is(err, io.EOF) {
			return records
		}
		if err == nil {
			records = append(records, record)
		}
	}
}

// Next returns the next data row, or io.EOF. Reading may go on after an *Error
// that has OneRow set.
func (r *Reader) Next() (Record, error) {
	for {
		first, err := r.lines.next()
		if err != nil {
			return Record{}, err
		}
		if first.number <= r.layout.headEnd {
			if first.number == r.layout.headEnd {
				_, _ = r.split.split(first) // takes the further lines of a name that has a line break
			}
			continue
		}
		cells, err := r.split.split(first)
		switch {
		case err != nil && isComment(first.text):
		case err != nil:
			return Record{}, err
		case !r.layout.skips(first, cells):
			return r.layout.fit(first.number, cells)
		}
	}
}

// Available reports whether another line has arrived, or the input has ended.
// It waits only as long as Options.Ready does.
func (r *Reader) Available() bool { return r.lines.available(r.options.ready) }

// Columns describes the columns. The caller must not change them.
func (r *Reader) Columns() []Column { return r.layout.columns }

// HeaderLine returns the number of the line that names the columns.
func (r *Reader) HeaderLine() int { return r.layout.headLine }

// Titles returns the lines above the header, their cells joined by spaces.
func (r *Reader) Titles() []string { return r.layout.titles }

// Delimiter returns the character between cells.
func (r *Reader) Delimiter() byte { return r.layout.delimiter }

// Sample returns the first well-formed rows. Next returns them too.
func (r *Reader) Sample() []Record { return r.sample }

// Notes says what was skipped on the way to the data.
func (r *Reader) Notes() []string { return slices.Clone(r.layout.notes) }

// FirstWindows1252Line returns the first line so far that was read as
// Windows-1252 because it is not UTF-8, or 0.
func (r *Reader) FirstWindows1252Line() int { return r.lines.legacyLine }
