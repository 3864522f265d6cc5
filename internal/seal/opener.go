package seal

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
)

// Every error of an Opener wraps one of these.
var (
	ErrMalformed = errors.New("the sealed message or its grant is malformed")
	ErrReceiver  = errors.New("the message was not sealed for this node")
	ErrSender    = errors.New("the sender of the sealed message is not trusted")
	ErrAltered   = errors.New("the sealed message was altered on its way, or belongs to another grant")
)

// VerifyFunc returns nil only if the sender made proof for message, and may
// send in the group. The names are as they came over the link.
type VerifyFunc func(sender, group string, message, proof []byte) error

// FlowID tells a flow from all others at one receiver.
type FlowID [16]byte

// Opened is a message and where it came from. Flow and Counter together are unique to it.
type Opened struct {
	// Plaintext is appended to the dst that Open was given.
	Plaintext     []byte
	Sender, Group string
	Flow          FlowID
	Counter       uint64
}

// Opener opens what was sealed for one node.
type Opener struct {
	name   string
	keys   KeyPair
	verify VerifyFunc
	grants cache[*openedGrant]
}

type openedGrant struct {
	key           gcm
	sender, group string
	id            FlowID
}

// NewOpener keeps at most maxGrants opened grants, or two. One that it forgets
// is verified and opened again.
func NewOpener(name string, keys KeyPair, verify VerifyFunc, maxGrants int) *Opener {
	return &Opener{name: name, keys: keys, verify: verify, grants: newCache[*openedGrant](maxGrants)}
}

// Reset has every grant verified again. Call it when a sender may have lost its standing.
func (o *Opener) Reset() { o.grants.reset() }

// Open opens a message of a flow. The spare room of dst must not overlap the other arguments.
func (o *Opener) Open(dst, grant, aad, sealed []byte) (Opened, error) {
	g, ok := o.grants.get(grant)
	if !ok {
		var err error
		if g, err = o.openGrant(grant); err != nil {
			return Opened{}, err
		}
		o.grants.put(grant, g)
	}
	return g.open(dst, aad, sealed)
}

func (o *Opener) openGrant(b []byte) (*openedGrant, error) {
	g, ok := parseGrant(b)
	if !ok {
		return nil, ErrMalformed
	}
	if g.receiver != o.name {
		return nil, fmt.Errorf("%w, but for %.63q", ErrReceiver, g.receiver)
	}
	if err := o.verify(g.sender, g.group, g.signed, g.proof); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrSender, err)
	}
	secret, err := g.unwrap(o.keys)
	if err != nil {
		return nil, fmt.Errorf("%w's present key; that ends when %.63q has heard of it", ErrReceiver, g.sender)
	}
	key, err := newGCM(secret)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	digest := sha256.Sum256(g.signed)
	return &openedGrant{key: key, sender: g.sender, group: g.group, id: FlowID(digest[:])}, nil
}

func (g *openedGrant) open(dst, aad, sealed []byte) (Opened, error) {
	counter, n := binary.Uvarint(sealed)
	padded := n > 1 && sealed[n-1] == 0
	if n <= 0 || padded || counter >= MaxFlowMessages || len(sealed)-n < tagBytes {
		return Opened{}, ErrMalformed
	}
	plaintext, err := g.key.aead.Open(dst, g.key.nonce(counter), sealed[n:], aad)
	if err != nil {
		return Opened{}, ErrAltered
	}
	return Opened{Plaintext: plaintext, Sender: g.sender, Group: g.group, Flow: g.id, Counter: counter}, nil
}
