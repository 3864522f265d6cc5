package httpevent

import (
	"context"
	"net/http"
	"strings"
	"time"
	"unicode"

	"github.com/cloudevents/sdk-go/v2/binding"
	"github.com/cloudevents/sdk-go/v2/event"
	cehttp "github.com/cloudevents/sdk-go/v2/protocol/http"
	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/natsevent"
	"github.com/weir-mesh/weir/internal/signing"
)

// Binary returns what a node has delivered in binary mode.
func Binary(msg *nats.Msg) (http.Header, []byte, error) {
	e := natsevent.Decode(msg, time.Now()).Event
	request := http.Request{Header: http.Header{}}
	if err := cehttp.WriteRequest(context.Background(), binding.ToMessage(&e), &request); err != nil {
		return nil, nil, err
	}
	h := request.Header
	for name, values := range h {
		if name != contentType || strings.ContainsFunc(values[0], unicode.IsControl) {
			values[0] = natsevent.Escape(values[0]) // sdk-go leaves that out
		}
	}
	// HTTP has no default type. A signature covers the lack of one, though.
	if h.Get(contentType) == "" && natsevent.IsJSON(e) && e.Extensions()[signing.Attribute] == nil {
		h.Set(contentType, event.ApplicationJSON)
	}
	for name := range copyTrace(h, msg) {
		if natsevent.Attribute(msg, name) == "" && h.Get("ce-"+name) == natsevent.Escape(h.Get(name)) {
			h.Del("ce-" + name) // it came under its plain name alone
		}
	}
	return h, e.Data(), nil
}

// Structured returns it as `weir sub --json` prints it.
func Structured(msg *nats.Msg) (http.Header, []byte) {
	r := natsevent.Decode(msg, time.Now())
	h := http.Header{contentType: {event.ApplicationCloudEventsJSON}}
	copyTrace(h, msg)
	return h, natsevent.AppendJSON(nil, r.Subject, r.Event)
}

// copyTrace returns the names of the headers that it has set.
func copyTrace(h http.Header, msg *nats.Msg) map[string]bool {
	copied := map[string]bool{}
	for key, values := range msg.Header {
		if name := strings.ToLower(key); (name == "traceparent" || name == "tracestate") && !strings.ContainsFunc(values[0], unicode.IsControl) {
			h.Set(name, values[0])
			copied[name] = true
		}
	}
	return copied
}
