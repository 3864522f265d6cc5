package engine

import (
	"math"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/timer"
	"github.com/weir-mesh/weir/internal/wire"
)

// ackAfter lets the acknowledgements of slow edges share a message.
const ackAfter = time.Second

// acking is what is owed to one node: for each of its tasks, whether to have it send again.
type acking struct {
	tasks map[uint64]bool
	send  timer.Timer
}

func (e *Engine) acknowledge(in *input, after time.Duration, resend bool) {
	node := in.node
	a := e.acks[node]
	if a == nil {
		a = &acking{tasks: map[uint64]bool{}}
		a.send.Fire = func() { e.sendAcks(node) }
		e.acks[node] = a
	}
	a.tasks[in.from], in.owedBytes = a.tasks[in.from] || resend, 0
	e.timers.By(&a.send, e.now+after)
}

func (e *Engine) sendAcks(node string) {
	owed, acks := e.acks[node].tasks, new(wire.EdgeAcks)
	delete(e.acks, node)
	for _, id := range sortedKeys(owed) {
		if ack := e.ackOf(node, id, owed[id]); ack != nil {
			acks.Acks = append(acks.Acks, ack)
		}
	}
	if len(acks.Acks) > 0 {
		e.tell(node, &wire.EngineMessage{Kind: &wire.EngineMessage_Acks{Acks: acks}})
	}
}

// ackOf speaks for the slowest consumer here. One that has yet to hear from the producer has it begin again.
func (e *Engine) ackOf(node string, id uint64, resend bool) *wire.EdgeAcks_Ack {
	var ack *wire.EdgeAcks_Ack
	received := uint64(math.MaxUint64)
	for _, in := range e.readers[id] {
		switch {
		case in.node != node:
			continue
		case in.task.run == nil:
			return nil // it may need all that the producer has
		case ack == nil:
			ack = &wire.EdgeAcks_Ack{Task: id, Run: in.run, Taken: in.taken, Safe: in.done()}
		case in.run != ack.Run:
			ack.Run, resend = 0, true
		}
		ack.Taken, ack.Safe, received = min(ack.Taken, in.taken), min(ack.Safe, in.done()), min(received, in.received())
	}
	if ack != nil && resend {
		ack.ResendAfter = &received
	}
	return ack
}

// tellLacking tells a task's homes of a consumer's node that has lost their plans.
func (e *Engine) tellLacking(t *task, node string) {
	for _, u := range t.uses {
		m := u.plan.message(u.plan.epoch)
		m.Kind = &wire.EngineMessage_Lacking{Lacking: node}
		e.tell(u.plan.home, m)
	}
}

func (e *Engine) receiveAcks(from string, acks *wire.EdgeAcks) {
	for _, ack := range acks.GetAcks() {
		t := e.tasks[ack.Task]
		if t == nil || t.run == nil {
			continue
		}
		i := slices.IndexFunc(t.outs, func(o *out) bool { return o.node == from })
		if i < 0 {
			continue
		}
		if ack.Unknown {
			e.tellLacking(t, from)
			continue
		}
		o := t.outs[i]
		switch within := func(n uint64) uint64 { return min(max(n, t.first-1), t.released()) }; {
		case ack.Run == t.log.run:
			if o.taken, o.safe = within(ack.Taken), within(ack.Safe); ack.ResendAfter != nil {
				o.sent = within(*ack.ResendAfter)
			}
			o.sent, o.flight, o.pause = max(o.sent, o.taken), 0, firstProbe
			for _, x := range t.entries[o.taken+1-t.first : o.sent+1-t.first] {
				o.flight += x.size()
			}
		case ack.ResendAfter != nil:
			o.rewind(t.first - 1)
		}
		if e.timers.Stop(&o.probe); o.safe < o.sent {
			e.timers.By(&o.probe, e.now+o.pause)
		}
		o.tell = o.tell || ack.ResendAfter != nil
		e.trim(t)
		e.wakeSender(t)
	}
}
