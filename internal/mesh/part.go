package mesh

import (
	"fmt"
	"time"

	"github.com/weir-mesh/weir/internal/wire"
)

// Busy reports whether events wait for a working link, or for their acknowledgement on it.
func (c *Conn) Busy() bool { return c.peer != nil && c.peer.state == up && c.peer.busy() }

// Part closes a connection that this node no longer wants. As after any other
// close, what it has not got through takes another way at either end.
func (n *Node) Part(now time.Duration, c *Conn) {
	n.now = now
	n.hangUp(c, wire.Close_CAUSE_ERROR, fmt.Errorf("node %q has taken the address off its peers", n.name()))
	n.flushPost()
}
