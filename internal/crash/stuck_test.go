//go:build linux

package crash

import (
	"bytes"
	"strings"
	"testing"

	"github.com/weir-mesh/weir/client"
	"github.com/weir-mesh/weir/internal/netem"
	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/internal/testproc"
)

func TestAStuckFlowStopsNoOther(t *testing.T) {
	t.Parallel()
	const count = 2000
	for _, stuck := range []string{"its node is away", "its client does not acknowledge", "its node's store is full"} {
		t.Run(stuck, func(t *testing.T) {
			a, b, _ := pair(t)
			c := testproc.NewNode(t, "c")
			testproc.Join(b, c, netem.Shape{})
			if stuck == "its node's store is full" {
				c.Config = "limits: {store: 2MiB}"
			}
			testproc.Start(a, b, c)
			register(t, c, "stuck", "stuck")
			// The stuck flow has the higher priority, so nothing overtakes it by right.
			jam := series{subject: "stuck", source: "meter", size: 2 << 10, attributes: map[string]string{"priority": "6"}}

			var idle *client.Subscription
			others, holder, reason := c, a, "node c takes no more"
			switch stuck {
			case "its node is away":
				others, reason = b, "no route"
				c.Kill()
			case "its client does not acknowledge":
				idle, holder, reason = attach(t, c, "stuck", "stuck"), c, "yet to acknowledge"
			}
			jam.store(t, a, 0, count)
			testmesh.Eventually(t, "the flow to be stuck", func() bool { return strings.Contains(holder.Durable("stuck").Held, reason) })

			expectOtherFlows(t, a, others, jam, count)
			if got := holder.Durable("stuck").Backlog; got < count/2 {
				t.Errorf("the stuck flow has a backlog of %d, want %d at least", got, count/2)
			}
			if !c.Up() {
				c.Start()
			}
			if idle == nil {
				idle = attach(t, c, "stuck", "stuck")
			}
			jam.expect(t, idle, 0, count+1)
		})
	}
}

// expectOtherFlows sends a guaranteed flow, one with no guarantee, and the jam's next event to another subscriber.
func expectOtherFlows(t *testing.T, from, to *testproc.Node, jam series, nextID int) {
	t.Helper()
	const count = 500
	guaranteed := series{subject: "guaranteed", source: jam.source, size: 20}
	sub, twin, plain := attach(t, to, "other", "guaranteed"), attach(t, to, "twin", jam.subject), subscribePlainly(t, to, "plain")
	jam.store(t, from, nextID, nextID+1)
	jam.expect(t, twin, nextID, nextID+1)
	guaranteed.store(t, from, 0, count)
	nc := from.NATS()
	for id := range count {
		must(t, nc.Publish("plain", guaranteed.data(id)))
	}
	guaranteed.expect(t, sub, 0, count)
	for id := range count {
		m, err := plain.NextMsg(testmesh.Patience)
		if must(t, err); !bytes.Equal(m.Data, guaranteed.data(id)) {
			t.Fatalf("message %d with no guarantee is %x, want %x", id, m.Data, guaranteed.data(id))
		}
	}
}
