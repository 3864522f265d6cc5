package natsevent

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
)

var testNow = time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)

// delivered builds a message as a node delivers it, from lines of NAME: VALUE.
func delivered(headers, body string) *nats.Msg {
	msg := &nats.Msg{Subject: "_INBOX.1", Header: nats.Header{}, Data: []byte(body)}
	for line := range strings.SplitSeq(headers+"\nWeir-Subject: a.b\nWeir-Node: n\nWeir-Id: w1\nWeir-Time: 2020-01-01T00:00:00Z", "\n") {
		if name, value, ok := strings.Cut(line, ": "); ok {
			msg.Header.Add(name, value)
		}
	}
	return msg
}

func TestMessagesPrintAsEvents(t *testing.T) {
	const (
		rest       = `"subject":"a.b","time":"2020-01-01T00:00:00Z"`
		bare       = `{"specversion":"1.0","id":"w1","source":"//n/a.b","type":"weir.message",` + rest
		own        = `{"specversion":"1.0","id":"1","source":"/s","type":"t",` + rest
		binary     = "ce-specversion: 1.0\nce-id: 1\nce-source: /s\nce-type: t\n"
		structured = `{"specversion":"1.0","id":"1","source":"/s","type":"t"`
		isJSON     = `,"datacontenttype":"application/json"`
		isText     = `,"datacontenttype":"text/plain"`
	)
	for _, c := range []struct{ name, headers, body, want, malformed string }{
		{"bare JSON keeps digits and order", "", "{\n\"z\": 12345678901234567890.10, \"a\": \"x \\\" y\\\\\" }", bare + isJSON + `,"data":{"z":12345678901234567890.10,"a":"x \" y\\"}}`, ""},
		{"bare number", "", "21.50", bare + isJSON + `,"data":21.50}`, ""},
		{"bare text", "", "a\n\x1b[2J\u009b<é", bare + isText + `,"data":"a\n\u001b[2J\u009b<é"}`, ""},
		{"controls within JSON", "", "\"\x7f\u009b\u2028\"", bare + isJSON + `,"data":"\u007f\u009b\u2028"}`, ""},
		{"bare bytes", "", "\"\xff\"", bare + `,"datacontenttype":"application/octet-stream","data_base64":"Iv8i"}`, ""},
		{"empty", "", "", bare + `}`, ""},
		{"bare with a content type", "content-type: text/plain", "1", bare + isText + `,"data":"1"}`, ""},
		{"bare with QoS", "ce-priority: 9\nCe-Validity: 2s\nce-supersede: true", "", bare + `,"priority":9,"supersede":true,"validity":"2s"}`, ""},
		{"plain trace context", "Traceparent: p\ntracestate: s", "", bare + `,"traceparent":"p","tracestate":"s"}`, ""},
		{"the event's trace context wins", "traceparent: p\ntracestate: s\nce-traceparent: q", "", bare + `,"traceparent":"q"}`, ""},
		{"forged node headers", "Weir-Subject: x\nWeir-Node: y", "", bare + `}`, ""},
		{"nested specversion", "", `{"a":{"specversion":"1.0"}}`, bare + isJSON + `,"data":{"a":{"specversion":"1.0"}}}`, ""},
		{"binary in any case", "CE-SPECVERSION: 1.0\nCe-Id: 1\nce-Source: /s\ncE-type: t", "[1]", own + `,"data":[1]}`, ""},
		{"binary values", binary + "ce-a: x%20%E2%82%AC\nce-b: 50%\nce-c: \"q \\\" r\"\nce-d: %C0%A0", "", own + `,"a":"x €","b":"50%","c":"q \" r","d":"%C0%A0"}`, ""},
		{"binary +json", binary + "ce-datacontenttype: application/geo+json", "{ }", own + `,"datacontenttype":"application/geo+json","data":{}}`, ""},
		{"binary JSON that is none", binary + "ce-datacontenttype: application/json", "{", own + isJSON + `,"data_base64":"ew=="}`, ""},
		{"own subject", binary + "ce-subject: mine\nce-topic: x", "", strings.Replace(own, "a.b", "mine", 1) + `,"topic":"a.b"}`, ""},
		{"structured", "", structured + `,"n":-3,"data":{"v":1.000}}`, own + `,"n":-3,"data":{"v":1.000}}`, ""},
		{"structured with headers", "Content-Type: application/cloudevents+json; charset=utf-8\nce-priority: 9", structured + `,"data_base64":"AA=="}`, own + `,"priority":9,"data_base64":"AA=="}`, ""},
		{"binary without an id", "ce-specversion: 1.0\nce-source: /s\nce-type: t", "1", strings.Replace(own, `"1",`, `"w1",`, 1) + `,"data":1}`, "no id"},
		{"binary with a bad time", binary + "ce-time: noon", "1", own + `,"data":1}`, `time is "noon"`},
		{"structured with bad Base64", "", structured + `,"data_base64":1}`, bare + isJSON + `,"data":` + structured + `,"data_base64":1}}`, "data_base64"},
		{"structured with a fraction", "", structured + `,"q":0.9}`, bare + isJSON + `,"data":` + structured + `,"q":0.9}}`, "32-bit integer"},
		{"structured but cut short", "Content-Type: application/cloudevents+json", "{", bare + isText + `,"data":"{"}`, "JSON format"},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := Decode(delivered(c.headers, c.body), testNow)
			if got := string(AppendJSON(nil, r.Subject, r.Event)); got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
			if r.Node != "n" {
				t.Errorf("node: got %q, want n", r.Node)
			}
			if (r.Malformed == nil) != (c.malformed == "") || r.Malformed != nil && !strings.Contains(r.Malformed.Error(), c.malformed) {
				t.Errorf("malformed: got %v, want %q", r.Malformed, c.malformed)
			}
		})
	}
}

func FuzzDecode(f *testing.F) {
	f.Add("", `{"specversion":"1.0","id":"1","source":"/s","type":"t","data_base64":"AA==","x":true}`)
	f.Add("ce-specversion: 1.0\nce-id: \"%41\"\nce-source: //a/b\nce-time: 2020-01-01T00:00:00+01:00", "{ }")
	f.Add("Content-Type: application/cloudevents\ntraceparent: x\nce-dataschema: a:b", "\xff")
	f.Fuzz(func(t *testing.T, headers, body string) {
		r := Decode(delivered(headers, body), testNow)
		if err := r.Event.Validate(); err != nil {
			t.Fatalf("the event is not valid: %v", err)
		}
		line := AppendJSON(nil, r.Subject, r.Event)
		if !json.Valid(line) || bytes.ContainsFunc(line, IsUnsafe) {
			t.Fatalf("not one safe line of JSON: %q", line)
		}
		again := Decode(&nats.Msg{Data: line}, testNow)
		if again.Malformed != nil || again.Event.ID() != r.Event.ID() || !again.Event.Time().Equal(r.Event.Time()) {
			t.Fatalf("%s reads back as %v (%v)", line, again.Event, again.Malformed)
		}
	})
}
