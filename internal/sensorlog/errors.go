package sensorlog

import (
	"errors"
	"fmt"
)

// ErrInput matches every error that the file or the options caused.
var ErrInput = errors.New("bad input")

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
