package filter

import (
	"bytes"
	"encoding/base64"
	"strconv"
	"strings"
)

// Event is a NATS message: a CloudEvent in binary or structured form, or a bare body.
type Event struct {
	// Node, GivenID and UnixNano make up for a missing source (//NODE/SUBJECT), id and time.
	Subject, Node, GivenID string
	UnixNano               int64
	// Header is the raw NATS header block.
	Header, Body []byte
}

// Input is an event as expressions see it. Each part is parsed when it is first
// read, and only once. It is for one goroutine, and its event must not change.
type Input struct {
	event Event
	run   run

	measured             bool
	headerSize, bodySize size
	maybeStructured      bool

	body, data, attributes lazy
	// room holds the items of a small body.
	room []value
}

// lazy keeps the result of a parse.
type lazy struct {
	done  bool
	value value
	err   error
}

func (l *lazy) get(parse func() (value, error)) (value, error) {
	if !l.done {
		l.value, l.err = parse()
		l.done = true
	}
	return l.value, l.err
}

// NewInput parses nothing yet.
func NewInput(e Event) *Input { return &Input{event: e} }

// Reset makes it a new Input, which uses the memory of the old.
func (in *Input) Reset(e Event) {
	const smallItems = 32
	if in.room == nil {
		in.room = make([]value, smallItems)
	}
	*in = Input{event: e, room: in.room}
}

// Number reads a member of the data by its exact name, or else by a dotted
// path, in which a number picks an item of a list.
func (in *Input) Number(field string) (float64, error) {
	data, err := in.readData()
	if err != nil {
		return 0, err
	}
	v, ok := data.member(field)
	if !ok {
		if v, err = follow(data, field); err != nil {
			return 0, err
		}
	}
	if v.kind != number {
		return 0, wrongKind(field, v.kind, number)
	}
	return v.number, nil
}

func follow(v value, path string) (value, error) {
	owner, walked := dataName, 0
	for key := range strings.SplitSeq(path, ".") {
		next, ok := v.member(key)
		if v.kind == list {
			if i, err := strconv.Atoi(key); err == nil && i >= 0 {
				if ok = i < len(v.items); !ok {
					return value{}, noItem(owner, key)
				}
				next = v.items[i]
			}
		}
		switch {
		case !ok && v.kind == object:
			return value{}, missing(owner, strconv.Quote(key), v)
		case !ok:
			return value{}, wrongKind(owner, v.kind, object)
		}
		v, owner, walked = next, path[:walked+len(key)], walked+len(key)+1
	}
	return v, nil
}

// measure leaves out a part that is too large to be parsed.
func (in *Input) measure() {
	if in.measured {
		return
	}
	in.measured = true
	if header := in.event.Header; len(header) <= maxHeaderBytes {
		in.headerSize = size{count(header, "\n%"), int64(len(header))}
	}
	if body := in.event.Body; len(body) <= maxBodyBytes {
		in.bodySize = size{count(body, `,[{\`) + 1, int64(len(body))}
		in.maybeStructured = bytes.Contains(body, []byte(`"specversion"`))
		if in.maybeStructured && bytes.Contains(body, []byte(`"data_base64"`)) {
			in.bodySize = size{in.bodySize.items + in.bodySize.bytes/2, 2 * in.bodySize.bytes}
		}
		in.bodySize.items = min(in.bodySize.items, 3*maxDataValues) // a value, and escapes in it and its key
	}
}

func count(b []byte, marks string) (n int64) {
	for i := range len(marks) {
		n += int64(bytes.Count(b, []byte{marks[i]}))
	}
	return n
}

func (in *Input) readBody() (value, error) {
	return in.body.get(func() (value, error) { return parseJSON(in.event.Body, in.room) })
}

// envelope returns the body of a structured event.
func (in *Input) envelope() (value, bool) {
	if in.measure(); !in.maybeStructured || isBinary(in.event.Header) {
		return value{}, false
	}
	body, _ := in.readBody()
	_, ok := body.member("specversion")
	return body, ok
}

func (in *Input) readData() (value, error) {
	return in.data.get(func() (value, error) {
		data, err := in.readBody()
		if envelope, ok := in.envelope(); ok {
			data, err = dataIn(envelope)
		}
		if data.kind == number {
			data.key = "value"
			data = value{kind: object, items: []value{data}}
		}
		return data, err
	})
}

func dataIn(envelope value) (value, error) {
	if data, ok := envelope.member("data"); ok {
		return data, nil
	}
	encoded, _ := envelope.member("data_base64")
	decoded, err := base64.StdEncoding.DecodeString(encoded.text)
	if err != nil {
		return value{}, errNotJSON
	}
	return parseJSON(decoded, nil)
}
