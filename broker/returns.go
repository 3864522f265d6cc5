package broker

import (
	"strings"

	"github.com/weir-mesh/weir/internal/attrs"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/mesh"
)

// maxReturns, or twice as many, inboxes are remembered.
const maxReturns = 1 << 14

// returns remembers the node of each inbox that a delivered event names in its
// replyto attribute. The attribute arrives as it was sent, and interest in inboxes does not spread.
type returns struct{ latest, earlier map[string]mesh.Return }

func (r *returns) note(e *event.Event) {
	if len(e.Via) == 0 || !strings.HasPrefix(e.Reply, mesh.InboxPrefix) {
		return
	}
	if !e.Kept && string(attrs.Of(e).ReplyTo) != e.Reply {
		return
	}
	if len(r.latest) >= maxReturns || r.latest == nil {
		r.earlier, r.latest = r.latest, map[string]mesh.Return{}
	}
	r.latest[e.Reply] = mesh.Return{Node: e.Via[0], Inbox: e.Reply, Priority: e.Priority, Group: e.Group}
}

func (r *returns) find(inbox string) (mesh.Return, bool) {
	if back, ok := r.latest[inbox]; ok {
		return back, true
	}
	back, ok := r.earlier[inbox]
	return back, ok
}
