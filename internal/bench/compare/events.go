//go:build linux

package main

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"

	"github.com/weir-mesh/weir/internal/load"
)

const idAttribute = "ce-id: "

// randomBytes are more than any of the compressors remembers.
var randomBytes = sync.OnceValue(func() []byte {
	pool := make([]byte, 64<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(pool) // never fails
	return pool
})

// noise hands out incompressible data at no cost.
type noise struct{ all, rest []byte }

func newNoise() *noise { return &noise{all: randomBytes()} }

func (n *noise) next(size int) (data []byte) {
	if len(n.rest) < size {
		n.rest = n.all
	}
	data, n.rest = n.rest[:size], n.rest[size:]
	return data
}

// events makes a stream's CloudEvents, with ids that count from zero. Each is valid until the next.
type events struct {
	subject    string
	attributes []byte
	fixedBytes int // of attributes, up to the id's value
	data       func(n int) []byte
	made       int
}

func newEvents(s load.Stream) *events {
	e := &events{subject: s.Subject}
	header := s.Template().Header
	for _, name := range slices.Sorted(maps.Keys(header)) {
		e.attributes = fmt.Appendf(e.attributes, "%s: %s\r\n", name, header.Get(name))
	}
	e.attributes = append(e.attributes, idAttribute...)
	e.fixedBytes = len(e.attributes)
	random := newNoise()
	e.data = func(int) []byte { return random.next(s.Bytes) }
	if s.JSON != nil {
		e.data = func(n int) []byte { return fmt.Appendf(nil, "%-*s", s.Bytes, s.JSON(n)) }
	}
	return e
}

func (e *events) next() message {
	e.attributes = append(strconv.AppendInt(e.attributes[:e.fixedBytes], int64(e.made), 10), "\r\n"...)
	e.made++
	return message{e.subject, e.attributes, e.data(e.made - 1)}
}

// probe makes a small event whose id is no number.
func (e *events) probe(n int) message {
	e.attributes = fmt.Appendf(e.attributes[:e.fixedBytes], "probe-%d\r\n", n)
	return message{e.subject, e.attributes, []byte("{}")}
}

// idOf finds the id of an event that next made.
func idOf(payload []byte) (n int, ok bool) {
	_, id, _ := bytes.Cut(payload, []byte(idAttribute))
	return leadingNumber(id)
}

func leadingNumber(text []byte) (n int, ok bool) {
	for _, c := range text {
		if c < '0' || c > '9' {
			break
		}
		n, ok = 10*n+int(c-'0'), true
	}
	return n, ok
}
