package mesh

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/link"
	"github.com/weir-mesh/weir/internal/wire"
)

// maxAsks bounds the questions that await other nodes' answers.
const maxAsks = 1024

// ErrBusy refuses a request that would wait for other nodes beyond a limit.
var ErrBusy = errors.New("too many requests are waiting for other nodes; try again shortly")

// ask is a question to other nodes.
type ask struct {
	// awaited counts the answers that each node owes.
	awaited  map[string]int
	deadline time.Duration
	answer   func(*wire.Routed)
	// done is told of the nodes that did not answer in time.
	done func(silent []string)
}

// open files a question. The caller sends it, and then calls closeIfAnswered.
func (n *Node) open(wait time.Duration, a *ask) (uint64, error) {
	if len(n.asks) >= maxAsks {
		return 0, ErrBusy
	}
	n.refresh()
	a.awaited, a.deadline = map[string]int{}, n.now+wait
	n.lastAsk++
	n.asks[n.lastAsk] = a
	return n.lastAsk, nil
}

func (n *Node) closeIfAnswered(id uint64) {
	if a := n.asks[id]; len(a.awaited) == 0 || n.now >= a.deadline {
		delete(n.asks, id)
		a.done(slices.Sorted(maps.Keys(a.awaited)))
	}
}

func (n *Node) expireAsks() {
	for _, id := range slices.Sorted(maps.Keys(n.asks)) {
		n.closeIfAnswered(id)
	}
}

// sendRouted sends a QMEvent of ours to one node. With no way there it is lost,
// and its asker's deadline reports that.
func (n *Node) sendRouted(r *wire.Routed) {
	if r.From = n.name(); r.To == r.From {
		n.handleRouted(r)
	} else if r = n.box(r); r != nil {
		n.passRouted(r)
	}
}

func (n *Node) passRouted(r *wire.Routed) {
	n.refresh()
	route := n.routeTo(r.To)
	if r.Hops++; route == nil || len(route.path) == 0 || r.Hops > event.MaxHops {
		return
	}
	// Counting the hop may have made it too long, which the next node would blame on this one.
	qm := &wire.QMEvent{Kind: &wire.QMEvent_Routed{Routed: r}}
	if c := n.peers[route.path[0]].conn; c != nil && max(c.link.Backlog(), qm.SizeVT()) <= link.MaxQMEventBytes {
		n.send(c, qm)
	}
}

func (n *Node) receiveRouted(r *wire.Routed) {
	if r.To != n.name() {
		n.passRouted(r)
	} else if r = n.unbox(r); r != nil {
		n.handleRouted(r)
	}
}

// handleRouted takes a QMEvent that is from the node that it names.
func (n *Node) handleRouted(r *wire.Routed) {
	switch kind := r.Kind.(type) {
	case *wire.Routed_TraceQuery:
		n.answerTrace(r, kind.TraceQuery)
	case *wire.Routed_WhyQuery:
		n.answerWhy(r, kind.WhyQuery)
	case *wire.Routed_Report:
		n.refresh()
		n.receiveReport(r.From, kind.Report)
	case *wire.Routed_Lease:
		n.receiveLease(r.From, kind.Lease)
	case *wire.Routed_Receipt:
		n.receiveReceipt(r.From, kind.Receipt)
	case *wire.Routed_Statement:
		n.receiveStatement(r.From, kind.Statement)
	case *wire.Routed_FilterQuery:
		n.answerFilter(r.From, kind.FilterQuery)
	case *wire.Routed_FilterAnswer:
		n.receiveFilter(r.From, kind.FilterAnswer)
	case *wire.Routed_RemoveQuery:
		n.answerRemove(r, kind.RemoveQuery)
	case *wire.Routed_Drained, *wire.Routed_TraceAnswer, *wire.Routed_WhyAnswer, *wire.Routed_RemoveAnswer:
		a := n.asks[r.Ask]
		if a == nil || a.awaited[r.From] == 0 {
			return
		}
		if a.awaited[r.From]--; a.awaited[r.From] == 0 {
			delete(a.awaited, r.From)
		}
		if a.answer != nil {
			a.answer(r)
		}
		n.closeIfAnswered(r.Ask)
	}
}
