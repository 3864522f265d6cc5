package pki

import (
	"crypto/ed25519"
	"crypto/x509"
	"errors"
	"fmt"

	"github.com/weir-mesh/weir/internal/pki/keyfile"
)

// Creds are a node's key and certificate, with the authority and the list that
// came with them. They never change.
type Creds struct {
	Peer
	trust Trust
	key   ed25519.PrivateKey
}

// LoadCreds reads a node's file, which must be private to its owner.
func LoadCreds(path string) (*Creds, error) {
	file, err := keyfile.Read(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the node's credentials: %w; `weir keys issue DIR NODE` writes them", err)
	}
	creds, err := ParseCreds(file.Data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if err := file.CheckPrivate(); err != nil {
		return nil, err
	}
	return creds, nil
}

// ParseCreds checks that the parts belong together. Whether they are still
// good is for Trust.Check.
func ParseCreds(data []byte) (*Creds, error) {
	kind, blocks := keyfile.Decode(data)
	if kind != keyfile.Creds {
		return nil, fmt.Errorf("it is %s, where %s are needed; give the file DIR/NODE.creds that `weir keys issue DIR NODE` writes", kind, keyfile.Creds)
	}
	var c Creds
	var err error
	if c.key, err = keyfile.ParseKey(blocks[0]); err != nil {
		return nil, damaged(err)
	}
	if c.trust.authority, err = x509.ParseCertificate(blocks[2]); err != nil {
		return nil, damaged(err)
	}
	if c.Peer, err = c.trust.identify(blocks[1]); err != nil {
		return nil, damaged(errors.New("its certificate is not a node's of its authority"))
	}
	if c.trust.list, err = c.trust.ParseList(blocks[3]); err != nil {
		return nil, damaged(errors.New("its revocation list is not its authority's"))
	}
	if !c.PublicKey.Equal(c.key.Public()) {
		return nil, damaged(errors.New("its key does not match its certificate"))
	}
	return &c, nil
}

// Trust has the revocation list of the time of issue. A Holder has the newest.
func (c *Creds) Trust() Trust { return c.trust }

// Sign returns 64 bytes that Peer.Verify accepts.
func (c *Creds) Sign(domain Domain, message []byte) []byte {
	signature, err := c.key.Sign(nil, message, domain.options())
	if err != nil {
		panic(fmt.Sprintf("pki: the domain %q is too long", domain))
	}
	return signature
}

// String keeps the key out of logs.
func (c *Creds) String() string {
	return "the credentials of " + c.Name + " from " + c.trust.Authority()
}

// PEM is the content of the node's file, private key included.
func (c *Creds) PEM() []byte {
	text := fmt.Appendf(nil, "# The credentials of the weir node %s, until %s. Keep them secret.\n", c.Name, stamp(c.NotAfter))
	text = keyfile.AppendKey(text, c.key)
	text = keyfile.AppendBlock(text, keyfile.BlockCertificate, c.Certificate)
	text = keyfile.AppendBlock(text, keyfile.BlockCertificate, c.trust.authority.Raw)
	return keyfile.AppendBlock(text, keyfile.BlockList, c.trust.list.der)
}
