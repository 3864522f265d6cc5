package pki

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
)

// A verdict is one line of ASCII: "ok", or "no CAUSE REASON".
const maxVerdictBytes = 512

func writeVerdict(w io.Writer, verdict error) error {
	line := "ok"
	if verdict != nil {
		cause := Malformed
		if r, ok := errors.AsType[*Refusal](verdict); ok {
			cause = r.Cause
		}
		line = printableASCII("no " + string(cause) + " " + verdict.Error())
	}
	_, err := io.WriteString(w, line[:min(len(line), maxVerdictBytes-1)]+"\n")
	return err
}

// readVerdict reads nothing past the line, which is the link's.
func (h *Holder) readVerdict(r io.Reader, shown *Creds, now time.Time) error {
	var line [maxVerdictBytes]byte
	for n := range line {
		if _, err := io.ReadFull(r, line[n:n+1]); err != nil {
			return handshakeError(err)
		}
		if line[n] == '\n' {
			return parseVerdict(string(line[:n]), h.Trust().Check(shown.Peer, now) == nil, now)
		}
	}
	return errNotWeir()
}

// parseVerdict takes the peer's words as hearsay: they are made safe to log,
// and its cause is kept only if it is one of ours.
func parseVerdict(line string, goodHere bool, now time.Time) error {
	if line == "ok" {
		return nil
	}
	rest, ok := strings.CutPrefix(line, "no ")
	if !ok {
		return errNotWeir()
	}
	word, reason, _ := strings.Cut(rest, " ")
	r := &Refusal{Cause: Cause(word), Reason: "the peer refused this node: " + printableASCII(reason), ByPeer: true}
	switch r.Cause {
	case Expired, NotYetValid:
		if goodHere {
			r.Reason += fmt.Sprintf(" (here it is %s and the certificate is good, so one of the two clocks is wrong)", stamp(now))
		}
	case NoCertificate, OtherAuthority, Revoked, Malformed:
	default:
		r.Cause = Protocol
	}
	return r
}

func printableASCII(s string) string {
	return strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' {
			return '?'
		}
		return r
	}, s)
}
