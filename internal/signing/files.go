package signing

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/weir-mesh/weir/internal/identity"
	"github.com/weir-mesh/weir/internal/pki/keyfile"
)

// The endings of a publisher's two files.
const (
	PrivateSuffix = ".key"
	PublicSuffix  = ".pub"
)

// CreateKey writes a new key to DIR/NAME.key and DIR/NAME.pub. Its error wraps
// fs.ErrExist if either is there already.
func CreateKey(dir, name string) (PublicKey, error) {
	if err := identity.CheckName(name); err != nil {
		return PublicKey{}, err
	}
	if err := keyfile.Make(dir); err != nil {
		return PublicKey{}, fmt.Errorf("cannot make the key's directory: %w; choose another", err)
	}
	locked, err := keyfile.Lock(dir)
	if err != nil {
		return PublicKey{}, err
	}
	defer locked.Close()
	if err := locked.CheckFree(name+PrivateSuffix, name+PublicSuffix); err != nil {
		return PublicKey{}, fmt.Errorf("%w; choose another name, or move it away", err)
	}
	key, err := NewKey()
	if err != nil {
		return PublicKey{}, err
	}
	if err := locked.Write(name+PrivateSuffix, key.PEM(), keyfile.Private); err != nil {
		return PublicKey{}, err
	}
	return key.Public(), locked.Write(name+PublicSuffix, []byte(key.Public().String()+"\n"), keyfile.Public)
}

// LoadPrivateKey reads a key's file, which must be private to its owner.
func LoadPrivateKey(path string) (*PrivateKey, error) {
	file, err := keyfile.Read(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the signing key: %w; `weir keys publisher DIR NAME` writes one", err)
	}
	key, err := parsePrivateKey(file.Data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if err := file.CheckPrivate(); err != nil {
		return nil, err
	}
	return key, nil
}

// LoadPublicKey takes a key's text form, or the path of its public or private
// file. It is for command lines: a node must use ParsePublicKey on what clients send.
func LoadPublicKey(textOrPath string) (PublicKey, error) {
	key, textErr := ParsePublicKey(textOrPath)
	if textErr == nil {
		return key, nil
	}
	file, err := keyfile.Read(textOrPath)
	switch {
	case errors.Is(err, fs.ErrNotExist) && strings.HasPrefix(textOrPath, keyfile.PublicPrefix):
		return PublicKey{}, fmt.Errorf("%.80q: %w", textOrPath, textErr)
	case err != nil:
		return PublicKey{}, fmt.Errorf("cannot read the public key: %w; give NAME.pub from `weir keys publisher`, or the line in it", err)
	}
	if key, err = PublicKeyIn(file.Data); err != nil {
		return PublicKey{}, fmt.Errorf("%s: %w", file.Path, err)
	}
	return key, nil
}
