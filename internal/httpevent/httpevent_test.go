package httpevent

import (
	"bytes"
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"pgregory.net/rapid"

	"github.com/weir-mesh/weir/internal/natsevent"
)

type failer interface{ Fatalf(string, ...any) }

func delivered(t failer, m Message) *nats.Msg {
	msg := &nats.Msg{Subject: "x", Data: m.Body}
	if len(m.Header) > 0 {
		var err error
		if msg.Header, err = nats.DecodeHeadersMsg(m.Header); err != nil {
			t.Fatalf("the headers %q cannot be read: %v", m.Header, err)
		}
	}
	return msg
}

func TestAnyAttributeAndBodySurviveTheWayInAndOut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		note, body := rapid.String().Draw(t, "note"), rapid.SliceOf(rapid.Byte()).Draw(t, "body")
		h := http.Header{
			"Ce-Specversion": {"1.0"}, "Ce-Id": {"1"}, "Ce-Source": {"/s"}, "Ce-Type": {"t"}, "Ce-Note": {url.PathEscape(note)},
			"Content-Type": {rapid.SampledFrom([]string{"application/json", "text/plain; charset=utf-8", "image/png"}).Draw(t, "type")},
		}
		in, err := Read(h, body)
		if err != nil {
			t.Fatal(err)
		}
		out, data, err := Binary(delivered(t, in[0]))
		got, _ := url.PathUnescape(out.Get("ce-note"))
		if err != nil || got != note || !bytes.Equal(data, body) || out.Get("Content-Type") != h.Get("Content-Type") {
			t.Fatalf("got %v %q (%v)", out, data, err)
		}
	})
}

// FuzzRead holds that what is taken is never malformed to a subscriber, and can be written again.
func FuzzRead(f *testing.F) {
	const event = `{"specversion":"1.0","id":"1","source":"/s","type":"t","time":"2030-01-01T00:00:00Z","dssematerial":"x","data":1}`
	f.Add("application/cloudevents+json", "priority", "9", event)
	f.Add("Application/CloudEvents-Batch+JSON; x=y", "id", "%0D%0A", "["+event+",null]")
	f.Add("application/x-www-form-urlencoded", "specversion", `"1.0"`, "a=b")
	f.Add("", "note", "50%", event)
	f.Fuzz(func(t *testing.T, contentType, name, value, body string) {
		messages, err := Read(http.Header{"Content-Type": {contentType}, "Ce-" + name: {value}}, []byte(body))
		if err != nil && messages != nil {
			t.Fatalf("%d events came with %v", len(messages), err)
		}
		for _, m := range messages {
			msg := delivered(t, m)
			if r := natsevent.Decode(msg, time.Now()); r.Malformed != nil {
				t.Fatalf("%q %q was taken: %v", m.Header, m.Body, r.Malformed)
			}
			if _, _, err := Binary(msg); err != nil {
				t.Fatalf("%q %q cannot be written: %v", m.Header, m.Body, err)
			}
		}
	})
}
