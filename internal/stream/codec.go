package stream

import (
	"encoding/binary"
	"errors"
	"math"
	"time"

	"github.com/weir-mesh/weir/internal/event"
)

// ErrDamaged is wrapped by the error for bytes that are no item or snapshot.
var ErrDamaged = errors.New("damaged query data")

// writer appends the fields of items and snapshots.
type writer []byte

func (w *writer) uint(n uint64)   { *w = binary.AppendUvarint(*w, n) }
func (w *writer) int(n int64)     { *w = binary.AppendVarint(*w, n) }
func (w *writer) count(n int)     { w.uint(uint64(n)) }
func (w *writer) float(x float64) { *w = binary.BigEndian.AppendUint64(*w, math.Float64bits(x)) }
func (w *writer) raw(b []byte)    { *w = append(*w, b...) }
func (w *writer) bytes(b []byte)  { w.count(len(b)); w.raw(b) }
func (w *writer) text(s string)   { w.count(len(s)); *w = append(*w, s...) }

// age writes a moment of the clock as the time since, for clocks differ.
func (w *writer) age(now, at time.Duration) { w.int(int64(now - at)) }

// flags packs up to eight.
func (w *writer) flags(flags ...bool) {
	var packed byte
	for i, set := range flags {
		if set {
			packed |= 1 << i
		}
	}
	*w = append(*w, packed)
}

// reader undoes writer. After a fault it yields zeros.
type reader struct {
	rest   []byte
	failed bool
}

func (r *reader) require(ok bool) {
	if !ok {
		r.rest, r.failed = nil, true
	}
}

func (r *reader) uint() uint64 {
	n, size := binary.Uvarint(r.rest)
	if r.require(size > 0); r.failed {
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

func (r *reader) int() int64 {
	n := r.uint()
	return int64(n>>1) ^ -int64(n&1)
}

// count reads how many things follow, each of a byte or more.
func (r *reader) count() int {
	n := r.uint()
	if r.require(n <= uint64(len(r.rest))); r.failed {
		return 0
	}
	return int(n)
}

func (r *reader) raw(into []byte) {
	r.require(len(r.rest) >= len(into))
	r.rest = r.rest[copy(into, r.rest):]
}

func (r *reader) float() float64 {
	var b [8]byte
	r.raw(b[:])
	return math.Float64frombits(binary.BigEndian.Uint64(b[:]))
}

// bytes points into what is being read.
func (r *reader) bytes() []byte {
	n := r.count()
	if n == 0 {
		return nil
	}
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}

func (r *reader) text() string { return string(r.bytes()) }

func (r *reader) age(now time.Duration) time.Duration {
	age := time.Duration(r.int())
	return now - min(max(age, -event.Century), event.Century)
}

func (r *reader) flags(flags ...*bool) {
	var packed [1]byte
	r.raw(packed[:])
	r.require(packed[0]>>len(flags) == 0)
	for i, flag := range flags {
		*flag = packed[0]&(1<<i) != 0
	}
}

// time reads an event time.
func (r *reader) time() int64 {
	t := r.int()
	if r.require(-maxTime <= t && t <= maxTime); r.failed {
		return 0
	}
	return t
}

// mark reads an event time or NoMark.
func (r *reader) mark() int64 { return boundMark(r.int()) }

func boundMark(mark int64) int64 {
	if mark < -maxTime {
		return NoMark
	}
	return min(mark, maxTime)
}

// edge reads NoMark, or the start or end of a window, which may lie a little beyond maxTime.
func (r *reader) edge() int64 {
	const limit = maxTime + maxTime/16
	t := r.int()
	if r.require(t == NoMark || -limit <= t && t <= limit); r.failed {
		return 0
	}
	return t
}

// total reads a count of things that do not follow.
func (r *reader) total() int64 {
	n := r.uint()
	if r.require(n < 1<<60); r.failed {
		return 0
	}
	return int64(n)
}
