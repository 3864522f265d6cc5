// Package httpevent maps HTTP messages to NATS messages and back, after the CloudEvents HTTP binding.
//
// sdk-go's binding tells the mode and writes the headers. It does not read the events, since
// it would cut fractions off numbers, let forbidden events pass, and change what a signature covers.
package httpevent

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"time"
	"unicode"

	"github.com/cloudevents/sdk-go/v2/binding"
	"github.com/cloudevents/sdk-go/v2/event"
	cehttp "github.com/cloudevents/sdk-go/v2/protocol/http"
	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/natsevent"
	"github.com/weir-mesh/weir/internal/signing"
)

// The bounds of a batch.
const (
	MaxBatchEvents = 10_000
	MaxBatchBytes  = 8 << 20
)

const (
	contentType = "Content-Type"
	formType    = "application/x-www-form-urlencoded"
)

// The errors of Read that are not for a malformed event.
var (
	ErrFormat   = errors.New("the event format is not JSON")
	ErrTooLarge = errors.New("the batch is too large")
)

// Message is an event as a node takes it.
type Message struct {
	// Header is a NATS header block, or empty.
	Header, Body []byte
}

func modeOf(h http.Header) binding.Encoding { return cehttp.NewMessage(h, nil).ReadEncoding() }

// IsBatch reports whether the headers declare one.
func IsBatch(h http.Header) bool { return modeOf(h) == binding.EncodingBatch }

// MaxBodyBytes bounds a body with these headers.
func MaxBodyBytes(h http.Header) int {
	if IsBatch(h) {
		return MaxBatchBytes
	}
	return api.MaxEventBytes
}

// Read returns the events of a message in any mode, or of a bare body, which they share. It returns none if any is malformed.
func Read(h http.Header, body []byte) ([]Message, error) {
	header, err := readHeaders(h)
	if err != nil {
		return nil, malformed(err)
	}
	var m Message
	switch mode, declared := modeOf(h), h.Get(contentType); {
	case mode == binding.EncodingBatch:
		return readBatch(asStructured(header), body)
	case strings.HasPrefix(strings.ToLower(declared), "application/cloudevents") && !strings.HasPrefix(strings.ToLower(declared), event.ApplicationCloudEventsJSON):
		return nil, fmt.Errorf("%w: the content type is %.80q; send %s, or use binary mode", ErrFormat, declared, event.ApplicationCloudEventsJSON)
	case mode == binding.EncodingStructured:
		m, err = check(asStructured(header), body)
	default:
		if err = setContentType(header, declared, body); err == nil {
			m, err = check(header, body)
		}
	}
	if err != nil {
		return nil, malformed(err)
	}
	return []Message{m}, nil
}

func malformed(cause error) error { return fmt.Errorf("the event is no valid CloudEvent: %w", cause) }

// readHeaders keeps the attributes and the trace context, in the one spelling that a signature's check accepts.
func readHeaders(h http.Header) (nats.Header, error) {
	header := make(nats.Header, len(h))
	for key, values := range h {
		name, isAttribute := natsevent.AttributeName(key)
		switch {
		case isAttribute && len(values) > 1:
			return nil, fmt.Errorf("the header %.64s is given twice; remove one", key)
		case isAttribute:
			value, ok := natsevent.Unescape(values[0])
			if !ok {
				return nil, fmt.Errorf("the header %.64s is not UTF-8; percent-encode its value as that", key)
			}
			header["ce-"+name] = []string{natsevent.Escape(value)}
		case key == "Traceparent", key == "Tracestate":
			header[strings.ToLower(key)] = []string{strings.Join(values, ",")}
		}
	}
	return header, nil
}

// asStructured leaves the extensions, so that a header can give QoS to a whole batch.
func asStructured(header nats.Header) nats.Header {
	for _, name := range [...]string{"specversion", "id", "source", "type", "subject", "time", "datacontenttype", "dataschema"} {
		delete(header, "ce-"+name)
	}
	header.Set(contentType, event.ApplicationCloudEventsJSON)
	return header
}

func setContentType(header nats.Header, declared string, body []byte) error {
	binary := header["ce-specversion"] != nil
	if !binary && header["ce-id"] != nil && header["ce-source"] != nil && header["ce-type"] != nil {
		return errors.New("it has no specversion; add the header ce-specversion: 1.0")
	}
	if declared == formType && (!bytes.Contains(body, []byte("=")) || json.Valid(body)) {
		declared = "" // curl says so of whatever it sends
	}
	switch own := header["ce-datacontenttype"]; {
	case declared == "":
	case own != nil && own[0] != natsevent.Escape(declared):
		return errors.New("its ce-datacontenttype differs from its Content-Type; give only the latter")
	case binary:
		header.Set("ce-datacontenttype", natsevent.Escape(declared))
	default:
		header.Set(contentType, declared)
		return natsevent.SetAttribute(new(event.EventContextV1), "datacontenttype", declared)
	}
	return nil
}

func readBatch(header nats.Header, body []byte) ([]Message, error) {
	decoder := json.NewDecoder(bytes.NewReader(body))
	if first, _ := decoder.Token(); first != json.Delim('[') || !json.Valid(body) {
		return nil, errors.New("the batch is no JSON array; send one of events in the JSON format")
	}
	var all []Message
	for size := 0; decoder.More(); {
		var member json.RawMessage
		err := decoder.Decode(&member)
		m, fault := check(header, member)
		if err = cmp.Or(err, fault); err != nil {
			return nil, fmt.Errorf("event %d of the batch is no valid CloudEvent, so none is published: %w", len(all)+1, err)
		}
		// Each event gets the headers, so those count for each.
		if size += len(m.Header) + len(m.Body); len(all) == MaxBatchEvents || size > 2*MaxBatchBytes {
			return nil, fmt.Errorf("%w: it may have %d events, and %d MiB with their headers; send it in parts", ErrTooLarge, MaxBatchEvents, 2*MaxBatchBytes>>20)
		}
		all = append(all, m)
	}
	return all, nil
}

// check reads a message as its subscribers will.
func check(header nats.Header, body []byte) (Message, error) {
	r := natsevent.Decode(&nats.Msg{Header: header, Data: body}, time.Time{})
	if r.Malformed != nil {
		return Message{}, errors.Unwrap(r.Malformed)
	}
	if text := r.Event.ID() + r.Event.Type() + r.Event.Subject(); strings.ContainsFunc(text, unicode.IsControl) {
		return Message{}, errors.New("its id, type or subject holds a control character; remove it")
	}
	if r.Event.Extensions()[signing.Attribute] != nil && header["ce-specversion"] == nil && !r.Event.Time().IsZero() {
		// A signature is verified only in binary mode.
		msg, err := natsevent.Encode(context.Background(), "any", r.Event, traceOf(header))
		if err != nil {
			return Message{}, err
		}
		header, body = msg.Header, msg.Data
	}
	return Message{Header: block(header), Body: body}, nil
}

func traceOf(header nats.Header) nats.Header {
	trace := maps.Clone(header)
	maps.DeleteFunc(trace, func(name string, _ []string) bool { return !strings.HasPrefix(name, "trace") })
	return trace
}

func block(header nats.Header) []byte {
	if len(header) == 0 {
		return nil
	}
	return signing.HeaderBlock(header)
}
