package natsevent

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/cloudevents/sdk-go/v2/event"
)

// The JSON format is read here because sdk-go's reader cuts fractions off
// numbers, refuses data of a +json type, and panics on some malformed events.

type members map[string]json.RawMessage

// structuredMembers returns the members of a body that claims to be an event
// in the JSON format, and nil for any other.
func structuredMembers(body []byte) members {
	var m members
	if !bytes.Contains(body, []byte(`"specversion"`)) || !utf8.Valid(body) || json.Unmarshal(body, &m) != nil || m["specversion"] == nil {
		return nil
	}
	return m
}

// readStructured builds an event whose members override the given extensions.
func readStructured(m members, extensions map[string]any) (event.Event, error) {
	c := &event.EventContextV1{Extensions: maps.Clone(extensions)}
	maps.DeleteFunc(m, func(_ string, raw json.RawMessage) bool { return string(raw) == "null" })
	if m["specversion"] == nil {
		return event.Event{}, errors.New("it has no specversion")
	}
	for _, name := range slices.Sorted(maps.Keys(m)) {
		if name == "data" || name == "data_base64" {
			continue
		}
		if err := setMember(c, name, m[name]); err != nil {
			return event.Event{}, err
		}
	}
	e := event.Event{Context: c}
	err := cmp.Or(checkRequired(c), setStructuredData(&e, m["data"], m["data_base64"]))
	return e, err
}

func setMember(c *event.EventContextV1, name string, raw json.RawMessage) error {
	text, isString := jsonString(raw)
	if isCore(name) {
		if !isString {
			return fmt.Errorf("%s is not a string", name)
		}
		return SetAttribute(c, name, text)
	}
	if err := checkExtensionName(name); err != nil {
		return err
	}
	if isString {
		return c.SetExtension(name, text)
	}
	if n, err := strconv.ParseInt(string(raw), 10, 32); err == nil {
		return c.SetExtension(name, int32(n))
	}
	if s := string(raw); s == "true" || s == "false" {
		return c.SetExtension(name, s == "true")
	}
	return fmt.Errorf("%.64s is not a string, a boolean or a 32-bit integer", name)
}

func setStructuredData(e *event.Event, data, encoded json.RawMessage) error {
	switch {
	case data != nil && encoded != nil:
		return errors.New("it has both data and data_base64")
	case encoded != nil:
		e.DataBase64 = true
		if encoded[0] != '"' || json.Unmarshal(encoded, &e.DataEncoded) != nil {
			return errors.New("data_base64 is not a string in Base64")
		}
	case data == nil:
	case declaredForm(e.DataContentType()) == asJSON:
		e.DataEncoded = data
	default:
		text, ok := jsonString(data)
		if !ok {
			return fmt.Errorf("data of the type %.64q is not a string", e.DataContentType())
		}
		e.DataEncoded = []byte(text)
	}
	return nil
}

func jsonString(raw json.RawMessage) (text string, ok bool) {
	ok = raw[0] == '"' && json.Unmarshal(raw, &text) == nil
	return text, ok
}
