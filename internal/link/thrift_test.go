package link

import (
	"fmt"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/qos"
)

// stream is what a run of small readings cost, and how long they took.
type stream struct {
	bytesEach float64 // both directions
	worst     time.Duration
}

// readings sends one of ten gauges' readings so often for 3 s. change may be nil.
func (s *sim) readings(every time.Duration, change func(*event.Event)) (out stream) {
	count, next, before := 0, s.now, s.a.counts.SentBytes+s.b.counts.SentBytes
	s.b.got = func(c event.Copy) { out.worst = max(out.worst, s.now-time.Duration(c.UnixNano)) }
	s.run(3*time.Second, func() {
		for ; next <= s.now; next, count = next+every, count+1 {
			e := event.Event{
				Profile: event.Profile{Priority: qos.DefaultPriority}, Subject: fmt.Sprint("plant.gauge", count%10),
				Header: fmt.Appendf(nil, "NATS/1.0\r\nce-id: %d\r\nce-source: //pump\r\n\r\n", count),
				Body:   fmt.Appendf(nil, `{"value":%.3f,"unit":"bar"}`, 3+s.rand.Float64()),
			}
			if change != nil {
				change(&e)
			}
			s.publish(s.a, e)
		}
	})
	out.bytesEach = float64(s.a.counts.SentBytes+s.b.counts.SentBytes-before) / float64(count)
	s.t.Logf("%.1f bytes each, the slowest in %v", out.bytesEach, out.worst)
	return out
}

// unheld is the time to cross the uplink, and the simulation's steps.
var unheld = uplink.delay + ms

// learned has carried enough for its pace to hold no reading back.
func learned(t *testing.T, p path) *sim {
	s := newSim(t, p)
	s.readings(ms/2, func(e *event.Event) { e.Priority = qos.MaxPriority })
	return s
}

func TestDenseReadingsShareFrames(t *testing.T) {
	got := newSim(t, uplink).readings(ms, nil)
	if limit := unheld + 2*uplink.delay/thriftShare + ms; got.bytesEach > 30 || got.worst > limit {
		t.Errorf("want at most 30 bytes each, and %v", limit)
	}
}

func TestOnlyDensePatientEventsAreHeldBack(t *testing.T) {
	for name, change := range map[string]func(*event.Event){
		"a priority":       func(e *event.Event) { e.Priority++ },
		"a latency budget": func(e *event.Event) { e.MaxLatency = time.Second },
		"a short validity": func(e *event.Event) { e.Validity = time.Second },
		"a request":        func(e *event.Event) { e.Reply = "_INBOX.1" },
		"a reply":          func(e *event.Event) { e.Subject = "_INBOX.1" },
	} {
		if got := learned(t, uplink).readings(ms, change); got.worst > unheld {
			t.Errorf("events with %s took up to %v, want %v", name, got.worst, unheld)
		}
	}
	if got := newSim(t, uplink).readings(20*ms, nil); got.worst > unheld {
		t.Errorf("sparse readings took up to %v, want %v", got.worst, unheld)
	}
	if got := newSim(t, path{bitsPerSecond: 100e6}).readings(ms, nil); got.worst > ms {
		t.Errorf("readings on a local link took up to %v", got.worst)
	}
	s := learned(t, uplink)
	s.a.route = &event.Route{Path: oneHop.Path, Plain: true, Need: event.Need{Latency: time.Second}}
	if got := s.readings(ms, nil); got.worst > unheld {
		t.Errorf("readings whose subscriber names a latency took up to %v, want %v", got.worst, unheld)
	}
}

func TestARelayLearnsThatASubscriberNamesALatency(t *testing.T) {
	d := newDuplex(t, false)
	for _, need := range []event.Need{{}, {Latency: time.Second}, {}} {
		route := &event.Route{Path: []string{"far", "beyond"}, Plain: true, Need: need}
		d.queue.Push(d.now, event.Copy{Event: &event.Event{Profile: event.Profile{Instance: 1}, Subject: "s"}, Targets: []event.Target{{Route: route}}}, event.Never)
		d.settle()
		if got, want := d.events[len(d.events)-1].Patient(), need.Latency == 0; got != want {
			t.Errorf("with the need %+v, Patient is %v at the relay", need, got)
		}
	}
}

func TestAPeerThatReadsNoStreamGetsNone(t *testing.T) {
	for _, reads := range []bool{false, true} {
		d := newDuplex(t, true)
		d.from.peerReadsStream = d.from.peerReadsStream && reads
		for range 2 * streamAfter {
			d.push(4, headerLines[:400])
			d.settle()
		}
		d.checkArrivals(2 * streamAfter)
		streamed := false
		for _, message := range d.messages {
			var frame wire.Frame
			if err := wire.Unwrap(message, &frame); err != nil {
				t.Fatal(err)
			}
			streamed = streamed || frame.Streamed > 0
		}
		if streamed != reads {
			t.Errorf("a peer that reads a stream (%v) got one (%v)", reads, streamed)
		}
	}
}
