// Package wasmtest makes modules for tests: tiny ones from instructions, and real ones from Go.
package wasmtest

import (
	"cmp"
	"encoding/binary"
	"slices"
)

// Code is a run of instructions.
type Code []byte

// The functions that every module has. The first five are imported.
const (
	Read = iota
	Emit
	Refuse
	Exit
	// WASI is the one that Module.WASI names.
	WASI
	start
	event
	save
	// Helper takes an i32, and is also the table's first entry.
	Helper
)

// DataAt is where Module.Data lies. The memory starts as one page.
const DataAt = 32 << 10

// Module has the interface weir_v1, and one global, an i32.
type Module struct {
	Start, Event, Save, Helper Code
	Data                       string
	// WASI names a function with four i32 parameters. It is fd_write by default.
	WASI string
	// Interface replaces weir_v1 in the exports' names.
	Interface string
}

// Seq joins instructions.
func Seq(parts ...Code) Code { return slices.Concat(parts...) }

// Const is i32.const.
func Const(value int32) Code {
	code := Code{0x41}
	for ; value < -64 || value >= 64; value >>= 7 {
		code = append(code, byte(value)|0x80)
	}
	return append(code, byte(value)&0x7f)
}

// Call calls a function with constant arguments, after those that are on the stack.
func Call(function byte, args ...int32) (code Code) {
	for _, arg := range args {
		code = append(code, Const(arg)...)
	}
	return append(code, 0x10, function)
}

// Local is local.get.
func Local(index byte) Code { return Code{0x20, index} }

// If runs its body if the operand is not 0.
func If(body ...Code) Code { return Seq(Code{0x04, 0x40}, Seq(body...), Code{0x0b}) }

// Forever repeats its body.
func Forever(body ...Code) Code { return Seq(Code{0x03, 0x40}, Seq(body...), Code{0x0c, 0, 0x0b}) }

// Instructions with no operands of their own.
var (
	Trap       = Code{0x00}
	Drop       = Code{0x1a}
	GetGlobal  = Code{0x23, 0}
	SetGlobal  = Code{0x24, 0}
	Grow       = Code{0x40, 0}
	Less       = Code{0x48}
	Greater    = Code{0x4a}
	Add        = Code{0x6a}
	Fill       = Code{0xfc, 11, 0}
	CallHelper = Code{0x41, 0, 0x11, 0, 0} // through the table
)

func sized(content ...[]byte) []byte {
	all := slices.Concat(content...)
	return append(binary.AppendUvarint(nil, uint64(len(all))), all...)
}

func section(id byte, items ...[]byte) []byte {
	return append([]byte{id}, sized([]byte{byte(len(items))}, slices.Concat(items...))...)
}

// Bytes assembles it.
func (m Module) Bytes() []byte {
	const i32, i64, function, end = 0x7f, 0x7e, 0x60, 0x0b
	const wasi = "wasi_snapshot_preview1"
	named := func(name string, rest ...byte) []byte { return append(sized([]byte(name)), rest...) }
	body := func(code Code) []byte { return sized([]byte{0}, code, []byte{end}) }
	abi := cmp.Or(m.Interface, "weir_v1")
	return slices.Concat([]byte("\x00asm\x01\x00\x00\x00"),
		section(1, []byte{function, 1, i32, 0}, []byte{function, 2, i32, i32, 0}, []byte{function, 4, i32, i64, i32, i32, 0},
			[]byte{function, 0, 0}, []byte{function, 4, i32, i32, i32, i32, 1, i32}),
		section(2, named("weir_v1", named("read", 0, 0)...), named("weir_v1", named("emit", 0, 1)...), named("weir_v1", named("refuse", 0, 1)...),
			named(wasi, named("proc_exit", 0, 0)...), named(wasi, named(cmp.Or(m.WASI, "fd_write"), 0, 4)...)),
		section(3, []byte{1}, []byte{2}, []byte{3}, []byte{0}),
		section(4, []byte{0x70, 0, 1}),
		section(5, []byte{0, 1}),
		section(6, []byte{i32, 1, 0x41, 0, end}),
		section(7, named("memory", 2, 0), named(abi+"_start", 0, start), named(abi+"_event", 0, event), named(abi+"_save", 0, save)),
		section(9, []byte{0, 0x41, 0, end, 1, Helper}),
		section(10, body(m.Start), body(m.Event), body(m.Save), body(m.Helper)),
		section(11, slices.Concat([]byte{0}, Const(DataAt), []byte{end}, sized([]byte(m.Data)))),
		[]byte{0}, sized(named("name", 1), sized([]byte{1, Helper}, named("helper"))),
	)
}
