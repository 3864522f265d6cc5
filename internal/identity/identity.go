// Package identity gives a node its name and id, and keeps them across restarts.
package identity

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

const idBytes = 16

// The errors of Open that say why another directory might do.
var (
	ErrOtherNode  = errors.New("the store belongs to another node")
	ErrInUse      = errors.New("in use by a running node")
	ErrUnwritable = errors.New("cannot write to the store")
)

// Identity tells a node, and one run of it, from all others.
type Identity struct {
	// Name is what users call the node. ID is random, and tells apart two
	// nodes that claim one name.
	Name, ID string
	// Generation rises with every start. Without a store it relies on the clock.
	Generation uint64

	lock *flock.Flock
}

// Open reads or creates the identity in dir, stores its next generation, and
// locks dir until Close. With no dir it keeps nothing. With no name it takes
// the stored one, or else makes one from the host's. The checks run under the lock, before anything is written.
func Open(dir, name string, checks ...func() error) (*Identity, error) {
	if name != "" {
		if err := CheckName(name); err != nil {
			return nil, err
		}
	}
	if dir == "" {
		return newRecord(name).next(time.Now()).identity(nil), nil
	}
	lock, err := lockStore(dir)
	if err != nil {
		return nil, err
	}
	r, err := advance(filepath.Join(dir, RecordFile), name, checks)
	if err != nil {
		return nil, errors.Join(err, lock.Unlock())
	}
	return r.identity(lock), nil
}

// Close releases the store.
func (i *Identity) Close() error {
	if i.lock == nil {
		return nil
	}
	return i.lock.Unlock()
}

func lockStore(dir string) (*flock.Flock, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("%w: %w; give --store a directory that this user may write to", ErrUnwritable, err)
	}
	lock := flock.New(filepath.Join(dir, LockFile), flock.SetPermissions(0o600))
	switch locked, err := lock.TryLock(); {
	case err != nil:
		return nil, fmt.Errorf("%w: locking it: %w; give --store a local directory that this user may write to", ErrUnwritable, err)
	case !locked:
		return nil, fmt.Errorf("the store %s is %w; stop that one, or give each node its own --store", dir, ErrInUse)
	}
	return lock, nil
}

func advance(path, name string, checks []func() error) (record, error) {
	r, err := readRecord(path)
	now := time.Now()
	// A full disk must not keep a node from delivering what fills it. The next
	// start outranks this one by the clock, as it would with no store.
	clockSuffices := err == nil && r.Format == Format && generationAt(now) > r.Generation
	switch {
	case errors.Is(err, fs.ErrNotExist):
		r = newRecord(name)
	case err != nil:
		return record{}, err
	case name != "" && name != r.Name:
		return record{}, fmt.Errorf("%w: %s names it %q, not %q; use --name %s, or another --store",
			ErrOtherNode, path, r.Name, name, r.Name)
	}
	for _, check := range checks {
		if err := check(); err != nil {
			return record{}, err
		}
	}
	r = r.next(now)
	if err := r.write(path); err != nil && (!clockSuffices || errors.Is(err, fs.ErrPermission)) {
		return record{}, fmt.Errorf("%w: %w; check its permissions and free space", ErrUnwritable, err)
	}
	return r, nil
}

// InUse reports whether a running node holds a store.
func InUse(dir string) bool {
	lock, err := lockStore(dir)
	if err == nil {
		_ = lock.Unlock() // it was only tried
	}
	return errors.Is(err, ErrInUse)
}
