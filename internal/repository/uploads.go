package repository

import (
	"fmt"
	"sync"
	"time"

	"github.com/weir-mesh/weir/internal/module"
)

const (
	// maxUploads are enough for the largest type.
	maxUploads = 8
	// uploadFor is how long an upload is kept after its latest piece.
	uploadFor = 5 * time.Minute
)

// uploads holds, in memory, the modules that clients send before they add a type.
type uploads struct {
	mu       sync.Mutex
	byDigest map[string]*upload
}

type upload struct {
	code   []byte
	size   int
	expiry *time.Timer
}

// Upload takes a piece of a module of some size. Pieces come in order, and may be repeated.
func (r *Repository) Upload(digest string, size, offset int, piece []byte) error {
	all := &r.uploads
	switch {
	case size > module.MaxModuleBytes:
		return module.TooLarge(int64(size))
	case offset < 0 || offset >= size || len(piece) == 0 || len(piece) > size-offset:
		return fmt.Errorf("%d bytes at the offset %d are no piece of a module of %d; give its size, and where the data belongs", len(piece), offset, size)
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	u := all.byDigest[digest]
	if offset == 0 && (u == nil || u.size != size) {
		if all.remove(digest); len(all.byDigest) >= maxUploads {
			return fmt.Errorf("%w; try again in %v", ErrBusy, uploadFor)
		}
		if all.byDigest == nil {
			all.byDigest = map[string]*upload{}
		}
		u = &upload{size: size, expiry: time.AfterFunc(uploadFor, func() { all.discard(digest) })}
		all.byDigest[digest] = u
	}
	if u == nil || u.size != size || offset > len(u.code) {
		return fmt.Errorf("the node lacks what comes before the offset %d of the module; send it again from the start", offset)
	}
	u.expiry.Reset(uploadFor)
	if u.code = append(u.code, piece[min(len(u.code)-offset, len(piece)):]...); offset+len(piece) < size {
		return nil
	}
	if err := checkDigest(digest, u.code); err != nil {
		all.remove(digest)
		return fmt.Errorf("%w; send it again, with the digest of its file", err)
	}
	return nil
}

// whole returns a module whose upload is complete, or nil.
func (all *uploads) whole(digest string) []byte {
	all.mu.Lock()
	defer all.mu.Unlock()
	if u := all.byDigest[digest]; u != nil && len(u.code) == u.size {
		return u.code
	}
	return nil
}

func (all *uploads) discard(digests ...string) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, digest := range digests {
		all.remove(digest)
	}
}

func (all *uploads) clear() {
	all.mu.Lock()
	defer all.mu.Unlock()
	for digest := range all.byDigest {
		all.remove(digest)
	}
}

// remove needs the lock.
func (all *uploads) remove(digest string) {
	if u := all.byDigest[digest]; u != nil {
		u.expiry.Stop()
		delete(all.byDigest, digest)
	}
}
