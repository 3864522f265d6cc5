// Package setsum is the SHA-256 of a set of numbered items, which a change to a
// few of them updates without reading all: a hash tree of two levels.
package setsum

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"slices"
)

// Sum is that of the empty set as its zero value. It never changes.
type Sum struct{ buckets map[uint8]*bucket }

type bucket struct {
	items []item // by id
	hash  [sha256.Size]byte
}

type item struct {
	id   uint64
	hash [sha256.Size]byte
}

// Item is one member of a set.
type Item struct {
	ID      uint64
	Content []byte
}

// With returns the sum after some items are removed, and then others set.
func (s Sum) With(removed []uint64, set []Item) Sum {
	changed := map[uint8]map[uint64][sha256.Size]byte{}
	itemsOf := func(id uint64) map[uint64][sha256.Size]byte {
		if changed[uint8(id)] == nil {
			changed[uint8(id)] = map[uint64][sha256.Size]byte{}
			if b := s.buckets[uint8(id)]; b != nil {
				for _, it := range b.items {
					changed[uint8(id)][it.id] = it.hash
				}
			}
		}
		return changed[uint8(id)]
	}
	for _, id := range removed {
		delete(itemsOf(id), id)
	}
	for _, it := range set {
		itemsOf(it.ID)[it.ID] = sha256.Sum256(it.Content)
	}
	next := Sum{buckets: make(map[uint8]*bucket, len(s.buckets))}
	maps.Copy(next.buckets, s.buckets)
	for index, items := range changed {
		if delete(next.buckets, index); len(items) > 0 {
			next.buckets[index] = newBucket(items)
		}
	}
	return next
}

func newBucket(items map[uint64][sha256.Size]byte) *bucket {
	b := &bucket{items: make([]item, 0, len(items))}
	for id, hash := range items {
		b.items = append(b.items, item{id, hash})
	}
	slices.SortFunc(b.items, func(x, y item) int { return cmp.Compare(x.id, y.id) })
	var text []byte
	for _, it := range b.items {
		text = append(binary.BigEndian.AppendUint64(text, it.id), it.hash[:]...)
	}
	b.hash = sha256.Sum256(text)
	return b
}

// Hash is over the hashes of the buckets that have items. An item's bucket is its id's lowest byte.
func (s Sum) Hash() [sha256.Size]byte {
	var text []byte
	for _, index := range slices.Sorted(maps.Keys(s.buckets)) {
		text = append(text, s.buckets[index].hash[:]...)
	}
	return sha256.Sum256(text)
}
