package sensorlog

import (
	"fmt"
	"strings"
	"time"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/ianaindex"

	"github.com/weir-mesh/weir/internal/sensorlog/stamp"
	"github.com/weir-mesh/weir/internal/sheet"
)

// Options settle what a file leaves open. The zero value detects everything.
type Options struct {
	// TimeColumn (--time-column) is a name in any letter case, a pair such as
	// "Date,Time", or "none".
	TimeColumn string
	// TimeFormat (--time-format) takes strftime's codes, with %s and %f, or
	// "excel" for a spreadsheet's count of days.
	TimeFormat string
	// Timezone (--timezone) is an IANA name or an offset such as +02:00. Empty
	// means what the file says, else UTC. A value's own offset always wins.
	Timezone string
	// DateOrder (--date-order) is "dmy", "mdy" or "ymd".
	DateOrder string
	// Delimiter (--delimiter) is one character, or a name such as "tab".
	Delimiter string
	// Decimal (--decimal) is "." or ",".
	Decimal string
	// Encoding (--encoding) is a name such as "utf-16le" or "shift_jis".
	Encoding string
	// Follow (--follow) waits for more rows at the end of the file.
	Follow bool
}

// settings are Options, checked. Each zero value leaves its choice open.
type settings struct {
	timeColumn string
	timeFormat string
	parse      parseFunc
	zone       *time.Location
	order      stamp.Order
	delimiter  byte
	decimal    sheet.Mark
	encoding   encoding.Encoding
}

var (
	orderNames     = map[string]stamp.Order{"": 0, "dmy": stamp.DMY, "mdy": stamp.MDY, "ymd": stamp.YMD}
	markNames      = map[string]sheet.Mark{"": 0, ".": sheet.Point, "point": sheet.Point, ",": sheet.Comma, "comma": sheet.Comma}
	delimiterNames = map[string]byte{"": 0, "comma": ',', "semicolon": ';', "tab": '\t', `\t`: '\t', "pipe": '|', "space": ' '}
)

func (o Options) check() (settings, error) {
	s := settings{timeColumn: strings.TrimSpace(o.TimeColumn), timeFormat: o.TimeFormat}
	var ok bool
	if s.order, ok = orderNames[strings.ToLower(o.DateOrder)]; !ok {
		return s, badFlag("date-order", o.DateOrder, "use dmy, mdy or ymd")
	}
	if s.decimal, ok = markNames[strings.ToLower(o.Decimal)]; !ok {
		return s, badFlag("decimal", o.Decimal, `use "." or ","`)
	}
	if s.delimiter, ok = delimiterOf(o.Delimiter); !ok {
		return s, badFlag("delimiter", o.Delimiter, "use one punctuation mark, or comma, semicolon, tab, pipe or space")
	}
	if s.encoding, ok = encodingOf(o.Encoding); !ok {
		return s, badFlag("encoding", o.Encoding, "use a name such as utf-8, utf-16le, windows-1251 or shift_jis")
	}
	if o.Timezone != "" {
		if s.zone, ok = stamp.ParseZone(o.Timezone); !ok {
			return s, badFlag("timezone", o.Timezone, "use a name such as Europe/Berlin, or an offset such as +02:00")
		}
	}
	switch {
	case strings.EqualFold(o.TimeFormat, "excel"):
		s.parse = stamp.Serial
	case o.TimeFormat != "":
		format, err := stamp.NewFormat(o.TimeFormat)
		if err != nil {
			return s, refuse(0, fmt.Sprintf("--time-format %q: %v", o.TimeFormat, err), "use strftime's codes, as in "+formatExample)
		}
		s.parse = format.Parse
	}
	return s, nil
}

func badFlag(name, value, remedy string) error {
	return refuse(0, fmt.Sprintf("--%s %q is not known", name, value), remedy)
}

func delimiterOf(name string) (byte, bool) {
	if len(name) == 1 {
		return name[0], strings.ContainsAny(name, "\t !$%&*+,/:;=@^|~")
	}
	delimiter, ok := delimiterNames[strings.ToLower(name)]
	return delimiter, ok
}

func encodingOf(name string) (encoding.Encoding, bool) {
	if name == "" {
		return nil, true
	}
	if found, err := htmlindex.Get(name); err == nil {
		return found, found != encoding.Replacement
	}
	found, err := ianaindex.IANA.Encoding(name)
	return found, err == nil && found != nil
}

// expects reports whether name helps to find the header.
func (s settings) expects(name string) bool {
	return isTimeName(name) || strings.EqualFold(name, "value") || name != "" && strings.EqualFold(name, s.timeColumn)
}
