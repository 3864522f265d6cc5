package jet

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/minio/highwayhash"
	"github.com/nats-io/nats-server/v2/server"
)

// A record in one of JetStream's blocks, as its filestore.go writes it: length (4 bytes), sequence (8), time (8),
// the subject's length (2), subject, data, and a hash (8) of all that but the two lengths.
const (
	lengthBytes, sequenceEnd, timeEnd, headerBytes = 4, 12, 20, 22
	hashBytes                                      = 8
	// tombstone in a sequence says that the record removes that message. No message has the sequence 0.
	tombstone = 1 << 62
	indexFile = "index.db"
	// maxComplaints is for each stream.
	maxComplaints = 3
)

// mender checks a stream's files before JetStream sees them. Left to itself, JetStream
// drops the rest of a block behind a bad record, and then passes over the whole stream.
type mender struct {
	stream       streamDir
	subjectBytes int
	complaints   []string
	buffer       bytes.Buffer
	// blockOf holds the block of the last message on each subject.
	blockOf map[string]int

	// highest is the sequence of the last whole message, and orphans are the tombstones of later ones.
	highest uint64
	orphans []orphan
	blanked bool
}

type orphan struct {
	block, offset int
	sequence      uint64
}

// mend writes only in place, so it works on a full disk.
func mend(stream streamDir) (*mender, error) {
	m := &mender{stream: stream, subjectBytes: len(subjectIn(stream.name, 0)), blockOf: map[string]int{}}
	blocks, err := stream.blocks()
	if err != nil {
		return nil, err
	}
	// With its index JetStream would trust blocks that have changed since.
	if err := remove(filepath.Join(stream.blocksPath(), indexFile)); err != nil {
		return nil, err
	}
	for i, block := range blocks {
		if err := m.mendBlock(block, i == len(blocks)-1); err != nil {
			return nil, err
		}
	}
	// JetStream will give the sequence of a last message that is lost again, and its tombstone would remove the new one.
	for _, o := range m.orphans {
		if m.blanked && o.sequence > m.highest {
			if err := m.blank(o.block, o.offset, make([]byte, headerBytes+hashBytes)); err != nil {
				return nil, err
			}
		}
	}
	return m, m.checkDescription()
}

func (m *mender) complain(path, what string) {
	if len(m.complaints) < maxComplaints {
		m.complaints = append(m.complaints, path+" "+what)
	}
}

func hasher(name string) hash.Hash64 {
	key := sha256.Sum256([]byte(name))
	h, _ := highwayhash.New64(key[:]) // the key has the right length
	return h
}

func (s streamDir) hasher(block int) hash.Hash64 {
	return hasher(fmt.Sprintf("%s-%d", s.name, block))
}

func sum(h hash.Hash64, record []byte) []byte {
	h.Reset()
	h.Write(record[lengthBytes:timeEnd])
	h.Write(record[headerBytes : len(record)-hashBytes])
	return h.Sum(nil)
}

// fits reports whether data can start with a record of this length.
func fits(data []byte, length uint32) bool {
	return length >= headerBytes+hashBytes && uint64(length) <= uint64(len(data))
}

func whole(h hash.Hash64, data []byte, length uint32) bool {
	return fits(data, length) && bytes.Equal(sum(h, data[:length]), data[length-hashBytes:length])
}

// wholeLength tries the record's length, and each that is one bit away. It never searches
// for the next record, which would let a publisher pass off a part of its event as one.
func wholeLength(h hash.Hash64, data []byte) (length uint32, ok bool) {
	if len(data) < headerBytes {
		return 0, false
	}
	if length = binary.LittleEndian.Uint32(data); whole(h, data, length) {
		return length, true
	}
	for bit := range 8 * lengthBytes {
		if whole(h, data, length^1<<bit) {
			return length ^ 1<<bit, true
		}
	}
	return length, false
}

// header is the one that a whole record must have.
func (m *mender) header(record []byte) []byte {
	header := bytes.Clone(record[:headerBytes])
	binary.LittleEndian.PutUint32(header, uint32(len(record)))
	subjectBytes := 0
	if binary.LittleEndian.Uint64(record[lengthBytes:]) < tombstone {
		subjectBytes = m.subjectBytes
	}
	binary.LittleEndian.PutUint16(header[timeEnd:], uint16(subjectBytes))
	return header
}

func (m *mender) mendBlock(block int, last bool) error {
	path, h := m.stream.blockPath(block), m.stream.hasher(block)
	data, err := m.read(path)
	for offset := 0; err == nil && offset < len(data); {
		rest := data[offset:]
		length, ok := wholeLength(h, rest)
		switch {
		case ok:
			m.note(block, offset, rest[:length])
			if header := m.header(rest[:length]); !bytes.HasPrefix(rest, header) {
				m.complain(path, "had a flipped bit, which is mended")
				err = overwrite(path, offset, header)
			}
		case fits(rest, length):
			m.complain(path, "had a record with a wrong checksum")
			err = m.blank(block, offset, rest[:length])
		default:
			if !last { // at the end of the last, it is a write that was never acknowledged
				m.complain(path, "was cut short")
			}
			return change(path, func(f *os.File) error { return f.Truncate(int64(offset)) })
		}
		offset += int(length)
	}
	return err
}

func (m *mender) read(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	m.buffer.Reset()
	_, err = m.buffer.ReadFrom(f)
	return m.buffer.Bytes(), err
}

func (m *mender) note(block, offset int, record []byte) {
	if sequence := binary.LittleEndian.Uint64(record[lengthBytes:sequenceEnd]); sequence < tombstone {
		m.highest, m.orphans = sequence, nil
		m.blockOf[string(record[headerBytes:min(headerBytes+m.subjectBytes, len(record))])] = block
	} else if sequence &^= tombstone; sequence > m.highest {
		m.orphans = append(m.orphans, orphan{block, offset, sequence})
	}
}

// blank turns a record into a tombstone for no message.
func (m *mender) blank(block, offset int, record []byte) error {
	clear(record)
	binary.LittleEndian.PutUint32(record, uint32(len(record)))
	binary.LittleEndian.PutUint64(record[lengthBytes:], tombstone)
	copy(record[len(record)-hashBytes:], sum(m.stream.hasher(block), record))
	m.blanked = true
	return overwrite(m.stream.blockPath(block), offset, record)
}

// checkDescription removes one that is damaged. The stream is then created again, and finds its blocks.
func (m *mender) checkDescription() error {
	path, sumPath := filepath.Join(m.stream.path, server.JetStreamMetaFile), filepath.Join(m.stream.path, server.JetStreamMetaFileSum)
	description, err := os.ReadFile(path)
	want, sumErr := os.ReadFile(sumPath)
	for _, err := range []error{err, sumErr} {
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	h := hasher(m.stream.name)
	if h.Write(description); hex.EncodeToString(h.Sum(nil)) == string(want) {
		return nil
	}
	if m.highest > 0 { // else the node may have stopped while it made the stream
		m.complain(path, "was missing or did not match its checksum, and is written again")
	}
	return errors.Join(remove(path), remove(sumPath))
}

func remove(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func overwrite(path string, offset int, data []byte) error {
	return change(path, func(f *os.File) error {
		_, err := f.WriteAt(data, int64(offset))
		return err
	})
}

func change(path string, edit func(*os.File) error) error {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return errors.Join(edit(f), f.Sync(), f.Close())
}
