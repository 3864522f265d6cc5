// Package sensorlog turns a sensor's log file into timed rows of JSON values.
// docs/csv.md gives the rules by which it reads one.
package sensorlog

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weir-mesh/weir/internal/sheet"
)

// Reader yields the rows of one log. Only Progress may be called concurrently
// with its other methods; to stop a Next that waits, cancel Open's context.
type Reader struct {
	ctx      context.Context
	settings settings
	source   source

	table       *sheet.Reader
	converter   *converter
	ahead       []entry // read and observed, but not yet returned
	markAssumed bool    // a look ahead did not show the decimal mark
	ordinal     uint64
	replaced    bool
	err         error // what ended the reading
}

// Open reads the start of the log at path, or of standard input if path is
// "-", and so waits for the first row of a pipe or a followed file. An
// ambiguous file is refused here, and an ambiguous pipe by Next.
func Open(ctx context.Context, path string, o Options) (*Reader, error) {
	s, err := o.check()
	if err != nil {
		return nil, err
	}
	in, err := openSource(ctx, path, o.Follow)
	if err != nil {
		return nil, err
	}
	return newReader(ctx, in, s)
}

func newReader(ctx context.Context, in source, s settings) (*Reader, error) {
	r := &Reader{ctx: ctx, settings: s, source: in}
	if err := r.start(); err != nil {
		_ = in.Close() // it was only read
		return nil, inOurTerms(err)
	}
	return r, nil
}

// start finds the table at the start of the source.
func (r *Reader) start() error {
	table, err := r.openTable()
	for errors.Is(err, errReplaced) {
		table, err = r.openTable()
	}
	if err != nil {
		return err
	}
	// What a log has shown holds for its successor, whose first day alone may
	// not show the order of its dates.
	if r.table == nil || !slices.Equal(r.table.Columns(), table.Columns()) || r.table.Delimiter() != table.Delimiter() {
		if r.converter, err = newConverter(table, r.settings); err != nil {
			return err
		}
	}
	r.table, r.ordinal = table, 0
	if text := r.source.snapshot(); text != nil {
		return r.survey(text)
	}
	for _, record := range table.Sample() {
		r.converter.observeNumbers(record)
	}
	return nil
}

func (r *Reader) openTable() (*sheet.Reader, error) {
	r.source.allow(shortWait)
	if r.table != nil {
		return r.table.Continue(r.source)
	}
	return sheet.NewReader(r.source, sheet.Options{
		Delimiter: r.settings.delimiter,
		Encoding:  r.settings.encoding,
		Expected:  r.settings.expects,
		RowNames:  true,
		Ready:     r.source.ready,
	})
}

// Next returns the next row. Its error is io.EOF at the end, the context's once
// that is cancelled, or a *RowError for one bad row. Only after a *RowError can
// reading go on.
func (r *Reader) Next() (Row, error) {
	for r.err == nil {
		if r.err = r.ctx.Err(); r.err != nil {
			break
		}
		record, err := r.nextRecord()
		switch {
		case err == nil:
			r.ordinal++
			row, err := r.converter.row(record, r.ordinal)
			return row, inOurTerms(err)
		case isOneRow(err):
			r.ordinal++ // so that mending the row leaves the later IDs as they are
			return Row{}, inOurTerms(err)
		case errors.Is(err, errReplaced):
			r.replaced, err = true, r.start()
		}
		r.err = inOurTerms(err)
	}
	return Row{}, r.err
}

// Progress returns the bytes read and the file's size, which is 0 if unknown.
func (r *Reader) Progress() (readBytes, totalBytes int64) { return r.source.progress() }

// Notes says what was decided about the log that a user may want to know.
// Reading adds to them, so a caller should look again at the end.
func (r *Reader) Notes() []string {
	notes := append(r.table.Notes(), r.converter.notes()...)
	if line := r.table.FirstWindows1252Line(); line > 0 {
		notes = append(notes, fmt.Sprintf("line %d is not UTF-8, so such lines are read as Windows-1252 (--encoding changes that)", line))
	}
	if r.replaced {
		notes = append(notes, errReplaced.Error()+", and is read again from its start")
	}
	return notes
}

// Close releases the file. It leaves standard input open.
func (r *Reader) Close() error { return r.source.Close() }
