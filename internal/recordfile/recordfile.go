// Package recordfile keeps records, each under its key, in one bbolt file.
package recordfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/weir-mesh/weir/internal/safefile"
)

// Record is the shape of a record. One with no Value removes its key.
type Record interface {
	~struct {
		Key   string
		Value []byte
	}
}

// Plain is a Record for whoever has no type of its own.
type Plain struct {
	Key   string
	Value []byte
}

// bucket names the format. Each value in it is followed by the CRC-32C of its key and itself.
var bucket = []byte("format-1")

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// reopenAfter bounds the pages that stay mapped, and so resident, though no record is read after Open.
const reopenAfter = 8 << 20

// DB is for one goroutine, beside which another may lock it and call Each. Its file appears with the first record.
type DB[R Record] struct {
	sync.Mutex
	path     string
	file     *bolt.DB
	readOnly bool
	// written counts the bytes since it was opened.
	written int
}

var errLaterFormat = errors.New("which is of a later release; run that release")

// New opens nothing yet.
func New[R Record](path string) *DB[R] { return &DB[R]{path: path} }

// Open returns the records in the order of their keys, and the keys of those that are damaged.
// Its error for a file that cannot be read ends with the price of moving that away.
func Open[R Record](path, price string) (db *DB[R], records []R, damaged []string, err error) {
	db = New[R](path)
	damaged, err = db.Each(func(key, value []byte) { records = append(records, R{Key: string(key), Value: bytes.Clone(value)}) })
	if err != nil {
		return nil, nil, nil, errors.Join(fmt.Errorf("%w; restore it, or move it away and %s", err, price), db.Close())
	}
	return db, records, damaged, nil
}

// CheckFormat refuses a file of a later release, and changes nothing. Any other fault is for Open to find.
func CheckFormat(path string) error {
	db := &DB[Plain]{path: path, readOnly: true}
	defer db.Close()
	if err := db.view(func(*bolt.Bucket) error { return nil }); errors.Is(err, errLaterFormat) {
		return err
	}
	return nil
}

// Each visits the records that are whole, which visit must not keep, and returns the keys of the others.
func (db *DB[R]) Each(visit func(key, value []byte)) (damaged []string, err error) {
	err = db.view(func(b *bolt.Bucket) error {
		return b.ForEach(func(key, stored []byte) error {
			if end := len(stored) - crc32.Size; end >= 0 && binary.LittleEndian.Uint32(stored[end:]) == checksum(key, stored[:end]) {
				visit(key, stored[:end])
			} else {
				damaged = append(damaged, string(key))
			}
			return nil
		})
	})
	return damaged, err
}

func (db *DB[R]) view(use func(*bolt.Bucket) error) error {
	if _, err := os.Stat(db.path); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	err := db.guard(func() error {
		return db.file.View(func(tx *bolt.Tx) error {
			return tx.ForEach(func(name []byte, b *bolt.Bucket) error {
				if !bytes.Equal(name, bucket) {
					return fmt.Errorf("it has the format %.40q, %w", name, errLaterFormat)
				}
				return use(b)
			})
		})
	})
	if err != nil {
		return fmt.Errorf("cannot read %s: %w", db.path, err)
	}
	return nil
}

func checksum(key, value []byte) uint32 {
	return crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, value)
}

// guard opens the file if need be. bbolt panics on a damaged page.
func (db *DB[R]) guard(use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("it is damaged: %v", fault)
		}
	}()
	if db.file == nil {
		options := &bolt.Options{Timeout: time.Second, FreelistType: bolt.FreelistMapType, ReadOnly: db.readOnly}
		if db.file, err = bolt.Open(db.path, 0o600, options); err != nil {
			return err
		}
		if err := safefile.SyncDir(filepath.Dir(db.path)); err != nil {
			return err
		}
	}
	return use()
}

// Write applies records in order, all or none, and syncs them.
func (db *DB[R]) Write(all []R) error {
	records := lastOfEach(all)
	db.Lock()
	defer db.Unlock()
	err := db.guard(func() error {
		return db.file.Update(func(tx *bolt.Tx) error {
			b, err := tx.CreateBucketIfNotExists(bucket)
			for _, r := range records {
				switch key := []byte(r.Key); {
				case err != nil:
				case r.Value == nil:
					err = b.Delete(key)
				default:
					err = b.Put(key, binary.LittleEndian.AppendUint32(slices.Clip(r.Value), checksum(key, r.Value)))
				}
			}
			return err
		})
	})
	if err != nil {
		return fmt.Errorf("cannot write %s: %w; check its permissions and free space", db.path, err)
	}
	for _, r := range records {
		db.written += len(r.Value)
	}
	if db.written > reopenAfter {
		_ = db.Close() // all is synced, and the next write tells of a file that cannot be opened
		db.file, db.written = nil, 0
	}
	return nil
}

// lastOfEach sorts by key, since bbolt takes quadratic time over a large write in any other order.
func lastOfEach[R Record](all []R) []Plain {
	records := make([]Plain, 0, len(all))
	for _, r := range slices.Backward(all) {
		records = append(records, Plain(r))
	}
	slices.SortStableFunc(records, func(a, b Plain) int { return strings.Compare(a.Key, b.Key) })
	return slices.CompactFunc(records, func(a, b Plain) bool { return a.Key == b.Key })
}

// Close may follow a failed Open.
func (db *DB[R]) Close() error {
	if db.file == nil {
		return nil
	}
	return db.file.Close()
}
