package mesh

import (
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/link"
	"github.com/weir-mesh/weir/internal/wire"
)

func TestARelayDoesNotGrowARoutedQMEventPastTheLimit(t *testing.T) {
	l := newSecuredLine(t)
	l.ax.tapped, l.xb.tapped = false, false
	qm := &wire.QMEvent{Kind: &wire.QMEvent_Routed{Routed: &wire.Routed{From: "a", To: "b"}}}
	boxed := make([]byte, link.MaxQMEventBytes)
	for qm.GetRouted().Kind = (&wire.Routed_Boxed{Boxed: boxed}); qm.SizeVT() > link.MaxQMEventBytes; boxed = boxed[1:] {
		qm.GetRouted().Kind = &wire.Routed_Boxed{Boxed: boxed}
	}
	l.a.Node.send(l.ax.ends[0].conn, qm)
	if l.run(10 * time.Second); l.xb.ends[1].conn.err != nil {
		t.Errorf("b hung up on the relay: %v", l.xb.ends[1].conn.err)
	}
}
