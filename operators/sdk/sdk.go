// Package sdk turns a Go program into a type of operator for weir. The program calls
// [Register] from an init function, has an empty main, and is built with
//
//	GOOS=wasip1 GOARCH=wasm go build -buildmode=c-shared
//
// It also compiles natively, so an [Operator] is tested like any other Go code.
// docs/modules.md is the manual, and examples/spectrum a whole example.
package sdk

import "time"

// Event is one input.
type Event struct {
	// Port counts from 0, in the order of the descriptor's inputs.
	Port    int
	Subject string
	Time    time.Time
	// Data is a JSON value, which the operator may keep. A body that is a
	// bare number arrives as {"value":…}, and one that is not JSON as a string.
	Data []byte
}

// Operator is one running operator. A node may discard it after any Save, and go
// on with another that it starts from that state. A panic fails the query.
type Operator interface {
	// Process returns the JSON values that an event causes, if any. With an
	// error the event is counted as bad, and the operator goes on.
	Process(e Event) (outputs [][]byte, err error)
	// Save returns all that the operator must remember, 4 MiB at most. It may
	// be called after every event, so it should be quick. An error fails the query.
	Save() (state []byte, err error)
}

// Register names the function that starts the module's operator. Its params are a JSON object, with
// numbers for the kinds number and count, and strings for text and duration. Its state is empty at
// first, and later what Save returned, perhaps under other params. An error fails the query.
// Outside WebAssembly, Register does nothing.
func Register(start func(params, state []byte) (Operator, error)) { register(start) }
