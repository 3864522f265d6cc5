package repository

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/module"
	"github.com/weir-mesh/weir/operators"
)

const (
	// poll is how often a fetch that waits looks at the notices and routes, which costs no traffic.
	poll = time.Second
	// lingerFor is how long a fetch goes on for nobody, since an operator that is placed anew may come back.
	lingerFor = time.Minute
	// retryKeep is the wait after the quota or the disk was found full.
	retryKeep = 5 * time.Second
)

// errMoot ends a fetch whose module has come another way, or that nobody waits for.
var errMoot = errors.New("the fetch is no longer needed")

// fetch gets one module. It has a goroutine, which alone uses holders and download.
type fetch struct {
	r      *Repository
	digest string
	inbox  chan parcel
	// done is closed once err is set.
	done chan struct{}
	err  error

	// These need r.mu.
	waiters  int
	deserted time.Time
	progress string
	reserved int64

	holders map[string]*holder
	download
}

// Fetch returns once the node has a module, however long that takes. Any error is the context's, or that of Config.Check.
func (r *Repository) Fetch(ctx context.Context, digest string) error {
	for !r.has(digest) {
		f := r.join(digest)
		select {
		case <-f.done:
			if f.err != nil && !errors.Is(f.err, errMoot) {
				return f.err
			}
		case <-ctx.Done():
			r.locked(func() { f.waiters, f.deserted = f.waiters-1, time.Now() })
			return ctx.Err()
		}
	}
	return nil
}

func (r *Repository) join(digest string) *fetch {
	r.mu.Lock()
	defer r.mu.Unlock()
	f := r.fetches[digest]
	if f == nil {
		f = &fetch{
			r: r, digest: digest, inbox: make(chan parcel, 2*window+maxAsked), done: make(chan struct{}),
			progress: "looking for a node that has the module", holders: map[string]*holder{},
		}
		r.fetches[digest] = f
		r.running.Go(func() {
			f.err = f.run()
			r.locked(func() { delete(r.fetches, digest) })
			close(f.done)
		})
	}
	f.waiters++
	return f
}

// Progress says how far the fetch of a module has got, and is empty if there is none.
func (r *Repository) Progress(digest string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if f := r.fetches[digest]; f != nil {
		return f.progress
	}
	return ""
}

func (f *fetch) report(progress string) { f.r.locked(func() { f.progress = progress }) }

func (f *fetch) run() error {
	for {
		offer, d, err := f.canvass()
		if err == nil {
			err = f.accept(offer, d)
		}
		if err == nil {
			err = f.transfer(offer.from)
		}
		if err != nil {
			return err
		}
		if !f.complete() {
			continue
		}
		pack := slices.Concat(f.pieces...)
		code, err := unpack(f.digest, pack)
		if err != nil {
			f.r.config.Log.Warn("a module that was fetched is refused", "type", Name(d), "from", offer.from, "error", err)
			f.blameSenders()
			continue
		}
		f.report("checking the module")
		if err := f.r.config.Check(f.r.ctx, f.digest, code); err != nil {
			return err
		}
		f.r.config.Log.Info("fetched a module", "type", Name(d), "module", module.Short(f.digest), "from", offer.from, "bytes", len(pack))
		return f.persist(func() error { return f.r.keep(&kept{Descriptor: d}, map[string][]byte{f.digest: pack}) })
	}
}

// accept finds room for an offered pack before any of it is sent. What has come of the same pack is kept.
func (f *fetch) accept(offer parcel, d operators.Descriptor) error {
	size := int64(offer.number)
	if offer.pack != f.pack || size != f.size {
		f.download = newDownload(offer.pack, size)
	}
	return f.persist(func() error {
		if err := f.r.makeRoom(d, size-f.reserved); err != nil {
			return err
		}
		f.r.locked(func() { f.reserved = size })
		return nil
	})
}

// persist repeats a change to what is kept until it succeeds.
func (f *fetch) persist(change func() error) error {
	for {
		f.r.changing.Lock()
		err := change()
		f.r.changing.Unlock()
		if err == nil {
			return nil
		}
		f.report(err.Error())
		for until := time.Now().Add(retryKeep); time.Now().Before(until); {
			if _, _, err := f.next(); err != nil {
				return err
			}
		}
	}
}

// next waits for a parcel, but no longer than poll. It keeps any piece that fits, however late that is.
func (f *fetch) next() (p parcel, arrived bool, err error) {
	select {
	case p, arrived = <-f.inbox:
		if p.kind == kindPiece {
			f.take(p)
		}
	case <-time.After(poll):
	case <-f.r.ctx.Done():
		return p, false, fmt.Errorf("the node is stopping: %w", f.r.ctx.Err())
	}
	f.r.locked(func() {
		if f.r.modules[f.digest] != nil || f.waiters == 0 && time.Since(f.deserted) >= lingerFor {
			err = errMoot
		}
	})
	return p, arrived, err
}
