package natsevent

import (
	"net/url"
	"strings"
	"unicode/utf8"
)

// Escape percent-encodes an attribute's value for a header, which the HTTP binding does as the NATS one.
func Escape(value string) string { return escape(value) }

// Unescape reads a header's value. It is not ok if that decodes to something other than UTF-8.
// One that does not decode at all, such as "50%", stands as it is.
func Unescape(header string) (value string, ok bool) {
	value = unquote(strings.TrimSpace(header))
	if decoded, err := url.PathUnescape(value); err == nil {
		value = decoded
	}
	return value, utf8.ValidString(value)
}
