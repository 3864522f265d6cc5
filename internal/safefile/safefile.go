// Package safefile makes changes to files outlast a loss of power.
package safefile

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
)

// Replace writes data to a temporary file in the directory of path, and moves that
// there. It leaves either the old file or the new one, and never the temporary one.
func Replace(path string, temporary *os.File, data []byte) error {
	defer os.Remove(temporary.Name())
	_, err := temporary.Write(data)
	if err := errors.Join(err, temporary.Sync(), temporary.Close()); err != nil {
		return err
	}
	if err := os.Rename(temporary.Name(), path); err != nil {
		return err
	}
	return SyncDir(filepath.Dir(path))
}

// SyncDir syncs the names in a directory, except on Windows, which has no way to.
func SyncDir(path string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
