package seal

import (
	"crypto/ecdh"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
)

// ErrRepeated is the error for a message that is no newer than one that a Box has opened.
var ErrRepeated = errors.New("the message has come before, or has been overtaken")

// Box encrypts and authenticates short messages between two nodes, without the
// grant that a flow would add to each. Its keys come from both nodes' own: the
// scheme C(0e, 2s) of NIST SP 800-56A, with X25519, HKDF-SHA256 and AES-256-GCM.
type Box struct {
	out, in gcm
	opened  uint64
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

func directionKey(shared []byte, from, to PublicKey) (gcm, error) {
	key, err := hkdf.Key(sha256.New, shared, nil, "weir box "+string(from[:])+string(to[:]), keyBytes)
	if err != nil {
		return gcm{}, err
	}
	return newGCM(key)
}

// Seal needs a counter above 0 that rises with each message under this KeyPair,
// even if a Box is made anew.
func (b *Box) Seal(counter uint64, aad, plaintext []byte) []byte {
	out := binary.AppendUvarint(make([]byte, 0, len(plaintext)+binary.MaxVarintLen64+tagBytes), counter)
	return b.out.aead.Seal(out, b.out.nonce(counter), plaintext, aad)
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
