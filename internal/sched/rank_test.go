package sched

import (
	"testing"

	"github.com/weir-mesh/weir/internal/event"
)

func (b *bench) pushDemoted(demotion int, s spec) {
	c := s.copyAt(b.now)
	c.Demotion = demotion
	b.Push(b.now, c, c.Expires())
}

func (b *bench) pushExcess(s spec) {
	c := s.copyAt(b.now)
	c.Excess = true
	b.Push(b.now, c, c.Expires())
}

func TestDemotionRanksEventsOnlyWithinTheirPriority(t *testing.T) {
	b := newBench(t, huge)
	b.pushDemoted(0, spec{name: "low", priority: 3})
	b.pushDemoted(event.MaxDemotion, spec{name: "third", priority: 4})
	b.now += ms
	b.pushDemoted(1, spec{name: "second", priority: 4, maxLatency: ms})
	b.pushDemoted(0, spec{name: "first", priority: 4})
	if load := b.Load(4); b.Top() != 4 || load.Events != 3 || load.Bytes != 3*minCharge || load.Since != 0 {
		t.Errorf("the top priority is %d, and the load of 4 is %+v", b.Top(), load)
	}
	b.expect("first second third low", "")
}

func TestTheMostDemotedIsShedFirst(t *testing.T) {
	b := newBench(t, 2*kib)
	b.pushDemoted(0, spec{name: "a", size: kib})
	b.pushDemoted(2, spec{name: "b", size: kib})
	b.pushDemoted(1, spec{name: "c", size: kib})
	b.expect("a c", "b:shed")
}

func TestANewerValueWithAnotherDemotionTakesItsOwnRank(t *testing.T) {
	b := newBench(t, huge)
	b.pushDemoted(0, spec{name: "a1", supersede: true})
	b.pushDemoted(1, spec{name: "b"})
	b.pushDemoted(2, spec{name: "a2", supersede: true})
	b.expect("b a2", "a1:superseded")
}

func TestExcessKeepsItsPriorityWhileTheLinkHasRoom(t *testing.T) {
	b := newBench(t, huge)
	b.push(spec{name: "modest", priority: 1})
	b.now += congestedAfter
	b.pushExcess(spec{name: "greedy", priority: 8})
	b.expect("greedy modest", "")
}

func TestAFullQueueShedsExcessWhateverItsPriority(t *testing.T) {
	b := newBench(t, 2*kib)
	b.push(spec{name: "m1", priority: 1, size: kib})
	b.pushExcess(spec{name: "g1", priority: 8, size: kib})
	b.pushExcess(spec{name: "g2", priority: 8, size: kib})
	b.push(spec{name: "m2", priority: 1, size: kib})
	b.expect("m1 m2", "g2:shed g1:shed")
}

func TestALongWaitShedsExcess(t *testing.T) {
	b := newBench(t, huge)
	b.push(spec{name: "modest", priority: 1})
	b.pushExcess(spec{name: "g1", priority: 8})
	b.now += congestedAfter + 1
	b.pushExcess(spec{name: "g2", priority: 8})
	b.expect("modest", "g2:shed g1:shed")
}

func TestExcessThatIsPartlySentIsFinished(t *testing.T) {
	b := newBench(t, huge)
	b.pushExcess(spec{name: "g1", priority: 8, size: 4 * quantumBytes})
	b.sendPiece()
	b.pushExcess(spec{name: "g2", priority: 8})
	b.now += congestedAfter + 1
	b.expect("g1", "g2:shed")
	if b.excess != 0 {
		t.Errorf("the empty queue counts %d excess events", b.excess)
	}
}
