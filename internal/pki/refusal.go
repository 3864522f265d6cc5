package pki

import (
	"fmt"
	"time"
)

// Cause is a fixed word for why a node is not trusted. It travels in a verdict.
type Cause string

// The causes of a Refusal.
const (
	NoCertificate  Cause = "no-certificate"
	OtherAuthority Cause = "other-authority"
	Expired        Cause = "expired"
	NotYetValid    Cause = "not-yet-valid"
	Revoked        Cause = "revoked"
	Malformed      Cause = "malformed"
	NoTLS          Cause = "no-tls"      // the peer runs without credentials
	ExpectsTLS     Cause = "expects-tls" // this node does
	Protocol       Cause = "protocol"    // the peer is no weir node
)

// Refusal is the error for a certificate or a peer that is not trusted.
type Refusal struct {
	Cause  Cause
	Reason string
	// ByPeer is set if it was the peer that refused this node.
	ByPeer bool
}

func (r *Refusal) Error() string { return r.Reason }

func refuse(cause Cause, reason string) *Refusal { return &Refusal{Cause: cause, Reason: reason} }

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// InputError is an error of an authority's directory that the caller's
// arguments caused, and not the disk.
type InputError struct{ error }

func (e InputError) Unwrap() error { return e.error }

func damaged(cause error) error {
	return fmt.Errorf("it is damaged: %w; copy it again from the authority's directory", cause)
}
