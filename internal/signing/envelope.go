package signing

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
)

// Attribute is the extension attribute that carries the signature.
const Attribute = "dssematerial"

const (
	payloadType      = "https://cloudevents.io/verifiability/dsse/v0.1"
	maxEnvelopeBytes = 16 << 10 // in Base64
	maxSignatures    = 4
)

// envelope is DSSE's JSON envelope.
type envelope struct {
	PayloadType string      `json:"payloadType"`
	Payload     []byte      `json:"payload"`
	Signatures  []signature `json:"signatures"`
}

type signature struct {
	KeyID string `json:"keyid"`
	Sig   []byte `json:"sig"`
}

// signedBytes is DSSE's pre-authentication encoding.
func (e envelope) signedBytes() []byte {
	return fmt.Appendf(nil, "DSSEv1 %d %s %d %s", len(e.PayloadType), e.PayloadType, len(e.Payload), e.Payload)
}

func (e envelope) encode() (string, error) {
	text, err := json.Marshal(e)
	if size := base64.StdEncoding.EncodedLen(len(text)); size > maxEnvelopeBytes {
		return "", fmt.Errorf("its signature would take %d bytes, over %d", size, maxEnvelopeBytes)
	}
	return base64.StdEncoding.EncodeToString(text), err
}

func parseEnvelope(value string) (envelope, error) {
	if len(value) > maxEnvelopeBytes {
		return envelope{}, fmt.Errorf("its signature has more than %d bytes", maxEnvelopeBytes)
	}
	var e envelope
	text, err := base64.StdEncoding.DecodeString(value)
	switch {
	case err != nil || json.Unmarshal(text, &e) != nil:
		return envelope{}, errors.New("its signature is no DSSE envelope in Base64")
	case e.PayloadType != payloadType:
		return envelope{}, fmt.Errorf("its signature is of the type %.60q", e.PayloadType)
	case len(e.Signatures) == 0 || len(e.Signatures) > maxSignatures:
		return envelope{}, fmt.Errorf("its envelope has %d signatures, and may have 1 to %d", len(e.Signatures), maxSignatures)
	}
	return e, nil
}
