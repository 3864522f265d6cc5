package natsevent

import (
	"cmp"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/cloudevents/sdk-go/v2/types"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nuid"

	"github.com/weir-mesh/weir/internal/api"
)

// BareType is the type of an event that names none.
const BareType = "weir.message"

// Received is a message read as an event.
type Received struct {
	// Subject is the NATS subject that it was published on, and Node the
	// publisher's node, if known.
	Subject, Node string
	// Event is always valid, and has a time.
	Event event.Event
	// Malformed says why a message that claims to be a CloudEvent is none.
	// Event then has the headers that could be read, and the whole body as data.
	Malformed error
}

// Decode reads a message in binary mode, in structured mode or with a bare
// payload. The event shares the message's data. now is the time of an event
// that was given none by its publisher or its node.
func Decode(msg *nats.Msg, now time.Time) Received {
	r := Received{
		Subject: cmp.Or(lastValue(msg.Header, api.HeaderSubject), msg.Subject),
		Node:    lastValue(msg.Header, api.HeaderNode),
	}
	c, binary, others, err := readHeaders(msg.Header)
	var contentType string
	if others {
		contentType = headerValue(msg.Header, "Content-Type")
	}
	declared := strings.HasPrefix(strings.ToLower(contentType), "application/cloudevents")

	structured := false
	if declared || !binary {
		if members := structuredMembers(msg.Data); members != nil {
			e, bodyErr := readStructured(members, c.Extensions)
			if structured = bodyErr == nil; structured {
				r.Event, c = e, e.Context.(*event.EventContextV1)
			}
			err = cmp.Or(bodyErr, err)
		} else if declared {
			err = fmt.Errorf("its content type is %.64q, but its body is not one event in the JSON format", contentType)
		}
	}
	if !structured {
		if binary {
			err = cmp.Or(err, checkRequired(c))
		}
		if contentType != "" && !declared && c.DataContentType == nil {
			setCore(c, "datacontenttype", strings.ToValidUTF8(contentType, ""))
		}
		guessContentType(c, msg.Data, binary)
		r.Event.Context = c
		setBody(&r.Event, msg.Data)
	}
	if others {
		adoptTrace(c, msg.Header)
	}
	r.complete(c, msg.Header, now)
	if err != nil {
		r.Malformed = fmt.Errorf("malformed CloudEvent: %w", err)
	}
	return r
}

// readHeaders returns every attribute that can be read, whether the headers
// claim binary mode, whether any is neither an attribute nor the node's, and what is wrong with one that cannot be read.
func readHeaders(h nats.Header) (c *event.EventContextV1, binary, others bool, err error) {
	c = new(event.EventContextV1)
	for key, values := range h {
		if name, ok := AttributeName(key); ok && len(values) > 0 {
			binary = binary || name == "specversion"
			err = cmp.Or(err, SetAttribute(c, name, unescape(values[0])))
		} else {
			others = others || !strings.HasPrefix(key, "Weir-")
		}
	}
	return c, binary, others, err
}

// guessContentType types a body that has no type. A CloudEvent's JSON needs none.
func guessContentType(c *event.EventContextV1, body []byte, isCloudEvent bool) {
	if c.DataContentType != nil || len(body) == 0 {
		return
	}
	if guess := ContentType(body); !isCloudEvent || guess != event.ApplicationJSON {
		c.DataContentType = &guess
	}
}

// complete fills in the attributes that the publisher left out.
func (r *Received) complete(c *event.EventContextV1, h nats.Header, now time.Time) {
	if c.ID == "" && SetAttribute(c, "id", lastValue(h, api.HeaderID)) != nil {
		c.ID = nuid.Next()
	}
	if c.Source == (types.URIRef{}) {
		c.Source.URL = url.URL{Host: r.Node, Path: "/" + r.Subject}
	}
	if c.Type == "" {
		c.Type = BareType
	}
	if c.Time == nil && SetAttribute(c, "time", lastValue(h, api.HeaderTime)) != nil {
		c.Time = &types.Timestamp{Time: now}
	}
}
