package sim

import (
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/topology"
)

type cutState uint8

const (
	intact cutState = iota
	cutSilent
	cutClosed
)

// cable is the network between two neighbours. What it holds for each end is in the order of ends.
type cable struct {
	world *Mesh
	// The first end dials.
	ends          [2]*node
	delay         time.Duration
	bitsPerSecond int64
	cost          int64
	loss          float64
	cut           cutState

	dialler dialler
	// sockets holds those that are open, or have something on its way.
	sockets []*socket
	// freeAt is when the bottleneck has sent all that it was given.
	freeAt [2]time.Duration
	sent   [2]carried
	// believed is set while an end takes the link to be up.
	believed [2]bool
}

// carried counts link messages, and their bytes as link.Counts does.
type carried struct{ messages, bytes uint64 }

// addCable has the later of the two nodes dial, as `weir up` does.
func (m *Mesh) addCable(l topology.Link) {
	a, b := m.byName[l.A], m.byName[l.B]
	if a.index < b.index {
		a, b = b, a
	}
	c := &cable{world: m, ends: [2]*node{a, b}, delay: l.Delay, bitsPerSecond: l.BitsPerSecond, cost: l.Cost}
	c.dialler.cable = c
	a.cables, b.cables, m.cables = append(a.cables, c), append(b.cables, c), append(m.cables, c)
}

func (c *cable) side(n *node) int {
	if c.ends[0] == n {
		return 0
	}
	return 1
}

func (c *cable) other(n *node) *node { return c.ends[1-c.side(n)] }

// works reports whether it should be a link.
func (c *cable) works() bool {
	return c.cut == intact && c.ends[0].state == running && c.ends[1].state == running
}

// silent reports whether nothing at all comes back from the other end.
func (c *cable) silent() bool {
	return c.cut != intact || c.ends[0].state == crashed || c.ends[1].state == crashed
}

// loses throws the dice for each packet of a message.
func (c *cable) loses(bytes int) bool {
	for ; c.loss > 0 && bytes >= 0; bytes -= segmentBytes {
		if c.world.network.Float64() < c.loss {
			return true
		}
	}
	return false
}

func (c *cable) sendTime(bytes int) time.Duration {
	if c.bitsPerSecond == 0 {
		return 0
	}
	return time.Duration(int64(bytes) * 8 * int64(time.Second) / c.bitsPerSecond)
}

// connect opens a connection, and returns the dialler's end.
func (c *cable) connect() *socket {
	near, far := newSocket(c, c.ends[0]), newSocket(c, c.ends[1])
	near.peer, far.peer = far, near
	c.sockets = append(c.sockets, near, far)
	return near
}

// reset ends every connection at both ends.
func (c *cable) reset() {
	for _, s := range slices.Clone(c.sockets) {
		s.disconnect()
	}
}
