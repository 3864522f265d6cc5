package repository

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/module"
	"github.com/weir-mesh/weir/internal/units"
	"github.com/weir-mesh/weir/operators"
)

// Add keeps and announces a type whose modules all have digests. If the node lacks some
// of those, it only lists them: Upload them, and call again. Adding a type twice is harmless.
func (r *Repository) Add(ctx context.Context, d operators.Descriptor) (missing []string, err error) {
	if err := r.checkVersion(d); err != nil {
		return nil, err
	}
	uploaded := map[string][]byte{}
	for _, digest := range Modules(d) {
		if code := r.uploads.whole(digest); code != nil {
			uploaded[digest] = code
		} else if _, err := r.Module(digest); errors.Is(err, ErrAbsent) {
			missing = append(missing, digest)
		} else if err != nil {
			return nil, err
		}
	}
	if len(missing) > 0 {
		return missing, nil
	}
	packs := map[string][]byte{}
	defer r.uploads.discard(Modules(d)...)
	for _, m := range d.Implementations {
		if code := uploaded[m.Digest]; code != nil && packs[m.Digest] == nil {
			if err := r.config.Check(ctx, m.Digest, code); err != nil && len(d.Implementations) > 1 {
				return nil, fmt.Errorf("implementation %s: %w", m.Name, err)
			} else if err != nil {
				return nil, err
			}
			packs[m.Digest] = makePack(code)
		}
	}
	r.changing.Lock()
	defer r.changing.Unlock()
	if err := r.checkVersion(d); err != nil {
		return nil, err
	}
	if missing = slices.DeleteFunc(Modules(d), func(digest string) bool { return packs[digest] != nil || r.modules[digest] != nil }); len(missing) > 0 {
		return missing, nil // they were removed meanwhile
	}
	return nil, r.keep(&kept{Descriptor: d, added: true}, packs)
}

func (r *Repository) checkVersion(d operators.Descriptor) error {
	rivals := slices.DeleteFunc(r.Types(), func(t Type) bool { return Name(t.Descriptor) != Name(d) })
	if digest := d.Digest(); len(rivals) == 0 || slices.ContainsFunc(rivals, func(t Type) bool { return t.Digest == digest }) {
		return nil
	}
	return fmt.Errorf("%w: the node %s holds %s with other content; raise the version, or first run `weir operators rm %[3]s`", ErrConflict, rivals[0].holders()[0], Name(d))
}

// keep stores a type with some of its modules. It needs r.changing, as does the rest of this file.
func (r *Repository) keep(k *kept, packs map[string][]byte) error {
	var bytes int64
	r.locked(func() {
		for digest, pack := range packs {
			if f := r.fetches[digest]; r.modules[digest] != nil {
				delete(packs, digest)
			} else if bytes += int64(len(pack)); f != nil {
				bytes -= f.reserved
			}
		}
	})
	if err := r.makeRoom(k.Descriptor, bytes); err != nil {
		return err
	}
	if err := r.write(k, packs); err != nil {
		return errors.Join(err, r.removeUnnamed(Modules(k.Descriptor)))
	}
	return nil
}

// write stores the modules before the type that names them.
func (r *Repository) write(k *kept, packs map[string][]byte) error {
	for digest, pack := range packs {
		if err := r.shelf.write(fileName(digest, moduleSuffix), pack); err != nil {
			return err
		}
		r.locked(func() {
			r.modules[digest] = &stored{bytes: int64(len(pack)), used: time.Now()}
			delete(r.damage, digest)
		})
	}
	digest := k.Digest()
	earlier := r.types[digest]
	if earlier != nil && (earlier.added || !k.added) {
		return nil
	}
	if err := r.shelf.write(k.file(), k.Canonical()); err != nil {
		return err
	}
	if err := r.announce(k); err != nil {
		return errors.Join(err, r.shelf.remove(k.file()))
	}
	r.locked(func() {
		r.types[digest] = k
		delete(r.damage, digest)
	})
	if earlier == nil {
		return nil
	}
	r.config.Mesh.Unpost(earlier.notice)
	return r.shelf.remove(earlier.file())
}

// makeRoom gives up copies that no operator uses, the longest unused first, until a type and so many more bytes fit.
func (r *Repository) makeRoom(d operators.Descriptor, bytes int64) error {
	digest, needed := d.Digest(), Modules(d)
	for {
		u := r.Usage()
		crowded := r.types[digest] == nil && len(r.types) >= maxTypes
		if !crowded && (bytes <= 0 || u.Bytes+bytes <= u.QuotaBytes) {
			return nil
		}
		spare := slices.DeleteFunc(slices.Collect(maps.Values(r.types)), func(k *kept) bool {
			return k.added || r.inUse(k) || slices.ContainsFunc(Modules(k.Descriptor), func(m string) bool { return slices.Contains(needed, m) })
		})
		switch {
		case len(spare) > 0 && bytes <= u.QuotaBytes:
			oldest := slices.MinFunc(spare, func(a, b *kept) int { return r.lastUsed(a).Compare(r.lastUsed(b)) })
			r.config.Log.Info("giving up a copy of a type, to make room", "type", Name(oldest.Descriptor))
			if err := r.discard(oldest); err != nil {
				return err
			}
		case crowded:
			return fmt.Errorf("%w: it holds %d; remove some with `weir operators rm`", ErrFull, maxTypes)
		default:
			return fmt.Errorf("%w: %s needs %s, and %s of %s are taken; remove some with `weir operators rm`, or raise limits.modules",
				ErrFull, Name(d), units.FormatSize(bytes), units.FormatSize(u.Bytes), units.FormatSize(u.QuotaBytes))
		}
	}
}

func (r *Repository) lastUsed(k *kept) (last time.Time) {
	for _, digest := range Modules(k.Descriptor) {
		if m := r.modules[digest]; m != nil && m.used.After(last) {
			last = m.used
		}
	}
	return last
}

// inUse reports whether an operator runs a module that would go with the type.
func (r *Repository) inUse(k *kept) bool {
	return slices.ContainsFunc(Modules(k.Descriptor), func(digest string) bool { return r.config.InUse(digest) && r.namings(digest) == 1 })
}

// namings counts the types that have a module.
func (r *Repository) namings(digest string) (count int) {
	for _, k := range r.types {
		if slices.Contains(Modules(k.Descriptor), digest) {
			count++
		}
	}
	return count
}

func (r *Repository) discard(k *kept) error {
	if err := r.shelf.remove(k.file()); err != nil {
		return err
	}
	r.config.Mesh.Unpost(k.notice)
	r.locked(func() { delete(r.types, k.Digest()) })
	return r.removeUnnamed(Modules(k.Descriptor))
}

// removeUnnamed removes those of some modules that no type has.
func (r *Repository) removeUnnamed(digests []string) error {
	for _, digest := range digests {
		if r.namings(digest) > 0 {
			continue
		}
		if err := r.shelf.remove(fileName(digest, moduleSuffix)); err != nil {
			return fmt.Errorf("remove the module %s: %w", module.Short(digest), err)
		}
		r.locked(func() {
			delete(r.modules, digest)
			delete(r.damage, digest)
		})
	}
	return nil
}
