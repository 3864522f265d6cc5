package seal

import (
	"crypto/ecdh"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
)

// ErrRepeated is the error for a message that is no newer than one that a Box has opened.
var ErrRepeated = errors.New("the message has come before, or has been overtaken")

// Box encrypts and authenticates short messages between two nodes, without the
// grant that a flow would add to each. Its keys come from both nodes' own: the
// scheme C(0e, 2s) of NIST SP 800-56A, with X25519, HKDF-SHA256 and AES-256-GCM.
type Box struct {
	out, in direction
	opened  uint64
}

type direction struct {
	gcm
	mac hash.Hash
}

// Box is for the node with the other key.
func (k KeyPair) Box(other PublicKey) (*Box, error) {
	public, err := ecdh.X25519().NewPublicKey(other[:])
	if err != nil {
		return nil, err
	}
	shared, err := k.exchange.ECDH(public)
	if err != nil {
		return nil, fmt.Errorf("the other node's key is unusable: %w", err)
	}
	own, b := k.Public(), new(Box)
	if b.out, err = directionKey(shared, own, other); err != nil {
		return nil, err
	}
	b.in, err = directionKey(shared, other, own)
	return b, err
}

func directionKey(shared []byte, from, to PublicKey) (d direction, err error) {
	keys, err := hkdf.Key(sha256.New, shared, nil, "weir box "+string(from[:])+string(to[:]), 2*keyBytes)
	if err != nil {
		return d, err
	}
	d.mac = hmac.New(sha256.New, keys[keyBytes:])
	d.gcm, err = newGCM(keys[:keyBytes])
	return d, err
}

// Prove is the HMAC-SHA256 of a message that is not secret, given in parts.
func (b *Box) Prove(parts ...[]byte) [sha256.Size]byte { return b.out.sum(parts) }

// Proves reports whether proof is the start of what the other node's Prove gives.
func (b *Box) Proves(proof []byte, parts ...[]byte) bool {
	sum := b.in.sum(parts)
	return len(proof) > 0 && hmac.Equal(proof, sum[:min(len(proof), len(sum))])
}

func (d *direction) sum(parts [][]byte) (sum [sha256.Size]byte) {
	d.mac.Reset()
	for _, part := range parts {
		d.mac.Write(binary.BigEndian.AppendUint32(sum[:0], uint32(len(part))))
		d.mac.Write(part)
	}
	d.mac.Sum(sum[:0])
	return sum
}

// Seal needs a counter above 0 that rises with each message under this KeyPair,
// even if a Box is made anew.
func (b *Box) Seal(counter uint64, aad, plaintext []byte) []byte {
	out := binary.AppendUvarint(make([]byte, 0, len(plaintext)+binary.MaxVarintLen64+tagBytes), counter)
	return b.out.aead.Seal(out, b.out.nonce(counter), plaintext, aad)
}

// OpenLate is for a message that later ones may have overtaken. It does not notice a repeat.
func (b *Box) OpenLate(aad, sealed []byte) ([]byte, error) {
	late := Box{in: b.in}
	return late.Open(aad, sealed)
}

// Open opens each message once at most.
func (b *Box) Open(aad, sealed []byte) ([]byte, error) {
	counter, n := binary.Uvarint(sealed)
	switch {
	case n <= 0:
		return nil, ErrMalformed
	case counter <= b.opened:
		return nil, ErrRepeated
	}
	plaintext, err := b.in.aead.Open(nil, b.in.nonce(counter), sealed[n:], aad)
	if err != nil {
		return nil, ErrAltered
	}
	b.opened = counter
	return plaintext, nil
}
