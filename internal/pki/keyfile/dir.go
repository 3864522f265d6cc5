package keyfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/weir-mesh/weir/internal/safefile"
)

// The modes of the files in a Dir.
const (
	Private fs.FileMode = 0o600
	Public  fs.FileMode = 0o644
)

// Dir is a directory that one process at a time writes to.
type Dir struct {
	path string
	lock *flock.Flock
}

// Make creates a private directory, or makes an empty one private. One that
// holds files may have other uses, so it keeps its mode: see IsShared.
func Make(path string) error {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	entries, err := os.ReadDir(path)
	if err != nil || len(entries) > 0 {
		return err
	}
	if err := os.Chmod(path, 0o700); err != nil {
		return err
	}
	return safefile.SyncDir(filepath.Dir(filepath.Clean(path)))
}

// IsShared reports whether others than its owner have access to a directory.
func IsShared(path string) bool {
	info, err := os.Stat(path)
	return err == nil && isOpen(info.Mode())
}

// Lock waits until no other Dir holds path.
func Lock(path string) (*Dir, error) {
	lock := flock.New(filepath.Join(path, ".lock"), flock.SetPermissions(Private))
	if err := lock.Lock(); err != nil {
		return nil, fmt.Errorf("cannot lock %s: %w; run the command as the user who owns it", path, err)
	}
	return &Dir{path: path, lock: lock}, nil
}

// Close lets the next one in.
func (d *Dir) Close() error { return d.lock.Close() }

// Path is that of a file in d.
func (d *Dir) Path(name string) string { return filepath.Join(d.path, name) }

// CheckFree wraps fs.ErrExist if any of the names is taken.
func (d *Dir) CheckFree(names ...string) error {
	for _, name := range names {
		switch _, err := os.Lstat(d.Path(name)); {
		case err == nil:
			return fmt.Errorf("%s: %w", d.Path(name), fs.ErrExist)
		case !errors.Is(err, fs.ErrNotExist):
			return err
		}
	}
	return nil
}

// Write leaves either the old file or the new one, whenever the power fails.
func (d *Dir) Write(name string, data []byte, mode fs.FileMode) error {
	if err := d.write(name, data, mode); err != nil {
		return fmt.Errorf("cannot write %s: %w; check the directory's owner and free space", d.Path(name), err)
	}
	return nil
}

func (d *Dir) write(name string, data []byte, mode fs.FileMode) error {
	f, err := os.CreateTemp(d.path, "."+name+".*")
	if err != nil {
		return err
	}
	if err := f.Chmod(mode); err != nil {
		return errors.Join(err, f.Close(), os.Remove(f.Name()))
	}
	return safefile.Replace(d.Path(name), f, data)
}
