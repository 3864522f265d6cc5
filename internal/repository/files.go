package repository

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/module"
	"github.com/weir-mesh/weir/operators"
)

// A file's name is its digest in hexadecimal, and one of these.
const (
	addedSuffix  = ".added.json"
	copySuffix   = ".copy.json"
	moduleSuffix = ".wasm.zst"
)

const digestPrefix = "sha256:"

func fileName(digest, suffix string) string { return strings.TrimPrefix(digest, digestPrefix) + suffix }

func (k *kept) file() string {
	if k.added {
		return fileName(k.Digest(), addedSuffix)
	}
	return fileName(k.Digest(), copySuffix)
}

// restore reads the types and lists the modules. It removes what a crash left half done.
func (r *Repository) restore() error {
	sizes, err := r.shelf.sizes()
	if err != nil {
		return err
	}
	var leftovers []string
	for _, name := range slices.Sorted(maps.Keys(sizes)) { // a type that was added comes before its copy
		hex, _, _ := strings.Cut(name, ".")
		switch digest, suffix := digestPrefix+hex, name[len(hex):]; {
		case suffix == moduleSuffix:
			r.modules[digest] = &stored{bytes: sizes[name]}
		case suffix == temporarySuffix, suffix == copySuffix && r.types[digest] != nil:
			leftovers = append(leftovers, name)
		case suffix == addedSuffix, suffix == copySuffix:
			text, err := r.shelf.read(name)
			if err != nil {
				return err
			}
			if module.Digest(text) != digest {
				r.noteDamage(digest, "the type "+module.Short(digest)+" was damaged in the store, and is gone from this node; add it again")
				leftovers = append(leftovers, name)
			} else if d, ok := readCanonical(text); ok {
				r.types[digest] = &kept{Descriptor: d, added: suffix == addedSuffix}
			} else {
				return laterType(name)
			}
		}
	}
	for _, name := range leftovers {
		if err := r.shelf.remove(name); err != nil {
			return err
		}
	}
	return r.removeUnnamed(slices.Collect(maps.Keys(r.modules)))
}

// readCanonical takes only a descriptor that is complete, and written as this release would.
func readCanonical(text []byte) (operators.Descriptor, bool) {
	d, err := operators.ParseDescriptor("", bytes.NewReader(text))
	return d, err == nil && bytes.Equal(d.Canonical(), text)
}

func (r *Repository) noteDamage(digest, problem string) {
	r.config.Log.Warn(problem)
	r.locked(func() { r.damage[digest] = problem })
}

func (r *Repository) has(digest string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.modules[digest] != nil
}

// Module reads a module, and checks its digest. One that is damaged is removed, and so absent.
func (r *Repository) Module(digest string) ([]byte, error) {
	_, code, err := r.load(digest)
	return code, err
}

func (r *Repository) load(digest string) (pack, code []byte, err error) {
	r.changing.Lock()
	defer r.changing.Unlock()
	m, name := r.modules[digest], fileName(digest, moduleSuffix)
	if m == nil {
		return nil, nil, ErrAbsent
	}
	if pack, err = r.shelf.read(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, err
	}
	if code, err = unpack(digest, pack); err == nil {
		m.used = time.Now()
		return pack, code, nil
	}
	r.noteDamage(digest, fmt.Sprintf("the module %s was damaged in the store, and is gone from this node; unless another has it, add its type again", module.Short(digest)))
	r.locked(func() { delete(r.modules, digest) })
	_ = r.shelf.remove(name) // a good one will replace it, or the next start find it again
	return nil, nil, ErrAbsent
}
