package sim

import (
	"time"

	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/mesh"
)

const never = event.Never

// driver is a node as its core sees it.
type driver node

func (d *driver) Wake(c *mesh.Conn) {
	if s := d.sockets[c]; s != nil {
		s.wake()
	}
}

func (d *driver) Ended(c *mesh.Conn) { d.Wake(c) }

func (d *driver) Notify(notice mesh.Notice) {
	if n := (*node)(d); notice.Kind == mesh.LinkUp || notice.Kind == mesh.LinkLost {
		c := n.cableTo(notice.Peer)
		c.believed[c.side(n)] = notice.Kind == mesh.LinkUp
	}
}

// Deliver has nobody to serve: every simulated subscription is a private one, as those of `weir sub` are.
func (*driver) Deliver(*event.Event, []string) drop.Reason { return drop.Unsubscribed }

func (d *driver) DeliverTo(e *event.Event, id uint64) drop.Reason { return d.HandOver(e, id, "") }

func (d *driver) HandOver(e *event.Event, id uint64, receipt string) drop.Reason {
	for _, s := range d.subscribers {
		if s.id == id {
			s.receive(e, receipt)
			return drop.None
		}
	}
	return drop.Unsubscribed
}

func (d *driver) Wall() time.Time     { return d.world.wall() }
func (*driver) Removed(uint64, error) {}
func (*driver) Span(mesh.Stay)        {}

func (m *Mesh) wall() time.Time { return epoch.Add(m.now) }
