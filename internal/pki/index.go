package pki

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/pki/keyfile"
)

const indexFormat = 1

// index is the content of indexFile. Every later release must read it.
type index struct {
	Format       int       `json:"format"`
	Authority    string    `json:"authority"`
	List         uint64    `json:"list"`
	ListedAt     time.Time `json:"listed_at"`
	Certificates []Entry   `json:"certificates"` // oldest first
}

// Entry is what an authority remembers of a certificate.
type Entry struct {
	Name      string    `json:"name"`
	Groups    []string  `json:"groups"`
	Serial    Serial    `json:"serial,string"`
	NotAfter  time.Time `json:"not_after"`
	RevokedAt time.Time `json:"revoked_at,omitzero"`
}

// Revoked reports whether the certificate is.
func (e Entry) Revoked() bool { return !e.RevokedAt.IsZero() }

// Nodes returns each node's latest certificate, by name. It needs no key.
func Nodes(dir string) ([]Entry, error) {
	x, err := readIndex(dir)
	if err != nil {
		return nil, err
	}
	latest := make(map[string]Entry)
	for _, e := range x.Certificates {
		latest[e.Name] = e
	}
	var nodes []Entry
	for _, name := range slices.Sorted(maps.Keys(latest)) {
		nodes = append(nodes, latest[name])
	}
	return nodes, nil
}

func readIndex(dir string) (*index, error) {
	file, err := readPart(dir, indexFile)
	if err != nil {
		return nil, err
	}
	var x index
	err = json.Unmarshal(keyfile.Text(file.Data), &x)
	switch {
	case x.Format > indexFormat:
		return nil, fmt.Errorf("%s has format %d, and this release reads format %d; run the release that wrote it", file.Path, x.Format, indexFormat)
	case err != nil || x.Format != indexFormat:
		return nil, fmt.Errorf("%s is damaged; restore it from a backup", file.Path)
	}
	return &x, nil
}

// readPart reads one of the files that Init wrote.
func readPart(dir, name string) (keyfile.File, error) {
	file, err := keyfile.Read(filepath.Join(dir, name))
	if errors.Is(err, fs.ErrNotExist) {
		err = InputError{fmt.Errorf("%s has no %s; give the authority's directory, or make one with `weir keys init %s`", dir, name, keyfile.ShellWord(dir))}
	}
	return file, err
}

func (x *index) latest(name string) (Entry, bool) {
	for _, e := range slices.Backward(x.Certificates) {
		if e.Name == name {
			return e, true
		}
	}
	return Entry{}, false
}

// revoke returns how many of a node's certificates were not yet revoked.
func (x *index) revoke(name string, now time.Time) (count int) {
	now = now.UTC().Truncate(time.Second)
	for i, e := range x.Certificates {
		if e.Name == name && !e.Revoked() {
			x.Certificates[i].RevokedAt = now
			count++
		}
	}
	if count > 0 {
		x.List, x.ListedAt = x.List+1, now
	}
	return count
}
