package identity

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"time"

	"github.com/gofrs/flock"

	"github.com/weir-mesh/weir/internal/safefile"
)

// The package's files in a store.
const (
	RecordFile = "identity.json"
	LockFile   = "lock"
)

const maxRecordBytes = 64 << 10

// Format is that of the stores that this release writes, and OldestFormat the oldest that it reads.
// Format 2 has the members of format 1. It says that the directory may hold
// acknowledged events, so a release that would ignore them refuses it.
const (
	OldestFormat = 1
	Format       = 2
)

// record is the content of RecordFile. Every later release must read it.
type record struct {
	Format     int    `json:"format"`
	Name       string `json:"name"`
	ID         string `json:"id"`
	Generation uint64 `json:"generation"`
}

func newRecord(name string) record {
	if name == "" {
		name = defaultName()
	}
	return record{Format: Format, Name: name, ID: randomHex(idBytes)}
}

// next uses the clock so that a node that lost its store still outranks its
// past, and the count so that one whose clock went back does.
func (r record) next(now time.Time) record {
	r.Format, r.Generation = Format, max(r.Generation+1, generationAt(now))
	return r
}

func generationAt(now time.Time) uint64 { return uint64(max(now.UnixMilli(), 0)) }

func (r record) identity(lock *flock.Flock) *Identity {
	return &Identity{Name: r.Name, ID: r.ID, Generation: r.Generation, lock: lock}
}

func readRecord(path string) (record, error) {
	var data []byte
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		data, err = io.ReadAll(io.LimitReader(file, maxRecordBytes))
	}
	if err != nil {
		return record{}, fmt.Errorf("cannot read the store: %w; run the node as the user who owns it", err)
	}
	return parseRecord(path, data)
}

func parseRecord(path string, data []byte) (record, error) {
	damaged := func(cause error) (record, error) {
		return record{}, fmt.Errorf("%s is damaged: %w; restore it from a backup, or remove it to start as a new node", path, cause)
	}
	// The format is read alone, since another one may change the other members' types.
	var head struct {
		Format *int `json:"format"`
	}
	switch err := json.Unmarshal(data, &head); {
	case err != nil:
		return damaged(err)
	case head.Format == nil:
		return damaged(errors.New("it has no format"))
	case *head.Format < OldestFormat || *head.Format > Format:
		return record{}, fmt.Errorf("%s has format %d, and this release reads formats %d to %d; run the release that wrote it, or give another --store",
			path, *head.Format, OldestFormat, Format)
	}
	var r record
	switch err := json.Unmarshal(data, &r); {
	case err != nil:
		return damaged(err)
	case CheckName(r.Name) != nil:
		return damaged(fmt.Errorf("its name is %.80q", r.Name))
	case len(r.ID) != 2*idBytes:
		return damaged(fmt.Errorf("its id is %.80q", r.ID))
	case r.Generation == 0 || r.Generation > math.MaxInt64:
		return damaged(fmt.Errorf("its generation is %d", r.Generation))
	}
	return r, nil
}

// write leaves either the old record or the new one, whenever the power fails.
// The store's lock makes a fixed temporary name safe.
func (r record) write(path string) error {
	data, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	temporary, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	return safefile.Replace(path, temporary, append(data, '\n'))
}
