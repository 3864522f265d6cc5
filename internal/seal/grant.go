package seal

import (
	"crypto/hpke"
	"fmt"
	"math"
	"slices"
)

// A grant is its layout; the sender, the receiver and the group, each after a
// byte of length; the wrapped key; and the sender's proof of all that. The part
// before the wrapped key is HPKE's info too, so that no other node can sign a
// wrapped key as its own.

// MaxGrantBytes leaves room for a proof that carries a certificate.
const MaxGrantBytes = 6 << 10

const (
	keyBytes     = 32
	tagBytes     = 16
	wrappedBytes = len(PublicKey{}) + keyBytes + tagBytes
	layout       = 1
	infoPrefix   = "weir seal "
)

// grant points into the bytes that it was read from.
type grant struct {
	sender, receiver, group string
	head, wrapped           []byte
	signed, proof           []byte
}

func (s *Sender) newGrant(to Receiver, group string, key []byte) ([]byte, error) {
	out := []byte{layout}
	for _, name := range [...]string{s.name, to.Name, group} {
		if name == "" || len(name) > math.MaxUint8 {
			return nil, fmt.Errorf("cannot seal with the name %.40q; give nodes and groups names of 1 to %d bytes", name, math.MaxUint8)
		}
		out = append(append(out, byte(len(name))), name...)
	}
	public, err := kem().NewPublicKey(to.Key[:])
	var wrapped []byte
	if err == nil {
		wrapped, err = hpke.Seal(public, hpke.HKDFSHA256(), hpke.AES256GCM(), info(out), key)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot seal for node %s, whose key is unusable: %w; restart that node", to.Name, err)
	}
	out = append(out, wrapped...)
	proof := s.sign(slices.Clip(out))
	if len(proof) == 0 || len(out)+len(proof) > MaxGrantBytes {
		return nil, fmt.Errorf("cannot seal with a signature of %d bytes; a grant needs one, and holds %d bytes in all", len(proof), MaxGrantBytes)
	}
	return append(out, proof...), nil
}

func parseGrant(b []byte) (g grant, ok bool) {
	if len(b) == 0 || len(b) > MaxGrantBytes || b[0] != layout {
		return grant{}, false
	}
	at := 1
	for _, name := range [...]*string{&g.sender, &g.receiver, &g.group} {
		if at == len(b) || b[at] == 0 || int(b[at]) >= len(b)-at {
			return grant{}, false
		}
		end := at + 1 + int(b[at])
		*name, at = string(b[at+1:end]), end
	}
	end := at + wrappedBytes
	if end >= len(b) {
		return grant{}, false
	}
	g.head, g.wrapped, g.signed, g.proof = b[:at], b[at:end], b[:end:end], b[end:]
	return g, true
}

func (g grant) unwrap(keys KeyPair) ([]byte, error) {
	return hpke.Open(keys.private, hpke.HKDFSHA256(), hpke.AES256GCM(), info(g.head), g.wrapped)
}

func info(head []byte) []byte { return append([]byte(infoPrefix), head...) }
