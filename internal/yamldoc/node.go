// Package yamldoc reads a YAML or JSON file that a person wrote into a bounded
// tree, checks it against a JSON Schema, and reports faults by line.
package yamldoc

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Kind is the type of a Node.
type Kind uint8

// The kinds of Node.
const (
	Null Kind = iota
	Text
	Number
	Bool
	List
	Map
)

// Node is one value, with aliases and merges resolved.
type Node struct {
	Kind Kind
	// Key is set in a member of a map. Line is then the key's.
	Key  string
	Line int
	// Text is a scalar as it was written, so 007 and 1.10 keep their zeros.
	Text string
	// Children are a list's items or a map's members, in the file's order.
	Children []*Node
}

// Duration reads one of Go's, in which spaces count for nothing.
func (n *Node) Duration() (time.Duration, error) {
	return time.ParseDuration(strings.ReplaceAll(n.Text, " ", ""))
}

// Member returns the member of a map with that key, or nil.
func (n *Node) Member(key string) *Node {
	i := slices.IndexFunc(n.Children, func(member *Node) bool { return member.Key == key })
	if n.Kind != Map || i < 0 {
		return nil
	}
	return n.Children[i]
}

// Items returns a list's items, none for null, and any other value as the only one.
func (n *Node) Items() []*Node {
	if n.Kind == List || n.Kind == Null {
		return n.Children
	}
	return []*Node{n}
}

// Blame returns err as a fault on the node's line, or nil if err is nil.
func (n *Node) Blame(err error) error {
	if err == nil {
		return nil
	}
	return &Error{n.Line, err}
}

// Error is a fault on one line of a document.
type Error struct {
	Line int
	Err  error
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }

func (e *Error) Unwrap() error { return e.Err }

func faultAt(line int, message string) *Error { return &Error{line, errors.New(message)} }
