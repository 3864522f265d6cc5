package broker

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/weir-mesh/weir/internal/subject"
)

// Each user has a tap, and each of its messages is matched against its patterns.
const (
	maxUsers    = 1024
	maxPatterns = 1024
)

var userNameSyntax = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.@+-]*$`)

// User is a login for clients, and what they may then do. It has exactly one of
// PasswordHash, TokenHash, NKey and Certificate.
type User struct {
	Name string
	// PasswordHash is a bcrypt hash, as `weir keys password` prints it.
	PasswordHash string
	// TokenHash is "sha256:" and the token's hash in hex, as `weir keys token` prints it.
	TokenHash string
	// NKey is a public user key, which starts with U.
	NKey string
	// Certificate is the common name, or a DNS name, e-mail address or URI, of a
	// client certificate that the CA of [TLS] signed.
	Certificate string
	// Inboxes and the node's API need no entry in Publish or Subscribe, nor does answering a request.
	Publish, Subscribe Subjects
	// Queries lets it manage queries.
	Queries bool
	// Operators lets it add and remove types of operator, whose code then runs on any node that hosts them.
	Operators bool
}

// Subjects are those that match a pattern of Allow and none of Deny. The zero value has none.
type Subjects struct{ Allow, Deny []string }

// TLS protects the listeners for clients. Each field names a PEM file.
type TLS struct {
	// Cert and Key are the node's.
	Cert, Key string
	// CA signs clients' certificates. Only users with a Certificate need it.
	CA string
}

func (u User) equal(other User) bool {
	same := func(a, b Subjects) bool { return slices.Equal(a.Allow, b.Allow) && slices.Equal(a.Deny, b.Deny) }
	return u.login() == other.login() && u.Queries == other.Queries && u.Operators == other.Operators &&
		same(u.Publish, other.Publish) && same(u.Subscribe, other.Subscribe)
}

func cloneUsers(users []User) []User {
	users = slices.Clone(users)
	for i := range users {
		for _, s := range [...]*Subjects{&users[i].Publish, &users[i].Subscribe} {
			s.Allow, s.Deny = append([]string{}, s.Allow...), slices.Clone(s.Deny)
		}
	}
	return users
}

func checkUser(u User, earlier []User) error {
	if !userNameSyntax.MatchString(u.Name) || utf8.RuneCountInString(u.Name) > maxNameLength { // it may be NAME:PASSWORD
		return fmt.Errorf("user number %d has a bad name; give 1 to 128 letters, digits and _ . @ + -", len(earlier)+1)
	}
	if len(earlier) >= maxUsers {
		return fmt.Errorf("the node has more than %d users; let clients with the same rights share one", maxUsers)
	}
	if err := cmp.Or(u.login().Check(), u.Publish.check("publish"), u.Subscribe.check("subscribe")); err != nil {
		return fmt.Errorf("the user %q: %w", u.Name, err)
	}
	for _, other := range earlier {
		switch {
		case other.Name == u.Name:
			return fmt.Errorf("the user %q is given twice; merge the two", u.Name)
		case u.PasswordHash == "" && other.TokenHash == u.TokenHash && other.NKey == u.NKey && other.Certificate == u.Certificate:
			return fmt.Errorf("the users %q and %q have the same login; give each its own", other.Name, u.Name)
		}
	}
	return nil
}

func (s Subjects) check(key string) error {
	patterns := slices.Concat(s.Allow, s.Deny)
	if len(patterns) > maxPatterns {
		return fmt.Errorf("%s has more than %d subjects; use wildcards", key, maxPatterns)
	}
	for _, pattern := range patterns {
		if err := checkRight(pattern); err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
	}
	return nil
}

// strayInRight matches what is legal in a subject, but would make a deny quietly match nothing.
var strayInRight = regexp.MustCompile(`,|[^.][*>]|[*>][^.]`)

func checkRight(pattern string) error {
	if err := subject.CheckPattern(pattern); err != nil {
		return err
	}
	if strayInRight.MatchString(pattern) {
		return fmt.Errorf("the subject %q has a comma, or a wildcard inside a token; give a list of subjects such as [plant.*.level, \"office.>\"]", pattern)
	}
	return nil
}

func (c Config) checkTLS() error {
	if c.TLS != (TLS{}) && (c.TLS.Cert == "" || c.TLS.Key == "") {
		return errors.New("tls lacks its cert or its key; give both files")
	}
	for _, u := range c.Users {
		if u.Certificate != "" && c.TLS.CA == "" {
			return fmt.Errorf("the user %q logs in with a certificate, and nothing says who signs it; give tls a cert, a key and a ca", u.Name)
		}
	}
	if c.TLS.CA != "" && len(c.Users) == 0 {
		return errors.New("tls has a ca, but with no users every client is let in; add users with a certificate, or remove the ca")
	}
	return nil
}

// load returns nil for the zero value.
func (t TLS) load() (*tls.Config, error) {
	if t == (TLS{}) {
		return nil, nil
	}
	pair, err := tls.LoadX509KeyPair(t.Cert, t.Key)
	if err != nil {
		return nil, fmt.Errorf("cannot use the cert and key of tls: %w; give two PEM files that belong together, and that this user may read", withoutPEM(err))
	}
	config := &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}
	if t.CA == "" {
		return config, nil
	}
	authorities, err := os.ReadFile(t.CA)
	if err != nil {
		return nil, fmt.Errorf("cannot read the ca of tls: %w; give a PEM file that this user may read", withoutPEM(err))
	}
	config.ClientAuth, config.ClientCAs = tls.VerifyClientCertIfGiven, x509.NewCertPool()
	if !config.ClientCAs.AppendCertsFromPEM(authorities) {
		return nil, fmt.Errorf("the ca of tls, %s, holds no certificate; give a PEM file", t.CA)
	}
	return config, nil
}

// withoutPEM keeps a key that was given in place of its file's name out of the error.
func withoutPEM(err error) error {
	if fault, ok := errors.AsType[*os.PathError](err); ok && strings.Contains(fault.Path, "-----") {
		return errors.New("it holds PEM text in place of a file's name")
	}
	return err
}
