// Package sensorlog turns a sensor's log file into timed rows of JSON values.
package sensorlog

import (
	"context"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"time"
)

// Reader yields the rows of one log.
type Reader struct {
	file  io.Closer
	csv   *csv.Reader
	names []string
}

// Open reads the header of the log at path, or of stdin if path is "-".
func Open(_ context.Context, path string, _ Options) (*Reader, error) {
	file := os.Stdin
	if path != "-" {
		var err error
		if file, err = os.Open(path); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrInput, err)
		}
	}
	r := &Reader{file: file, csv: csv.NewReader(file)}
	names, err := r.csv.Read()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInput, err)
	}
	r.names = names
	return r, nil
}

// Next returns the next row, or io.EOF.
func (r *Reader) Next() (Row, error) {
	fields, err := r.csv.Read()
	if err != nil {
		return Row{}, err
	}
	line, _ := r.csv.FieldPos(0)
	row := Row{Line: line, ID: strconv.Itoa(line)}
	for i, f := range fields {
		if t, err := time.Parse(time.DateTime, f); err == nil {
			row.Time = t
			continue
		}
		value := []byte(f)
		if !json.Valid(value) {
			value = appendString(nil, f)
		}
		row.Cells = append(row.Cells, Cell{Name: r.names[i], Token: r.names[i], JSON: value})
	}
	return row, nil
}

// Progress returns the bytes read and the file's size, which is 0 if unknown.
func (r *Reader) Progress() (readBytes, totalBytes int64) { return r.csv.InputOffset(), 0 }

// Notes says what was decided about the file.
func (r *Reader) Notes() []string { return nil }

// Close releases the file.
func (r *Reader) Close() error { return r.file.Close() }
