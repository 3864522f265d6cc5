package repository

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/weir-mesh/weir/internal/module"
)

// IsFileName is true of the names that a repository's files have.
func IsFileName(name string) bool {
	hex, suffix, _ := strings.Cut(name, ".")
	return len(hex) == 64 && strings.Trim(hex, "0123456789abcdef") == "" && slices.Contains([]string{addedSuffix, copySuffix, moduleSuffix}, "."+suffix)
}

// CheckFormat refuses a store whose repository is of a later release, and changes nothing.
func CheckFormat(store string) error {
	return eachFile(store, func(name string) bool { return !strings.HasSuffix(name, moduleSuffix) }, func(name string, text []byte) error {
		if _, ok := readCanonical(text); !ok && strings.HasPrefix(name, fileName(module.Digest(text), ".")) {
			return laterType(name)
		}
		return nil
	})
}

func laterType(name string) error {
	return fmt.Errorf("the store's type %s is from a later release of weir; run that, or remove the file", name)
}

// EachFile reads those of a store, which may be in use: no file changes once it has its name.
func EachFile(store string, visit func(name string, data []byte) error) error {
	return eachFile(store, func(string) bool { return true }, visit)
}

func eachFile(store string, wanted func(name string) bool, visit func(name string, data []byte) error) error {
	shelf := newDiskShelf(store)
	sizes, err := shelf.sizes()
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(sizes)) {
		if !IsFileName(name) || !wanted(name) {
			continue
		}
		data, err := shelf.read(name)
		if err == nil {
			err = visit(name, data)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) { // it has just been removed
			return err
		}
	}
	return nil
}

// WriteFile takes a name for which IsFileName holds, and a store that is not in use.
func WriteFile(store, name string, data []byte) error { return newDiskShelf(store).write(name, data) }
