// Package keyfile reads and writes the files that hold keys.
package keyfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"runtime"
	"strings"
)

// maxBytes leaves room for the index of the largest mesh.
const maxBytes = 32 << 20

// ErrExposed is wrapped by the error for a private key that others may use.
var ErrExposed = errors.New("other users have access to it")

// File is a file as it was read.
type File struct {
	Path string
	Data []byte
	mode fs.FileMode
}

// Read reads a file of bounded size.
func Read(path string) (File, error) {
	f, err := os.Open(path)
	if err != nil {
		return File{}, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return File{}, err
	}
	if info.IsDir() {
		return File{}, fmt.Errorf("%s is a directory; name a file in it", path)
	}
	data, err := io.ReadAll(io.LimitReader(f, maxBytes+1))
	if len(data) > maxBytes {
		return File{}, fmt.Errorf("%s is too large to be a file of `weir keys`; check the path", path)
	}
	return File{Path: path, Data: data, mode: info.Mode()}, err
}

// CheckPrivate refuses a file to which anyone but its owner has access.
func (f File) CheckPrivate() error {
	if !isOpen(f.mode) {
		return nil
	}
	return fmt.Errorf("%s holds a private key, and %w (mode %04o); run: chmod 600 %s", f.Path, ErrExposed, f.mode.Perm(), ShellWord(f.Path))
}

// isOpen is false on Windows, where the mode says nothing about who may read.
func isOpen(mode fs.FileMode) bool { return runtime.GOOS != "windows" && mode.Perm()&0o077 != 0 }

// Text undoes what editors do to a text file: a byte order mark and CRLF.
func Text(data []byte) []byte {
	return bytes.ReplaceAll(bytes.TrimPrefix(data, []byte("\xef\xbb\xbf")), []byte("\r\n"), []byte("\n"))
}

var plainWord = regexp.MustCompile(`^[\w./:@+-]+$`)

// ShellWord writes a path so that a suggested command can be pasted.
func ShellWord(path string) string {
	switch {
	case plainWord.MatchString(path):
		return path
	case runtime.GOOS == "windows":
		return `"` + path + `"`
	}
	return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
}
