package store

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"slices"
)

// ErrMissing is the error for a page that the disk does not have, or cannot make sense of.
var ErrMissing = errors.New("it is missing or unreadable")

var errChecksum = errors.New("its checksum is wrong")

// Disk holds a store's bytes. What a method writes is synced when it returns.
// One goroutine uses it at a time.
type Disk interface {
	// Load reads all but the pages.
	Load() (Contents, error)
	// Append adds a record to the log, and returns a position that is never 0. It keeps no part of record.
	Append(record []byte) (position uint64, err error)
	// Trim removes the log's records up to a position, or with 0 all of them.
	Trim(position uint64) error
	// Mark keeps a few bytes apart from the log. It need not sync them.
	Mark(mark []byte) error
	// WriteCheckpoint replaces copy 0 or 1. If it fails, that copy may be gone.
	WriteCheckpoint(which int, checkpoint []byte) error
	// WritePage may be repeated after an error.
	WritePage(id uint64, page []byte) error
	ReadPage(id uint64) ([]byte, error)
	RemovePage(id uint64) error
	// Reopen makes the disk usable again after an error.
	Reopen() error
	// SetAside moves all that it holds out of the way, and says where to.
	SetAside() (string, error)
	Space() (Space, error)
}

// Contents is what a Disk holds.
type Contents struct {
	Checkpoints [2][]byte
	Log         [][]byte
	// Position is that of the log's last record.
	Position uint64
	Mark     []byte
	Pages    []uint64
	// Complaints say what the layer below found wrong with its files, and has mended.
	Complaints []string
}

// Space is in bytes.
type Space struct{ Free, Total int64 }

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func appendChecksum(data []byte) []byte {
	return binary.LittleEndian.AppendUint32(data, crc32.Checksum(data, castagnoli))
}

type message interface {
	SizeVT() int
	MarshalToSizedBufferVT([]byte) (int, error)
	UnmarshalVT([]byte) error
}

func appendMessage(dst []byte, m message) []byte {
	end := len(dst) + m.SizeVT()
	dst = slices.Grow(dst, end-len(dst)+crc32.Size)[:end]
	if _, err := m.MarshalToSizedBufferVT(dst); err != nil {
		panic(err) // the generated code has no way to fail
	}
	return dst
}

func pack(m message) []byte { return appendChecksum(appendMessage(nil, m)) }

func unpack(data []byte, m message) error {
	end := len(data) - crc32.Size
	if end < 0 {
		return ErrMissing
	}
	if binary.LittleEndian.Uint32(data[end:]) != crc32.Checksum(data[:end], castagnoli) {
		return errChecksum
	}
	return m.UnmarshalVT(data[:end])
}
