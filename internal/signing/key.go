package signing

import (
	"bytes"
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"github.com/weir-mesh/weir/internal/pki/keyfile"
)

// PublicKey names a publisher. Its text form is one word of 52 characters.
type PublicKey [ed25519.PublicKeySize]byte

var keyEncoding = base64.RawURLEncoding.Strict()

func (k PublicKey) String() string { return keyfile.PublicPrefix + keyEncoding.EncodeToString(k[:]) }

// id is the start of the text form, after the prefix. It only picks the key to try.
func (k PublicKey) id() string { return keyEncoding.EncodeToString(k[:6]) }

// ParsePublicKey reads the text form. Its error does not repeat the text, which may be a secret given by mistake.
func ParsePublicKey(text string) (PublicKey, error) {
	encoded, ok := strings.CutPrefix(text, keyfile.PublicPrefix)
	if ok && len(encoded) == keyEncoding.EncodedLen(ed25519.PublicKeySize) {
		if raw, err := keyEncoding.DecodeString(encoded); err == nil && len(raw) == ed25519.PublicKeySize && PublicKey(raw) != (PublicKey{}) {
			return PublicKey(raw), nil
		}
	}
	return PublicKey{}, errors.New("it is not a publisher's public key, which is " + keyfile.PublicPrefix + " and 43 more characters; copy the whole line of NAME.pub")
}

// PrivateKey signs events. It is safe for concurrent use.
type PrivateKey struct{ key ed25519.PrivateKey }

// NewKey makes a random key.
func NewKey() (*PrivateKey, error) {
	_, key, err := ed25519.GenerateKey(nil)
	return &PrivateKey{key}, err
}

// Public is the key that verifies its signatures.
func (k *PrivateKey) Public() PublicKey { return PublicKey(k.key.Public().(ed25519.PublicKey)) }

// String keeps the key out of logs.
func (k *PrivateKey) String() string { return "the private key of " + k.Public().String() }

// PEM is the content of the key's file.
func (k *PrivateKey) PEM() []byte { return keyfile.AppendKey(nil, k.key) }

// parsePrivateKey reads an Ed25519 key in PKCS #8 and PEM.
func parsePrivateKey(data []byte) (*PrivateKey, error) {
	const remedy = "; give a file that `weir keys publisher DIR NAME` wrote"
	kind, blocks := keyfile.Decode(data)
	if kind != keyfile.SigningKey {
		return nil, fmt.Errorf("it is %s, where %s is needed"+remedy, kind, keyfile.SigningKey)
	}
	key, err := keyfile.ParseKey(blocks[0])
	if err != nil {
		return nil, fmt.Errorf("%w"+remedy, err)
	}
	return &PrivateKey{key}, nil
}

// PublicKeyIn reads the content of a publisher's public or private file.
func PublicKeyIn(data []byte) (PublicKey, error) {
	switch kind, _ := keyfile.Decode(data); kind {
	case keyfile.PublicKey:
		return ParsePublicKey(string(bytes.TrimSpace(keyfile.Text(data))))
	case keyfile.SigningKey:
		key, err := parsePrivateKey(data)
		if err != nil {
			return PublicKey{}, err
		}
		return key.Public(), nil
	default:
		return PublicKey{}, fmt.Errorf("it is %s, where %s is needed; give the NAME.pub that `weir keys publisher DIR NAME` wrote", kind, keyfile.PublicKey)
	}
}
