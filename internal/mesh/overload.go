package mesh

import (
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/qos"
)

// FullFor names a neighbour if so many more bytes on an event's subject could go
// nowhere but into full queues, where they would shed events of no lower priority.
func (n *Node) FullFor(e *event.Event, bytes int) (peer string) {
	room := n.config.QueueBytes - n.config.QueueBytes/16 - bytes // a queue charges more than an event's bytes
	n.refresh()
	p := n.planOf(e)
	for _, d := range p.destinations {
		if d.route == nil || len(d.route.Path) == 0 || n.peers[d.route.Path[0]] == nil {
			return ""
		}
		peer = d.route.Path[0]
		queue, waiting := n.peers[peer].queue, 0
		for priority := e.Priority; priority <= qos.MaxPriority && queue.Bytes() > room; priority++ {
			waiting += queue.Load(priority).Bytes
		}
		if waiting <= max(room, 0) {
			return ""
		}
	}
	if p.servedLocally || n.queried(e) {
		return ""
	}
	return peer
}
