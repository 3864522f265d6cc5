package pki

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"time"
)

// protocol is the ALPN name of the exchange of verdicts.
const protocol = "weir/1"

// Accept secures a connection that a peer made. The caller sets the deadline,
// and closes conn after an error, which is a *Refusal unless the network failed.
//
// TLS proves only that each end holds its certificate's key, since an alert
// could not say what is wrong with it. Each end then judges the other's
// certificate and sends its verdict, the dialler first.
func (h *Holder) Accept(conn net.Conn, now time.Time) (*tls.Conn, Peer, error) {
	creds := h.Creds()
	config, greeted := tlsConfig(), false
	config.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		greeted = true
		return creds.tlsCertificate(), nil
	}
	secured := tls.Server(conn, config)
	if err := secured.Handshake(); err != nil {
		switch {
		case isPlain(err):
			tellPlain(conn)
			return nil, Peer{}, errNoTLS()
		case !greeted && errors.Is(err, os.ErrDeadlineExceeded):
			tellPlain(conn)
			return nil, Peer{}, refuse(NoTLS, "the peer started no TLS in time; if it is a node without credentials, give it --creds from `weir keys issue`")
		}
		return nil, Peer{}, handshakeError(err)
	}
	peer, ours := h.judge(secured, now)
	var theirs error
	if speaksWeir(secured) { // another program would keep us waiting
		theirs = h.readVerdict(secured, creds, now)
	}
	return conclude(secured, peer, ours, theirs, writeVerdict(secured, ours))
}

// Dial secures a connection that this node made, as Accept does. A node is
// known by its certificate, so the address that was dialled is not checked.
func (h *Holder) Dial(conn net.Conn, now time.Time) (*tls.Conn, Peer, error) {
	creds := h.Creds()
	config := tlsConfig()
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return creds.tlsCertificate(), nil }
	secured := tls.Client(conn, config)
	if err := secured.Handshake(); isPlain(err) {
		return nil, Peer{}, errNoTLS()
	} else if err != nil {
		return nil, Peer{}, handshakeError(err)
	}
	peer, ours := h.judge(secured, now)
	if !speaksWeir(secured) {
		return nil, Peer{}, ours
	}
	sent := writeVerdict(secured, ours)
	return conclude(secured, peer, ours, h.readVerdict(secured, creds, now), sent)
}

// tlsConfig trusts any certificate, and so must never be used without judge.
func tlsConfig() *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13, NextProtos: []string{protocol}, SessionTicketsDisabled: true,
		ClientAuth: tls.RequestClientCert, InsecureSkipVerify: true,
	}
}

func (c *Creds) tlsCertificate() *tls.Certificate {
	return &tls.Certificate{Certificate: [][]byte{c.Certificate}, PrivateKey: c.key}
}

func speaksWeir(conn *tls.Conn) bool { return conn.ConnectionState().NegotiatedProtocol == protocol }

func (h *Holder) judge(conn *tls.Conn, now time.Time) (Peer, error) {
	var der []byte
	if chain := conn.ConnectionState().PeerCertificates; len(chain) > 0 {
		der = chain[0].Raw
	}
	peer, err := h.Trust().Verify(der, now)
	if err == nil && !speaksWeir(conn) {
		return Peer{}, errNotWeir()
	}
	return peer, err
}

// conclude prefers a refusal to the broken connection that follows from it.
func conclude(conn *tls.Conn, peer Peer, ours, theirs, sent error) (*tls.Conn, Peer, error) {
	own, refused := errors.AsType[*Refusal](ours)
	other, wasRefused := errors.AsType[*Refusal](theirs)
	switch {
	case refused && wasRefused && other.ByPeer && other.Cause != own.Cause:
		return nil, Peer{}, refuse(own.Cause, own.Reason+"; and "+other.Reason)
	case ours != nil:
		return nil, Peer{}, ours
	case theirs != nil:
		return nil, Peer{}, theirs
	case sent != nil:
		return nil, Peer{}, handshakeError(sent)
	}
	return conn, peer, nil
}

func errNotWeir() error {
	return refuse(Protocol, "the peer speaks TLS, but not as a weir node's link port does; check the address")
}

func handshakeError(err error) error {
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("the peer did not finish the TLS handshake in time (%w); check the address and the link", err)
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("the peer hung up during the TLS handshake (%w); see its log, and check that it runs with --creds", err)
	case strings.Contains(err.Error(), "application protocol"): // TLS has no type for either end's error
		return fmt.Errorf("the peer does not speak %s, the link protocol of this release (%w); if it is a weir node, upgrade the older one", protocol, err)
	}
	return fmt.Errorf("the TLS handshake failed (%w); check that the peer is a weir node that runs with --creds", err)
}
