package sheet

import (
	"errors"
	"fmt"
	"strconv"
)

// ErrInput matches every error that the text itself caused.
var ErrInput = errors.New("bad input")

// Setting names a choice that detection normally makes.
type Setting string

// The settings that can settle an Error.
const (
	SetDelimiter Setting = "delimiter"
	SetEncoding  Setting = "encoding"
	SetDecimal   Setting = "decimal"
)

// Error is a fault in the text. It matches ErrInput.
type Error struct {
	Line   int // 0 if no one line is at fault
	Cause  string
	Remedy string
	// Setting, if not empty, is another way out, for callers that offer it.
	Setting Setting
	// OneRow says that only this row is lost, and reading may go on.
	OneRow bool
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return e.Cause + "; " + e.Remedy
	}
	return fmt.Sprintf("line %d: %s; %s", e.Line, e.Cause, e.Remedy)
}

// Unwrap returns ErrInput.
func (e *Error) Unwrap() error { return ErrInput }

// Quote quotes a value for a message, cut short if it is long.
func Quote(value string) string {
	const maxRunes = 72
	n := 0
	for i := range value {
		if n++; n > maxRunes {
			return strconv.Quote(value[:i] + "…")
		}
	}
	return strconv.Quote(value)
}
