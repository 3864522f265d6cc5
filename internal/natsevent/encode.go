package natsevent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/cloudevents/sdk-go/v2/types"
	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/subject"
	"github.com/weir-mesh/weir/qos"
)

// ErrInvalid is wrapped by every error of Encode.
var ErrInvalid = errors.New("invalid event")

var localPrefixes = [...]string{nats.InboxPrefix, api.Prefix, "$SYS.", "$JS.", "$MQTT.", "$LDS."}

// Encode returns e as a message in binary mode, with the extra headers. It
// refuses what a node would refuse. The message carries the trace context of
// ctx, unless e or extra has one, and shares the event's data.
func Encode(ctx context.Context, subj string, e event.Event, extra nats.Header) (*nats.Msg, error) {
	msg, err := encode(ctx, subj, e, extra)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return msg, nil
}

func encode(ctx context.Context, subj string, e event.Event, extra nats.Header) (*nats.Msg, error) {
	if err := subject.CheckLiteral(subj); err != nil {
		return nil, err
	}
	if e.Context == nil {
		return nil, errors.New("it has no attributes; make it with event.New")
	}
	if err := e.Validate(); err != nil {
		return nil, oneLine(err)
	}
	header, err := attributeHeaders(e.Context.AsV1())
	if err != nil {
		return nil, err
	}
	maps.Copy(header, extra)
	injectTrace(ctx, header)

	msg := &nats.Msg{Subject: subj, Header: header, Data: e.Data()}
	if delivery := strings.TrimSpace(Attribute(msg, "delivery")); delivery != "" && delivery != qos.AtMostOnce.String() && !CanBeKept(subj) {
		return nil, fmt.Errorf("%w: nothing is kept for an inbox or a system subject such as %.64q; leave the delivery guarantee out", qos.ErrUnsupported, subj)
	}
	if size := msg.Size() - len(subj); size > api.MaxEventBytes {
		return nil, fmt.Errorf("it is too large: its data and headers have %d bytes, and the limit is %d; send at most 1 MiB of data in one event",
			size, api.MaxEventBytes)
	}
	return msg, nil
}

// CanBeKept is false for the subjects that a node neither routes by interest nor stores.
func CanBeKept(subj string) bool {
	return subj == "" || subj[0] != '$' && subj[0] != '_' ||
		!slices.ContainsFunc(localPrefixes[:], func(prefix string) bool { return strings.HasPrefix(subj, prefix) })
}

func attributeHeaders(c *event.EventContextV1) (nats.Header, error) {
	var (
		header = make(nats.Header, 8+len(c.Extensions))
		failed error
	)
	add := func(name, value string) {
		if !utf8.ValidString(value) {
			failed = cmp.Or(failed, fmt.Errorf("%s is not UTF-8", name))
		}
		header[attributePrefix+name] = []string{escape(value)}
	}
	eachCore(c, add)

	var offer qos.Offer
	for name, typed := range c.Extensions {
		if name == "quality" && typed == int32(0) {
			return nil, fmt.Errorf(`%w: quality is the integer 0, which is what SetExtension makes of a fraction; give a string such as "0.9"`, qos.ErrMalformed)
		}
		value, err := types.Format(typed)
		if err = cmp.Or(err, checkExtensionName(name), offer.Set(name, value)); err != nil {
			return nil, err
		}
		add(name, value)
	}
	return header, failed
}

// oneLine rewords sdk-go's validation error, which has a line for each attribute in random order.
func oneLine(err error) error {
	var fields event.ValidationError
	if !errors.As(err, &fields) {
		return err
	}
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		parts = append(parts, name+": "+fields[name].Error())
	}
	return errors.New(strings.Join(parts, "; "))
}
