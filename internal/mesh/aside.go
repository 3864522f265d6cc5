package mesh

import (
	"time"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/wire"
)

// An aside is a QMEvent that nothing depends on. The others go ahead of every event;
// an aside waits for urgent ones, and for its small share of each link.

const (
	// urgentPriority is the least that asides wait for.
	urgentPriority = 7
	// They get one byte in asideShare, or unmeasuredAsideRate bytes a second of a link that has never been full.
	asideShare          = 20
	unmeasuredAsideRate = 4 << 10
	// asideFrameBytes is about what a frame and an acknowledgement add to one.
	asideFrameBytes = 140
	// They may save up their share of asideBurst.
	asideBurst = 250 * time.Millisecond
	// One link holds maxAsideBytes, each for maxAsideWait.
	maxAsideBytes = 32 << 10
	maxAsideWait  = time.Minute
)

// asides are those that wait for one connection.
type asides struct {
	waiting []aside
	bytes   int
	share   bucket
}

type aside struct {
	qm    []byte
	since time.Duration
}

func (a *asides) pop() []byte {
	qm := a.waiting[0].qm
	a.waiting[0], a.waiting, a.bytes = aside{}, a.waiting[1:], a.bytes-len(qm)
	return qm
}

// sendAside needs no route if it is given a path.
func (n *Node) sendAside(to *member, path []string, note *wire.CensusNote) {
	if n.boxOf(to) == nil {
		return // its release is too old to have an answer
	}
	r := &wire.Routed{From: n.name(), To: to.name(), Path: path}
	n.boxed++
	r.Kind = &wire.Routed_Aside{Aside: to.box.Seal(n.boxed, asideAddress(r), wire.Bytes(note))}
	if note.Question != nil && !n.acquainted(to) {
		r.Sender = n.self.record
	}
	n.passRouted(r)
}

// asideAddress keeps a relay from passing off a boxed QMEvent as an aside, or the reverse.
func asideAddress(r *wire.Routed) []byte { return append(boxAddress(r), " aside"...) }

func (n *Node) receiveAside(r *wire.Routed, sealed []byte) {
	from, note := n.members[r.From], new(wire.CensusNote)
	if from == nil || from == n.self || n.boxOf(from) == nil {
		n.control.dropped[lostNoKey]++
		return
	}
	switch text, err := from.box.OpenLate(asideAddress(r), sealed); {
	case err != nil:
		n.control.dropped[lostNoKey]++
	case note.UnmarshalVT(text) != nil:
		n.control.dropped[lostMalformed]++
	case note.Question != nil:
		n.answerCensus(from, wayBack(r.Via), note)
	default:
		n.receiveCensus(from, note)
	}
}

func (n *Node) setAside(c *Conn, qm *wire.QMEvent) {
	serialized := wire.Bytes(qm)
	if c.asides.bytes+len(serialized) > maxAsideBytes {
		n.control.dropped[lostCrowded]++
		return
	}
	c.asides.waiting, c.asides.bytes = append(c.asides.waiting, aside{serialized, n.now}), c.asides.bytes+len(serialized)
	n.wake(c)
}

// releaseAside gives the link one only when it can leave at once, since it can then no longer be overtaken.
// It returns when to try again.
func (n *Node) releaseAside(c *Conn) time.Duration {
	a := &c.asides
	for len(a.waiting) > 0 && n.now-a.waiting[0].since > maxAsideWait {
		a.pop()
		n.control.dropped[lostCrowded]++
	}
	if len(a.waiting) == 0 || c.state != linked {
		return event.Never
	}
	w := c.link.Window()
	if opens, ok := w.OpensAt(); !ok || opens > n.now || c.link.Backlog() > 0 || c.peer.queue.Top() >= urgentPriority {
		return n.now + TickEvery
	}
	rate, known := w.BytesPerSecond()
	if rate = max(rate/asideShare, 1); !known {
		rate = max(rate, unmeasuredAsideRate)
	}
	cost := time.Duration(float64(len(a.waiting[0].qm)+asideFrameBytes) / rate * float64(time.Second))
	if !a.share.spend(n.now, cost, asideBurst) {
		return a.share.fullAt - asideBurst
	}
	c.link.Send(a.pop())
	return n.now + TickEvery
}
