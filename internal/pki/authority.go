package pki

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/binary"
	"errors"
	"fmt"
	"math/big"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/identity"
	"github.com/weir-mesh/weir/internal/pki/keyfile"
)

// DefaultValidity is how long a node's certificate lasts.
const DefaultValidity = 2 * 365 * 24 * time.Hour

const (
	authorityYears = 30
	// backdate lets a node whose clock is slow accept a new certificate.
	backdate = 24 * time.Hour
)

// never is how RFC 5280 writes that there is no end.
var never = time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC)

// authority signs. What it has signed is kept in an index.
type authority struct {
	key         ed25519.PrivateKey
	certificate *x509.Certificate
}

func newAuthority(now time.Time) (authority, error) {
	public, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return authority{}, err
	}
	digest := sha256.Sum256(public)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: fmt.Sprintf("weir-%x", digest[:4])},
		NotBefore: now.Add(-backdate), NotAfter: now.AddDate(authorityYears, 0, 0),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, key)
	if err != nil {
		return authority{}, err
	}
	certificate, err := x509.ParseCertificate(der)
	return authority{key, certificate}, err
}

func parseAuthority(data []byte) (authority, error) {
	kind, blocks := keyfile.Decode(data)
	if kind != keyfile.Authority {
		return authority{}, fmt.Errorf("it is %s", kind)
	}
	key, err := keyfile.ParseKey(blocks[0])
	if err != nil {
		return authority{}, err
	}
	certificate, err := x509.ParseCertificate(blocks[1])
	if err == nil && !key.Public().(ed25519.PublicKey).Equal(certificate.PublicKey) {
		err = errors.New("its key does not match its certificate")
	}
	return authority{key, certificate}, err
}

func (a authority) name() string { return a.certificate.Subject.CommonName }

func (a authority) pem() []byte {
	text := fmt.Appendf(nil, "# The key of the mesh authority %s. Whoever has it can join the mesh as any node.\n", a.name())
	return keyfile.AppendBlock(keyfile.AppendKey(text, a.key), keyfile.BlockCertificate, a.certificate.Raw)
}

// issue makes a new key and its certificate, which has no extension and one
// attribute for all groups, because it crosses thin links in the node's record.
func (a authority) issue(r Request, now time.Time) (*Creds, error) {
	if err := identity.CheckName(r.Name); err != nil {
		return nil, InputError{err}
	}
	groups, err := tidyGroups(r.Groups)
	if err != nil {
		return nil, InputError{err}
	}
	switch {
	case r.Validity < time.Second:
		return nil, InputError{fmt.Errorf("a certificate cannot be valid for %v; give a second or more", r.Validity)}
	case now.Before(a.certificate.NotBefore):
		return nil, fmt.Errorf("it is %s, which is before the authority was made; check the clock", stamp(now))
	case now.Add(r.Validity).After(a.certificate.NotAfter):
		return nil, InputError{fmt.Errorf("the certificate would outlast its authority, which ends at %s; give a shorter --valid", stamp(a.certificate.NotAfter))}
	}
	public, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	digest := sha256.Sum256(public)
	template := &x509.Certificate{
		SerialNumber: new(big.Int).SetUint64(binary.BigEndian.Uint64(digest[:])>>1 | 1), // positive, in 8 bytes of DER
		Subject:      pkix.Name{CommonName: r.Name}, NotBefore: now.Add(-backdate), NotAfter: now.Add(r.Validity),
	}
	if len(groups) > 0 {
		template.Subject.OrganizationalUnit = []string{strings.Join(groups, ",")}
	}
	issuer := *a.certificate
	issuer.SubjectKeyId = nil // or it would be copied into an extension
	der, err := x509.CreateCertificate(rand.Reader, template, &issuer, public, a.key)
	if err != nil {
		return nil, err
	}
	creds := &Creds{key: key, trust: Trust{authority: a.certificate}}
	creds.Peer, err = creds.trust.identify(der)
	return creds, err
}

// signList gives the same bytes for the same revocations.
func (a authority) signList(x *index) (*List, error) {
	template := &x509.RevocationList{Number: new(big.Int).SetUint64(x.List), ThisUpdate: x.ListedAt, NextUpdate: never}
	for _, e := range x.Certificates {
		if e.Revoked() {
			template.RevokedCertificateEntries = append(template.RevokedCertificateEntries,
				x509.RevocationListEntry{SerialNumber: new(big.Int).SetUint64(uint64(e.Serial)), RevocationTime: e.RevokedAt})
		}
	}
	if len(template.RevokedCertificateEntries) > MaxRevoked {
		return nil, fmt.Errorf("an authority can revoke %d certificates, and no more; make a new one with `weir keys init`", MaxRevoked)
	}
	der, err := x509.CreateRevocationList(rand.Reader, template, a.certificate, a.key)
	if err != nil {
		return nil, err
	}
	return Trust{authority: a.certificate}.ParseList(der)
}
