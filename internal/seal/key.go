// Package seal encrypts events from one node to others, past the relays between.
//
// A flow is a random AES-256-GCM key for one group and one set of receivers.
// Each receiver gets it in a grant: wrapped with HPKE (RFC 9180) and signed by
// the sender. A sealed message opens with the grant alone, in any order and any
// number of times, so telling repeats is the caller's job. A flow's receivers
// share its key: each could forge its messages to the others, and no one else can.
//
// Nothing here reads a clock or does I/O, and nothing is safe for concurrent use.
package seal

import (
	"crypto/ecdh"
	"crypto/hpke"
)

// PublicKey is the X25519 key that events for a node are sealed to. Take it
// only from something that the node signed.
type PublicKey [32]byte

// KeyPair is a node's key for opening.
type KeyPair struct {
	private  hpke.PrivateKey
	exchange *ecdh.PrivateKey
}

func kem() hpke.KEM { return hpke.DHKEM(ecdh.X25519()) }

// NewKeyPair makes a random key.
func NewKeyPair() KeyPair {
	exchange, err := ecdh.X25519().GenerateKey(nil)
	if err != nil {
		panic(err) // the system's random source never fails
	}
	return keyPairOf(exchange)
}

func keyPairOf(exchange *ecdh.PrivateKey) KeyPair {
	private, err := hpke.NewDHKEMPrivateKey(exchange)
	if err != nil {
		panic(err) // it takes any X25519 key
	}
	return KeyPair{private, exchange}
}

// Public is the key to give to senders.
func (k KeyPair) Public() PublicKey { return PublicKey(k.private.PublicKey().Bytes()) }
