package sensorlog

import (
	"bytes"
	"encoding/json"
	"time"
)

// Row is one line of a log. It shares no memory that a later row overwrites.
type Row struct {
	// Line is where the row starts in the file, counted from 1.
	Line int
	// ID is the same each time the log is read, however it was saved.
	ID string
	// Time is in UTC, and zero if the log has no time.
	Time time.Time
	// Cells has one entry for each data column, in the file's order.
	Cells []Cell
}

// Cell is one value of a row.
type Cell struct {
	// Name is the column's name, distinct within the file.
	Name string
	// Token is Name as a subject token, also distinct within the file.
	Token string
	// JSON is the value: a number, a string or null.
	JSON []byte
}

// JSON returns the row as an object keyed by column name, in column order.
func (r Row) JSON() []byte {
	size := len("{}")
	for _, c := range r.Cells {
		size += len(c.Name) + len(c.JSON) + len(`"":,`)
	}
	out := append(make([]byte, 0, size), '{')
	for i, c := range r.Cells {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(appendString(out, c.Name), ':')
		out = append(out, c.JSON...)
	}
	return append(out, '}')
}

// appendString appends s as a JSON string, leaving <, > and & readable.
func appendString(out []byte, s string) []byte {
	if isPlainASCII(s) {
		return append(append(append(out, '"'), s...), '"')
	}
	buf := bytes.NewBuffer(out)
	enc := json.NewEncoder(buf)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(s); err != nil {
		panic(err) // every string encodes, and a Buffer takes every write
	}
	return bytes.TrimSuffix(buf.Bytes(), []byte("\n"))
}

func isPlainASCII(s string) bool {
	for i := range len(s) {
		if c := s[i]; c < ' ' || c > '~' || c == '"' || c == '\\' {
			return false
		}
	}
	return true
}
