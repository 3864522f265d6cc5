package sensorlog

import (
	"errors"
	"fmt"

	"github.com/weir-mesh/weir/internal/sheet"
)

// ErrInput matches every error that the file or the options caused.
var ErrInput = sheet.ErrInput

// RowError reports one row that cannot be read. Reading may go on after it.
type RowError struct {
	Line   int
	Cause  string
	Remedy string
}

func (e *RowError) Error() string {
	return fmt.Sprintf("line %d: %s; %s", e.Line, e.Cause, e.Remedy)
}

// Unwrap makes a RowError match ErrInput.
func (e *RowError) Unwrap() error { return ErrInput }

// refuse returns an error that ends the reading. line is 0 for the whole file.
func refuse(line int, cause, remedy string) error {
	return &sheet.Error{Line: line, Cause: cause, Remedy: remedy}
}

var flagRemedies = map[sheet.Setting]string{
	sheet.SetDelimiter: ", or pass --delimiter",
	sheet.SetEncoding:  ", or pass --encoding",
	sheet.SetDecimal:   `, or pass --decimal . or --decimal ,`,
}

// inOurTerms gives a sheet's error the flag that settles it, and makes it a
// RowError if only one row is lost. Other errors stay as they are.
func inOurTerms(err error) error {
	fault, ok := errors.AsType[*sheet.Error](err)
	if !ok {
		return err
	}
	remedy := fault.Remedy + flagRemedies[fault.Setting]
	if fault.OneRow {
		return &RowError{Line: fault.Line, Cause: fault.Cause, Remedy: remedy}
	}
	return refuse(fault.Line, fault.Cause, remedy)
}

// isOneRow reports whether a sheet can be read on after err.
func isOneRow(err error) bool {
	fault, ok := errors.AsType[*sheet.Error](err)
	return ok && fault.OneRow
}
