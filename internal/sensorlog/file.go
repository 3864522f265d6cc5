package sensorlog

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"sync/atomic"
	"time"

	"github.com/weir-mesh/weir/internal/ctxtime"
)

const (
	pollEvery = 100 * time.Millisecond
	// tailBytes of what was last read must still be in place before reading on.
	// The size alone misses a file that was cut and has grown back.
	tailBytes = 256
)

var (
	errReplaced   = errors.New("the file was truncated or replaced")
	errUnfinished = errors.New("the file is still being written")
)

// file is a regular file as a source. When it follows, Read never gives io.EOF;
// it gives errReplaced once, then goes on from the start of the new content.
type file struct {
	ctx    context.Context
	handle *os.File
	path   string // empty for standard input
	follow bool
	tail   []byte

	offset, size atomic.Int64
}

func (f *file) Read(p []byte) (int, error) {
	for {
		if err := f.ctx.Err(); err != nil {
			return 0, err
		}
		// Rotation is looked for first, so that the old file's last rows are read.
		rotated := f.follow && f.rotated()
		n, err := f.handle.ReadAt(p, f.offset.Load())
		if f.follow && f.truncated() {
			return 0, f.restart()
		}
		if n > 0 {
			f.offset.Add(int64(n))
			f.tail = append(f.tail, p[max(n-tailBytes, 0):n]...)
			f.tail = f.tail[max(len(f.tail)-tailBytes, 0):]
			return n, nil
		}
		if !f.follow || !errors.Is(err, io.EOF) {
			return 0, err
		}
		if rotated {
			return 0, f.reopen()
		}
		ctxtime.Sleep(f.ctx, pollEvery)
	}
}

func (f *file) truncated() bool {
	now := make([]byte, len(f.tail))
	n, err := f.handle.ReadAt(now, f.offset.Load()-int64(len(now)))
	return (err == nil || errors.Is(err, io.EOF)) && !bytes.Equal(now[:n], f.tail)
}

// rotated reports whether another file has the path and has been written to.
// Until it has, the logger may still hold the old one.
func (f *file) rotated() bool {
	held, err := f.handle.Stat()
	if err != nil {
		return false
	}
	f.size.Store(held.Size())
	named, err := os.Stat(f.path)
	return err == nil && named.Mode().IsRegular() && named.Size() > 0 && !os.SameFile(held, named)
}

func (f *file) reopen() error {
	handle, err := openPath(f.path)
	if err != nil {
		return err
	}
	_ = f.handle.Close() // it was only read
	f.handle = handle
	return f.restart()
}

func (f *file) restart() error {
	f.offset.Store(0)
	f.tail = nil
	return errReplaced
}

func (f *file) ready() bool {
	if !f.follow {
		return true
	}
	info, err := f.handle.Stat()
	return err != nil || info.Size() != f.offset.Load()
}

func (f *file) allow(time.Duration) {}

func (f *file) snapshot() io.Reader { return &snapshot{file: f} }

func (f *file) progress() (read, total int64) {
	read = f.offset.Load()
	return read, max(read, f.size.Load())
}

func (f *file) Close() error {
	if f.path == "" {
		return nil
	}
	return f.handle.Close()
}

// snapshot reads a file again. A followed file ends in errUnfinished, so that
// its last line counts only if it is whole.
type snapshot struct {
	file   *file
	offset int64
}

func (s *snapshot) Read(p []byte) (int, error) {
	if err := s.file.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := s.file.handle.ReadAt(p, s.offset)
	s.offset += int64(n)
	if s.file.follow && errors.Is(err, io.EOF) {
		err = errUnfinished
	}
	return n, err
}
