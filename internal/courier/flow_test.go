package courier_test

import (
	"math/rand/v2"
	"slices"
	"sort"
	"time"

	"github.com/weir-mesh/weir/internal/courier"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/runs"
)

// path is a queue in front of a line. Receipts take only its delay.
type path struct {
	bytesPerSecond int
	delay, jitter  time.Duration
	loss, repeat   float64
}

type action struct {
	at time.Duration
	do func()
}

// flow drives a sender and a receiver as a node does, on a virtual clock.
type flow struct {
	path
	inOrder bool
	random  *rand.Rand
	now     time.Duration
	agenda  []action
	freeAt  time.Duration

	sender courier.Sender
	event  *event.Event
	// waiting holds the numbers in the sender's lane, in order.
	waiting []uint64
	out     map[uint64]bool

	receiver  courier.Receiver
	arrived   runs.Set
	answering bool
	full      bool

	admitted      []uint64
	sent, markers int
	longestWait   time.Duration
}

func newFlow(p path, events, eventBytes int) *flow {
	f := &flow{path: p, random: rand.New(rand.NewPCG(1, 1)), event: &event.Event{Body: make([]byte, eventBytes)}, out: map[uint64]bool{}}
	for i := range events {
		f.waiting = append(f.waiting, uint64(1000+i))
	}
	return f
}

func (f *flow) at(t time.Duration, do func()) {
	f.agenda = slices.Insert(f.agenda, sort.Search(len(f.agenda), func(i int) bool { return f.agenda[i].at > t }), action{t, do})
}

func (f *flow) carry(from time.Duration, arrive func()) {
	for again := true; again; again = f.random.Float64() < f.repeat {
		if f.random.Float64() >= f.loss {
			f.at(from+f.delay+time.Duration(f.random.Int64N(int64(f.jitter)+1)), arrive)
		}
	}
}

func (f *flow) transmit(e *event.Event, number uint64) {
	a := courier.Arrival{Event: e, Target: event.Target{Seq: number, Skip: number - 1}}
	if i, _ := slices.BinarySearch(f.waiting, number); i > 0 {
		a.Skip -= f.waiting[i-1]
	}
	f.longestWait = max(f.longestWait, f.freeAt-f.now)
	f.freeAt = max(f.freeAt, f.now) + time.Duration(e.Size()+20)*time.Second/time.Duration(f.bytesPerSecond)
	f.carry(f.freeAt, func() { f.collect(a) })
}

func (f *flow) remit() {
	for _, number := range f.waiting {
		if f.out[number] {
			continue
		}
		if !f.sender.Open(f.now, false) {
			break
		}
		f.out[number] = true
		f.sent++
		f.sender.Send(f.now, f.event, number)
		f.transmit(f.event, number)
	}
}

func (f *flow) collect(a courier.Arrival) {
	switch {
	case a.Marker:
		f.arrived.Add(a.Seq-a.Skip, a.Seq-1)
		f.receiver.Answer(a.Serial, a.Seq)
	case f.inOrder && !a.Follows(f.arrived) && !f.arrived.Has(a.Seq):
		f.receiver.Hold(a)
	default:
		f.admit(a)
	}
	for next, ok := f.receiver.Release(f.arrived); ok; next, ok = f.receiver.Release(f.arrived) {
		f.admit(next)
	}
	if !f.answering && f.receiver.Owes() {
		f.answering = true
		f.at(f.now+min(max(f.delay/4, time.Millisecond), 25*time.Millisecond), f.answer)
	}
}

func (f *flow) admit(a courier.Arrival) {
	if !f.arrived.Has(a.Seq) {
		if f.full {
			f.receiver.Refuse("full")
			return
		}
		f.admitted = append(f.admitted, a.Seq)
	}
	f.arrived.Add(a.Seq-a.Skip, a.Seq)
	f.receiver.Owe(a.Seq)
}

func (f *flow) answer() {
	f.answering = false
	receipt := f.receiver.Receipt(f.arrived)
	f.carry(f.now, func() {
		arrived, lost := f.sender.Receive(f.now, 2*f.delay, receipt)
		f.waiting = slices.DeleteFunc(f.waiting, arrived.Has)
		f.putBack(lost)
		f.remit()
	})
}

func (f *flow) putBack(numbers runs.Set) {
	for _, r := range numbers {
		for n := r.First; n <= r.Last; n++ {
			delete(f.out, n)
		}
	}
}

// run reports whether the sender has heard of every event by the deadline.
func (f *flow) run(deadline time.Duration) bool {
	for f.remit(); len(f.waiting) > 0; {
		due, next := max(f.sender.Due(f.now), f.now), event.Never
		if len(f.agenda) > 0 {
			next = f.agenda[0].at
		}
		if min(due, next) > deadline {
			f.now = deadline
			return false
		}
		if f.now = min(due, next); next < due {
			do := f.agenda[0].do
			f.agenda = f.agenda[1:]
			do()
			continue
		}
		if oldest, serial, ok := f.sender.Mark(f.now); ok {
			f.markers++
			f.transmit(&event.Event{Profile: event.Profile{Marker: true}, Serial: serial}, oldest.Number)
		}
		f.remit()
	}
	return true
}
