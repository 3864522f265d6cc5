package natsevent

import (
	"encoding/json"
	"strings"
	"unicode/utf8"

	"github.com/cloudevents/sdk-go/v2/event"
)

const octetStream = "application/octet-stream"

// ContentType tells the type of a body that declares none: JSON if it parses
// as such, else text if it is UTF-8, else bytes.
func ContentType(body []byte) string {
	switch {
	case !utf8.Valid(body):
		return octetStream
	case json.Valid(body):
		return event.ApplicationJSON
	default:
		return event.TextPlain
	}
}

// form is how data is written in the JSON format.
type form int

const (
	asJSON form = iota
	asText
	asBase64
)

// declaredForm is the form that a content type asks for. None implies JSON.
func declaredForm(contentType string) form {
	mediaType, parameters, _ := strings.Cut(strings.ToLower(contentType), ";")
	major, minor, _ := strings.Cut(strings.TrimSpace(mediaType), "/")
	syntax := minor[strings.LastIndexByte(minor, '+')+1:]
	switch {
	case contentType == "", syntax == "json":
		return asJSON
	case major == "text", syntax == "xml", syntax == "yaml", strings.Contains(parameters, "charset="):
		return asText
	default:
		return asBase64
	}
}

// fits reports whether data can be written in a form without loss.
func fits(data []byte, f form) bool {
	return f == asBase64 || utf8.Valid(data) && (f == asText || json.Valid(data))
}

// setBody makes a message's body the data of e. Data that is not what its type
// declares is kept as bytes.
func setBody(e *event.Event, body []byte) {
	if len(body) == 0 {
		return
	}
	f := declaredForm(e.DataContentType())
	e.DataEncoded = body
	e.DataBase64 = f == asBase64 || !fits(body, f)
}
