package repository

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/ctxtime"
	"github.com/weir-mesh/weir/internal/module"
)

const (
	// A removal waits removeFor until the copies are gone. It looks every removePoll, and asks again every removeRetry.
	removeFor   = 15 * time.Second
	removeRetry = 3 * time.Second
	removePoll  = 20 * time.Millisecond
)

// Remove takes a type off this node, and has other nodes give up the copies that they do not use. It is
// named as NAME, NAME@VERSION or NAME@DIGEST. The result lists the nodes that still hold it.
func (r *Repository) Remove(ctx context.Context, name string) (Type, error) {
	t, err := r.find(name)
	if err != nil {
		return t, err
	}
	if err := r.removeHere(t.Digest, true); err != nil {
		return t, err
	}
	busy := map[string]bool{}
	r.locked(func() { r.removals[t.Digest] = busy })
	defer r.locked(func() { delete(r.removals, t.Digest) })
	for began, retry := time.Now(), time.Duration(0); ; {
		now := r.Lookup(t.Descriptor)
		pending := slices.DeleteFunc(slices.Clone(now.CopiedTo), func(node string) bool { return !r.config.Mesh.Reaches(node) })
		r.locked(func() { pending = slices.DeleteFunc(pending, func(node string) bool { return busy[node] }) })
		if len(pending) == 0 || time.Since(began) >= removeFor {
			return now, nil
		}
		if time.Since(began) >= retry {
			retry += removeRetry
			for _, node := range pending {
				r.send(node, parcel{kind: kindDrop, digest: t.Digest})
			}
		}
		if !ctxtime.Sleep(ctx, removePoll) {
			return now, ctx.Err()
		}
	}
}

func (r *Repository) find(name string) (Type, error) {
	kind, which, marked := strings.Cut(name, "@")
	fitting := slices.DeleteFunc(r.Types(), func(t Type) bool {
		byDigest := len(which) >= len(module.Short(t.Digest)) && strings.HasPrefix(t.Digest, which)
		return t.Descriptor.Type != kind || marked && which != t.Descriptor.Version && !byDigest
	})
	switch len(fitting) {
	case 0:
		return Type{}, fmt.Errorf("%w as %.100q; `weir operators` lists them all", ErrNotFound, name)
	case 1:
		return fitting[0], nil
	}
	var names []string
	for _, t := range fitting {
		if marked {
			names = append(names, kind+"@"+module.Short(t.Digest))
		} else {
			names = append(names, Name(t.Descriptor))
		}
	}
	return Type{}, fmt.Errorf("%d types were added as %s; name one of %.400s", len(fitting), name, strings.Join(names, ", "))
}

// removeHere leaves a type that was added here unless a client of this node asks.
func (r *Repository) removeHere(digest string, byClient bool) error {
	r.changing.Lock()
	defer r.changing.Unlock()
	switch k := r.types[digest]; {
	case k == nil, k.added && !byClient:
		return nil
	case r.inUse(k):
		return fmt.Errorf("%w: an operator on this node runs %s; stop its query first", ErrInUse, Name(k.Descriptor))
	default:
		return r.discard(k)
	}
}

func (r *Repository) dropCopy(request parcel) {
	if r.removeHere(request.digest, false) != nil {
		r.send(request.from, parcel{kind: kindBusy, digest: request.digest})
	}
}
