package guard

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
)

// maxItems bounds every list in a module. The runtime allocates by a list's count before it reads the items.
const maxItems = 1 << 17

var errShort = errors.New("it ends too early")

// reader decodes the binary format. Its first error sticks, is shared with its parts, and empties it.
type reader struct {
	rest []byte
	err  *error
}

func (r *reader) fail(err error) {
	if r.rest = nil; *r.err == nil {
		*r.err = err
	}
}

func (r *reader) failf(format string, args ...any) { r.fail(fmt.Errorf(format, args...)) }

func (r *reader) ok() bool { return *r.err == nil }

func (r *reader) more() bool { return len(r.rest) > 0 && r.ok() }

func (r *reader) take(n uint32) []byte {
	if uint64(n) > uint64(len(r.rest)) {
		r.fail(errShort)
		return nil
	}
	taken := r.rest[:n]
	r.rest = r.rest[n:]
	return taken
}

func (r *reader) byte() byte {
	if b := r.take(1); b != nil {
		return b[0]
	}
	return 0
}

func (r *reader) uint() uint32 {
	const longest = 5
	value, n := binary.Uvarint(r.rest)
	switch {
	case n == 0:
		r.fail(errShort)
	case n < 0 || n > longest || value > math.MaxUint32:
		r.failf("a number is too long")
	default:
		r.rest = r.rest[n:]
		return uint32(value)
	}
	return 0
}

// skipSigned passes over a signed number, whose range the runtime checks.
func (r *reader) skipSigned() {
	for r.byte()&0x80 != 0 { //nolint:revive // reading is the work
	}
}

// sized reads bytes that follow their length.
func (r *reader) sized() []byte { return r.take(r.uint()) }

func (r *reader) part() *reader { return &reader{r.sized(), r.err} }

// items yields once for each item of a list, until an error.
func (r *reader) items(yield func(int) bool) {
	count := r.uint()
	if count > maxItems {
		r.failf("a list has %d items, and may have %d", count, maxItems)
	}
	for i := 0; r.ok() && i < int(count) && yield(i); i++ { //nolint:revive // yield is the work
	}
}

// since returns what was read after rest was as given.
func (r *reader) since(rest []byte) []byte { return rest[:len(rest)-len(r.rest)] }

func (r *reader) valueType() {
	switch t := r.byte(); t {
	case typeI32, 0x7e, 0x7d, 0x7c, 0x7b, 0x70, 0x6f:
	default:
		r.failf("the type 0x%02x is not in WebAssembly 2.0", t)
	}
}

// limits returns the least size of a table or a memory.
func (r *reader) limits() uint32 {
	flags, least := r.byte(), r.uint()
	if flags > 1 {
		r.failf("it has a shared or a 64-bit memory or table")
	} else if flags == 1 {
		r.uint()
	}
	return least
}

func appendUint(out []byte, value uint32) []byte { return binary.AppendUvarint(out, uint64(value)) }

func appendSized(out, data []byte) []byte {
	return append(appendUint(out, uint32(len(data))), data...)
}

// list is a section that is being written.
type list struct {
	count uint32
	items []byte
}

func (l *list) add(item []byte) { l.count, l.items = l.count+1, append(l.items, item...) }

func (l *list) bytes() []byte { return append(appendUint(nil, l.count), l.items...) }
