package sensorlog

// Options settle what a file leaves open. The zero value detects everything.
type Options struct {
	// TimeColumn (--time-column) is a name in any letter case, a pair such as
	// "Date,Time", or "none".
	TimeColumn string
	// TimeFormat (--time-format) takes strftime's codes, with %s and %f.
	TimeFormat string
	// Timezone (--timezone) is an IANA name or an offset such as +02:00. Empty
	// means what the file says, else UTC.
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
