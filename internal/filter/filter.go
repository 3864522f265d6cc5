// Package filter runs expressions on events. It reads expr's syntax with expr's
// parser, and runs the part of that language whose work can be bounded. The
// evaluator is its own, so that every step is metered and every fault names a
// field. docs/filters.md is the reference.
package filter

import (
	"errors"
	"fmt"
	"strings"

	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
)

// ErrInvalid is wrapped by the error for an expression that is refused.
var ErrInvalid = errors.New("bad expression")

// The limits on an expression, and on what it reads and makes.
const (
	maxSourceBytes = 4096
	maxTerms       = 500
	maxNesting     = 32
	maxBodyBytes   = 256 << 10
	maxHeaderBytes = 64 << 10
	maxDataValues  = 20_000
	maxDataDepth   = 64
	maxJoinedBytes = 1024
)

// Program is a compiled expression. Running it does not change it.
type Program struct {
	root  term
	price price
	// ownBytes bounds the text that comes from the expression and not the event.
	ownBytes  int64
	readsData bool
}

// Compile reads an expression of any result, which may also write objects such as
// {"state": "off"}. Its error gives the position, the spot and a remedy.
func Compile(source string) (*Program, error) { return compile(source, unknown) }

// CompileCondition is Compile, but refuses an expression that is never true or false.
func CompileCondition(source string) (*Program, error) { return compile(source, boolean) }

// CompileNumber is Compile, but refuses an expression that is never a number.
func CompileNumber(source string) (*Program, error) { return compile(source, number) }

func compile(source string, result kind) (*Program, error) {
	if len(source) > maxSourceBytes {
		at := len([]rune(source[:maxSourceBytes]))
		return nil, refusal{at, fmt.Sprintf("it is longer than %d bytes", maxSourceBytes), "shorten it"}.in(source[:maxSourceBytes])
	}
	if strings.TrimSpace(source) == "" {
		return nil, refusal{0, "it is empty", "give one such as value > 3.5"}.in("")
	}
	tree, err := parser.Parse(source)
	if fault, ok := errors.AsType[*file.Error](err); ok {
		return nil, syntaxRefusal(fault, source).in(source)
	} else if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	c := compiler{makesObjects: result == unknown}
	root := c.typed(tree.Node, result)
	if c.refused != nil {
		return nil, c.refused.in(source)
	}
	return &Program{root, c.price, c.ownBytes, c.readsData}, nil
}

// Match runs a condition. An error's text does not depend on the event's values.
func (p *Program) Match(in *Input) (bool, error) {
	v, err := p.run(in, boolean)
	return v.isTrue(), err
}

// Number runs an expression that gives a number, which is always finite.
func (p *Program) Number(in *Input) (float64, error) {
	v, err := p.run(in, number)
	return v.number, err
}

func (p *Program) run(in *Input, result kind) (value, error) {
	in.run = run{in: in, left: p.allowance(in)}
	return p.root.as(&in.run, result)
}
