package natsevent

import (
	"errors"
	"fmt"
	"mime"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/cloudevents/sdk-go/v2/types"
)

// SetAttribute sets an attribute from its text form. The name is in lower case.
// On an error the context is left alone.
func SetAttribute(c *event.EventContextV1, name, value string) error {
	if !utf8.ValidString(value) {
		return fmt.Errorf("%.64q is not UTF-8", name)
	}
	if isCore(name) {
		if want := setCore(c, name, value); want != "" {
			return fmt.Errorf("%s is %.64q; give %s", name, value, want)
		}
		return nil
	}
	if err := checkExtensionName(name); err != nil {
		return err
	}
	// A header has no types, but those of our own attributes are known.
	switch name {
	case "priority", "paths":
		if n, err := strconv.ParseInt(value, 10, 32); err == nil {
			return c.SetExtension(name, int32(n))
		}
	case "supersede":
		if b, err := strconv.ParseBool(value); err == nil {
			return c.SetExtension(name, b)
		}
	}
	return c.SetExtension(name, value)
}

func isCore(name string) bool {
	switch name {
	case "specversion", "id", "source", "type", "subject", "time", "datacontenttype", "dataschema":
		return true
	}
	return false
}

// setCore sets an attribute of the core specification, or says what it should have been.
func setCore(c *event.EventContextV1, name, value string) (want string) {
	if strings.TrimSpace(value) == "" {
		return "a value that is not empty"
	}
	switch name {
	case "specversion":
		if value != event.CloudEventsVersionV1 {
			return event.CloudEventsVersionV1
		}
	case "id":
		c.ID = value
	case "type":
		c.Type = value
	case "subject":
		c.Subject = &value
	case "source":
		ref := types.ParseURIRef(value)
		if ref == nil || ref.Path == "" && ref.String() == "" {
			return "a URI reference such as /plant/tank1"
		}
		c.Source = *ref
	case "time":
		t, ok := parseTime(value)
		if !ok {
			return "an RFC 3339 time such as 2030-01-02T15:04:05Z"
		}
		c.Time = &types.Timestamp{Time: t}
	case "datacontenttype":
		if t, _, err := mime.ParseMediaType(value); err != nil || !strings.Contains(t, "/") {
			return "a media type such as application/json"
		}
		c.DataContentType = &value
	case "dataschema":
		uri := types.ParseURI(value)
		if uri == nil || !uri.IsAbs() {
			return "an absolute URI"
		}
		c.DataSchema = uri
	}
	return ""
}

// parseTime reads RFC 3339, whose letters may be in lower case, within the
// years that it can also write in UTC.
func parseTime(value string) (time.Time, bool) {
	t, err := time.Parse(time.RFC3339Nano, strings.ToUpper(value))
	year := t.UTC().Year()
	return t, err == nil && year >= 0 && year <= 9999
}

func checkExtensionName(name string) error {
	if name == "data" {
		return errors.New(`"data" cannot name an attribute; choose another name`)
	}
	if name == "" || strings.ContainsFunc(name, func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') }) {
		return fmt.Errorf("%.64q cannot name an attribute; use lower-case letters and digits only", name)
	}
	return nil
}

// checkRequired names a required attribute that c lacks.
func checkRequired(c *event.EventContextV1) error {
	switch {
	case c.ID == "":
		return errors.New("it has no id")
	case c.Source.Path == "" && c.Source.String() == "":
		return errors.New("it has no source")
	case c.Type == "":
		return errors.New("it has no type")
	}
	return nil
}

// eachCore calls f with the text form of each core attribute that c has.
func eachCore(c *event.EventContextV1, f func(name, value string)) {
	f("specversion", event.CloudEventsVersionV1)
	f("id", c.ID)
	f("source", c.Source.String())
	f("type", c.Type)
	if c.Subject != nil {
		f("subject", *c.Subject)
	}
	if c.Time != nil {
		f("time", c.Time.String())
	}
	if c.DataContentType != nil {
		f("datacontenttype", *c.DataContentType)
	}
	if c.DataSchema != nil {
		f("dataschema", c.DataSchema.String())
	}
}
