package stream

import (
	"encoding/hex"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/attrs"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/natsevent"
	"github.com/weir-mesh/weir/operators"
	"github.com/weir-mesh/weir/qos"
)

// resultType is the type of an event that names none of its own.
const resultType = "weir.result"

// replaced are the attributes that describe one publication, and do not pass a query.
var replaced = []string{
	"specversion", "id", "source", "time", "traceparent", "tracestate", "replyto", "sequence",
	"priority", "maxlatency", "validity", "expirytime", "supersede", "delivery", "paths",
	"confidentiality", "quality", "period", "bandwidth",
}

// sink holds what is the same in all its results.
type sink struct {
	immediate
	subject, source string
	offer           qos.Offer
	// attributes are the headers of the offer, but for its validity and confidentiality.
	attributes string
}

func newSink(step *Step) *sink {
	var attributes []byte
	own := step.Operator.QoS
	for i, s := range slices.Concat(own, step.query.QoS) {
		overridden := i >= len(own) && slices.ContainsFunc(own, func(o operators.Setting) bool { return o.Name == s.Name })
		if !overridden && s.Name != "validity" && s.Name != "confidentiality" {
			attributes = attrs.AppendHeader(attributes, "ce-"+s.Name, url.PathEscape(s.Value))
		}
	}
	return &sink{
		subject: strings.Clone(step.Subject), source: "/weir/queries/" + step.query.Name + "/" + step.Operator.ID,
		offer: step.Offer(), attributes: string(attributes),
	}
}

func (s *sink) push(c call, _ int, it *Item) {
	offer := s.offer
	if offer.Validity > 0 {
		if offer.Validity -= max(c.now-it.Taken, 0).Truncate(time.Millisecond); offer.Validity <= 0 {
			c.fault().Expired++
			return
		}
	}
	var err error
	var own, body []byte
	if offer.Confidentiality, err = stricter(it.Group, offer.Confidentiality); err == nil {
		own, body, err = c.payload(it)
	}
	if err != nil {
		c.refuse(it, err)
		return
	}
	header := appendOwn(attrs.AppendOpenHeader(make([]byte, 0, 384), nil, nil), own, body)
	header = s.appendOffer(s.appendIdentity(header, it), offer)
	c.emitted++
	c.out.Results = append(c.out.Results, Result{s.subject, append(header, "\r\n"...), body, offer})
}

// payload returns the body, and the headers that still describe it.
func (c call) payload(it *Item) (header, body []byte, err error) {
	if c.spec.value == nil {
		return asBinary(it)
	}
	value, err := c.spec.value.Value(it.view())
	if err != nil {
		return nil, nil, dataFault{err}
	}
	if text, ok := value.Text(); ok {
		return nil, []byte(text), nil
	}
	body, err = value.AppendJSON(nil)
	return nil, body, err
}

// appendOwn keeps an event's type, content type and extensions, but not its signature or what a node added.
func appendOwn(dst, header, body []byte) []byte {
	var typed, described bool
	for name, value := range attrs.Headers(header) {
		attribute, ok := strings.CutPrefix(strings.ToLower(string(name)), "ce-")
		switch {
		case isContentType(name):
			if !described {
				dst, described = attrs.AppendHeader(dst, "ce-datacontenttype", string(value)), true
			}
		case ok && !slices.Contains(replaced, attribute) && !strings.HasPrefix(attribute, "dsse") && !strings.HasPrefix(attribute, "weir"):
			dst, typed = attrs.AppendHeader(dst, "ce-"+attribute, string(value)), typed || attribute == "type"
		}
	}
	if !typed {
		dst = attrs.AppendHeader(dst, "ce-type", resultType)
	}
	if !described {
		dst = attrs.AppendHeader(dst, "ce-datacontenttype", natsevent.ContentType(body))
	}
	return dst
}

func (s *sink) appendIdentity(dst []byte, it *Item) []byte {
	// Two runs of a template may publish one item, each on a subject of its own.
	id := it.ID.with(hashOf([]byte(s.subject)))
	dst = attrs.AppendHeader(dst, "ce-specversion", "1.0")
	dst = attrs.AppendHeader(dst, "ce-source", s.source)
	dst = attrs.AppendHeader(dst, "ce-id", hex.EncodeToString(id[:]))
	dst = attrs.AppendHeader(dst, "ce-time", string(appendTime(nil, it.Time)))
	dst = attrs.AppendHeader(dst, passedHeader, strconv.Itoa(int(it.Passed)+1))
	if it.Trace == (event.Trace{}) {
		return dst
	}
	flags := 0
	if it.Sampled {
		flags = 1
	}
	parent := fmt.Sprintf("00-%x-%x-%02x", it.Trace.TraceID, it.Trace.SpanID, flags)
	return attrs.AppendHeader(attrs.AppendHeader(dst, "ce-traceparent", parent), "traceparent", parent)
}

func (s *sink) appendOffer(dst []byte, offer qos.Offer) []byte {
	dst = append(dst, s.attributes...)
	if offer.Validity > 0 {
		dst = attrs.AppendHeader(dst, "ce-validity", strings.Replace(offer.Validity.String(), "µ", "u", 1))
	}
	if offer.Confidentiality != "" {
		dst = attrs.AppendHeader(dst, "ce-confidentiality", offer.Confidentiality)
	}
	return dst
}
