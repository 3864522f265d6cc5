package stream

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/attrs"
	"github.com/weir-mesh/weir/internal/filter"
	"github.com/weir-mesh/weir/internal/natsevent"
)

// maxTextData bounds data that is not JSON, where a result quotes it.
const maxTextData = 4 << 10

// passes runs where or when, and counts an item on which that fails.
func (c call) passes(it *Item) bool {
	if c.spec.test == nil {
		return true
	}
	ok, err := c.spec.test.Match(it.view())
	if err != nil {
		c.refuse(it, dataFault{err})
	}
	return ok && err == nil
}

// keyOf runs by or on. The key is JSON, or empty where there is no such parameter.
func (c call) keyOf(it *Item) (key string, ok bool) {
	if c.spec.key == nil {
		return "", true
	}
	value, err := c.spec.key.Value(it.view())
	if err == nil {
		key, err = value.Key()
	}
	if err != nil {
		c.refuse(it, dataFault{err})
	}
	return key, err == nil
}

// numberOf reads the field, and counts an item that has no number there.
func (c call) numberOf(it *Item) (float64, bool) {
	if !c.spec.readsField {
		return 0, true
	}
	x, err := it.view().Number(c.spec.field)
	if err != nil {
		c.refuse(it, dataFault{err})
	}
	return x, err == nil
}

// assign returns the item's data with the fields of set.
func (c call) assign(it *Item) ([]byte, error) {
	fields := make([]filter.Field, len(c.spec.fields))
	for i, a := range c.spec.fields {
		value, err := a.value.Value(it.view())
		if err != nil {
			return nil, dataFault{err}
		}
		fields[i] = filter.Field{Name: a.name, Value: value}
	}
	data, err := it.view().Data()
	if err == nil {
		data, err = data.With(fields)
	}
	if err != nil {
		return nil, dataFault{err}
	}
	return data.AppendJSON(make([]byte, 0, len(it.Body)+24*len(fields)))
}

// appendData appends the item's data as JSON, and short text as a string.
func appendData(dst []byte, it *Item) ([]byte, error) {
	data, err := it.view().Data()
	if err == nil {
		return data.AppendJSON(dst)
	}
	if _, text, _ := asBinary(it); len(text) <= maxTextData && utf8.Valid(text) {
		return filter.AppendText(dst, string(text)), nil
	}
	return nil, dataFault{err}
}

// asBinary returns a structured event's attributes as headers, with its data. Any other is returned as it is.
func asBinary(it *Item) (header, data []byte, err error) {
	if !bytes.Contains(it.Body, []byte(`"specversion"`)) {
		return it.Header, it.Body, nil
	}
	if found, _ := attrs.Read(it.Header, it.Body, nil); len(found.Data) == len(it.Body) {
		return it.Header, it.Body, nil
	}
	received := natsevent.Decode(&nats.Msg{Subject: it.Subject, Data: it.Body}, time.Unix(0, it.Time))
	if received.Malformed != nil {
		return it.Header, it.Body, nil //nolint:nilerr // subscribers take it for a bare body too
	}
	msg, err := natsevent.Encode(context.Background(), it.Subject, received.Event, nil)
	if err != nil {
		return nil, nil, dataFault{err}
	}
	header = attrs.AppendOpenHeader(nil, nil, nil)
	for _, name := range slices.Sorted(maps.Keys(msg.Header)) {
		header = attrs.AppendHeader(header, name, msg.Header.Get(name))
	}
	return append(header, "\r\n"...), msg.Data, nil
}

func isContentType(name []byte) bool {
	return bytes.EqualFold(name, []byte("ce-datacontenttype")) || bytes.EqualFold(name, []byte("content-type"))
}

// withoutContentType is for an event whose data has become JSON.
func withoutContentType(header []byte) []byte {
	if len(header) == 0 {
		return nil
	}
	return append(attrs.AppendOpenHeader(nil, header, isContentType), "\r\n"...)
}

func appendTime(dst []byte, t int64) []byte {
	return time.Unix(0, t).UTC().AppendFormat(dst, time.RFC3339Nano)
}
