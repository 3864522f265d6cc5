package repository

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/weir-mesh/weir/internal/safefile"
)

// shelf is a flat set of files. A write is all or nothing, and removing what is not there succeeds.
type shelf interface {
	sizes() (map[string]int64, error)
	read(name string) ([]byte, error)
	write(name string, data []byte) error
	remove(name string) error
}

const (
	formatPrefix    = "format-"
	format          = formatPrefix + "1"
	temporarySuffix = ".tmp"
)

// diskShelf is a directory, which appears with its first file.
type diskShelf string

func newDiskShelf(store string) diskShelf {
	return diskShelf(filepath.Join(store, "operators", format))
}

func (d diskShelf) path(name string) string { return filepath.Join(string(d), name) }

func (d diskShelf) sizes() (map[string]int64, error) {
	formats, _ := os.ReadDir(d.path("..")) // whatever is wrong with it shows below
	for _, other := range formats {
		if strings.HasPrefix(other.Name(), formatPrefix) && other.Name() != format {
			return nil, fmt.Errorf("%s is from a later release of weir; run that, or remove the directory and add the types again", d.path("../"+other.Name()))
		}
	}
	entries, err := os.ReadDir(string(d))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, diskError(err)
	}
	sizes := map[string]int64{}
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil {
			return nil, diskError(err)
		}
		sizes[entry.Name()] = info.Size()
	}
	return sizes, nil
}

func (d diskShelf) read(name string) ([]byte, error) {
	data, err := os.ReadFile(d.path(name))
	return data, diskError(err)
}

func (d diskShelf) write(name string, data []byte) error {
	if _, err := os.Stat(string(d)); err != nil {
		if err := errors.Join(os.MkdirAll(string(d), 0o700), safefile.SyncDir(d.path("..")), safefile.SyncDir(d.path("../.."))); err != nil {
			return diskError(err)
		}
	}
	temporary, err := os.CreateTemp(string(d), "*"+temporarySuffix)
	if err != nil {
		return diskError(err)
	}
	return diskError(safefile.Replace(d.path(name), temporary, data))
}

func (d diskShelf) remove(name string) error {
	err := os.Remove(d.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err == nil {
		err = safefile.SyncDir(string(d))
	}
	return diskError(err)
}

func diskError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w; check the store's permissions and free space", ErrDisk, err)
}

// memoryShelf is for a node with no store. It shares its slices, which nobody changes.
type memoryShelf struct{ files sync.Map }

func (*memoryShelf) sizes() (map[string]int64, error) { return nil, nil }

func (m *memoryShelf) read(name string) ([]byte, error) {
	if data, ok := m.files.Load(name); ok {
		return data.([]byte), nil
	}
	return nil, fs.ErrNotExist
}

func (m *memoryShelf) write(name string, data []byte) error {
	m.files.Store(name, data)
	return nil
}

func (m *memoryShelf) remove(name string) error {
	m.files.Delete(name)
	return nil
}
