package guard

const (
	opUnreachable  = 0x00
	opNop          = 0x01
	opBlock        = 0x02
	opLoop         = 0x03
	opIf           = 0x04
	opElse         = 0x05
	opEnd          = 0x0b
	opBr           = 0x0c
	opBrIf         = 0x0d
	opBrTable      = 0x0e
	opReturn       = 0x0f
	opCall         = 0x10
	opCallIndirect = 0x11
	opDrop         = 0x1a
	opSelect       = 0x1b
	opTypedSelect  = 0x1c
	opLocalGet     = 0x20
	opLocalSet     = 0x21
	opLocalTee     = 0x22
	opGlobalGet    = 0x23
	opGlobalSet    = 0x24
	opTableGet     = 0x25
	opTableSet     = 0x26
	opFirstAccess  = 0x28
	opLastAccess   = 0x3e
	opMemorySize   = 0x3f
	opMemoryGrow   = 0x40
	opI32Const     = 0x41
	opI64Const     = 0x42
	opF32Const     = 0x43
	opF64Const     = 0x44
	opFirstNumeric = 0x45
	opI32LtS       = 0x48
	opI32Sub       = 0x6b
	opI32Or        = 0x72
	opI32ShrU      = 0x76
	opLastNumeric  = 0xc4
	opRefNull      = 0xd0
	opRefIsNull    = 0xd1
	opRefFunc      = 0xd2
	opBulk         = 0xfc
	opVector       = 0xfd

	noResult = 0x40
)

// skipOperands passes over those of an instruction that is copied as it is.
func (m *rewriter) skipOperands(op byte, r *reader) {
	switch op {
	case opUnreachable, opNop, opElse, opReturn, opDrop, opSelect, opRefIsNull:
	case opBr, opBrIf, opTableGet, opTableSet, opMemorySize, opMemoryGrow:
		r.uint()
	case opBrTable:
		for range r.items {
			r.uint()
		}
		r.uint()
	case opTypedSelect:
		for range r.items {
			r.valueType()
		}
	case opGlobalGet, opGlobalSet:
		m.checkGlobal(r)
	case opI32Const, opI64Const:
		r.skipSigned()
	case opF32Const:
		r.take(4)
	case opF64Const:
		r.take(8)
	case opRefNull:
		r.valueType()
	case opRefFunc: // the runtime allocates for each one that runs, and never frees it
		r.failf("it uses ref.func outside a constant, which a node does not allow")
	case opVector:
		skipVector(r)
	default:
		if op >= opFirstAccess && op <= opLastAccess {
			skipAddress(r)
		} else if op < opFirstNumeric || op > opLastNumeric {
			r.failf("the instruction 0x%02x is not in WebAssembly 2.0", op)
		}
	}
}

// skipAddress passes over an alignment and an offset.
func skipAddress(r *reader) {
	r.uint()
	r.uint()
}

// skipBulk reports whether the instruction's work grows with its last operand.
func skipBulk(r *reader) (takesLength bool) {
	const (
		memoryInit = 8 + iota
		dataDrop
		memoryCopy
		memoryFill
		tableInit
		elemDrop
		tableCopy
		tableGrow
		tableSize
		tableFill
	)
	switch op := r.uint(); op {
	case memoryInit, memoryCopy, tableInit, tableCopy:
		r.uint()
		fallthrough
	case memoryFill, tableFill:
		r.uint()
		return true
	case dataDrop, elemDrop, tableSize:
		r.uint()
	case tableGrow:
		r.failf("it uses table.grow, which a node does not allow")
	default:
		if op > tableFill {
			r.failf("the instruction 0xfc %d is not in WebAssembly 2.0", op)
		}
	}
	return false
}

func skipVector(r *reader) {
	switch op := r.uint(); {
	case op <= 11, op == 92, op == 93: // loads and stores
		skipAddress(r)
	case op <= 13: // a constant, or a shuffle's lanes
		r.take(16)
	case op >= 21 && op <= 34: // a lane
		r.byte()
	case op >= 84 && op <= 91: // loads and stores of a lane
		skipAddress(r)
		r.byte()
	case op > 255:
		r.failf("the instruction 0xfd %d is not in WebAssembly 2.0", op)
	}
}
