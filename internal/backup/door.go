package backup

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"time"
)

// A running node writes a backup to whoever connects to a socket in its store. So those who may
// read the store's files may back it up, and nobody else, and it takes neither a port nor a login.
const (
	doorDir  = "control"
	doorFile = "backup.sock"
	// maxSocketPath is the shortest of the systems' limits.
	maxSocketPath = 103
	// stallLimit gives up on a reader, for whom pages are kept that the store no longer needs.
	stallLimit = 5 * time.Minute
)

// socketPath is good until release.
func socketPath(store string) (path string, release func(), err error) {
	path = filepath.Join(store, doorDir, doorFile)
	if len(path) <= maxSocketPath {
		return path, func() {}, nil
	}
	if runtime.GOOS != "linux" {
		return "", nil, fmt.Errorf("%s is too long for a socket; give the store a shorter path", path)
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return "", nil, err
	}
	return fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), doorFile), func() { _ = dir.Close() }, nil
}

// Serve offers backups of a store until stop, which ends one that is under way.
func Serve(s Source, log *slog.Logger) (stop func() error, err error) {
	dir := filepath.Join(s.Dir, doorDir)
	if err := errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o700)); err != nil {
		return nil, err
	}
	path, release, err := socketPath(s.Dir)
	if err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	listener, err := net.Listen("unix", path)
	if err != nil {
		release()
		return nil, errors.Join(err, os.Remove(dir))
	}
	_ = os.Chmod(path, 0o600) // its directory keeps others out
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() {
		for ctx.Err() == nil {
			if conn, err := listener.Accept(); err == nil {
				s.serve(ctx, conn, log)
			} else if ctx.Err() == nil {
				time.Sleep(100 * time.Millisecond) // the process is out of files
			}
		}
	})
	return func() error {
		cancel()
		_ = listener.Close() // which removes its file
		serving.Wait()
		release()
		_ = os.Remove(dir) // the next start does so too
		return nil
	}, nil
}

func (s Source) serve(ctx context.Context, conn net.Conn, log *slog.Logger) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	began, w := time.Now(), bufio.NewWriter(impatient{conn})
	if err, unsent := s.write(w), w.Flush(); err != nil || unsent != nil {
		log.Warn("a backup has failed", "error", errors.Join(err, unsent))
	} else {
		log.Info("backup taken", "took", time.Since(began).Round(time.Millisecond))
	}
}

type impatient struct{ net.Conn }

func (c impatient) Write(p []byte) (int, error) {
	_ = c.SetWriteDeadline(time.Now().Add(stallLimit)) // the write tells of a socket that is closed
	return c.Conn.Write(p)
}

func dial(store string) (net.Conn, error) {
	path, release, err := socketPath(store)
	if err != nil {
		return nil, err
	}
	defer release()
	return net.Dial("unix", path)
}
