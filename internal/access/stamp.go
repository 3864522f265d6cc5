package access

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"hash"
	"strings"
)

const (
	inboxPrefix = "_INBOX."
	stampPrefix = inboxPrefix + "user."
	// macChars of Base64 hold 96 bits. Each guess costs a message to the node.
	macChars = 16
)

// Stamper makes reply subjects that only it can make, so that having one proves
// that one was asked, and the node need remember no request. It is not safe for concurrent use.
type Stamper struct {
	mac     hash.Hash
	scratch []byte
}

// NewStamper takes a secret key.
func NewStamper(key []byte) *Stamper { return &Stamper{mac: hmac.New(sha256.New, key)} }

func (s *Stamper) sum(parts ...string) string {
	s.scratch = s.scratch[:0]
	for _, part := range parts {
		s.scratch = append(append(s.scratch, part...), ' ') // no subject or alias holds a space
	}
	s.mac.Reset()
	s.mac.Write(s.scratch)
	s.scratch = s.mac.Sum(s.scratch[:0])
	return base64.RawURLEncoding.EncodeToString(s.scratch[:macChars/4*3])
}

// Alias stands for a user in subjects, and does not give its name away.
func (s *Stamper) Alias(user string) string { return s.sum("user", user)[:macChars/2] }

// Stamp gives a user's inbox the name that it has in the mesh.
func (s *Stamper) Stamp(alias, inbox string) string {
	return stampPrefix + alias + "." + s.sum("inbox", alias, inbox) + "." + strings.TrimPrefix(inbox, inboxPrefix)
}

// Unstamp undoes Stamp, and is not ok for anything that Stamp did not return.
func (s *Stamper) Unstamp(stamped string) (alias, inbox string, ok bool) {
	alias, inbox = ReadStamp(stamped)
	return alias, inbox, alias != "" && hmac.Equal([]byte(stamped), []byte(s.Stamp(alias, inbox)))
}

// ReadStamp takes any node's stamp on trust. An inbox with none has no alias.
func ReadStamp(stamped string) (alias, inbox string) {
	rest, isStamp := strings.CutPrefix(stamped, stampPrefix)
	alias, rest, _ = strings.Cut(rest, ".")
	if _, rest, ok := strings.Cut(rest, "."); ok && isStamp {
		return alias, inboxPrefix + rest
	}
	return "", stamped
}

// Ticket lets one user answer to a return address, with a priority up to most, which is 0 to 9.
func (s *Stamper) Ticket(alias, address string, most int) string {
	digit := "0123456789"[most : most+1]
	return address + "." + digit + s.sum("ticket", alias, address, digit)
}

// Redeem undoes Ticket, and is not ok for anything that Ticket did not return for this user.
func (s *Stamper) Redeem(alias, ticket string) (address string, most int, ok bool) {
	end := len(ticket) - macChars - 2
	if end < 0 || ticket[end+1] < '0' || ticket[end+1] > '9' {
		return "", 0, false
	}
	address, most = ticket[:end], int(ticket[end+1]-'0')
	return address, most, hmac.Equal([]byte(ticket), []byte(s.Ticket(alias, address, most)))
}
