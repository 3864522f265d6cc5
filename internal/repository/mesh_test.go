package repository

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/module"
	"github.com/weir-mesh/weir/operators"
)

var errUnrunnable = errors.New("it cannot be run")

// world is a mesh in which each node sends over one link of its own. It needs synctest.
type world struct {
	t *testing.T

	mu      sync.Mutex
	nodes   map[string]*node
	notices map[uint64]Notice
	posted  uint64
}

type node struct {
	*Repository
	w    *world
	name string
	out  chan func()
	// picky has it find every module unrunnable.
	picky bool

	// The world's lock guards the rest.
	bytesPerSecond    int
	delay             time.Duration
	cut               bool
	using             string
	queued, mostQueue int
	sentBytes         int
	// tamper may change what the node sends, or with nil lose it.
	tamper func(body []byte) []byte
}

func newWorld(t *testing.T) *world {
	return &world{t: t, nodes: map[string]*node{}, notices: map[uint64]Notice{}}
}

func (w *world) do(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

// start replaces any node of the same name.
func (w *world) start(name string, config Config) *node {
	w.t.Helper()
	if earlier := w.nodes[name]; earlier != nil {
		earlier.Close()
	}
	n := &node{w: w, name: name, out: make(chan func(), 1<<12), bytesPerSecond: 8000, delay: 300 * time.Millisecond}
	config.Node, config.Mesh, config.Log = name, n, slog.New(slog.DiscardHandler)
	config.InUse = func(digest string) (used bool) {
		w.do(func() { used = n.using == digest })
		return used
	}
	config.Check = func(context.Context, string, []byte) (err error) {
		if n.picky {
			err = errUnrunnable
		}
		return err
	}
	var err error
	if n.Repository, err = Open(config); err != nil {
		w.t.Fatal(err)
	}
	w.do(func() {
		w.nodes[name] = n
		for id, notice := range w.notices {
			if notice.Node == name {
				delete(w.notices, id)
			}
		}
	})
	if err := n.Start(); err != nil {
		w.t.Fatal(err)
	}
	go func() {
		for transmit := range n.out {
			transmit()
		}
	}()
	w.t.Cleanup(func() {
		n.Close()
		close(n.out)
		time.Sleep(time.Hour) // until the link is empty
	})
	return n
}

func (n *node) Post(terms []byte) (id uint64, _ error) {
	n.w.do(func() {
		n.w.posted++
		id, n.w.notices[n.w.posted] = n.w.posted, Notice{n.name, terms}
	})
	return id, nil
}

func (n *node) Unpost(id uint64) { n.w.do(func() { delete(n.w.notices, id) }) }

func (n *node) Notices() (all []Notice) {
	n.w.do(func() {
		for _, notice := range n.w.notices {
			all = append(all, notice)
		}
	})
	return all
}

func (n *node) Reaches(other string) (ok bool) {
	n.w.do(func() { ok = !n.cut && !n.w.nodes[other].cut })
	return ok
}

func (n *node) Send(to string, body []byte) {
	var peer *node
	var takes, delay time.Duration
	size := len(body)
	n.w.do(func() {
		peer, takes, delay = n.w.nodes[to], time.Duration(size)*time.Second/time.Duration(n.bytesPerSecond), n.delay
		n.sentBytes, n.queued = n.sentBytes+size, n.queued+size
		if n.mostQueue = max(n.mostQueue, n.queued); n.tamper != nil {
			body = n.tamper(body)
		}
	})
	n.out <- func() {
		time.Sleep(takes)
		if n.w.do(func() { n.queued -= size }); body != nil && n.Reaches(to) {
			time.AfterFunc(delay, func() { peer.Receive(n.name, body) })
		}
	}
}

func (n *node) sent() (bytes int) {
	n.w.do(func() { bytes = n.sentBytes })
	return bytes
}

// sample is a type with one module, which does not compress.
type sample struct {
	operators.Descriptor
	code   []byte
	digest string
}

func newSample(t testing.TB, name string, size int) sample {
	t.Helper()
	var seed [32]byte
	copy(seed[:], name)
	s := sample{code: make([]byte, size)}
	_, _ = rand.NewChaCha8(seed).Read(s.code)
	s.digest = module.Digest(s.code)
	kind, version, _ := strings.Cut(name, "@")
	var err error
	s.Descriptor, err = operators.ParseDescriptor("", strings.NewReader(fmt.Sprintf(`{type: %s, version: %s, implementations: {only: {digest: "%s"}}}`, kind, version, s.digest)))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func (n *node) tryAdd(s sample) error {
	missing, err := n.Add(n.w.t.Context(), s.Descriptor)
	if err != nil || len(missing) == 0 {
		return err
	}
	offset := 0
	for piece := range slices.Chunk(s.code, 30_000) {
		if err := n.Upload(s.digest, len(s.code), offset, piece); err != nil {
			return err
		}
		offset += len(piece)
	}
	_, err = n.Add(n.w.t.Context(), s.Descriptor)
	return err
}

func (n *node) add(samples ...sample) {
	n.w.t.Helper()
	for _, s := range samples {
		if err := n.tryAdd(s); err != nil {
			n.w.t.Fatal(err)
		}
	}
}

// fetch returns how long it took.
func (n *node) fetch(s sample) time.Duration {
	n.w.t.Helper()
	began := time.Now()
	ctx, cancel := context.WithTimeout(n.w.t.Context(), 3*time.Hour)
	defer cancel()
	if err := n.Fetch(ctx, s.digest); err != nil {
		n.w.t.Errorf("%v: %s", err, n.Progress(s.digest))
	} else if code, err := n.Module(s.digest); err != nil || !bytes.Equal(code, s.code) {
		n.w.t.Errorf("the module that was fetched differs: %v", err)
	}
	return time.Since(began)
}

// fetchLater returns the function that waits for it.
func (n *node) fetchLater(s sample) (wait func()) {
	var fetching sync.WaitGroup
	fetching.Go(func() { n.fetch(s) })
	return fetching.Wait
}

func (n *node) expectTypes(want string) {
	n.w.t.Helper()
	var got []string
	for _, t := range n.Types() {
		got = append(got, fmt.Sprint(Name(t.Descriptor), t.AddedAt, t.CopiedTo))
	}
	if strings.Join(got, ", ") != want {
		n.w.t.Errorf("got the types %q, want %q", got, want)
	}
}

func (n *node) expectProgress(s sample, want string) {
	n.w.t.Helper()
	if got := n.Progress(s.digest); !strings.Contains(got, want) {
		n.w.t.Errorf("got the progress %q, want %q", got, want)
	}
}
