// Package signing signs events and verifies them, after the CloudEvents
// verifiability extension: https://github.com/cloudevents/spec/blob/main/cloudevents/extensions/verifiability.md
//
// A signature covers the data, the NATS subject, an expiry and every attribute
// but the trace context. It covers neither the reply subject nor headers that
// are no attributes. Nothing here reads a clock, and only files.go does I/O.
package signing

import (
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"
	"unicode/utf8"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/qos"
)

// Sign adds a signature to a message that natsevent.Encode made, in place of any
// that it has. The signature ends with the event's validity or expirytime, or
// after lifetime if it has neither. An event without a time gets now, since the
// time that its node gave it would be unsigned. On an error msg is left alone.
func (k *PrivateKey) Sign(msg *nats.Msg, now time.Time, lifetime time.Duration) error {
	header := make(nats.Header, len(msg.Header)+2)
	maps.Copy(header, msg.Header)
	header.Set("ce-"+Attribute, "") // so that it counts as an attribute
	if len(header["ce-time"]) == 0 {
		header.Set("ce-time", now.UTC().Format(time.RFC3339Nano))
	}
	value, err := k.envelopeFor(msg.Subject, HeaderBlock(header), msg.Data, now, lifetime)
	if err != nil {
		return fmt.Errorf("cannot sign the event: %w", err)
	}
	header.Set("ce-"+Attribute, value)
	if size := len(HeaderBlock(header)) + len(msg.Data); size > api.MaxEventBytes {
		return fmt.Errorf("cannot sign the event: it would have %d bytes, over %d; send less in one event", size, api.MaxEventBytes)
	}
	msg.Header = header
	return nil
}

func (k *PrivateKey) envelopeFor(subject string, header, data []byte, now time.Time, lifetime time.Duration) (string, error) {
	if !utf8.ValidString(subject) {
		return "", errors.New("its subject is not UTF-8; choose another")
	}
	a, err := readHeader(header, subject)
	if err != nil {
		return "", fmt.Errorf("%w; sign a CloudEvent in binary mode", err)
	}
	expires, err := a.expiry(now, lifetime)
	if err != nil {
		return "", err
	}
	m := material{
		Extensions: a.extensions(),
		Scope:      &scope{Subject: subject, Time: a["time"], SignedMicro: now.UnixMicro(), ExpiresMicro: expires.UnixMicro()},
	}
	m.Ext = a.extDigest(m.Extensions)
	if m.Core, err = a.coreDigest(data); err != nil {
		return "", err
	}
	return k.enclose(m)
}

func (k *PrivateKey) enclose(m material) (string, error) {
	payload, err := json.Marshal(m)
	if err != nil {
		return "", err
	}
	e := envelope{PayloadType: payloadType, Payload: payload}
	e.Signatures = []signature{{KeyID: k.Public().id(), Sig: ed25519.Sign(k.key, e.signedBytes())}}
	return e.encode()
}

func (a attributes) expiry(now time.Time, lifetime time.Duration) (time.Time, error) {
	var offer qos.Offer
	for _, name := range [...]string{"validity", "expirytime"} {
		if value, present := a[name]; present {
			if err := offer.Set(name, value); err != nil {
				return time.Time{}, err
			}
		}
	}
	expires := offer.ExpiryTime
	switch end := now.Add(offer.Validity); {
	case offer.Validity > 0 && (expires.IsZero() || end.Before(expires)):
		expires = end
	case expires.IsZero():
		expires = now.Add(lifetime)
	}
	if !expires.After(now) {
		return time.Time{}, fmt.Errorf("its signature would have expired at %s; give a later expirytime, or a validity", stamp(expires))
	}
	return expires, nil
}

func stamp(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.999Z") }
