package mesh

import (
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/weir-mesh/weir/internal/wire"
)

// The numbers of QMEvent.interest and Interest.set.
const interestField, setField = 6, 4

// hasInterest reports whether a QMEvent brings subscriptions that we have already. A flood brings a copy
// from every neighbour, so only the fields ahead of the subscriptions are read.
func (n *Node) hasInterest(qm []byte) bool {
	field, kind, tag := protowire.ConsumeTag(qm)
	if field != interestField || kind != protowire.BytesType {
		return false
	}
	interest, _ := protowire.ConsumeBytes(qm[tag:])
	rest := interest
	for len(rest) > 0 {
		field, _, size := protowire.ConsumeField(rest)
		if size < 0 || field >= setField {
			break
		}
		rest = rest[size:]
	}
	var head wire.Interest
	if head.UnmarshalVT(interest[:len(interest)-len(rest)]) != nil {
		return false
	}
	m := n.members[head.GetLife().GetName()]
	return m != nil && compareLives(head.Life, m.life) == 0 && head.Version > 0 && head.Version <= m.version
}
