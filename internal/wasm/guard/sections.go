package guard

const (
	typeI32      = 0x7f
	typeFunction = 0x60
	kindFunction = 0
	kindGlobal   = 3

	// maxValues bounds a function's parameters, and its results.
	maxValues = 1000
)

// rewriter knows what the sections so far have declared. The import of Tick comes after the module's own, which
// moves each function that it defines up by one. Its type, and the globals for fuel and stack, come last.
type rewriter struct {
	// params counts those of each type, and functions gives the type of each function that is defined.
	params, functions []uint32
	imports, globals  uint32
	pages             uint32
	// entries counts those of all element segments, and locals those of all functions.
	entries, locals uint64
}

func (m *rewriter) section(id byte, r *reader) []byte {
	whole := r.rest
	switch id {
	case typeSection:
		return m.types(r)
	case importSection:
		return m.imported(r)
	case globalSection:
		return m.globalsOf(r)
	case exportSection:
		return m.exports(r)
	case startSection:
		return appendUint(nil, m.function(r))
	case elementSection:
		return m.elements(r)
	case codeSection:
		return m.code(r)
	case functionSection:
		m.readFunctions(r)
	case tableSection:
		checkTables(r)
	case memorySection:
		m.readMemory(r)
	case dataSection:
		m.checkData(r)
	case dataCountSection:
		r.uint()
	}
	return whole
}

func (m *rewriter) types(r *reader) []byte {
	values := func() (count uint32) {
		for range r.items {
			if r.valueType(); count == maxValues {
				r.failf("a function has more than %d parameters or results", maxValues)
			}
			count++
		}
		return count
	}
	var l list
	for range r.items {
		from := r.rest
		if r.byte() != typeFunction {
			r.failf("it has a type that is not in WebAssembly 2.0")
		}
		m.params = append(m.params, values())
		values()
		l.add(r.since(from))
	}
	l.add([]byte{typeFunction, 1, typeI32, 1, typeI32})
	return l.bytes()
}

func (m *rewriter) typeIndex(r *reader) uint32 {
	index := r.uint()
	if index >= uint32(len(m.params)) {
		r.failf("it uses the type %d, which it does not have", index)
	}
	return index
}

func (m *rewriter) imported(r *reader) []byte {
	var l list
	for range r.items {
		from := r.rest
		if module, name := r.sized(), r.sized(); r.byte() != kindFunction || string(module) == Module {
			r.failf("it imports %.64q from %.64q, which a node does not offer", name, module)
		}
		m.typeIndex(r)
		l.add(r.since(from))
	}
	m.imports = l.count
	l.add(appendUint(append(appendSized(appendSized(nil, []byte(Module)), []byte(Tick)), kindFunction), uint32(len(m.params))))
	return l.bytes()
}

func (m *rewriter) readFunctions(r *reader) {
	for range r.items {
		m.functions = append(m.functions, m.typeIndex(r))
	}
}

// function reads a function's index, and returns its new one.
func (m *rewriter) function(r *reader) uint32 {
	index := r.uint()
	if index >= m.imports+uint32(len(m.functions)) {
		r.failf("it uses the function %d, which it does not have", index)
	}
	if index >= m.imports {
		index++
	}
	return index
}

func (m *rewriter) checkGlobal(r *reader) {
	if index := r.uint(); index >= m.globals {
		r.failf("it uses the global %d, which it does not have", index)
	}
}

func checkTables(r *reader) {
	var entries uint64
	for range r.items {
		r.valueType()
		if entries += 1 + uint64(r.limits()); entries > maxItems {
			r.failf("its tables have more than %d entries", maxItems)
		}
	}
}

func (m *rewriter) readMemory(r *reader) {
	for range r.items {
		m.pages = r.limits()
	}
}

func (m *rewriter) globalsOf(r *reader) []byte {
	const mutable = 1
	var l list
	for range r.items {
		from := r.rest
		r.valueType()
		r.byte()
		l.add(m.appendConstant(append([]byte(nil), r.since(from)...), r))
	}
	m.globals = l.count
	for _, initial := range [...]uint32{Fuel, StackBytes} {
		l.add(append(appendConst([]byte{typeI32, mutable}, initial), opEnd))
	}
	return l.bytes()
}

func (m *rewriter) fuelGlobal() uint32  { return m.globals }
func (m *rewriter) stackGlobal() uint32 { return m.globals + 1 }

func (m *rewriter) exports(r *reader) []byte {
	var l list
	for range r.items {
		item := appendSized(nil, r.sized())
		if kind := r.byte(); kind == kindFunction {
			l.add(appendUint(append(item, kind), m.function(r)))
		} else {
			l.add(appendUint(append(item, kind), r.uint()))
		}
	}
	l.add(appendUint(append(appendSized(nil, []byte(Stack)), kindGlobal), m.stackGlobal()))
	return l.bytes()
}

func (m *rewriter) elements(r *reader) []byte {
	const notActive, namesTable, hasExpressions = 1, 2, 4
	var l list
	for range r.items {
		flags := r.uint()
		if flags > notActive|namesTable|hasExpressions {
			r.failf("an element segment is of the unknown kind %d", flags)
		}
		item := appendUint(nil, flags)
		if flags&(notActive|namesTable) == namesTable {
			item = appendUint(item, r.uint())
		}
		if flags&notActive == 0 {
			item = m.appendConstant(item, r)
		}
		if flags&(notActive|namesTable) != 0 {
			kind := r.byte()
			if kind != kindFunction && kind != 0x70 && kind != 0x6f {
				r.failf("an element segment is of the unknown type 0x%02x", kind)
			}
			item = append(item, kind)
		}
		var entries list
		for range r.items {
			if flags&hasExpressions != 0 {
				entries.add(m.appendConstant(nil, r))
			} else {
				entries.add(appendUint(nil, m.function(r)))
			}
		}
		if m.entries += uint64(entries.count); m.entries > maxItems {
			r.failf("its element segments have more than %d entries", maxItems)
		}
		l.add(append(item, entries.bytes()...))
	}
	return l.bytes()
}

func (m *rewriter) checkData(r *reader) {
	const passive, namesMemory = 1, 2
	for range r.items {
		kind := r.uint()
		if kind == namesMemory {
			r.uint()
		}
		if kind != passive {
			m.appendConstant(nil, r)
		}
		r.sized()
	}
}

// appendConstant copies an expression that initialises something.
func (m *rewriter) appendConstant(out []byte, r *reader) []byte {
	from := r.rest
	switch op := r.byte(); {
	case op == opRefFunc:
		out = appendUint(append(out, op), m.function(r))
	case op >= opI32Const && op <= opF64Const, op == opRefNull, op == opVector:
		m.skipOperands(op, r)
		out = append(out, r.since(from)...)
	default:
		r.failf("a constant begins with the instruction 0x%02x", op)
	}
	if r.byte() != opEnd {
		r.failf("a constant has more than one instruction")
	}
	return append(out, opEnd)
}
