package link

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/sched"
)

// path is one direction of a simulated link: a FIFO at a rate, and then a delay.
type path struct {
	bitsPerSecond float64
	delay, jitter time.Duration
	// burstBytes may pass at once after a pause, as through a token bucket.
	burstBytes float64
	// loss is the share of the packets that TCP sends again, a round trip later. Those behind one wait for it.
	loss    float64
	stalled bool

	fifo   []packet
	credit float64 // bytes
	flying []packet
}

// backlog is how long the FIFO takes to empty.
func (p *path) backlog() time.Duration {
	bytes := 0
	for _, waiting := range p.fifo {
		bytes += len(waiting.message) + framingBytes
	}
	return time.Duration(float64(8*bytes) / p.bitsPerSecond * float64(time.Second))
}

type packet struct {
	message []byte
	at      time.Duration
}

// end is a Link with its queue, on a clock of its own.
type end struct {
	*Link
	queue   *sched.Queue
	out     path
	offset  time.Duration
	drift   float64
	got     func(event.Copy)
	dropped drop.Counts
	route   *event.Route
	seq     uint64
	naps    naps
}

// naps are the spells in which an end gets no processor, and so neither sends nor reads.
type naps struct {
	// Each lasts up to longest, and up to awake passes between two.
	longest, awake time.Duration
	from, until    time.Duration
}

func (s *sim) asleep(e *end) bool {
	n := &e.naps
	if n.longest > 0 && s.now >= n.until {
		n.from = s.now + time.Duration(s.rand.Int64N(int64(n.awake))) + s.step
		n.until = n.from + time.Duration(s.rand.Int64N(int64(n.longest)))
	}
	return s.now >= n.from && s.now < n.until
}

// sim is two ends on a virtual clock.
type sim struct {
	t    *testing.T
	rand *rand.Rand
	now  time.Duration
	step time.Duration
	a, b *end
	// noise is the source of bodies that do not compress.
	noise []byte
}

// newSim returns once the two ends have exchanged a few probes.
func newSim(t *testing.T, p path) *sim {
	s := &sim{t: t, rand: rand.New(rand.NewPCG(1, 2)), step: 250 * time.Microsecond, noise: make([]byte, 4<<20)}
	_, _ = rand.NewChaCha8([32]byte{}).Read(s.noise)
	s.a, s.b = &end{out: p}, &end{out: p, offset: time.Hour}
	for _, e := range []*end{s.a, s.b} {
		e.Link = New(s.clock(e), Options{Source: "abcdef", Compress: true, Sent: func(event.Copy, time.Duration) {}})
		e.queue = sched.New(16<<20, func(_ event.Copy, why drop.Reason) { e.dropped[why]++ })
		e.Attach("peer", e.queue, new(Counts))
		e.got, e.route = func(event.Copy) {}, oneHop
	}
	s.run(time.Second+6*p.delay, nil)
	return s
}

func (s *sim) clock(e *end) time.Duration {
	return e.offset + s.now + time.Duration(e.drift*float64(s.now))
}

var oneHop = &event.Route{Path: []string{"peer"}, Plain: true}

// publish queues an event. Its UnixNano is the simulation's time.
func (s *sim) publish(from *end, e event.Event) {
	now := s.clock(from)
	e.Taken, e.Arrived, e.UnixNano = now, now, int64(s.now)
	from.seq++
	from.queue.Push(now, event.Copy{Event: &e, Targets: []event.Target{{Route: from.route, Seq: from.seq}}}, e.Expires())
}

func (s *sim) body(n int) []byte {
	at := s.rand.IntN(len(s.noise) - n)
	return s.noise[at : at+n]
}

func (s *sim) run(d time.Duration, each func()) {
	for until := s.now + d; s.now < until; s.now += s.step {
		if each != nil {
			each()
		}
		s.carry(s.a, s.b)
		s.carry(s.b, s.a)
	}
}

func (s *sim) carry(from, to *end) {
	p := &from.out
	from.queue.Expire(s.clock(from))
	for !s.asleep(from) {
		message, _ := from.Next(s.clock(from), nil)
		if message == nil {
			break
		}
		p.fifo = append(p.fifo, packet{message: message})
	}
	if p.stalled {
		return
	}
	p.credit += p.bitsPerSecond / 8 * s.step.Seconds()
	for len(p.fifo) > 0 && p.credit >= float64(len(p.fifo[0].message)+framingBytes) {
		p.credit -= float64(len(p.fifo[0].message) + framingBytes)
		at := s.now + p.delay
		if p.jitter > 0 {
			at += time.Duration(s.rand.Int64N(int64(2*p.jitter))) - p.jitter
		}
		if p.loss > 0 && s.rand.Float64() < p.loss {
			at += 2*p.delay + p.backlog()
		}
		p.flying, p.fifo = append(p.flying, packet{p.fifo[0].message, at}), p.fifo[1:]
	}
	if len(p.fifo) == 0 {
		p.credit = min(p.credit, p.burstBytes)
	}
	var in Inbox
	for ; len(p.flying) > 0 && p.flying[0].at <= s.now && !s.asleep(to); p.flying = p.flying[1:] {
		if err := to.Receive(s.clock(to), p.flying[0].message, &in); err != nil {
			s.t.Fatal(err)
		}
		for _, c := range in.Events {
			to.got(c)
		}
	}
}

// outcome is what a spell of overload did to alarms, and to the link.
type outcome struct {
	p99, worst time.Duration
	// share is the part of the link that carried bulk payload.
	share float64
}

// overload offers twice the link's rate in 1 KiB events beside small alarms, from a or from both ends.
func (s *sim) overload(d, alarmEvery time.Duration, senders ...*end) outcome {
	var waits []time.Duration
	bulkBytes, began := 0, s.now
	s.b.got = func(c event.Copy) {
		if c.Priority == 1 {
			bulkBytes += len(c.Body)
		} else if sent := time.Duration(c.UnixNano); sent >= began {
			waits = append(waits, s.now-sent)
		}
	}
	owed, nextAlarm := 0.0, s.now
	validity := 3*time.Second + time.Duration(5*8*1024/s.a.out.bitsPerSecond*float64(time.Second))
	s.run(d, func() {
		for owed += 2 * s.a.out.bitsPerSecond / 8 * s.step.Seconds(); owed >= 1024; owed -= 1024 {
			for _, from := range senders {
				s.publish(from, event.Event{Profile: event.Profile{Priority: 1, Validity: validity}, Subject: "bulk", Body: s.body(1024)})
			}
		}
		if s.now >= nextAlarm {
			nextAlarm += alarmEvery
			s.publish(s.a, event.Event{Profile: event.Profile{Priority: 9}, Subject: "alarm", Body: s.body(64)})
		}
	})
	if len(waits) == 0 {
		waits = append(waits, d) // they took longer than that
	}
	slices.Sort(waits)
	return outcome{waits[len(waits)*99/100], waits[len(waits)-1], float64(8*bulkBytes) / d.Seconds() / s.a.out.bitsPerSecond}
}
