package repository

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"hash/crc32"
	"strings"
)

// pieceBytes of a pack take a second at 64 kbit/s.
const pieceBytes = 8 << 10

type kind byte

// The kinds of parcel. One of an unknown kind is ignored.
const (
	// ask is answered with offer, whose number is the pack's size, or with lack.
	kindAsk kind = 1 + iota
	kindOffer
	kindLack
	// want is answered with piece, or with lack. Their number counts pieces from 0.
	kindWant
	kindPiece
	// drop names a type, and has a node give up its copy. If an operator uses that, it answers with busy.
	kindDrop
	kindBusy

	// kindDamaged is never sent. It stands for a parcel that could not be read.
	kindDamaged kind = 0
)

// parcel is a message between repositories. On the wire it is the kind, the digest's 32
// bytes, pack, number, the data, and the CRC-32C of all that. Numbers are big-endian.
type parcel struct {
	from   string
	kind   kind
	digest string
	// pack is the CRC-32C of the whole pack, which tells it from one that another release made of the same module.
	pack   uint32
	number uint32
	data   []byte
}

const headerBytes = 1 + sha256.Size + 4 + 4

func checksum(data []byte) uint32 { return crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)) }

func (p parcel) encode() []byte {
	out := make([]byte, 1+sha256.Size, headerBytes+len(p.data)+crc32.Size)
	out[0] = byte(p.kind)
	digest, _ := hex.DecodeString(strings.TrimPrefix(p.digest, digestPrefix)) // a descriptor's or a parcel's, and so valid
	copy(out[1:], digest)
	out = append(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(out, p.pack), p.number), p.data...)
	return binary.BigEndian.AppendUint32(out, checksum(out))
}

func decode(from string, body []byte) parcel {
	end := len(body) - crc32.Size
	if end < headerBytes || end > headerBytes+pieceBytes || checksum(body[:end]) != binary.BigEndian.Uint32(body[end:]) {
		return parcel{from: from, kind: kindDamaged}
	}
	numbers := body[1+sha256.Size:]
	return parcel{
		from: from, kind: kind(body[0]), digest: digestPrefix + hex.EncodeToString(body[1:1+sha256.Size]),
		pack: binary.BigEndian.Uint32(numbers), number: binary.BigEndian.Uint32(numbers[4:]), data: bytes.Clone(body[headerBytes:end]),
	}
}

func (r *Repository) send(to string, p parcel) { r.config.Mesh.Send(to, p.encode()) }

// Receive takes a parcel from another node.
func (r *Repository) Receive(from string, body []byte) {
	p := decode(from, body)
	r.mu.Lock()
	defer r.mu.Unlock()
	switch p.kind {
	case kindAsk, kindWant, kindDrop:
		r.enqueue(r.requests, p)
	case kindOffer, kindLack, kindPiece:
		if f := r.fetches[p.digest]; f != nil {
			r.enqueue(f.inbox, p)
		}
	case kindBusy:
		if busy := r.removals[p.digest]; busy != nil {
			busy[from] = true
		}
	case kindDamaged:
		r.dropped.Add(1)
		for _, f := range r.fetches {
			r.enqueue(f.inbox, p)
		}
	}
}

func (r *Repository) enqueue(queue chan parcel, p parcel) {
	select {
	case queue <- p:
	default:
		r.dropped.Add(1)
	}
}
