package pki

import (
	"bytes"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
)

// The limits of a revocation list. An entry takes at most 29 bytes.
const (
	MaxRevoked   = 16384
	MaxListBytes = 512 << 10
)

// List is a revocation list. It never expires, and holds all that earlier ones held.
type List struct {
	der     []byte
	number  uint64
	serials []Serial // sorted
}

// DER is the list as it travels. Do not change it.
func (l *List) DER() []byte { return l.der }

// Number is 0 for an authority's first, empty list, and rises with each change.
func (l *List) Number() uint64 { return l.number }

// Len counts the revoked certificates.
func (l *List) Len() int { return len(l.serials) }

// NewerThan reports whether l replaces other.
func (l *List) NewerThan(other *List) bool { return l.number > other.number }

// Revokes reports whether a certificate is on the list.
func (l *List) Revokes(serial Serial) bool {
	_, found := slices.BinarySearch(l.serials, serial)
	return found
}

// ParseList reads a list that the authority signed.
func (t Trust) ParseList(der []byte) (*List, error) {
	list, parsed, err := parseList(der)
	if err != nil {
		return nil, err
	}
	if parsed.CheckSignatureFrom(t.authority) != nil {
		return nil, fmt.Errorf("the revocation list is from another authority: %.63q, not %s; use the directory that issued this node's credentials",
			parsed.Issuer.CommonName, t.Authority())
	}
	return list, nil
}

// parseList does not check the signature.
func parseList(der []byte) (*List, *x509.RevocationList, error) {
	unreadable := func(cause error) (*List, *x509.RevocationList, error) {
		return nil, nil, fmt.Errorf("the revocation list cannot be read: %w; use the one that `weir keys revoke` wrote", cause)
	}
	if len(der) > MaxListBytes {
		return unreadable(fmt.Errorf("it has more than %d bytes", MaxListBytes))
	}
	parsed, err := x509.ParseRevocationList(bytes.Clone(der))
	switch {
	case err != nil:
		return unreadable(err)
	case parsed.Number == nil || !parsed.Number.IsUint64():
		return unreadable(errors.New("it has no usable number"))
	}
	list := &List{der: parsed.Raw, number: parsed.Number.Uint64()}
	for _, entry := range parsed.RevokedCertificateEntries {
		if entry.SerialNumber.IsUint64() { // peerOf accepts no other
			list.serials = append(list.serials, Serial(entry.SerialNumber.Uint64()))
		}
	}
	slices.Sort(list.serials)
	return list, parsed, nil
}
