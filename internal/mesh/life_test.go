package mesh

import (
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/weir-mesh/weir/internal/wire"
)

// A life is repeated in every digest, and so in every handshake.
func TestALargeRecordDoesNotKeepOthersFromLinking(t *testing.T) {
	l := newSecuredLine(t)
	l.ax.tapped, l.xb.tapped = false, false
	l.a.self.life = &wire.Life{Name: "a", Generation: l.a.self.life.Generation + 1, Instance: l.a.self.life.Instance}
	l.a.self.life.ProtoReflect().SetUnknown(protowire.AppendBytes(protowire.AppendTag(nil, 99, protowire.BytesType), make([]byte, 2<<20)))
	l.a.publishRecord()
	l.run(3 * time.Second)
	late := l.add("late", l.member())
	c := l.join(late, l.b, ms)
	if l.run(3 * time.Second); late.pathTo("x") == "" {
		t.Errorf("the late node has no link: %v", c.ends[0].conn.err)
	}
}
