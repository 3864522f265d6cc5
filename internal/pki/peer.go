// Package pki is the mesh authority, the credentials that it issues to nodes,
// and the mutual TLS between them. Nothing here reads a clock, and only Accept,
// Dial and the functions that take a path do I/O.
package pki

import (
	"crypto/ed25519"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/group"
	"github.com/weir-mesh/weir/internal/identity"
)

// MaxCertificateBytes bounds a node's certificate.
const MaxCertificateBytes = 4096

// WarnBefore is how long before a certificate ends its owner should be told.
const WarnBefore = 30 * 24 * time.Hour

// Serial numbers a certificate. It is random, so that an authority restored
// from a backup repeats none.
type Serial uint64

func (s Serial) String() string { return fmt.Sprintf("%016x", uint64(s)) }

// Peer is what a certificate says of a node. Its slices are shared: do not change them.
type Peer struct {
	Name                string
	Groups              []string
	Serial              Serial
	NotBefore, NotAfter time.Time
	PublicKey           ed25519.PublicKey
	Certificate         []byte // DER
}

// In reports whether the node is in a group, or in one inside it.
func (p Peer) In(name string) bool { return group.Member(p.Groups, name) }

// Domain names one use of a node's key, in at most 250 bytes. A signature
// holds only in its own domain, and never in TLS.
type Domain string

// options selects Ed25519ctx of RFC 8032. An empty context would be plain Ed25519, which TLS uses.
func (d Domain) options() *ed25519.Options { return &ed25519.Options{Context: "weir " + string(d)} }

// Verify reports whether the node signed message for domain.
func (p Peer) Verify(domain Domain, message, signature []byte) bool {
	return len(p.PublicKey) == ed25519.PublicKeySize && ed25519.VerifyWithOptions(p.PublicKey, message, signature, domain.options()) == nil
}

// peerOf reads a certificate without judging it.
func peerOf(c *x509.Certificate) (Peer, error) {
	key, ok := c.PublicKey.(ed25519.PublicKey)
	if !ok || c.IsCA || !c.SerialNumber.IsUint64() || len(c.Subject.OrganizationalUnit) > 1 {
		return Peer{}, errors.New("it is not a node's certificate")
	}
	var groups []string
	for _, unit := range c.Subject.OrganizationalUnit {
		groups = strings.Split(unit, ",")
	}
	groups, err := tidyGroups(groups)
	if err != nil {
		return Peer{}, err
	}
	return Peer{
		Name: c.Subject.CommonName, Groups: groups, Serial: Serial(c.SerialNumber.Uint64()),
		NotBefore: c.NotBefore, NotAfter: c.NotAfter, PublicKey: key, Certificate: c.Raw,
	}, identity.CheckName(c.Subject.CommonName)
}
