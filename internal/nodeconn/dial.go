// Package nodeconn is a client's connection to its node: it knows which events
// the node has taken or stored, and does not wait for replies that a lost connection took with it.
package nodeconn

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
)

// ErrBadURL is wrapped by the error for a URL that cannot be read.
var ErrBadURL = errors.New("bad URL")

// Dial connects to the node at urls, a comma-separated list. The options
// override the defaults. No error repeats a password or token from urls.
func Dial(urls string, options ...nats.Option) (*Conn, error) {
	if urls == "" {
		urls = nats.DefaultURL
	}
	shown, err := redact(urls)
	if err != nil {
		return nil, err
	}
	defaults := []nats.Option{
		nats.MaxReconnects(-1),
		nats.ReconnectWait(250 * time.Millisecond),
		// An event's validity starts when its node takes it, so one that waited
		// out an outage here would arrive stale and pass for fresh.
		nats.ReconnectBufSize(-1),
		nats.Timeout(5 * time.Second),
		nats.PingInterval(15 * time.Second),
		// A write that timed out loses events: only a new connection shows that to Flush.
		nats.ReconnectOnFlusherError(),
		// The default handler writes to stderr.
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}),
	}
	nc, err := nats.Connect(urls, append(defaults, options...)...)
	switch {
	case err == nil:
		followHolder(nc)
		return &Conn{NATS: nc, flushing: make(chan struct{}, 1), asking: make(chan struct{}, 1)}, nil
	case errors.Is(err, nats.ErrAuthorization):
		return nil, fmt.Errorf("the node at %s refused the login (%w); check the user and password, token or credentials", shown, err)
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return nil, fmt.Errorf("cannot trust the node at %s (%w); give the authority that signed its certificate, and a host that the certificate names", shown, err)
	case errors.Is(err, nats.ErrSecureConnWanted):
		return nil, fmt.Errorf("the node at %s has no TLS (%w); add `tls` to its file, or connect by nats:// with no certificate or authority", shown, err)
	default:
		return nil, fmt.Errorf("cannot connect to a node at %s (%w); start one with `weir node`, or give the URL of its client address", shown, err)
	}
}

// redact returns urls without their logins. It words its own error, as those
// of url.Parse quote the URL.
func redact(urls string) (string, error) {
	var shown []string
	for raw := range strings.SplitSeq(urls, ",") {
		if raw = strings.TrimSpace(raw); raw == "" {
			continue
		}
		if !strings.Contains(raw, "://") {
			raw = "nats://" + raw
		}
		u, err := url.Parse(raw)
		// An @ past the host means that a /, ? or # cut a password short.
		if err != nil || u.Host == "" || strings.Contains(u.Opaque+u.Path+u.RawQuery+u.Fragment, "@") {
			return "", fmt.Errorf("%w: give one such as nats://127.0.0.1:4222, and percent-encode any punctuation in a password", ErrBadURL)
		}
		shown = append(shown, u.Scheme+"://"+u.Host)
	}
	return strings.Join(shown, ","), nil
}
