package pki

import (
	"bytes"
	"crypto/x509"
	"fmt"
	"time"
)

// Trust is an authority and one of its revocation lists. It never changes.
type Trust struct {
	authority *x509.Certificate
	list      *List
}

// Authority is the authority's name, which derives from its key.
func (t Trust) Authority() string { return t.authority.Subject.CommonName }

// List is the revocation list.
func (t Trust) List() *List { return t.list }

// Verify judges a node's certificate. Its error is a *Refusal.
func (t Trust) Verify(der []byte, now time.Time) (Peer, error) {
	peer, err := t.identify(der)
	if err == nil {
		err = t.Check(peer, now)
	}
	if err != nil {
		return Peer{}, err
	}
	return peer, nil
}

// Check judges again, cheaply, a peer that Verify returned, since time passes
// and lists grow. Its error is a *Refusal.
func (t Trust) Check(p Peer, now time.Time) error {
	switch {
	case t.list.Revokes(p.Serial):
		return refuse(Revoked, fmt.Sprintf("the certificate of node %s is revoked (list %d); if it may return, give it new credentials with `weir keys issue DIR %[1]s`",
			p.Name, t.list.Number()))
	case now.After(p.NotAfter):
		return refuse(Expired, fmt.Sprintf("the certificate of node %s expired at %s, and it is %s; renew it with `weir keys renew DIR %[1]s`",
			p.Name, stamp(p.NotAfter), stamp(now)))
	case now.Before(p.NotBefore):
		return refuse(NotYetValid, fmt.Sprintf("the certificate of node %s is not yet valid: it starts at %s, and it is %s; check the clock",
			p.Name, stamp(p.NotBefore), stamp(now)))
	}
	return nil
}

// identify checks what time cannot change.
func (t Trust) identify(der []byte) (Peer, error) {
	const remedy = "; give the node credentials from `weir keys issue`"
	switch {
	case len(der) == 0:
		return Peer{}, refuse(NoCertificate, "no certificate was shown"+remedy+", with --creds")
	case len(der) > MaxCertificateBytes:
		return Peer{}, refuse(Malformed, fmt.Sprintf("the certificate has %d bytes, over %d"+remedy, len(der), MaxCertificateBytes))
	}
	c, err := x509.ParseCertificate(bytes.Clone(der))
	if err != nil {
		return Peer{}, refuse(Malformed, fmt.Sprintf("the certificate cannot be read (%.100q)"+remedy, err))
	}
	if c.CheckSignatureFrom(t.authority) != nil {
		return Peer{}, refuse(OtherAuthority, fmt.Sprintf("the certificate of %.63q is from another authority: %.63q, not %s; issue both nodes' credentials from one directory",
			c.Subject.CommonName, c.Issuer.CommonName, t.Authority()))
	}
	peer, err := peerOf(c)
	if err != nil {
		return Peer{}, refuse(Malformed, fmt.Sprintf("the certificate is unusable (%v)"+remedy, err))
	}
	return peer, nil
}
