package sensorlog

import (
	"strings"

	"github.com/weir-mesh/weir/internal/sensorlog/stamp"
	"github.com/weir-mesh/weir/internal/sheet"
)

// withClock adds the time of day, where the date has none and a column does.
func (f timeFinder) withClock(date timeColumns) (timeColumns, error) {
	if len(date.at) > 1 || !f.isWholeDays(date) {
		return date, f.checkSpelling(date)
	}
	for _, column := range f.ranked() {
		if column == date.at[0] {
			continue
		}
		clock, promised := timeColumns{at: []int{column}}, isOnlyTimeName(f.name(column))
		if !promised && (!f.mayPair(date.at[0], column) || !f.mostly(clock, isPlainClock)) {
			continue
		}
		if both, ok := f.try(clock.at, false); ok {
			return both, nil // a full time, beside a column with its date
		}
		pair := []int{date.at[0], column}
		if both := (timeColumns{at: pair, parse: date.parse, spelling: date.spelling, clockApart: true}); f.fits(both) {
			return both, nil
		}
		if _, filled := f.count(clock, isPlainClock); promised && filled > 0 {
			return timeColumns{}, f.unreadable(pair)
		}
	}
	return date, nil
}

// mayPair keeps a daily log's "Sunrise" out of its time. A date under a name in
// an unknown language is likely to have its time under another.
func (f timeFinder) mayPair(date, clock int) bool {
	name := f.name(clock)
	beside := clock == date+1 || clock == date-1
	return beside && (name == "" || isTimeName(name) || hasWord(name, "hour", "clock", "hh", "utc", "gmt") || !isTimeName(f.name(date)))
}

// isPlainClock tells 10:15 and 10.15.00 from the number 10.15.
func isPlainClock(text string) bool { return stamp.IsClock(text) && !isPlainNumber(text) }

// isWholeDays reports whether every time is midnight, as when a spreadsheet
// has given a clock to a column of dates.
func (f timeFinder) isWholeDays(date timeColumns) bool {
	n, _ := f.count(date, func(text string) bool {
		s, ok := date.parse(text)
		return ok && !s.AtMidnight()
	})
	return n == 0
}

// checkSpelling refuses 2024013110, which as seconds is in 2034.
func (f timeFinder) checkSpelling(t timeColumns) error {
	passed, filled := f.count(t, func(text string) bool {
		_, ok := stamp.Parse(text + "00")
		return ok && len(text) == len("2024013110") && isPlainNumber(text)
	})
	if f.parse != nil || passed < filled {
		return nil
	}
	line, text := f.firstValue(t)
	return refuse(line, sheet.Quote(text)+" may be a date and an hour, or seconds since 1970",
		"pass --time-format %Y%m%d%H or --time-format %s")
}

// checkTimeless refuses a table that seems to have a time that was not found.
// Elapsed time, and a time of day with no date, are data like any other.
func (f timeFinder) checkTimeless() error {
	for _, column := range f.ranked() {
		name, alone := f.name(column), timeColumns{at: []int{column}}
		_, filled := f.count(alone, isPlainNumber)
		if filled == 0 || !isTimeName(name) {
			continue
		}
		isData := func(text string) bool {
			return isPlainNumber(text) && !isRoundedEpoch(text) || sheet.IsQuantity(text) || stamp.IsClock(text)
		}
		if f.parse != nil || isOnlyTimeName(name) && !f.mostly(alone, isData) {
			return f.unreadable(alone.at)
		}
	}
	if f.parse != nil && len(f.table.Sample()) > 0 {
		return refuse(f.table.HeaderLine(), "no column fits --time-format "+sheet.Quote(f.timeFormat), "name it with --time-column")
	}
	return nil
}

// isRoundedEpoch knows 1.7E+09 and 1.7E+12, as a spreadsheet saves long numbers.
func isRoundedEpoch(text string) bool {
	text = strings.ToUpper(text)
	return strings.HasSuffix(text, "E+09") || strings.HasSuffix(text, "E+12")
}

func (f timeFinder) firstValue(t timeColumns) (line int, text string) {
	for _, record := range f.table.Sample() {
		if text := t.text(record); text != "" {
			return record.Line, text
		}
	}
	return f.table.HeaderLine(), ""
}

func (f timeFinder) unreadable(at []int) error {
	line, text := f.firstValue(timeColumns{at: at})
	cause, remedy := f.notATime(text)
	return refuse(line, cause+" ("+describeColumns(f.table.Columns(), at)+")", remedy+", or choose another --time-column, or none")
}

func (s settings) notATime(text string) (cause, remedy string) {
	if s.parse != nil {
		return sheet.Quote(text) + " is not a time that fits " + sheet.Quote(s.timeFormat), "correct it or --time-format"
	}
	return sheet.Quote(text) + " is not a date and time in a known spelling", "correct it, or spell it out as in " + formatExample
}

func describeColumns(columns []sheet.Column, at []int) string {
	names := columnNames(columns)
	quoted := make([]string, len(at))
	for i, column := range at {
		quoted[i] = sheet.Quote(names[column])
	}
	last := len(quoted) - 1
	if last == 0 {
		return "column " + quoted[0]
	}
	return "columns " + strings.Join(quoted[:last], ", ") + " and " + quoted[last]
}
