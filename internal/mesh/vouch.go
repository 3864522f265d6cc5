package mesh

import (
	"bytes"
	"crypto/ed25519"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/weir-mesh/weir/internal/group"
	"github.com/weir-mesh/weir/internal/pki"
	"github.com/weir-mesh/weir/internal/seal"
	"github.com/weir-mesh/weir/internal/setsum"
	"github.com/weir-mesh/weir/internal/signing"
	"github.com/weir-mesh/weir/internal/wire"
)

// A node makes keys for each of its runs, and lists them in its record. With
// credentials, its certificate signs the record, and those keys vouch for all else
// that it says. So a renewal changes only the record.

const (
	recordDomain pki.Domain = "record"
	// maxSealFlows bounds the flows that a node seals, and those that it opens.
	maxSealFlows = 4096
	// maxSignatures, or twice as many, are remembered against replays.
	maxSignatures = 1 << 16
)

// errNotInForce is for a record whose certificate has ended or has not begun.
var errNotInForce = errors.New("its certificate is not in force")

// trust is a node's own keys, and what it remembers of others'.
type trust struct {
	signKey  ed25519.PrivateKey
	sealKeys seal.KeyPair
	sealer   *seal.Sender
	opener   *seal.Opener
	// boxed counts the QMEvents that it has encrypted.
	boxed       uint64
	formerBoxes map[string]formerBox
	signatures  *signing.Memory
	warnedAt    time.Duration
	scratch     sealScratch
}

// credentials are what a member's record shows it to be.
type credentials struct {
	groups []string
	// peer is zero in a mesh without credentials.
	peer pki.Peer
	// box is nil until it is needed.
	box *seal.Box
}

func (n *Node) makeKeys() {
	_, n.signKey, _ = ed25519.GenerateKey(nil) // the system's random source never fails
	n.sealKeys, n.warnedAt, n.formerBoxes = seal.NewKeyPair(), longAgo, map[string]formerBox{}
	n.sealer = seal.NewSender(n.name(), func(message []byte) []byte { return n.sign("grant", message) }, maxSealFlows)
	n.opener = seal.NewOpener(n.name(), n.sealKeys, n.checkGrant, maxSealFlows)
	n.signatures = signing.NewMemory(maxSignatures, n.driver.Wall())
	if n.self.groups = n.config.Groups; n.config.Creds != nil {
		n.self.peer = n.config.Creds.Creds().Peer
		n.self.groups = n.self.peer.Groups
	}
}

func signed(domain string, message []byte) []byte {
	return slices.Concat([]byte("weir "+domain+"\x00"), message)
}

func (n *Node) sign(domain string, message []byte) []byte {
	return ed25519.Sign(n.signKey, signed(domain, message))
}

func (m *member) checkSignature(domain string, message, signature []byte) error {
	if key := m.record.SignKey; len(key) != ed25519.PublicKeySize || !ed25519.Verify(key, signed(domain, message), signature) {
		return fmt.Errorf("it passes on a %s of node %q that that node did not sign", domain, m.name())
	}
	return nil
}

// blame is nil if a bad signature came through a relay. That may have found it
// good, since a node can show different keys and subscriptions to different nodes.
func (m *member) blame(from *Conn, err error) error {
	if from.Peer() != m.name() {
		return nil
	}
	return err
}

func (m *member) hasKeys() bool { return len(m.record.GetSealKey()) == len(seal.PublicKey{}) }

// reads reports whether a node may, and can, read what is kept within a group. All can read what names none.
func (m *member) reads(within string) bool {
	return within == "" || m.hasKeys() && group.Member(m.groups, within)
}

func mayRead(groups []string, within string) bool {
	return within == "" || group.Member(groups, within)
}

// groupsOf is what another node has shown itself to be in.
func (n *Node) groupsOf(name string) []string {
	if m := n.members[name]; m != nil && m.hasKeys() {
		return m.groups
	}
	return nil
}

// sharesGroupWith is true of any node if this one has no credentials, or is in no group.
func (n *Node) sharesGroupWith(name string) bool {
	return n.config.Creds == nil || len(n.self.groups) == 0 ||
		slices.ContainsFunc(n.groupsOf(name), func(theirs string) bool { return group.Member(n.self.groups, theirs) })
}

func (n *Node) vouchForRecord(r *wire.Record) {
	public := n.sealKeys.Public()
	r.SealKey, r.SignKey = public[:], n.signKey[ed25519.SeedSize:]
	if n.config.Creds == nil {
		r.Groups = n.self.groups
		return
	}
	creds := n.config.Creds.Creds()
	r.Certificate = creds.Certificate
	r.Signature = creds.Sign(recordDomain, wire.Bytes(r))
}

// checkRecord is given the member that it would change, or nil. The neighbour
// has checked it too, so any error but errNotInForce is that neighbour's doing.
func (n *Node) checkRecord(r *wire.Record, m *member) (credentials, error) {
	name := r.Life.Name
	if n.config.Creds == nil {
		return credentials{groups: r.Groups}, nil
	}
	var (
		trust = n.config.Creds.Trust()
		peer  pki.Peer
		err   error
	)
	if m != nil && bytes.Equal(r.Certificate, m.peer.Certificate) {
		peer, err = m.peer, trust.Check(m.peer, n.driver.Wall())
	} else {
		peer, err = trust.Verify(r.Certificate, n.driver.Wall())
	}
	if refusal, ok := errors.AsType[*pki.Refusal](err); ok && slices.Contains([]pki.Cause{pki.Expired, pki.NotYetValid, pki.Revoked}, refusal.Cause) {
		return credentials{}, errNotInForce
	}
	signature := r.Signature
	r.Signature = nil
	message := wire.Bytes(r)
	if r.Signature = signature; err != nil || peer.Name != name || !peer.Verify(recordDomain, message, signature) {
		return credentials{}, fmt.Errorf("it passes on a record of node %q that that node did not sign", name)
	}
	return credentials{groups: peer.Groups, peer: peer}, nil
}

// setCredentials comes before the member has its new record.
func (n *Node) setCredentials(m *member, next credentials, r *wire.Record) {
	if bytes.Equal(r.SealKey, m.record.GetSealKey()) {
		next.box = m.box
	} else if former := n.formerBoxes[m.name()]; bytes.Equal(r.SealKey, former.key) {
		next.box = former.box
	}
	delete(n.formerBoxes, m.name())
	if m.record != nil && !slices.Equal(next.groups, m.groups) {
		n.opener.Reset()
		n.mapChanged, n.healthChanged = true, true
	}
	m.credentials = next
}

func sumAfter(sum setsum.Sum, i *wire.Interest) setsum.Sum {
	if i.Base == 0 {
		sum = setsum.Sum{}
	}
	items := make([]setsum.Item, len(i.Set))
	for k, s := range i.Set {
		content, err := proto.MarshalOptions{Deterministic: true}.Marshal(s)
		if err != nil { // a text that is not UTF-8
			content = wire.Bytes(s)
		}
		items[k] = setsum.Item{ID: s.Id, Content: content}
	}
	return sum.With(i.Removed, items)
}

// interestMessage covers the whole set, so a relay can pass on as a whole what came to it in changes.
func interestMessage(version uint64, sum setsum.Sum) []byte {
	hash := sum.Hash()
	return binary.BigEndian.AppendUint64(hash[:], version)
}

func (n *Node) vouchForInterest(i *wire.Interest) {
	if n.config.Creds != nil {
		n.self.sum = sumAfter(n.self.sum, i)
		i.Signature = n.sign("subscription", interestMessage(i.Version, n.self.sum))
		n.self.signature = i.Signature
	}
}

func (n *Node) checkInterest(m *member, i *wire.Interest) error {
	if n.config.Creds == nil {
		return nil
	}
	sum := sumAfter(m.sum, i)
	if err := m.checkSignature("subscription", interestMessage(i.Version, sum), i.Signature); err != nil {
		return err
	}
	m.sum, m.signature = sum, i.Signature
	return nil
}

func (n *Node) nextWave() *wire.Wave {
	w := &wire.Wave{Life: n.self.life, Number: n.self.wave.number + 1}
	if n.config.Creds != nil {
		w.Signature = n.sign("wave", binary.BigEndian.AppendUint64(nil, w.Number))
	}
	return w
}

func (n *Node) checkWave(m *member, w *wire.Wave) error {
	if n.config.Creds == nil {
		return nil
	}
	return m.checkSignature("wave", binary.BigEndian.AppendUint64(nil, w.Number), w.Signature)
}

// boxOf is nil for a node whose record has no usable key.
func (n *Node) boxOf(m *member) *seal.Box {
	if m.box == nil && m.hasKeys() {
		m.box, _ = n.sealKeys.Box(seal.PublicKey(m.record.SealKey))
	}
	return m.box
}

func boxAddress(r *wire.Routed) []byte { return []byte(r.From + " " + r.To) }

// box returns a routed QMEvent as relays may see it, or nil if it cannot be sent.
func (n *Node) box(r *wire.Routed) *wire.Routed {
	m := n.members[r.To]
	switch {
	case m != nil && !m.hasKeys() && n.config.Creds == nil:
		return r
	case m == nil || n.boxOf(m) == nil:
		return nil
	}
	n.boxed++
	boxed := m.box.Seal(n.boxed, boxAddress(r), wire.Bytes(&wire.Routed{Ask: r.Ask, Kind: r.Kind}))
	return &wire.Routed{From: r.From, To: r.To, Kind: &wire.Routed_Boxed{Boxed: boxed}}
}

// unbox is nil for a QMEvent that is not from the node that it names, or has come before.
func (n *Node) unbox(r *wire.Routed) *wire.Routed {
	m := n.members[r.From]
	switch {
	case (m == nil || !m.hasKeys()) && n.config.Creds == nil:
		return r
	case m == nil || m == n.self || n.boxOf(m) == nil:
		return nil
	}
	inner := new(wire.Routed)
	if text, err := m.box.Open(boxAddress(r), r.GetBoxed()); err != nil || inner.UnmarshalVT(text) != nil {
		return nil
	}
	inner.From, inner.To = r.From, r.To
	return inner
}
