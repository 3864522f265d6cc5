// Package module is what the query engine and the runner of WebAssembly operators agree on.
//
// To the engine a module is a function from a state and some events to the next state and some
// outputs. So a call that is under way can be forgotten, when its operator moves or its node dies.
package module

import (
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/weir-mesh/weir/internal/units"
)

// MaxModuleBytes bounds a module's file.
const MaxModuleBytes = 16 << 20

// Digest names a module by its content.
func Digest(code []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(code)) }

// Short is as much of a digest as a person needs.
func Short(digest string) string { return fmt.Sprintf("%.19s", digest) }

// TooLarge words the refusal of a module over MaxModuleBytes.
func TooLarge(bytes int64) error {
	return fmt.Errorf("the module has %s, and may have %s; leave out its debugging information, or some libraries", units.FormatSize(bytes), units.FormatSize(MaxModuleBytes))
}

// The bounds on a Reply. A module that exceeds one has failed.
const (
	MaxStateBytes = 4 << 20
	// MaxDataBytes is of one output. MaxOutputs and MaxOutputBytes are of all that one event causes.
	MaxDataBytes   = 512 << 10
	MaxOutputs     = 1024
	MaxOutputBytes = 1 << 20
)

// Call has a module take some events, or with none only has it fetched and started. Nobody changes it.
type Call struct {
	// Digest names the module: sha256: and 64 hexadecimal digits.
	Digest string
	// Params is a JSON object of all parameters that have a value. Numbers and counts are numbers, and the rest strings.
	Params []byte
	// State is that of the last Reply, from whichever node and implementation, or empty at first.
	State  []byte
	Events []Event
	// MemoryBytes bounds the module's memory, and Timeout its work on one event.
	MemoryBytes int64
	Timeout     time.Duration
}

// Event is an input.
type Event struct {
	Port    int
	Subject string
	// UnixNano is the event's time.
	UnixNano int64
	// Data is a JSON value. A body that is a bare number is {"value":…}, and one that is not JSON a string.
	Data []byte
}

// Reply ends a Call.
type Reply struct {
	// Outcomes has one for each event that was taken. Those are the first, and at least one unless it failed.
	Outcomes []Outcome
	// State is as of the last outcome. It means nothing if there is none.
	State []byte
	// Spent is the time that the module ran for.
	Spent time.Duration
	// Failure says, with a remedy, why the module cannot go on.
	Failure string
}

// Outcome is what came of one event.
type Outcome struct {
	// Outputs are JSON values.
	Outputs [][]byte
	// Refusal is the module's reason, if it found the event bad.
	Refusal string
}

// Runner runs modules beside the engine. Its methods neither block nor call the engine.
type Runner interface {
	// Run calls done once, like any other call of the engine, unless Forget comes first.
	// A module that the node lacks is waited for. A task has one call at a time.
	Run(task uint64, c Call, done func(now time.Duration, r Reply))
	// Forget gives up a task's call, and all that is kept for it.
	Forget(task uint64)
	// Awaited says how far the node has got with a module that is not ready to run, and else is empty.
	Awaited(digest string) string
}
