package broker

import (
	"fmt"
	"net"
	"time"

	"github.com/weir-mesh/weir/internal/access"
	"github.com/weir-mesh/weir/internal/cluster"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/mesh"
	"github.com/weir-mesh/weir/internal/nodeconn"
)

const (
	clusterActive  mesh.NoticeKind = "CLUSTER.ACTIVE"
	clusterStandby mesh.NoticeKind = "CLUSTER.STANDBY"
)

// term is the time for which the node has held a cluster's lease.
type term struct {
	user  string
	began time.Duration
}

// missed is true of an event that an earlier holder may have carried, to the cluster or from it.
// It comes here for this node's own subscribers, or for the interest of an earlier term.
// What was kept for a queue group has gone to no other node.
func (t *term) missed(e *event.Event, queues []string) bool {
	return t != nil && e.Taken < t.began && !isInbox(e.Subject) && (!e.Kept || len(queues) == 0)
}

// bypassCluster keeps an event that is delivered before end is called from the cluster's clients.
func (c *core) bypassCluster(e *event.Event) (end func()) {
	r := c.roomOf(c.term.user)
	if r == nil {
		return func() {}
	}
	before, after := cluster.Bypass(e.Subject, e.Body)
	c.write(r, before)
	return func() { c.write(r, after) }
}

// attach gives a cluster's clients the room of one user.
func (n *Node) attach() {
	if n.cluster == nil {
		return
	}
	c, user := n.core, n.config.Cluster.As
	c.addReporter(n.cluster.Report)
	n.cluster.Start(cluster.Node{
		Name: n.Name(), Log: n.log,
		Leaf: func() (net.Conn, cluster.Rights, error) { return c.joinRoom(user) },
		Dial: func() (*nodeconn.Conn, error) { return n.server.dialAs(user) },
		Changed: func(active bool, reason string) {
			c.enter()
			defer c.leave()
			notice := mesh.Notice{Kind: clusterStandby, Reason: reason}
			if c.term = nil; active {
				c.term, notice.Kind = &term{user: user, began: c.now}, clusterActive
			}
			c.notices = append(c.notices, notice)
		},
	})
}

// joinRoom connects to a user's account as a second leaf beside its tap.
func (c *core) joinRoom(user string) (net.Conn, cluster.Rights, error) {
	all := access.Subjects{Allow: []string{">"}}
	rights := cluster.Rights{Publish: all, Subscribe: all}
	c.enter()
	r := c.roomOf(user)
	if r == nil {
		c.leave()
		return nil, rights, fmt.Errorf("the node has no user %q; name one in the cluster's `as`", user)
	}
	if r.user != nil {
		rights = cluster.Rights{Publish: access.Subjects(r.user.Publish), Subscribe: access.Subjects(r.user.Subscribe)}
	}
	c.leave()
	conn, err := c.server.dialLeaf(r.account, "weir-cluster", nil)
	return conn, rights, err
}
