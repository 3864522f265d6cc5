package signing

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/attrs"
	"github.com/weir-mesh/weir/internal/pki/keyfile"
)

// ClockTolerance is how far a publisher's clock may be ahead. An expiry has no tolerance.
const ClockTolerance = time.Minute

// ReplayKey is the same for all copies of one signing, whatever is done to
// their unsigned parts, and differs from that of any other.
type ReplayKey [16]byte

// Verified describes a good signature.
type Verified struct {
	Key               ReplayKey
	Signer            PublicKey
	SignedAt, Expires time.Time
}

// Verify checks that one of the trusted keys signed this very event for this
// subject, and that the signature is in date. Its error is a *Failure. Whether
// the event came before is for a Memory to say.
func Verify(subject string, header, body []byte, trusted []PublicKey, now time.Time) (Verified, error) {
	switch {
	case len(header)+len(body) > 2*api.MaxEventBytes: // a node adds headers to what it delivers
		return Verified{}, altered("it is larger than a signed event can be")
	case !hasSignature(header) && bytes.Contains(body, []byte(`"`+Attribute+`"`)):
		return Verified{}, &Failure{Unsigned, "its signature is in a structured event, and only binary mode is verified; publish it with `weir pub --sign KEY`"}
	case !hasSignature(header):
		return Verified{}, &Failure{Unsigned, "it is not signed; publish it with `weir pub --sign KEY`"}
	}
	a, err := readHeader(header, subject)
	if err != nil {
		return Verified{}, altered(err.Error())
	}
	e, err := parseEnvelope(a[Attribute])
	if err != nil {
		return Verified{}, altered(err.Error())
	}
	signer, err := e.signer(trusted)
	if err != nil {
		return Verified{}, err
	}
	var m material
	if json.Unmarshal(e.Payload, &m) != nil || m.Scope == nil {
		return Verified{}, &Failure{Unsigned, "its signature covers no subject and no expiry; publish it with `weir pub --sign KEY`"}
	}
	if err := m.match(a, body); err != nil {
		return Verified{}, err
	}
	digest := sha256.Sum256(slices.Concat(signer[:], e.Payload))
	v := Verified{
		Key: ReplayKey(digest[:]), Signer: signer,
		SignedAt: time.UnixMicro(m.Scope.SignedMicro).UTC(), Expires: time.UnixMicro(m.Scope.ExpiresMicro).UTC(),
	}
	switch {
	case m.Scope.Subject != subject:
		return Verified{}, &Failure{Moved, fmt.Sprintf("it was signed for the subject %.200q and moved to %.200q; sign it for the subject that it is published on",
			m.Scope.Subject, subject)}
	case !now.Before(v.Expires):
		return Verified{}, &Failure{Expired, fmt.Sprintf("its signature expired at %s, and it is %s; if it is no replay, check both clocks or give it a longer validity",
			stamp(v.Expires), stamp(now))}
	case v.SignedAt.After(now.Add(ClockTolerance)):
		return Verified{}, &Failure{Future, fmt.Sprintf("its signature is dated %s, more than %v in the future from %s; check both clocks",
			stamp(v.SignedAt), ClockTolerance, stamp(now))}
	}
	return v, nil
}

func hasSignature(header []byte) bool {
	for name := range attrs.Headers(header) {
		if bytes.EqualFold(name, []byte("ce-"+Attribute)) {
			return true
		}
	}
	return false
}

func (e envelope) signer(trusted []PublicKey) (PublicKey, error) {
	claimed := false
	for _, key := range trusted {
		for _, s := range e.Signatures {
			// The zero key is a point of low order, for which anyone can sign.
			if s.KeyID != key.id() || key == (PublicKey{}) {
				continue
			}
			if claimed = true; ed25519.Verify(key[:], e.signedBytes(), s.Sig) {
				return key, nil
			}
		}
	}
	if claimed {
		return PublicKey{}, altered("its signature is not that of the key that it names")
	}
	return PublicKey{}, &Failure{Signer, fmt.Sprintf("it is signed by another key, which it says starts with %.24q; if that is a publisher of yours, add its key to --signed-by",
		keyfile.PublicPrefix+e.Signatures[0].KeyID)}
}

func (m material) match(a attributes, body []byte) error {
	present := a.extensions()
	for _, name := range present {
		if !slices.Contains(m.Extensions, name) {
			return altered(fmt.Sprintf("the attribute %.40s was added", name))
		}
	}
	for _, name := range m.Extensions {
		if !slices.Contains(present, name) {
			return altered(fmt.Sprintf("the attribute %.40q was removed", name))
		}
	}
	switch digest, err := a.coreDigest(body); {
	case a["time"] == "" || a["time"] != m.Scope.Time:
		return altered("its time is not the one that was signed")
	case err != nil || !bytes.Equal(digest, m.Core):
		return altered("its data or a core attribute is not what was signed")
	case len(present) != len(m.Extensions) || !bytes.Equal(a.extDigest(m.Extensions), m.Ext):
		return altered("a QoS or other extension attribute is not what was signed")
	}
	return nil
}
