package feed

import (
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/cloudevents/sdk-go/v2/types"
	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/natsevent"
	"github.com/weir-mesh/weir/qos"
)

// Template is what the events of a feed share.
type Template struct {
	attributes event.EventContextV1
	header     nats.Header
}

// NewTemplate starts with the source /weir/pub/SUBJECT.
func NewTemplate(subject, eventType string) *Template {
	return &Template{
		attributes: event.EventContextV1{Source: types.URIRef{URL: url.URL{Path: "/weir/pub/" + subject}}, Type: eventType},
		header:     nats.Header{},
	}
}

// SetAttribute sets a CloudEvents attribute, and refuses QoS that a node would refuse.
func (t *Template) SetAttribute(name, value string) error {
	if err := new(qos.Offer).Set(name, value); err != nil {
		return err
	}
	return natsevent.SetAttribute(&t.attributes, name, value)
}

// AddHeader adds a header given as NAME:VALUE. Content-Type and those that
// start with ce- set attributes.
func (t *Template) AddHeader(header string) error {
	name, value, found := strings.Cut(header, ":")
	name, value = strings.TrimSpace(name), strings.TrimSpace(value)
	if !found || name == "" || strings.ContainsFunc(name, notInToken) || strings.ContainsAny(value, "\r\n") {
		return fmt.Errorf("the header %.64q cannot be read; give NAME:VALUE on one line", header)
	}
	if attribute, ok := natsevent.AttributeName(name); ok {
		return t.SetAttribute(attribute, value)
	}
	switch lower := strings.ToLower(name); {
	case lower == "content-type":
		return t.SetAttribute("datacontenttype", value)
	case strings.HasPrefix(lower, "weir-"):
		return fmt.Errorf("the header %s is for nodes to set; choose a name that does not start with Weir-", name)
	}
	t.header.Add(name, value)
	return nil
}

// notInToken follows RFC 7230.
func notInToken(r rune) bool {
	return r <= ' ' || r > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r)
}

// ID returns the id that was set, if any. Items bring their own, and may derive them from it.
func (t *Template) ID() string { return t.attributes.ID }

func (t *Template) priority() *int {
	p, err := types.ToInteger(t.attributes.Extensions["priority"])
	if err != nil {
		return nil
	}
	return new(int(p))
}

// delivery is the attribute, or "" if there is none.
func (t *Template) delivery() string {
	text, _ := t.attributes.Extensions["delivery"].(string)
	return text
}

// validity is zero if the events set none.
func (t *Template) validity() time.Duration {
	text, _ := t.attributes.Extensions["validity"].(string)
	d, _ := time.ParseDuration(strings.TrimSpace(text))
	return d
}

// event shares the template's extensions, so it must not be changed.
func (t *Template) event(item Item) event.Event {
	c := t.attributes
	c.ID = item.ID
	if !item.Time.IsZero() {
		c.Time = &types.Timestamp{Time: item.Time}
	}
	if c.DataContentType == nil && item.ContentType != "" {
		c.DataContentType = &item.ContentType
	}
	return event.Event{Context: &c, DataEncoded: item.Data}
}
