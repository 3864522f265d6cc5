package cluster

import (
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/leaf"
)

// login serves the client port and the leaf port alike. Its files are read for each connection.
type login struct {
	options []nats.Option
	applied nats.Options
}

func newLogin(s settings) (*login, error) {
	l := new(login)
	if s.secure {
		l.options = append(l.options, nats.Secure())
	}
	l.options = append(l.options, nats.UserInfo(s.User, s.Password), nats.Token(s.Token))
	for _, f := range [...][2]string{{"creds", s.Creds}, {"nkey", s.NKey}, {"ca", s.CA}, {"cert", s.Cert}, {"key", s.Key}} {
		// A secret may have been given in place of its file's name, so that is not shown.
		if _, err := os.ReadFile(f[1]); f[1] != "" && err != nil {
			if fault, ok := errors.AsType[*fs.PathError](err); ok {
				err = fault.Err
			}
			return nil, fmt.Errorf("cannot read its %s: %w; give the path of a file that this user may read", f[0], err)
		}
	}
	if s.Creds != "" {
		l.options = append(l.options, nats.UserCredentials(s.Creds))
	}
	if s.NKey != "" {
		option, err := nats.NkeyOptionFromSeed(s.NKey)
		if err != nil {
			return nil, fmt.Errorf("cannot use its nkey: %w; give a file with a user's seed, which starts with SU", err)
		}
		l.options = append(l.options, option)
	}
	if s.CA != "" {
		l.options = append(l.options, nats.RootCAs(s.CA))
	}
	if s.Cert != "" {
		l.options = append(l.options, nats.ClientCert(s.Cert, s.Key))
	}
	for _, option := range l.options {
		if err := option(&l.applied); err != nil {
			return nil, fmt.Errorf("cannot use its files: %w; give a ca, a cert and a key in PEM", err)
		}
	}
	// Whatever else the file holds would be sent to the server as the JWT.
	if g, err := l.greeting("trial"); err != nil || s.Creds != "" && !strings.HasPrefix(g.JWT, "ey") {
		return nil, errors.New("its creds hold no JWT and seed; give the file of a NATS user, as nsc writes it, and not a node's")
	}
	return l, nil
}

// greeting answers the nonce of a server.
func (l *login) greeting(nonce string) (g leaf.Greeting, err error) {
	o := &l.applied
	g = leaf.Greeting{User: o.User, Password: o.Password, Token: o.Token, NKey: o.Nkey}
	if o.UserJWT != nil {
		if g.JWT, err = o.UserJWT(); err != nil {
			return g, err
		}
	}
	if o.SignatureCB != nil {
		var signature []byte
		signature, err = o.SignatureCB([]byte(nonce))
		g.Signature = base64.RawURLEncoding.EncodeToString(signature)
	}
	return g, err
}

func (l *login) tlsFor(host string) (config *tls.Config, err error) {
	config = &tls.Config{ServerName: host, MinVersion: tls.VersionTLS12}
	if l.applied.RootCAsCB != nil {
		if config.RootCAs, err = l.applied.RootCAsCB(); err != nil {
			return nil, err
		}
	}
	if l.applied.TLSCertCB != nil {
		config.Certificates = make([]tls.Certificate, 1)
		config.Certificates[0], err = l.applied.TLSCertCB()
	}
	return config, err
}
