//go:build linux

package crash

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/weir-mesh/weir/internal/testproc"
)

// Each event has one marker, in its data and in an attribute.
const (
	markerPrefix = "MARKER-"
	secretMarker = markerPrefix + "7f3a-secret"
	// The other two are not confidential, and show that the search can see. Outsiders only
	// relay the first, so it is in their memory as their links bring it. They subscribe to the second.
	relayedMarker   = markerPrefix + "91c4-passer"
	deliveredMarker = markerPrefix + "d25e-notice"
)

// lookout searches the memory, the stores and the logs of the nodes outside the group.
type lookout struct {
	t         *testing.T
	outsiders []*testproc.Node
	// seen counts by place and marker.
	seen     map[[2]string]int
	searches int
}

func newLookout(t *testing.T, outsiders ...*testproc.Node) *lookout {
	return &lookout{t: t, outsiders: outsiders, seen: map[[2]string]int{}}
}

func (l *lookout) watches(n *testproc.Node) bool { return slices.Contains(l.outsiders, n) }

func (l *lookout) search() {
	l.searches++
	for _, n := range l.outsiders {
		if n.Up() {
			l.searchIn("the memory of "+n.Name, n.Memory)
		}
		l.searchIn("the store of "+n.Name, func(to io.Writer) error { return copyFiles(to, n.Store) })
		l.searchIn("the log of "+n.Name, func(to io.Writer) error {
			_, err := io.WriteString(to, n.Log())
			return err
		})
	}
}

func (l *lookout) searchIn(place string, copyTo func(io.Writer) error) {
	found := markers{count: map[string]int{}}
	must(l.t, copyTo(&found))
	if found.count[secretMarker] > 0 {
		l.t.Errorf("%s holds what is confidential: %q", place, found.leak)
	}
	for marker, count := range found.count {
		l.seen[[2]string{place, marker}] += count
	}
}

// conclude searches once more, and wants to have seen what is no secret.
func (l *lookout) conclude() {
	l.search()
	for _, n := range l.outsiders {
		for _, control := range [][2]string{{"the memory of " + n.Name, relayedMarker}, {"the store of " + n.Name, deliveredMarker}} {
			if l.seen[control] == 0 {
				l.t.Fatalf("the search of %s never found %s, so it would miss a leak too", control[0], control[1])
			}
		}
	}
	l.t.Logf("%d searches of the outsiders' memory, stores and logs; each of the two controls was found at each outsider", l.searches)
}

// copyFiles leaves out those that go meanwhile.
func copyFiles(to io.Writer, dir string) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			var content []byte
			if content, err = os.ReadFile(path); err == nil {
				_, err = to.Write(content)
			}
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
}

// markers counts those in what is written to it.
type markers struct {
	count map[string]int
	// leak is a secret one with what surrounds it, which names its event.
	leak string
	// tail is the end of the last write, too short for a marker.
	tail []byte
}

func (m *markers) Write(p []byte) (int, error) {
	const short = len(secretMarker) - 1
	seam := append(m.tail, p[:min(len(p), short)]...) //nolint:gocritic // tail is replaced below
	m.find(seam)
	m.find(p)
	if len(p) >= short {
		seam = p
	}
	m.tail = bytes.Clone(seam[max(len(seam)-short, 0):])
	return len(p), nil
}

func (m *markers) find(text []byte) {
	for at := 0; ; at++ {
		skip := bytes.Index(text[at:], []byte(markerPrefix))
		if at += skip; skip < 0 || at+len(secretMarker) > len(text) {
			return
		}
		switch marker := string(text[at : at+len(secretMarker)]); marker {
		case secretMarker:
			m.leak = string(text[max(at-200, 0):min(at+100, len(text))])
			fallthrough
		case relayedMarker, deliveredMarker:
			m.count[marker]++
		}
	}
}
