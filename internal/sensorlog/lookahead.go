package sensorlog

import (
	"io"
	"time"

	"github.com/weir-mesh/weir/internal/sheet"
)

const (
	// surveyRows are read even if the first settles everything, so that one odd
	// cell does not speak for the file.
	surveyRows = 1000
	// aheadBytes bounds the rows that are held while looking ahead in a pipe.
	aheadBytes = 32 << 20

	// How long in all to wait for a live pipe's further rows. An unsettled date
	// is refused, so it gets longer than what has a default.
	shortWait = 300 * time.Millisecond
	dateWait  = 3 * time.Second
)

// survey reads a file a second time, as far as it takes to settle the order of
// its dates and its decimal mark, and keeps no rows.
func (r *Reader) survey(text io.Reader) error {
	table, err := r.table.Again(text)
	if err != nil {
		return err
	}
	for rows := 0; rows < surveyRows || !r.converter.sure(); rows++ {
		record, err := table.Next()
		if err == nil {
			r.converter.observe(record)
		} else if !isOneRow(err) {
			break // Next reports it, after the rows before it
		}
	}
	if err := r.ctx.Err(); err != nil {
		return err
	}
	r.markAssumed = r.converter.doubts().number
	return r.converter.settle()
}

// entry is one result of reading the table.
type entry struct {
	record sheet.Record
	err    error
}

// nextRecord returns a record that the converter has seen, and is able to read.
func (r *Reader) nextRecord() (sheet.Record, error) {
	if len(r.ahead) > 0 {
		e := r.ahead[0]
		r.ahead[0], r.ahead = entry{}, r.ahead[1:]
		return e.record, e.err
	}
	record, err := r.table.Next()
	if err != nil {
		return record, err
	}
	if d := r.converter.observe(record); d.date || d.number && !r.markAssumed {
		r.lookAhead(d)
		r.markAssumed = r.markAssumed || d.number
		return record, r.converter.settle()
	}
	if t := r.converter.timeline; t != nil && !t.order.open() {
		return record, t.order.settle()
	}
	return record, nil
}

// lookAhead holds rows until they settle the doubts, or no more are to be had.
func (r *Reader) lookAhead(d doubts) {
	wait := shortWait
	if d.date {
		wait = dateWait
	}
	r.source.allow(wait)
	inDoubt := func() bool {
		now := r.converter.doubts()
		return now.date || d.number && now.number
	}
	for size := 0; size < aheadBytes && inDoubt() && r.table.Available(); {
		record, err := r.table.Next()
		r.ahead = append(r.ahead, entry{record, err})
		if err == nil {
			r.converter.observe(record)
		} else if !isOneRow(err) {
			return
		}
		const entryOverhead, cellOverhead = 256, 16
		size += entryOverhead
		for _, cell := range record.Cells {
			size += cellOverhead + len(cell)
		}
	}
}
