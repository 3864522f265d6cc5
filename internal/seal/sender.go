package seal

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Receiver is a node to seal for. The caller has checked that it is in the group.
type Receiver struct {
	Name string
	Key  PublicKey
}

// SignFunc proves that a node made message. The proof is a signature, with
// whatever else the VerifyFunc needs.
type SignFunc func(message []byte) (proof []byte)

// Sender keeps a node's flows.
type Sender struct {
	name  string
	sign  SignFunc
	flows cache[*Flow]

	sorted []Receiver // scratch
	key    []byte     // scratch
}

// NewSender keeps at most maxFlows flows, or two. Up to half as many can be in use without any being made anew.
func NewSender(name string, sign SignFunc, maxFlows int) *Sender {
	return &Sender{name: name, sign: sign, flows: newCache[*Flow](maxFlows)}
}

// Flow returns the flow for a group and these receivers, in any order, with room
// for at least one message. It starts a new one when the key is used up.
func (s *Sender) Flow(group string, receivers []Receiver) (*Flow, error) {
	if len(receivers) == 0 {
		return nil, errors.New("cannot seal for no receiver; give at least one")
	}
	s.sorted = append(s.sorted[:0], receivers...)
	slices.SortFunc(s.sorted, func(a, b Receiver) int { return strings.Compare(a.Name, b.Name) })
	s.sorted = slices.Compact(s.sorted)
	s.key = appendName(s.key[:0], group)
	for i, r := range s.sorted {
		if i > 0 && r.Name == s.sorted[i-1].Name {
			return nil, fmt.Errorf("cannot seal for node %s with two keys; give one", r.Name)
		}
		s.key = append(appendName(s.key, r.Name), r.Key[:]...)
	}
	if f, ok := s.flows.get(s.key); ok && !f.spent() {
		return f, nil
	}
	f, err := s.newFlow(group, s.sorted)
	if err != nil {
		return nil, err
	}
	s.flows.put(s.key, f)
	return f, nil
}

func appendName(dst []byte, name string) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(name))), name...)
}
