package identity

import (
	"io"
	"path/filepath"
	"time"
)

// restoreLead is how far a restored node's generation is ahead of the clock. The numbers of guaranteed events
// follow from the generation, and a peer drops those that are not above all that it has had. So the lead
// is how far this clock may be behind the one that the node had at its last start.
const restoreLead = 24 * time.Hour

// Stored is an identity as a store has it.
type Stored struct{ record }

// Read takes no lock. Its error wraps fs.ErrNotExist if the directory is no store.
func Read(dir string) (Stored, error) {
	r, err := readRecord(filepath.Join(dir, RecordFile))
	return Stored{r}, err
}

// Parse reads the content of RecordFile.
func Parse(data []byte) (Stored, error) {
	r, err := parseRecord(RecordFile, data)
	return Stored{r}, err
}

// Restore writes it to a locked store, with a generation beyond any that the node has had since.
func (s Stored) Restore(dir string, now time.Time) error {
	return s.next(now.Add(restoreLead)).write(filepath.Join(dir, RecordFile))
}

type unlocker func() error

func (u unlocker) Close() error { return u() }

// Lock keeps nodes off a store until Close, and makes its directory if need be.
func Lock(dir string) (io.Closer, error) {
	lock, err := lockStore(dir)
	if err != nil {
		return nil, err
	}
	return unlocker(lock.Unlock), nil
}
