package guard

const (
	// A unit of fuel pays for 1<<unitShift bytes.
	unitShift = 6
	// maxLocals is of one function, as in browsers, and maxAllLocals of the module.
	maxLocals    = 50_000
	maxAllLocals = 1 << 22
	// A call counts as frameBytes, its function's code, and valueBytes for each parameter and local.
	frameBytes = 64
	valueBytes = 16
)

func (m *rewriter) code(r *reader) []byte {
	var l list
	var b body
	for i := range r.items {
		if i >= len(m.functions) {
			r.failf("it has more bodies than functions")
			break
		}
		b = body{rewriter: m, r: r.part(), out: b.out[:0], open: b.open[:0]}
		b.rewrite(m.params[m.functions[i]])
		l.count, l.items = l.count+1, appendSized(l.items, b.out)
	}
	return l.bytes()
}

// body rewrites one function. It gains two locals: the stack that is left below it, and a scratch value.
type body struct {
	*rewriter
	r   *reader
	out []byte
	// own counts the parameters and locals that it had.
	own  uint32
	open []block
}

// block is one that has not ended. For a loop or the function, cost is where in out its fuel is to be filled in.
type block struct {
	cost, restBytes int
}

func (b *body) stackLocal() uint32   { return b.own }
func (b *body) scratchLocal() uint32 { return b.own + 1 }

func (b *body) emit(op byte, index uint32) { b.out = appendUint(append(b.out, op), index) }

func (b *body) rewrite(params uint32) {
	b.declareLocals(params)
	b.emit(opGlobalGet, b.stackGlobal())
	b.out = append(appendConst(b.out, frameBytes+valueBytes*b.own+uint32(min(len(b.r.rest), StackBytes/2))), opI32Sub)
	b.emit(opLocalSet, b.stackLocal())
	b.openCharged(true)
	for len(b.open) > 0 && b.r.ok() {
		b.instruction()
	}
	if b.r.more() {
		b.r.failf("a function goes on after its end")
	}
}

func (b *body) declareLocals(params uint32) {
	var groups list
	count := uint64(params)
	for range b.r.items {
		from := b.r.rest
		count += uint64(b.r.uint())
		b.r.valueType()
		groups.add(b.r.since(from))
	}
	if b.locals += count; count > maxLocals || b.locals > maxAllLocals {
		b.r.failf("it has more than %d locals in a function, or %d in all", maxLocals, maxAllLocals)
	}
	groups.add([]byte{2, typeI32})
	b.own, b.out = uint32(count), append(b.out, groups.bytes()...)
}

func (b *body) instruction() {
	r := b.r
	from := r.rest
	switch op := r.byte(); op {
	case opBlock, opIf:
		b.blockType()
		b.open = append(b.open, block{})
	case opLoop:
		b.blockType()
		b.out = append(b.out, r.since(from)...)
		b.openCharged(false)
		return
	case opEnd:
		b.close()
	case opCall:
		b.passStack()
		b.emit(opCall, b.function(r))
		return
	case opCallIndirect:
		b.passStack()
		b.typeIndex(r)
		r.uint()
	case opLocalGet, opLocalSet, opLocalTee:
		if index := r.uint(); index >= b.own {
			r.failf("a function uses the local %d, which it does not have", index)
		}
	case opBulk:
		if skipBulk(r) {
			b.chargeLength()
		}
	default:
		b.skipOperands(op, r)
	}
	b.out = append(b.out, r.since(from)...)
}

func (b *body) blockType() {
	switch r := b.r; {
	case len(r.rest) > 0 && r.rest[0] == noResult:
		r.byte()
	case len(r.rest) > 0 && r.rest[0]&0xc0 == 0x40: // a negative number of one byte
		r.valueType()
	default:
		b.typeIndex(r)
	}
}

func (b *body) passStack() {
	b.emit(opLocalGet, b.stackLocal())
	b.emit(opGlobalSet, b.stackGlobal())
}

// openCharged begins a function or a loop, each pass through which costs as much as all of its code.
func (b *body) openCharged(checkStack bool) {
	b.emit(opGlobalGet, b.fuelGlobal())
	b.open = append(b.open, block{cost: len(b.out), restBytes: len(b.r.rest)})
	b.out = appendConst(b.out, 0)
	b.pay(checkStack)
}

func (b *body) close() {
	last := b.open[len(b.open)-1]
	if b.open = b.open[:len(b.open)-1]; last.cost > 0 {
		appendConst(b.out[:last.cost], 1+uint32(last.restBytes-len(b.r.rest))>>unitShift)
	}
}

// chargeLength precedes an instruction whose last operand is the number of bytes or entries that it touches.
func (b *body) chargeLength() {
	b.emit(opLocalTee, b.scratchLocal())
	b.emit(opGlobalGet, b.fuelGlobal())
	b.emit(opLocalGet, b.scratchLocal())
	b.out = append(b.out, opI32Const, unitShift, opI32ShrU)
	b.pay(false)
}

// pay takes the fuel and a cost from the operands, and calls Tick if less than nothing is left.
func (b *body) pay(checkStack bool) {
	b.out = append(b.out, opI32Sub)
	b.emit(opLocalTee, b.scratchLocal())
	b.emit(opGlobalSet, b.fuelGlobal())
	b.emit(opLocalGet, b.scratchLocal())
	if checkStack {
		b.emit(opLocalGet, b.stackLocal())
		b.out = append(b.out, opI32Or)
	}
	b.out = append(b.out, opI32Const, 0, opI32LtS, opIf, noResult)
	b.emit(opLocalGet, b.stackLocal())
	b.emit(opCall, b.imports)
	b.emit(opGlobalSet, b.fuelGlobal())
	b.out = append(b.out, opEnd)
}

// appendConst writes a value below 1<<27 at a fixed length, so that it can be overwritten.
func appendConst(out []byte, value uint32) []byte {
	return append(out, opI32Const, byte(value)|0x80, byte(value>>7)|0x80, byte(value>>14)|0x80, byte(value>>21)&0x3f)
}
