package packet

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/weir-mesh/weir/internal/subject"
)

func TestAPublishIsReadAsItWasWritten(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := Packet{Type: Publish, Message: Message{
			Topic: rapid.StringMatching(`[a-zü/]{1,20}`).Draw(t, "topic"), QoS: rapid.ByteRange(0, 2).Draw(t, "qos"),
			Payload: bytes.Repeat([]byte{0xff}, rapid.IntRange(0, 3*bufferBytes).Draw(t, "bytes")),
			Retain:  rapid.Bool().Draw(t, "retain"), Dup: rapid.Bool().Draw(t, "dup"),
		}}
		if want.QoS > 0 {
			want.ID = rapid.Uint16Min(1).Draw(t, "id")
		}
		r := NewReader(iotest.HalfReader(bytes.NewReader(bytes.Repeat(AppendPublish(nil, want.ID, want.Message), 2))), 1<<20)
		for range 2 {
			var got Packet
			if err := r.Read(&got); err != nil || !reflect.DeepEqual(got, want) {
				t.Fatalf("got %+v and %v", got, err)
			}
		}
	})
}

const hello = "\x10\x1a\x00\x04MQTT\x04\xee\x00\x3c\x00\x02id\x00\x01t\x00\x01w\x00\x01u\x00\x01p"

func TestEveryFieldOfAConnectIsRead(t *testing.T) {
	want := Hello{
		Level: 4, ClientID: "id", Clean: true, KeepAliveSeconds: 60, Username: "u", Password: "p",
		Will: &Message{Topic: "t", Payload: []byte("w"), QoS: 1, Retain: true},
	}
	if got, err := NewReader(strings.NewReader(hello), 0).ReadHello(); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v and %v", got, err)
	}
}

var faults = map[string]error{
	"\x30\xff\xff\xff\xff\x01":           ErrMalformed,
	"\x30\xff\xff\xff\x7f":               ErrTooLarge,
	"\x30\x03\x00\x05x":                  ErrMalformed,
	"\x30\x03\x00\x01\xff":               ErrMalformed,
	"\x30\x03\x00\x01\x00":               ErrMalformed,
	"\x36\x05\x00\x01x\x00\x01":          ErrMalformed,
	"\x32\x05\x00\x01x\x00\x00":          ErrMalformed,
	"\x60\x02\x00\x01":                   ErrMalformed,
	"\x40\x03\x00\x01\x00":               ErrMalformed,
	"\x82\x02\x00\x01":                   ErrMalformed,
	"\x82\x06\x00\x01\x00\x01x\x03":      ErrMalformed,
	"\xf0\x00":                           ErrMalformed,
	"\x30\x09\x00\x01x":                  io.EOF,
	"\x82\x06\x00\x01\x00\x01x\x02":      nil,
	"\xa2\x08\x00\x01\x00\x01x\x00\x01y": nil,
}

func TestFaultsAreTold(t *testing.T) {
	for text, want := range faults {
		if err := NewReader(strings.NewReader(text), 1<<20).Read(new(Packet)); !errors.Is(err, want) {
			t.Errorf("%q: got %v, want %v", text, err, want)
		}
	}
}

func FuzzReader(f *testing.F) {
	for text := range faults {
		f.Add([]byte(text))
	}
	f.Add([]byte(hello))
	f.Fuzz(func(t *testing.T, text []byte) {
		_, _ = NewReader(bytes.NewReader(text), 1<<10).ReadHello()
		r := NewReader(bytes.NewReader(text), 1<<10)
		for p, err := new(Packet), error(nil); err == nil; {
			ready := r.Ready()
			if err = r.Read(p); ready && errors.Is(err, io.EOF) || err == nil && p.QoS > 2 {
				t.Fatalf("got %+v and %v, with Ready %v", p, err, ready)
			}
		}
	})
}

func TestTopicsAndSubjects(t *testing.T) {
	for topic, name := range map[string]string{"a/b": "a.b", "/a//": "/.a././", "v1.2/hall 3": "v1//2.hall/203", "*/>/a*": "/2A./3E.a*"} {
		if got, err := Subject(topic); got != name || err != nil || Topic(name) != topic {
			t.Errorf("%q is %q with %v, and %q is %q", topic, got, err, name, Topic(name))
		}
	}
	if got := Topic("a/b.c+#.\xff\u0085"); got != "a%2Fb/c%2B%23/%FF%C2%85" {
		t.Errorf("got %q", got)
	}
}

func FuzzTopic(f *testing.F) {
	for _, text := range []string{"a/b", "/ ./20", ". 20", "a/#", "+", "\ufffe", "a./.b"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if name, err := Subject(text); err == nil && utf8.ValidString(text) && (subject.CheckLiteral(name) != nil || Topic(name) != text) {
			t.Errorf("%q is the subject %q, which is the topic %q", text, name, Topic(name))
		}
		if topic := Topic(text); strings.ContainsAny(topic, "+#") || strings.ContainsFunc(topic, unprintable) || !utf8.ValidString(topic) {
			t.Errorf("the subject %q is the topic %q, on which a client would hang up", text, topic)
		}
	})
}
