package mesh

import (
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

func TestSubscriptionsThatGrowDoNotCostARelayItsLinks(t *testing.T) {
	l := newSecuredLine(t)
	l.ax.tapped, l.xb.tapped = false, false
	ids := []uint64{l.a.require("x").id, l.a.require("y").id}
	for _, id := range ids {
		unknown := protowire.AppendBytes(protowire.AppendTag(nil, 99, protowire.BytesType), make([]byte, maxInterestBytes*2/3))
		l.a.self.subscriptions[id].ProtoReflect().SetUnknown(unknown)
		l.a.markChanged(id)
		l.run(3 * time.Second)
	}
	late := l.add("late", l.member())
	c := l.join(late, l.b, ms)
	if l.run(5 * time.Second); c.ends[0].conn.err != nil {
		t.Errorf("the late node hung up on b: %v", c.ends[0].conn.err)
	}
}
