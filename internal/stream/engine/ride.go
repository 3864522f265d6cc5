package engine

import (
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/stream"
	"github.com/weir-mesh/weir/internal/timer"
	"github.com/weir-mesh/weir/internal/wire"
)

// A frame costs far more than what is in it, and the more nodes there are, the less goes to each.
// So marks and acknowledgements that hold up no result wait for the next frame to their node.

const (
	// rideWithin is how long they wait for one.
	rideWithin = stream.MarksLateBy
	// maxRidingAcks keeps a frame short.
	maxRidingAcks = 256
)

// owed is what waits to go to one node.
type owed struct {
	// acks says for each of its tasks whether to have it send again. With pressing they go ahead of all frames.
	acks     map[uint64]bool
	pressing bool
	// riders have a mark for it.
	riders []rider
	pay    timer.Timer
}

type rider struct {
	*task
	out *out
}

// owe has a node paid within some time.
func (e *Engine) owe(node string, within time.Duration) *owed {
	o := e.owed[node]
	if o == nil {
		o = &owed{acks: map[uint64]bool{}}
		o.pay.Fire = func() { e.pay(node, o) }
		e.owed[node] = o
	}
	e.timers.By(&o.pay, e.now+within)
	return o
}

// putOffMark reports whether the mark at the end of a log can wait for a ride. A second one does not,
// so that a join holds the other side of a fast stream no longer than it must.
func (e *Engine) putOffMark(t *task) bool {
	if t.guaranteed || t.isSending || slices.ContainsFunc(t.outs, func(o *out) bool { return o.marks == stream.PromptMarks || o.sent+1 < t.last() }) {
		return false
	}
	for _, o := range t.outs {
		if !o.riding {
			owed := e.owe(o.node, rideWithin)
			o.riding, owed.riders = true, append(owed.riders, rider{t, o})
		}
	}
	return true
}

func (t *task) awaitsRide(o *out) bool {
	return o.riding && o.sent+1 == t.last() && len(t.entries) > 0 && t.entries[len(t.entries)-1].item == nil
}

// board adds to a frame what its node is owed. A rider in another lane makes a frame of its own.
func (e *Engine) board(all *frames, f *frame) {
	o := e.owed[f.node]
	if o == nil {
		return
	}
	for _, r := range o.riders {
		if r.out.riding = false; slices.Contains(r.outs, r.out) {
			e.fill(all, r.task, r.out)
		}
	}
	clear(o.riders)
	if o.riders = o.riders[:0]; !o.pressing && len(o.acks) <= maxRidingAcks && len(f.Runs) > 0 {
		f.Acks = e.dueAcks(f.node, o)
		e.timers.Stop(&o.pay)
		delete(e.owed, f.node)
	}
}

func (e *Engine) pay(node string, o *owed) {
	if len(o.riders) > 0 && !o.pressing {
		var all frames
		r := o.riders[0]
		e.board(&all, all.of(lane{node, r.out.group, r.maxLatency, r.priority, r.paths}))
		for _, f := range all.all {
			e.sendFrame(f)
		}
	}
	if acks := e.dueAcks(node, o); len(acks) > 0 {
		e.tell(node, &wire.EngineMessage{Kind: &wire.EngineMessage_Acks{Acks: &wire.EdgeAcks{Acks: acks}}})
	}
	for _, r := range o.riders {
		r.out.riding = false
		e.wakeSender(r.task)
	}
	delete(e.owed, node)
}
