// Package guard rewrites a WebAssembly 2.0 module so that it cannot hold on to its thread or exhaust the host.
//
// Compiled code is not preempted by Go's scheduler, and wazero's own check leaves it at every turn of a
// loop, which is slow, and never in a recursion. A guarded module instead counts down fuel at each
// function, loop and bulk copy, and calls the host when that runs out, or when its calls nest too deeply.
// The rewriting also refuses every count that would make the runtime allocate without bound.
package guard

import (
	"bytes"
	"errors"
)

// What a guarded module has beyond the original.
const (
	// Module and Tick name its last import, a function from i32 to i32. The argument is
	// negative if the stack is used up. The result is the new fuel, normally Fuel.
	Module = "weir_guard"
	Tick   = "tick"
	// Stack is an exported i32, which the host sets to StackBytes before each call.
	Stack = "weir_guard_stack"
)

const (
	// Fuel lasts for at most 2 MiB of code that is run, or of memory that is copied.
	Fuel = 1 << 15
	// StackBytes bounds the nested calls, each of which counts as its function's code and locals.
	StackBytes = 8 << 20
	// PageBytes is the unit of a module's memory.
	PageBytes = 64 << 10
)

const header = "\x00asm\x01\x00\x00\x00"

// ErrNotModule is the error for bytes that do not even begin like a module.
var ErrNotModule = errors.New("it is not a WebAssembly module")

const (
	customSection = iota
	typeSection
	importSection
	functionSection
	tableSection
	memorySection
	globalSection
	exportSection
	startSection
	elementSection
	codeSection
	dataSection
	dataCountSection
	numSections
)

var sectionOrder = []byte{
	typeSection, importSection, functionSection, tableSection, memorySection, globalSection,
	exportSection, startSection, elementSection, dataCountSection, codeSection, dataSection,
}

// Guarded is a rewritten module. The runtime has yet to validate it.
type Guarded struct {
	Code []byte
	// MemoryBytes is the memory that it starts with.
	MemoryBytes int64
}

// Rewrite guards a module. Of the custom sections it keeps only the functions' names.
func Rewrite(code []byte) (Guarded, error) {
	rest, isModule := bytes.CutPrefix(code, []byte(header))
	if !isModule {
		return Guarded{}, ErrNotModule
	}
	var err error
	sections, names := split(&reader{rest, &err})
	var m rewriter
	out := append(make([]byte, 0, len(code)+len(code)/4), header...)
	for _, id := range sectionOrder {
		content := sections[id]
		if content == nil && (id == startSection || id == dataCountSection) {
			continue
		} else if content == nil {
			content = []byte{0} // an empty list
		}
		r := &reader{content, &err}
		out = appendSized(append(out, id), m.section(id, r))
		if r.more() {
			r.failf("section %d is longer than its content", id)
		}
	}
	if err != nil {
		return Guarded{}, err
	}
	return Guarded{Code: m.appendNames(out, names), MemoryBytes: int64(m.pages) * PageBytes}, nil
}

func split(r *reader) (sections [numSections][]byte, names []byte) {
	for expected := sectionOrder; r.more(); {
		id, content := r.byte(), r.part()
		switch at := bytes.IndexByte(expected, id); {
		case id == customSection:
			if string(content.sized()) == "name" {
				names = content.rest
			}
		case at < 0:
			r.failf("section %d is out of order, or not in WebAssembly 2.0", id)
		default:
			sections[id], expected = content.rest, expected[at+1:]
		}
	}
	return sections, names
}

// appendNames leaves out names that cannot be read, since they only serve to explain a trap.
func (m *rewriter) appendNames(out, names []byte) []byte {
	const functionNames = 1
	var err error
	for r := (&reader{names, &err}); r.more(); {
		id, content := r.byte(), r.part()
		if id != functionNames {
			continue
		}
		var l list
		for range content.items {
			index := appendUint(nil, m.function(content))
			l.add(appendSized(index, bytes.ToValidUTF8(content.sized(), nil)))
		}
		if err == nil {
			section := appendSized(append(appendSized(nil, []byte("name")), functionNames), l.bytes())
			return appendSized(append(out, customSection), section)
		}
	}
	return out
}
