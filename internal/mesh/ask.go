package mesh

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/wire"
)

// maxAsks bounds the questions that await other nodes' answers.
const maxAsks = 1024

// anyNode is awaited where it is not known who will answer.
const anyNode = "*"

// ErrBusy refuses a request that would wait for other nodes beyond a limit.
var ErrBusy = errors.New("too many requests are waiting for other nodes; try again shortly")

// ask is a question to other nodes.
type ask struct {
	// awaited counts the answers that each node owes.
	awaited  map[string]int
	deadline time.Duration
	// Until openUntil, more nodes may turn up that have something to say. Each is given to invite.
	openUntil time.Duration
	invite    func(found *wire.Routed)
	answer    func(*wire.Routed)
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
	if a := n.asks[id]; len(a.awaited) == 0 && n.now >= a.openUntil || n.now >= a.deadline {
		delete(n.asks, id)
		a.done(slices.Sorted(maps.Keys(a.awaited)))
	}
}

func (n *Node) expireAsks() {
	if len(n.asks) == 0 {
		return
	}
	for _, id := range slices.Sorted(maps.Keys(n.asks)) {
		n.closeIfAnswered(id)
	}
}

func (n *Node) receiveAnswer(r *wire.Routed) {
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
