package natsevent

import (
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"unicode"
	"unicode/utf8"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/cloudevents/sdk-go/v2/types"
)

// AppendJSON appends an event from Decode in the CloudEvents JSON format, on
// one line and with no raw control character. Its subject is the NATS subject,
// unless it has its own; then the member topic holds the NATS subject. JSON
// data keeps its order and its digits.
func AppendJSON(out []byte, natsSubject string, e event.Event) []byte {
	c := e.Context.AsV1()
	separator := byte('{')
	key := func(name string) {
		out = append(appendString(append(out, separator), name), ':')
		separator = ','
	}
	member := func(name, value string) {
		key(name)
		out = appendString(out, value)
	}

	hasTopic := c.Subject != nil
	if !hasTopic {
		c.Subject = &natsSubject
	}
	eachCore(c, member)
	if hasTopic {
		member("topic", natsSubject)
	}
	for _, name := range slices.Sorted(maps.Keys(c.Extensions)) {
		if hasTopic && name == "topic" {
			continue
		}
		key(name)
		switch value := c.Extensions[name].(type) {
		case bool:
			out = strconv.AppendBool(out, value)
		case int32:
			out = strconv.AppendInt(out, int64(value), 10)
		default:
			text, _ := types.Format(value)
			out = appendString(out, text)
		}
	}

	switch {
	case e.DataEncoded == nil:
	case e.DataBase64:
		member("data_base64", base64.StdEncoding.EncodeToString(e.DataEncoded))
	case IsJSON(e):
		key("data")
		out = AppendCompact(out, e.DataEncoded)
	default:
		member("data", string(e.DataEncoded))
	}
	return append(out, '}')
}

// IsJSON reports whether the data of an event from Decode is valid JSON.
func IsJSON(e event.Event) bool {
	return len(e.DataEncoded) > 0 && !e.DataBase64 && declaredForm(e.DataContentType()) == asJSON
}

// AppendCompact appends valid JSON without its white space, and with an escape
// for each character that IsUnsafe.
func AppendCompact(out, valid []byte) []byte {
	var inString, escaped bool
	for _, r := range string(valid) {
		switch {
		case !inString && r <= ' ':
			continue
		case escaped:
			escaped = false
		case r == '\\':
			escaped = true
		case r == '"':
			inString = !inString
		}
		out = appendRune(out, r)
	}
	return out
}

// IsUnsafe reports whether r could steer a terminal, reorder a line or end one.
func IsUnsafe(r rune) bool {
	if r < utf8.RuneSelf {
		return r < ' ' || r == 0x7F
	}
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

func appendString(out []byte, s string) []byte {
	out = append(out, '"')
	for _, r := range s {
		switch r {
		case '"', '\\':
			out = append(out, '\\', byte(r))
		case '\n':
			out = append(out, `\n`...)
		default:
			out = appendRune(out, r)
		}
	}
	return append(out, '"')
}

func appendRune(out []byte, r rune) []byte {
	if IsUnsafe(r) {
		return fmt.Appendf(out, `\u%04x`, r)
	}
	return utf8.AppendRune(out, r)
}
