package natsevent

import (
	"errors"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/nats-io/nats.go"
	"go.opentelemetry.io/otel/trace"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/qos"
)

func minimal() event.Event {
	e := event.New()
	e.SetID("1")
	e.SetSource("/s")
	e.SetType("t")
	return e
}

func TestEncodeWritesBinaryMode(t *testing.T) {
	e := minimal()
	e.SetSubject(`Euro € "100%"`)
	e.SetTime(testNow)
	e.SetExtension("priority", 9)
	if err := e.SetData("text/plain; charset=utf-8", "hi"); err != nil {
		t.Fatal(err)
	}
	msg, err := Encode(t.Context(), "a.b", e, nats.Header{"Site": {"x y"}})
	if err != nil {
		t.Fatal(err)
	}
	want := nats.Header{
		"ce-specversion": {"1.0"}, "ce-id": {"1"}, "ce-source": {"/s"}, "ce-type": {"t"},
		"ce-subject": {"Euro%20%E2%82%AC%20%22100%25%22"}, "ce-time": {"2030-01-02T03:04:05Z"},
		"ce-datacontenttype": {"text/plain;%20charset=utf-8"}, "ce-priority": {"9"}, "Site": {"x y"},
	}
	if !reflect.DeepEqual(msg.Header, want) || string(msg.Data) != "hi" {
		t.Errorf("got %v %q, want %v and hi", msg.Header, msg.Data, want)
	}
}

func TestEncodeInjectsTraceContextUnlessThereIsOne(t *testing.T) {
	ctx := trace.ContextWithSpanContext(t.Context(), trace.NewSpanContext(trace.SpanContextConfig{
		TraceID: trace.TraceID{15: 1}, SpanID: trace.SpanID{7: 2}, TraceFlags: trace.FlagsSampled,
	}))
	e := minimal()
	msg, err := Encode(ctx, "a", e, nil)
	if want := "00-00000000000000000000000000000001-0000000000000002-01"; err != nil || msg.Header.Get("traceparent") != want {
		t.Fatalf("got %v, %v; want traceparent %s", msg, err, want)
	}
	e.SetExtension("traceparent", "own")
	msg, err = Encode(ctx, "a", e, nil)
	if err != nil || msg.Header.Get("traceparent") != "" || msg.Header.Get("ce-traceparent") != "own" {
		t.Fatalf("got %v, %v; want only the event's own ce-traceparent", msg, err)
	}
}

func TestEncodeRefuses(t *testing.T) {
	for _, c := range []struct {
		subject string
		change  func(*event.Event)
		text    string
		cause   error
	}{
		{"a.*", func(*event.Event) {}, "wildcard", ErrInvalid},
		{"a", func(e *event.Event) { *e = event.Event{} }, "event.New", ErrInvalid},
		{"a", func(e *event.Event) { *e = event.New() }, "id: MUST be a non-empty string; source: REQUIRED", ErrInvalid},
		{"a", func(e *event.Event) { e.SetSubject("\xff") }, "UTF-8", ErrInvalid},
		{"a", func(e *event.Event) { e.SetExtension("data", "x") }, "cannot name", ErrInvalid},
		{"a", func(e *event.Event) { e.SetExtension("priority", 10) }, "0 to 9", qos.ErrMalformed},
		{"a", func(e *event.Event) { e.SetExtension("quality", 0.9) }, "give a string", qos.ErrMalformed},
		{"_INBOX.a", func(e *event.Event) { e.SetExtension("delivery", "exactly-once") }, "delivery", qos.ErrUnsupported},
		{"a", func(e *event.Event) { e.DataEncoded = make([]byte, api.MaxEventBytes) }, "too large", ErrInvalid},
	} {
		e := minimal()
		c.change(&e)
		_, err := Encode(t.Context(), c.subject, e, nil)
		if !errors.Is(err, ErrInvalid) || !errors.Is(err, c.cause) || !strings.Contains(err.Error(), c.text) {
			t.Errorf("got %v, want %v with %q", err, c.cause, c.text)
		}
	}
}

func FuzzHeaderValuesRoundTrip(f *testing.F) {
	f.Add(` "100%" €` + "\r\n")
	f.Fuzz(func(t *testing.T, value string) {
		if got := unescape(escape(value)); utf8.ValidString(value) && got != value {
			t.Fatalf("got %q, want %q", got, value)
		}
	})
}
