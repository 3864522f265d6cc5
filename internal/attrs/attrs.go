// Package attrs finds the few CloudEvents attributes that a node acts on,
// without building the event: in `ce-` headers of any letter case, or in a
// structured JSON body.
package attrs

import (
	"bytes"
	"encoding/json"
	"net/url"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/qos"
)

// Attrs point into the message that they were read from.
type Attrs struct {
	Source, ID, Time, Traceparent, ReplyTo []byte
	// Data is the body, or the data member of a structured event.
	Data []byte
	// Count and Bytes measure its headers and, of a structured event, every member but the data.
	Count, Bytes int
	// ReplyToDiffers is set if it has several replyto attributes, which disagree.
	ReplyToDiffers bool
	// Signed is set if it claims to be.
	Signed bool
}

// offered lists the attributes that qos.Offer.Set knows.
var offered = [...]string{
	"priority", "maxlatency", "validity", "expirytime", "supersede",
	"delivery", "paths", "confidentiality", "quality", "period", "bandwidth",
}

// Read reads a message's QoS attributes into offer, over what is there, unless
// that is nil. It returns the other attributes even if one of those is refused.
func Read(header, body []byte, offer *qos.Offer) (Attrs, error) {
	r := reader{Attrs: Attrs{Data: body, Bytes: len(header)}}
	binary := false
	for name, value := range Headers(header) {
		r.Count++
		switch {
		case len(name) > 3 && name[2] == '-' && name[0]|0x20 == 'c' && name[1]|0x20 == 'e':
			var buf [len("confidentiality")]byte
			attribute := lower(buf[:0], name[3:])
			binary = binary || string(attribute) == "specversion"
			r.set(attribute, unescape(value), offer)
		case bytes.EqualFold(name, []byte("traceparent")):
			r.Traceparent = value
		}
	}
	if !binary {
		r.readStructured(body, offer)
	}
	return r.Attrs, r.err
}

// Of reads an event that its node has taken, and whose offer is in its envelope by now.
func Of(e *event.Event) Attrs {
	found, _ := Read(e.Header, e.Body, nil) // only an offer can be refused
	return found
}

// reader is handed the offer at each step. As a field, it would move to the heap.
type reader struct {
	Attrs
	err error
}

func (r *reader) set(name, value []byte, offer *qos.Offer) {
	switch string(name) {
	case "specversion", "type", "datacontenttype":
	case "source":
		r.Source = value
	case "id":
		r.ID = value
	case "time":
		r.Time = value
	case "dssematerial":
		r.Signed = true
	case "replyto":
		r.ReplyToDiffers = r.ReplyToDiffers || r.ReplyTo != nil && !bytes.Equal(r.ReplyTo, value)
		r.ReplyTo = value
	case "traceparent":
		if r.Traceparent == nil {
			r.Traceparent = value
		}
	default:
		for _, known := range offered {
			if offer != nil && string(name) == known && r.err == nil {
				r.err = offer.Set(known, string(value))
			}
		}
	}
}

func (r *reader) readStructured(body []byte, offer *qos.Offer) {
	start := body
	for len(start) > 0 && (start[0] == ' ' || start[0] == '\t' || start[0] == '\r' || start[0] == '\n') {
		start = start[1:]
	}
	if len(start) == 0 || start[0] != '{' || !bytes.Contains(start, []byte(`"specversion"`)) {
		return
	}
	var members map[string]json.RawMessage
	if json.Unmarshal(body, &members) != nil || members["specversion"] == nil {
		return
	}
	r.Data = members["data"]
	for name, value := range members {
		if name != "data" && name != "data_base64" {
			r.Count, r.Bytes = r.Count+1, r.Bytes+len(name)+len(value)
		}
	}
	for _, name := range append([]string{"source", "id", "time", "traceparent", "replyto"}, offered[:]...) {
		value := []byte(members[name])
		if value == nil || string(value) == "null" {
			continue
		}
		var text string
		if json.Unmarshal(value, &text) == nil {
			value = []byte(text)
		}
		r.set([]byte(name), value, offer)
	}
}

// lower returns nothing for a name too long to be one of ours.
func lower(buf, name []byte) []byte {
	if len(name) > cap(buf) {
		return nil
	}
	for _, c := range name {
		if 'A' <= c && c <= 'Z' {
			c |= 0x20
		}
		buf = append(buf, c)
	}
	return buf
}

// unescape undoes the binding's quotes and percent-encoding, and leaves a stray % alone.
func unescape(value []byte) []byte {
	if last := len(value) - 1; last > 0 && value[0] == '"' && value[last] == '"' && !bytes.ContainsAny(value[1:last], `"\`) {
		value = value[1:last]
	}
	if bytes.IndexByte(value, '%') < 0 {
		return value
	}
	if text, err := url.PathUnescape(string(value)); err == nil {
		return []byte(text)
	}
	return value
}
