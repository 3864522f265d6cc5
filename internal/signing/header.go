package signing

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/attrs"
	"github.com/weir-mesh/weir/internal/natsevent"
)

// MaxAttributes bounds the attributes of a signed event.
const MaxAttributes = 128

const versionLine = "NATS/1.0\r\n"

// attributes holds an event's attributes by name, decoded.
type attributes map[string]string

// HeaderBlock writes a message's headers in the form that Verify takes.
func HeaderBlock(h nats.Header) []byte {
	block := []byte(versionLine)
	for _, name := range slices.Sorted(maps.Keys(h)) {
		for _, value := range h[name] {
			block = attrs.AppendHeader(block, name, value)
		}
	}
	return append(block, "\r\n"...)
}

// readHeader accepts only the spelling that natsevent.Encode writes. Readers
// differ on the others: on which of two headers counts, on quotes, and on
// lines after a blank one.
func readHeader(block []byte, subject string) (attributes, error) {
	rest, ok := bytes.CutPrefix(block, []byte(versionLine))
	if !ok {
		return nil, errors.New("its headers do not start with NATS/1.0")
	}
	found := make(attributes)
	contentType := ""
	for string(rest) != "\r\n" {
		var line []byte
		line, rest, ok = bytes.Cut(rest, []byte("\r\n"))
		name, value, named := strings.Cut(string(line), ":")
		if !ok || !named || name == "" || strings.ContainsFunc(name, isNotGraphic) || strings.ContainsAny(value, "\r\n") {
			return nil, fmt.Errorf("the header line %.40q is malformed", line)
		}
		value = strings.Trim(value, " \t")
		switch attribute, is := natsevent.AttributeName(name); {
		case is:
			if err := found.add(name, attribute, value); err != nil {
				return nil, err
			}
		case strings.EqualFold(name, "Content-Type"):
			if contentType != "" || value == "" || strings.HasPrefix(strings.ToLower(strings.TrimSpace(value)), "application/cloudevents") {
				return nil, errors.New("its Content-Type is repeated, empty or that of a structured event")
			}
			contentType = value
		case strings.EqualFold(name, api.HeaderSubject) && string(bytes.TrimLeft(line[len(name)+1:], " \t")) != subject:
			return nil, fmt.Errorf("its %s header names another subject, %.80q", api.HeaderSubject, value)
		}
	}
	if contentType != "" && contentType != found["datacontenttype"] {
		return nil, errors.New("its Content-Type differs from its datacontenttype")
	}
	return found, found.checkCore()
}

func (a attributes) add(header, name, encoded string) error {
	_, repeated := a[name]
	value, ok := decodeValue(encoded)
	switch {
	case header != "ce-"+name || name == "" || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789") != "":
		return fmt.Errorf("the header %.40q is not in lower-case letters and digits", header)
	case repeated:
		return fmt.Errorf("the attribute %.40s is given twice", name)
	case !ok:
		return fmt.Errorf("the attribute %.40s is not percent-encoded as the NATS binding asks", name)
	case len(a) == MaxAttributes:
		return fmt.Errorf("it has more than %d attributes", MaxAttributes)
	}
	a[name] = value
	return nil
}

// checkCore refuses empty values because the digest cannot tell them from absent ones.
func (a attributes) checkCore() error {
	for i, name := range core {
		if value, present := a[name]; value == "" && (present || i < requiredCore) {
			return fmt.Errorf("it has no %s", name)
		}
	}
	return nil
}

func isNotGraphic(r rune) bool { return r <= ' ' || r > '~' }

// decodeValue takes each value in one spelling only.
func decodeValue(encoded string) (string, bool) {
	value, err := url.PathUnescape(encoded)
	if err != nil || !utf8.ValidString(value) {
		return "", false
	}
	const hex = "0123456789ABCDEF"
	for _, c := range []byte(value) {
		switch escape := isNotGraphic(rune(c)) || c == '"' || c == '%'; {
		case !escape && encoded[0] == c:
			encoded = encoded[1:]
		case escape && encoded[0] == '%' && encoded[1] == hex[c>>4] && encoded[2] == hex[c&0xF]:
			encoded = encoded[3:]
		default:
			return "", false
		}
	}
	return value, true
}
