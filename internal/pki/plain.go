package pki

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"time"
)

// plainRefusal is a NATS error, which a node without credentials and a stray client can both read.
const plainRefusal = "-ERR 'TLS required: this port links only weir nodes that run with --creds'\r\n"

// CheckPlain is for a node without credentials. It returns a *Refusal if the
// first bytes from a peer, such as its first line, show that the peer has some.
func CheckPlain(first []byte) error {
	const handshakeRecord = "\x16\x03"
	if bytes.HasPrefix(first, []byte(handshakeRecord)) || bytes.HasPrefix(first, []byte(plainRefusal[:len("-ERR 'TLS")])) {
		return &Refusal{Cause: ExpectsTLS, ByPeer: true,
			Reason: "the peer expects TLS, and this node has no credentials; give it --creds from `weir keys issue`"}
	}
	return nil
}

func isPlain(err error) bool {
	header, ok := errors.AsType[tls.RecordHeaderError](err)
	return ok && header.Conn != nil // set only if the very first record is not TLS
}

func errNoTLS() error {
	return refuse(NoTLS, "the peer speaks no TLS, so it has no credentials or is no node's link port; give it --creds from `weir keys issue`")
}

// tellPlain may come after the caller's deadline. A socket that has sent
// nothing has room for the line, so the write does not wait.
func tellPlain(conn net.Conn) {
	if conn.SetWriteDeadline(time.Time{}) == nil {
		_, _ = io.WriteString(conn, plainRefusal) // the peer is refused whether or not it hears why
	}
}
