package filter

import (
	"bytes"
	"errors"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/attrs"
	"github.com/weir-mesh/weir/internal/natsevent"
)

const madeUpAttributes = 7

var coreAttributes = []string{"specversion", "id", "source", "type", "subject", "time", "datacontenttype", "dataschema"}

func (in *Input) madeUpBytes() int64 {
	return int64(len(in.event.Node) + len(in.event.Subject) + len(in.event.GivenID) + len(time.RFC3339Nano))
}

func (in *Input) readAttributes() (value, error) { return in.attributes.get(in.parseAttributes) }

// parseAttributes lists the weakest first, for the last of a name counts.
func (in *Input) parseAttributes() (value, error) {
	e := in.event
	switch {
	case len(e.Header) > maxHeaderBytes:
		return value{}, errLargeHeader
	case len(e.Body) > maxBodyBytes && !isBinary(e.Header) && mayBeEnvelope(e.Body):
		return value{}, errLargeBody
	}
	if in.measure(); in.maybeStructured && !isBinary(e.Header) {
		if _, err := in.readBody(); err != nil && !errors.Is(err, errNotJSON) {
			return value{}, err // its own attributes are out of reach, and made-up ones would be wrong
		}
	}
	all := make([]value, 0, 16)
	add := func(name, spelling string) {
		untyped := !slices.Contains(coreAttributes, name)
		if untyped || spelling != "" {
			all = append(all, value{kind: text, key: name, text: spelling, untyped: untyped})
		}
	}
	add("specversion", "1.0")
	add("id", e.GivenID)
	add("source", "//"+e.Node+"/"+e.Subject)
	add("type", natsevent.BareType)
	add("subject", e.Subject)
	add("topic", e.Subject)
	add("time", time.Unix(0, e.UnixNano).UTC().Format(time.RFC3339Nano))

	envelope, structured := in.envelope()
	for name, spelling := range attrs.Headers(e.Header) {
		switch {
		case len(name) > 3 && bytes.EqualFold(name[:3], []byte("ce-")):
			add(strings.ToLower(string(name[3:])), unescape(string(spelling)))
		case bytes.EqualFold(name, []byte("content-type")) && !structured:
			add("datacontenttype", string(spelling))
		}
	}
	if structured {
		for _, member := range envelope.items {
			if spelling, ok := spell(member); ok && member.key != "data" && member.key != "data_base64" {
				add(member.key, spelling)
			}
		}
	}
	return value{kind: object, items: all}, nil
}

func isBinary(header []byte) bool {
	for name := range attrs.Headers(header[:min(len(header), maxHeaderBytes)]) {
		if bytes.EqualFold(name, []byte("ce-specversion")) {
			return true
		}
	}
	return false
}

// mayBeEnvelope judges a body that is too large to parse by its start.
func mayBeEnvelope(body []byte) bool {
	start := bytes.TrimLeft(body[:64], " \t\r\n")
	return len(start) == 0 || start[0] == '{'
}

// unescape leaves a stray % alone.
func unescape(spelling string) string {
	if plain, err := url.PathUnescape(spelling); err == nil {
		return plain
	}
	return spelling
}

// spell writes a string, number or boolean as text.
func spell(v value) (string, bool) {
	switch {
	case v.kind == boolean:
		return strconv.FormatBool(v.isTrue()), true
	case v.kind == number && v.excess != 0:
		half := int64(v.number / 2) // the number itself may have been rounded up to 2^63
		return strconv.FormatInt(half+int64(v.excess)+half, 10), true
	case v.kind == number && v.number == float64(int64(v.number)) && v.number < 1<<63:
		return strconv.FormatInt(int64(v.number), 10), true
	case v.kind == number:
		return strconv.FormatFloat(v.number, 'g', -1, 64), true
	}
	return v.text, v.kind == text
}
