package seal

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"slices"
)

// What one key may seal, well inside the bounds for AES-GCM of RFC 8446, section 5.5.
const (
	MaxFlowMessages = 1 << 24
	MaxFlowBytes    = 1 << 36
)

// MaxOverhead is the most that Seal adds: the counter as a varint, and the tag.
const MaxOverhead = maxCounterBytes + tagBytes

const maxCounterBytes = 4

// ErrSpent is the error of a Flow that has sealed all that its key may.
var ErrSpent = errors.New("the flow's key is used up; ask the Sender for the flow again")

// Flow seals messages for one group and one set of receivers.
type Flow struct {
	key            gcm
	grants         map[string][]byte
	counter, bytes uint64
}

// gcm is a key whose nonce is a counter.
type gcm struct {
	aead cipher.AEAD
	buf  [12]byte // here, because it would escape from the stack
}

func newGCM(key []byte) (gcm, error) {
	block, err := aes.NewCipher(key)
	if err != nil {
		return gcm{}, err
	}
	aead, err := cipher.NewGCM(block)
	return gcm{aead: aead}, err
}

func (g *gcm) nonce(counter uint64) []byte {
	binary.BigEndian.PutUint64(g.buf[4:], counter)
	return g.buf[:]
}

func (s *Sender) newFlow(group string, receivers []Receiver) (*Flow, error) {
	key := make([]byte, keyBytes)
	_, _ = rand.Read(key) // never fails
	f := &Flow{grants: make(map[string][]byte, len(receivers))}
	var err error
	for _, to := range receivers {
		if f.grants[to.Name], err = s.newGrant(to, group, key); err != nil {
			return nil, err
		}
	}
	f.key, err = newGCM(key)
	return f, err
}

// Grant is what a receiver needs to open the flow's messages, or nil if it is
// none of them. It is always the same slice: do not change it.
func (f *Flow) Grant(receiver string) []byte { return f.grants[receiver] }

// Seal appends the parts, joined and encrypted, to dst, whose spare room must
// overlap neither them nor aad. The message opens only with the same aad.
func (f *Flow) Seal(dst, aad []byte, parts ...[]byte) ([]byte, error) {
	if f.spent() {
		return dst, ErrSpent
	}
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	dst = binary.AppendUvarint(slices.Grow(dst, size+MaxOverhead), f.counter)
	start := len(dst)
	for _, part := range parts {
		dst = append(dst, part...)
	}
	dst = f.key.aead.Seal(dst[:start], f.key.nonce(f.counter), dst[start:], aad)
	f.counter++
	f.bytes += uint64(size + len(aad))
	return dst, nil
}

func (f *Flow) spent() bool { return f.counter >= MaxFlowMessages || f.bytes >= MaxFlowBytes }
