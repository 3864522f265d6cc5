// Package login tells which of a node's users a client is.
package login

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/nats-io/nkeys"
	"golang.org/x/crypto/bcrypt"
)

// patience is how long a password waits for its turn to be checked.
const patience = 20 * time.Second

// User has a name and one of the rest.
type User struct {
	Name, PasswordHash, TokenHash, NKey string
	// Certificate is a name in a client certificate.
	Certificate string
}

// Attempt is what a client presents.
type Attempt struct {
	Name, Password, Token string
	// Signature is that of Nonce by NKey, in Base64.
	NKey, Signature string
	Nonce           []byte
	// TLS is nil on a plain connection.
	TLS *tls.ConnectionState
}

// directory is safe for concurrent use.
type directory struct {
	passwords                   map[string]*password
	tokens, nkeys, certificates map[string]string
	// decoy makes an unknown name take as long as a known one.
	decoy []byte
	// hashing has a place for each bcrypt that may run, so that guesses leave processors for events.
	hashing chan struct{}
	pepper  []byte
}

type password struct {
	hash []byte
	// proven is a keyed digest of the password, once a client has given it.
	proven atomic.Pointer[[]byte]
}

// newDirectory takes users that have been checked.
func newDirectory(users []User) *directory {
	d := &directory{
		passwords: map[string]*password{}, tokens: map[string]string{}, nkeys: map[string]string{}, certificates: map[string]string{},
		hashing: make(chan struct{}, max(runtime.GOMAXPROCS(0)/2, 1)), pepper: []byte(rand.Text()),
	}
	for _, u := range users {
		switch {
		case u.PasswordHash != "":
			d.decoy = []byte(u.PasswordHash)
			d.passwords[u.Name] = &password{hash: d.decoy}
		case u.TokenHash != "":
			d.tokens[u.TokenHash] = u.Name
		case u.NKey != "":
			d.nkeys[u.NKey] = u.Name
		case u.Certificate != "":
			d.certificates[u.Certificate] = u.Name
		}
	}
	return d
}

// Identify returns the user's name. A certificate counts only if the client presents nothing else.
func (d *directory) Identify(ctx context.Context, a Attempt) (name string, ok bool) {
	switch {
	case a.NKey != "":
		name, ok = d.nkeys[a.NKey]
		ok = ok && signed(a)
	case a.Token != "":
		name, ok = d.tokens[hashToken(a.Token)]
	case a.Name != "" || a.Password != "":
		name, ok = a.Name, d.hasPassword(ctx, a.Name, []byte(a.Password))
	case a.TLS != nil && len(a.TLS.VerifiedChains) > 0:
		name, ok = d.certified(a.TLS)
	}
	if !ok {
		return "", false
	}
	return name, true
}

func signed(a Attempt) bool {
	signature, err := base64.RawURLEncoding.DecodeString(a.Signature)
	if err != nil {
		signature, _ = base64.StdEncoding.DecodeString(a.Signature) // as some clients send it; rubbish fails below
	}
	key, err := nkeys.FromPublicKey(a.NKey)
	return err == nil && len(a.Nonce) > 0 && key.Verify(a.Nonce, signature) == nil
}

func (d *directory) certified(state *tls.ConnectionState) (name string, ok bool) {
	cert := state.VerifiedChains[0][0]
	names := slices.Concat([]string{cert.Subject.CommonName}, cert.DNSNames, cert.EmailAddresses)
	for _, uri := range cert.URIs {
		names = append(names, uri.String())
	}
	for _, certified := range names {
		if name, ok = d.certificates[certified]; ok {
			break
		}
	}
	return name, ok
}

func (d *directory) hasPassword(ctx context.Context, name string, given []byte) bool {
	if d.decoy == nil || len(given) == 0 || len(given) > MaxPasswordBytes {
		return false
	}
	p, known := d.passwords[name]
	if !known {
		p = &password{hash: d.decoy}
	}
	mac := hmac.New(sha256.New, d.pepper)
	mac.Write(given)
	digest := mac.Sum(nil)
	if p.isProven(digest) {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	select {
	case d.hashing <- struct{}{}:
		defer func() { <-d.hashing }()
	case <-ctx.Done():
		return false
	}
	if !p.isProven(digest) && bcrypt.CompareHashAndPassword(p.hash, given) != nil {
		return false
	}
	p.proven.Store(&digest)
	return known
}

func (p *password) isProven(digest []byte) bool {
	proven := p.proven.Load()
	return proven != nil && hmac.Equal(*proven, digest)
}
