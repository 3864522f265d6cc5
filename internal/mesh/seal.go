package mesh

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/link"
	"github.com/weir-mesh/weir/internal/seal"
	"github.com/weir-mesh/weir/internal/subject"
)

// What is sealed is the places, the reply subject and the header, each behind its
// length, and then the body. The places are the event's numbers in its flows, and
// its subscriptions, so that a relay cannot have it delivered again under others. Before
// all that goes a byte that says whether the rest is compressed, which no link can do afterwards.
const (
	sealedPlain = iota
	sealedZstd
)

// audienceBytes of a hash stand for the subscriptions.
const audienceBytes = 8

// sealScratch saves allocations on each event.
type sealScratch struct {
	receivers          []seal.Receiver
	aad, places, front []byte
	// granted is like with the grant of flow.
	like, granted *event.Route
	flow          *seal.Flow
	compressor    link.Compressor
}

func destinationOf(t event.Target) string { return t.Path[len(t.Path)-1] }

// sealFor delivers a confidential event to the targets on this node, and returns what goes to the others.
func (n *Node) sealFor(e *event.Event, targets []event.Target) (*event.Event, []event.Target) {
	s := &n.scratch
	for _, t := range targets {
		if len(t.Path) == 0 {
			n.reach(e, t)
		}
	}
	s.receivers, s.places = s.receivers[:0], s.places[:0]
	remote := make([]event.Target, 0, len(targets))
	for _, t := range targets {
		if len(t.Path) == 0 {
			continue
		}
		to := n.members[destinationOf(t)]
		if to == nil || !to.reads(e.Group) {
			n.dropped(n.copyOf(e, nil), "", drop.Confidential, fmt.Sprintf("node %s is not in group %s", destinationOf(t), e.Group))
			continue
		}
		if numbering := n.sent[to.name()]; numbering != nil {
			numbering.sealed = true
		}
		remote, s.places = append(remote, t), appendPlace(s.places, to.name(), t)
		s.receivers = append(s.receivers, seal.Receiver{Name: to.name(), Key: seal.PublicKey(to.record.SealKey)})
	}
	if len(remote) == 0 {
		return e, nil
	}
	sealed, err := n.seal(e, remote)
	if err != nil {
		n.dropped(n.copyOf(e, nil), "", drop.Confidential, err.Error())
		return e, nil
	}
	return sealed, remote
}

// seal gives each target its grant.
func (n *Node) seal(e *event.Event, targets []event.Target) (*event.Event, error) {
	s := &n.scratch
	flow, err := n.sealer.Flow(e.Group, s.receivers)
	if err != nil {
		return nil, err
	}
	sealed := *e
	sealed.Sealed, sealed.Reply, sealed.Header = true, "", nil
	s.front = protowire.AppendString(protowire.AppendBytes(append(s.front[:0], sealedPlain), s.places), e.Reply)
	s.front = protowire.AppendBytes(s.front, e.Header)
	rest := e.Body
	if n.config.Compress && len(s.front)+len(rest) <= link.MaxMessageBytes && slices.ContainsFunc(targets, n.mayBeThin) {
		s.front = append(s.front, rest...)
		if rest = s.compressor.Shrink(s.front[1:], 0); rest != nil {
			s.front = append(s.front[:0], sealedZstd)
		}
	}
	if sealed.Body, err = flow.Seal(nil, s.envelope(e), s.front, rest); err != nil {
		return nil, err
	}
	if len(sealed.Body) > link.MaxPayloadBytes {
		return nil, errors.New("it is too large to seal for so many subscriptions")
	}
	for i, t := range targets {
		if s.flow != flow || !t.Equal(s.like) || t.Need != s.like.Need {
			granted := *t.Route
			granted.Grant = flow.Grant(destinationOf(t))
			s.flow, s.like, s.granted = flow, t.Route, &granted
		}
		targets[i].Route = s.granted
	}
	return &sealed, nil
}

// mayBeThin is false of a path so short that it is local, unless its first link is known to be slow.
func (n *Node) mayBeThin(t event.Target) bool {
	if p := n.peers[t.Path[0]]; p != nil && p.conn != nil && !p.isLocal() {
		return true
	}
	return n.follow(n.self, t.Path).Delay >= link.LocalRoundTrip/2
}

// envelope is what relays read, but must not change. It is valid until the next call.
func (s *sealScratch) envelope(e *event.Event) []byte {
	s.aad = append(s.aad[:0], e.Subject...)
	for _, number := range [...]uint64{
		e.Instance, e.Publisher, e.Serial, uint64(e.UnixNano), uint64(e.Priority), event.BudgetMicros(e.Validity),
		protowire.EncodeBool(e.Kept) | protowire.EncodeBool(e.Supersede)<<1 | protowire.EncodeBool(e.Evictable)<<2 | protowire.EncodeBool(e.Marker)<<3,
	} {
		s.aad = binary.BigEndian.AppendUint64(s.aad, number)
	}
	return s.aad
}

// appendPlace appends, behind its length, what tells one destination's copy from all others.
func appendPlace(dst []byte, node string, t event.Target) []byte {
	var buf [96]byte
	place := binary.AppendUvarint(binary.AppendUvarint(binary.AppendUvarint(buf[:0], t.Flow), t.Seq), t.Skip)
	audience := audienceOf(t)
	return protowire.AppendBytes(dst, append(append(place, audience[:audienceBytes]...), node...))
}

// audienceOf is a hash of whom a target is for on its node.
func audienceOf(t event.Target) [sha256.Size]byte {
	var buf [128]byte
	text := append(buf[:0], byte(protowire.EncodeBool(t.Plain)|protowire.EncodeBool(t.InOrder)<<1))
	for _, numbers := range [...][]uint64{t.Subscriptions, t.Ordered, t.Ordinals} {
		text = binary.AppendUvarint(text, uint64(len(numbers)))
		for _, number := range numbers {
			text = binary.AppendUvarint(text, number)
		}
	}
	for _, queue := range t.Queues {
		text = protowire.AppendString(text, queue)
	}
	return sha256.Sum256(text)
}

func (n *Node) checkGrant(sender, within string, message, proof []byte) error {
	m := n.members[sender]
	if m == nil || !m.reads(within) || !n.self.reads(within) {
		return fmt.Errorf("node %.63q is not known to share group %.80q with this one", sender, within)
	}
	return m.checkSignature("grant", message, proof)
}

func (n *Node) unseal(e *event.Event, t event.Target) (*event.Event, error) {
	s := &n.scratch
	// The body may be shared with a copy that goes on.
	opened, err := n.opener.Open(nil, t.Grant, s.envelope(e), e.Body)
	if err != nil {
		return nil, err
	}
	if len(opened.Plaintext) == 0 || opened.Plaintext[0] > sealedZstd {
		return nil, seal.ErrMalformed
	}
	rest := opened.Plaintext[1:]
	if opened.Plaintext[0] == sealedZstd {
		if rest, err = link.Expand(rest); err != nil {
			return nil, err
		}
	}
	var parts [3][]byte
	for i := range parts {
		length := 0
		if parts[i], length = protowire.ConsumeBytes(rest); length < 0 {
			return nil, seal.ErrMalformed
		}
		rest = rest[length:]
	}
	plain := *e
	plain.Sealed, plain.Reply, plain.Header, plain.Body = false, string(parts[1]), slices.Clip(parts[2]), rest
	s.places = appendPlace(s.places[:0], n.name(), t)
	switch {
	case opened.Sender != e.Origin(n.name()) || opened.Group != e.Group || !hasPlace(parts[0], s.places):
		return nil, seal.ErrAltered
	case plain.Reply != "" && subject.CheckLiteral(plain.Reply) != nil:
		return nil, seal.ErrMalformed
	}
	return &plain, nil
}

func hasPlace(places, place []byte) bool {
	for len(places) > 0 && !bytes.HasPrefix(places, place) {
		_, length := protowire.ConsumeBytes(places)
		if length < 0 {
			return false
		}
		places = places[length:]
	}
	return len(places) > 0
}
