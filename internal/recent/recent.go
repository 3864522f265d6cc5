// Package recent remembers the ids of the latest events, to recognise a
// publisher's retry. An id costs 24 bytes, where a map would take over 50.
package recent

import (
	"crypto/sha256"
	"encoding/binary"
	"math"
	"slices"
)

// The sizes of a Key and an Entry.
const (
	KeyBytes   = 14
	EntryBytes = KeyBytes + 2
)

// chunkEntries are allocated at once, so that growing copies nothing.
const chunkEntries = 1 << 12

// Key stands for an event's subject, source and id.
type Key [KeyBytes]byte

// KeyOf uses a hash that no publisher can steer, since a collision would lose an event.
func KeyOf(subject string, source, id []byte) Key {
	text := make([]byte, 0, 256)
	text = append(binary.AppendUvarint(text, uint64(len(subject))), subject...)
	text = append(binary.AppendUvarint(text, uint64(len(source))), source...)
	text = append(binary.AppendUvarint(text, uint64(len(id))), id...)
	sum := sha256.Sum256(text)
	return Key(sum[:KeyBytes])
}

// Entry is a key and the count that goes with it. Its zero value is none.
type Entry [EntryBytes]byte

// With makes an entry, which for no key is none.
func (k Key) With(count int) (e Entry) {
	if k == (Key{}) {
		return e
	}
	copy(e[:], k[:])
	binary.LittleEndian.PutUint16(e[KeyBytes:], uint16(min(count, math.MaxUint16)))
	return e
}

func (e *Entry) key() Key { return Key(e[:KeyBytes]) }

// IDs is a ring of entries with a hash table over it.
type IDs struct {
	capacity int
	added    uint64
	chunks   []*[chunkEntries]Entry
	// table holds places in the ring plus 1, by linear probing. It is at most half full.
	table []uint32
}

// New remembers so many entries.
func New(capacity int) *IDs { return &IDs{capacity: capacity, table: make([]uint32, 16)} }

// Capacity is the most that it remembers.
func (r *IDs) Capacity() int { return r.capacity }

// Len is how many it remembers.
func (r *IDs) Len() int { return int(min(r.added, uint64(r.capacity))) }

func (r *IDs) at(place uint32) *Entry { return &r.chunks[place/chunkEntries][place%chunkEntries] }

func (r *IDs) home(k Key) int { return int(binary.LittleEndian.Uint32(k[:])) & (len(r.table) - 1) }

func (r *IDs) next(slot int) int { return (slot + 1) & (len(r.table) - 1) }

// slotOf is the key's slot, or else the empty one that it would get.
func (r *IDs) slotOf(k Key) int {
	slot := r.home(k)
	for r.table[slot] != 0 && r.at(r.table[slot]-1).key() != k {
		slot = r.next(slot)
	}
	return slot
}

// Find returns the count that was added with a key.
func (r *IDs) Find(k Key) (count int, ok bool) {
	place := r.table[r.slotOf(k)]
	if place == 0 {
		return 0, false
	}
	return int(binary.LittleEndian.Uint16(r.at(place - 1)[KeyBytes:])), true
}

// Add remembers an entry in place of the oldest, once it is full.
func (r *IDs) Add(e Entry) {
	place := uint32(r.added % uint64(r.capacity))
	if int(place/chunkEntries) == len(r.chunks) {
		r.chunks = append(r.chunks, new([chunkEntries]Entry))
	}
	r.Forget(r.at(place).key())
	r.Forget(e.key())
	if r.added++; 2*r.Len() > len(r.table) {
		r.grow()
	}
	if e.key() != (Key{}) {
		*r.at(place) = e
		r.table[r.slotOf(e.key())] = place + 1
	}
}

func (r *IDs) grow() {
	old := r.table
	r.table = make([]uint32, 2*len(old))
	for _, place := range old {
		if place != 0 {
			r.table[r.slotOf(r.at(place-1).key())] = place
		}
	}
}

// Forget removes a key, and leaves a blank in the ring.
func (r *IDs) Forget(k Key) {
	if k == (Key{}) {
		return
	}
	hole := r.slotOf(k)
	if r.table[hole] == 0 {
		return
	}
	*r.at(r.table[hole] - 1) = Entry{}
	// Later entries move up, unless that would put them before their home.
	for slot, mask := r.next(hole), len(r.table)-1; r.table[slot] != 0; slot = r.next(slot) {
		if home := r.home(r.at(r.table[slot] - 1).key()); (slot-home)&mask >= (slot-hole)&mask {
			r.table[hole], hole = r.table[slot], slot
		}
	}
	r.table[hole] = 0
}

// AppendLatest appends the last n entries that were added, the oldest first.
func (r *IDs) AppendLatest(dst []byte, n int) []byte {
	n = min(n, r.Len())
	dst = slices.Grow(dst, n*EntryBytes)
	for i := r.added - uint64(n); i < r.added; i++ {
		dst = append(dst, r.at(uint32(i % uint64(r.capacity)))[:]...)
	}
	return dst
}
