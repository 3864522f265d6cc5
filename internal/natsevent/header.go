// Package natsevent maps CloudEvents to NATS messages and back, after the
// CloudEvents NATS binding, and writes them in the CloudEvents JSON format.
package natsevent

import (
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/nats-io/nats.go"
)

const attributePrefix = "ce-"

// AttributeName returns the attribute that a header carries, if it carries one.
func AttributeName(header string) (string, bool) {
	if len(header) < len(attributePrefix) || !strings.EqualFold(header[:len(attributePrefix)], attributePrefix) {
		return "", false
	}
	return strings.ToLower(header[len(attributePrefix):]), true
}

// headerValue returns the first value of a header, named in any letter case.
func headerValue(h nats.Header, name string) string {
	if values := h[name]; len(values) > 0 {
		return values[0]
	}
	for key, values := range h {
		if len(values) > 0 && strings.EqualFold(key, name) {
			return values[0]
		}
	}
	return ""
}

// Attribute returns an attribute of a message that Encode made, or "" if it has none.
func Attribute(msg *nats.Msg, name string) string {
	return unescape(lastValue(msg.Header, attributePrefix+name))
}

// ReplaceAttribute sets an attribute of a message that Encode made.
func ReplaceAttribute(msg *nats.Msg, name, value string) {
	msg.Header[attributePrefix+name] = []string{escape(value)}
}

// NodeHeader returns a header that the node added to a message, or "" if it added none.
func NodeHeader(msg *nats.Msg, name string) string { return lastValue(msg.Header, name) }

// lastValue returns a header that the node added. It comes after any of the
// same name from the publisher, who therefore cannot forge it.
func lastValue(h nats.Header, name string) string {
	if values := h[name]; len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}

func needsEscape(r rune) bool { return r <= ' ' || r > '~' || r == '"' || r == '%' }

// escape percent-encodes an attribute's value for a header.
func escape(value string) string {
	if !strings.ContainsFunc(value, needsEscape) {
		return value
	}
	const hex = "0123456789ABCDEF"
	out := make([]byte, 0, len(value)+8)
	for _, c := range []byte(value) {
		if needsEscape(rune(c)) {
			out = append(out, '%', hex[c>>4], hex[c&0xF])
		} else {
			out = append(out, c)
		}
	}
	return string(out)
}

// unescape reads a header's value, which may also be quoted. Many publishers
// encode nothing, so a value that does not decode, such as "50%", stands as it is.
func unescape(value string) string {
	if value = unquote(strings.TrimSpace(value)); !strings.Contains(value, "%") {
		return value
	}
	if decoded, err := url.PathUnescape(value); err == nil && utf8.ValidString(decoded) {
		return decoded
	}
	return value
}

// unquote undoes the quoted-string of RFC 7230, and leaves anything else alone.
func unquote(value string) string {
	if len(value) < 2 || value[0] != '"' || value[len(value)-1] != '"' {
		return value
	}
	inner := value[1 : len(value)-1]
	out := make([]byte, 0, len(inner))
	for i := 0; i < len(inner); i++ {
		if inner[i] == '"' {
			return value
		}
		if inner[i] == '\\' && i+1 < len(inner) {
			i++
		}
		out = append(out, inner[i])
	}
	return string(out)
}
