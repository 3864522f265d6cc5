package engine

import (
	"math"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/wire"
)

// ackAfter lets the acknowledgements of slow edges share a message.
const ackAfter = time.Second

func (e *Engine) acknowledge(in *input, after time.Duration, resend bool) {
	o := e.owe(in.node, after)
	o.acks[in.from], o.pressing, in.owedBytes = o.acks[in.from] || resend, o.pressing || after == 0, 0
}

// dueAcks pays those that a node is owed.
func (e *Engine) dueAcks(node string, o *owed) (acks []*wire.EdgeAcks_Ack) {
	for _, id := range sortedKeys(o.acks) {
		if ack := e.ackOf(node, id, o.acks[id]); ack != nil {
			acks = append(acks, ack)
		}
	}
	clear(o.acks)
	o.pressing = false
	return acks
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

func (e *Engine) receiveAcks(from string, acks *wire.EdgeAcks) { e.takeAcks(from, acks.GetAcks()) }

func (e *Engine) takeAcks(from string, acks []*wire.EdgeAcks_Ack) {
	for _, ack := range acks {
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
			e.awaitAck(o, o.safe < o.hurried)
		}
		o.tell = o.tell || ack.ResendAfter != nil
		if e.trim(t); o.tell || o.sent < t.released() && !t.awaitsRide(o) {
			e.wakeSender(t)
		}
	}
}
