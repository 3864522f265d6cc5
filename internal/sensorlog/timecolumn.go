package sensorlog

import (
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/sensorlog/stamp"
	"github.com/weir-mesh/weir/internal/sheet"
)

const formatExample = "--time-format '%d.%m.%Y %H:%M:%S'"

type parseFunc func(text string) (stamp.Stamp, bool)

// timeColumns says where a row's time is, and how it is spelled.
type timeColumns struct {
	at       []int // one column, a date and a time, or year, month, day and so on
	parse    parseFunc
	spelling string // for the notes; empty for dates as people write them
	// clockApart says that parse is for the first of two columns alone.
	clockApart bool
}

func (t timeColumns) read(record sheet.Record) (stamp.Stamp, bool) {
	if !t.clockApart {
		return t.parse(t.text(record))
	}
	date, ok := t.parse(record.Cells[t.at[0]])
	if !ok {
		return date, false
	}
	return date.WithClock(record.Cells[t.at[1]])
}

// text joins the row's time cells. It is empty if any of them is.
func (t timeColumns) text(record sheet.Record) string {
	var b strings.Builder
	for i, column := range t.at {
		cell := record.Cells[column]
		if cell == "" || len(t.at) == 1 {
			return cell
		}
		if i > 0 {
			b.WriteByte(t.separator(i))
		}
		b.WriteString(cell)
	}
	return b.String()
}

func (t timeColumns) separator(before int) byte {
	if separators := " -- ::"; len(t.at) > 2 && t.spelling == "" && before < len(separators) {
		return separators[before]
	}
	return ' '
}

func isPlainNumber(text string) bool {
	_, asPoint := sheet.ParseNumber(text, sheet.Point)
	_, asComma := sheet.ParseNumber(text, sheet.Comma)
	return asPoint || asComma
}

func spellingsFor(at []int, column sheet.Column, chosen bool) []timeColumns {
	const yearToHour = 4
	switch {
	case len(at) == yearToHour:
		return []timeColumns{{at: at, parse: func(text string) (stamp.Stamp, bool) { return stamp.Parse(text + ":00") }}}
	case len(at) > 2:
		return []timeColumns{{at: at, parse: stamp.Parse}}
	case !chosen && !mayHoldEpoch(column.Name):
		return []timeColumns{{at: at, parse: parseWritten}}
	}
	pair := len(at) == 2
	spellings := []timeColumns{
		{at: at, parse: stamp.Parse, clockApart: pair},
		{at: at, parse: epochParser(column), spelling: "counted from 1970", clockApart: pair},
	}
	if chosen || isDateName(column.Name) {
		spellings = append(spellings,
			timeColumns{at: at, parse: parseRecentSerial, spelling: "as a spreadsheet's count of days", clockApart: pair})
	}
	return spellings
}

// parseWritten is for a column whose name promises no time. It leaves out what
// could as well be a serial number or a version, such as 20240131 or 1.2.10.
func parseWritten(text string) (stamp.Stamp, bool) {
	s, ok := stamp.Parse(text)
	fullYear := s.Fixed || len(text)-strings.LastIndex(text, s.Separator) > len("2024")
	return s, ok && !isPlainNumber(text) && (s.HasClock || fullYear || s.Separator == "" || s.Separator == "/")
}

// epochParser takes the unit from each value's size. Where the name gives a
// unit they must agree, or milliseconds since boot would pass for seconds.
func epochParser(column sheet.Column) parseFunc {
	finerThanSeconds := hasWord(column.Name+" "+column.Unit, "ms", "millis", "milliseconds", "us", "micros", "ns")
	return func(text string) (stamp.Stamp, bool) {
		unit, ok := stamp.EpochUnit(text)
		if !ok || finerThanSeconds && unit == time.Second {
			return stamp.Stamp{}, false
		}
		return stamp.Epoch(text, unit)
	}
}

func parseRecentSerial(text string) (stamp.Stamp, bool) {
	s, ok := stamp.Serial(text)
	wall, _ := s.Wall(stamp.YMD)
	return s, ok && wall.Year() >= 1990 && wall.Year() < 2050
}
