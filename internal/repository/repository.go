// Package repository keeps a node's added types of operator and their modules, and fetches those
// that it lacks from other nodes. docs/modules.md describes it, and docs/store.md its files.
package repository

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-mesh/weir/operators"
)

// The errors that callers tell apart. Each is wrapped.
var (
	ErrAbsent   = errors.New("this node does not have the module")
	ErrDamaged  = errors.New("the module is damaged")
	ErrConflict = errors.New("the version is taken")
	ErrNotFound = errors.New("no type was added")
	ErrInUse    = errors.New("the type is in use")
	ErrFull     = errors.New("the node has no room for more types of operator")
	ErrBusy     = errors.New("too many modules are being uploaded")
	ErrDisk     = errors.New("the node cannot use its directory of operators")
)

const (
	defaultDiskBytes   = 256 << 20
	defaultMemoryBytes = 64 << 20
	// maxTypes keeps a node's notices within a quarter of what it may announce.
	maxTypes = 256
)

// Mesh is the node as its repository sees it. It is called from any goroutine, and may block for a moment.
type Mesh interface {
	// Post has every node learn some terms, until Unpost or the end of this node.
	Post(terms []byte) (id uint64, err error)
	Unpost(id uint64)
	// Notices lists what all nodes have posted, this one too.
	Notices() []Notice
	Reaches(node string) bool
	// Send queues a parcel for another node's Receive, at the lowest priority. It may be lost.
	Send(node string, parcel []byte)
}

// Notice is what a node has posted.
type Notice struct {
	Node  string
	Terms []byte
}

// Config has no optional function.
type Config struct {
	Node string
	// Store is the node's directory. With none, everything is kept in memory.
	Store string
	// QuotaBytes bounds the modules, as they are kept. Zero is the default.
	QuotaBytes int64
	Mesh       Mesh
	// Check says why a module cannot be run, if it cannot.
	Check func(ctx context.Context, digest string, code []byte) error
	// InUse reports whether an operator on this node runs a module.
	InUse func(digest string) bool
	Log   *slog.Logger
}

// Repository is safe for concurrent use. Receive, Progress and Problems never
// block, and may be called while the Mesh cannot answer.
type Repository struct {
	config  Config
	shelf   shelf
	uploads uploads
	// requests are other nodes' parcels, which serve answers.
	requests chan parcel
	// dropped counts the parcels that were damaged, or found their queue full.
	dropped atomic.Uint64

	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	// changing is held over each change to what is kept, with its I/O. It is taken before mu.
	changing sync.Mutex
	// mu is never held during I/O, or a call of the Config. Changing types or modules takes both locks.
	mu sync.Mutex
	// types and modules are those that are kept here. These maps are all by digest.
	types   map[string]*kept
	modules map[string]*stored
	fetches map[string]*fetch
	// removals has, for each type that is being removed, the nodes that keep their copy since an operator uses it.
	removals map[string]map[string]bool
	// damage says what was lost on the disk, until that is back.
	damage map[string]string
	// heard has the descriptors of the latest notices, by their text, so that each is read once.
	heard map[string]*Type
}

// kept is a type on this node. It may lack some of its modules.
type kept struct {
	operators.Descriptor
	// added is false for a copy, which came with a module that was fetched.
	added  bool
	notice uint64
}

type stored struct {
	bytes int64
	used  time.Time
}

// Open reads what the node has kept. It does not use the Mesh.
func Open(config Config) (*Repository, error) {
	r := &Repository{
		config: config, shelf: &memoryShelf{}, requests: make(chan parcel, maxRequests),
		types: map[string]*kept{}, modules: map[string]*stored{}, fetches: map[string]*fetch{},
		removals: map[string]map[string]bool{}, damage: map[string]string{},
	}
	r.config.QuotaBytes = cmp.Or(config.QuotaBytes, defaultMemoryBytes)
	if config.Store != "" {
		r.config.QuotaBytes, r.shelf = cmp.Or(config.QuotaBytes, defaultDiskBytes), newDiskShelf(config.Store)
	}
	if err := r.restore(); err != nil {
		return nil, err
	}
	r.ctx, r.stop = context.WithCancel(context.Background())
	return r, nil
}

// Start announces the types that the node has, and serves their modules until Close.
func (r *Repository) Start() error {
	r.changing.Lock()
	defer r.changing.Unlock()
	for _, digest := range slices.Sorted(maps.Keys(r.types)) {
		if err := r.announce(r.types[digest]); err != nil {
			return err
		}
	}
	r.running.Go(r.serve)
	return nil
}

// Close ends all fetches. No other call may be in progress, except those that never block.
func (r *Repository) Close() {
	r.stop()
	r.running.Wait()
	r.uploads.clear()
}

// Usage is what a node keeps.
type Usage struct {
	Bytes, QuotaBytes int64
	DroppedParcels    uint64
}

// Usage counts the modules that are being fetched too.
func (r *Repository) Usage() Usage {
	r.mu.Lock()
	defer r.mu.Unlock()
	u := Usage{QuotaBytes: r.config.QuotaBytes, DroppedParcels: r.dropped.Load()}
	for _, m := range r.modules {
		u.Bytes += m.bytes
	}
	for digest, f := range r.fetches {
		if r.modules[digest] == nil {
			u.Bytes += f.reserved
		}
	}
	return u
}

// Problems lists what was found damaged on the disk, and has not been replaced.
func (r *Repository) Problems() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Sorted(maps.Values(r.damage))
}

func (r *Repository) locked(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}
