package sensorlog

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"time"
)

// source supplies a log's bytes. Only progress may be called concurrently.
type source interface {
	io.ReadCloser
	// ready reports whether Read would return at once. To find out it may
	// wait, but in all no longer than the last call to allow said.
	ready() bool
	allow(wait time.Duration)
	// snapshot returns the text so far from its start, without moving Read, or
	// nil if the source cannot be read twice.
	snapshot() io.Reader
	progress() (read, total int64)
}

func openSource(ctx context.Context, path string, follow bool) (source, error) {
	if path == "-" {
		return openStdin(ctx, follow)
	}
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, cannotOpen(path, err)
	case info.IsDir():
		return nil, refuse(0, path+" is a directory", "name a file in it")
	case !info.Mode().IsRegular():
		return newPipe(ctx, func() (io.ReadCloser, error) { return openPath(path) }), nil
	}
	handle, err := openPath(path)
	if err != nil {
		return nil, err
	}
	f := &file{ctx: ctx, handle: handle, path: path, follow: follow}
	f.size.Store(info.Size())
	return f, nil
}

func openStdin(ctx context.Context, follow bool) (source, error) {
	stdin := os.Stdin
	info, err := stdin.Stat()
	if err != nil {
		return nil, cannotOpen("standard input", err)
	}
	if at, err := stdin.Seek(0, io.SeekCurrent); err != nil || at != 0 || !info.Mode().IsRegular() {
		return newPipe(ctx, func() (io.ReadCloser, error) { return io.NopCloser(stdin), nil }), nil //nolint:nilerr // what cannot seek is a pipe
	}
	f := &file{ctx: ctx, handle: stdin, follow: follow}
	f.size.Store(info.Size())
	return f, nil
}

func openPath(path string) (*os.File, error) {
	handle, err := os.Open(path)
	if err != nil {
		return nil, cannotOpen(path, err)
	}
	return handle, nil
}

func cannotOpen(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return refuse(0, "cannot open "+path+": "+err.Error(), "check the path and its permissions")
}
