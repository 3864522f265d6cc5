package acceptance

import (
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"
)

// capture passes connections on to a node's link port, and keeps what they carry.
type capture struct {
	address string

	mu      sync.Mutex
	streams []*transcript
}

func startCapture(t *testing.T, target string) *capture {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	c := &capture{address: listener.Addr().String()}
	var running sync.WaitGroup
	running.Go(func() {
		for {
			in, err := listener.Accept()
			if err != nil {
				return
			}
			out, err := net.Dial("tcp", target)
			if err != nil {
				in.Close()
				continue
			}
			running.Go(func() { c.pass(in, out) })
			running.Go(func() { c.pass(out, in) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		running.Wait()
	})
	return c
}

func (c *capture) pass(from, to net.Conn) {
	stream := new(transcript)
	c.mu.Lock()
	c.streams = append(c.streams, stream)
	c.mu.Unlock()
	_, _ = io.Copy(io.MultiWriter(stream, to), from) // either end may hang up
	from.Close()
	to.Close()
}

func (c *capture) bytes() (all []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, stream := range c.streams {
		all = append(all, stream.bytes()...)
	}
	return all
}

// filesIn joins the content of all files under a directory.
func filesIn(t *testing.T, dir string) (all []byte) {
	t.Helper()
	files := os.DirFS(dir)
	must(t, fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(filepath.Join(dir, path))
		all = append(all, content...)
		return err
	}))
	return all
}
