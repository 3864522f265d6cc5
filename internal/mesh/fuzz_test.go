package mesh

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/placement"
)

// fuzzed is a node b with a store and subscriptions of each kind, and a neighbour a that owes it events.
func fuzzed(t *testing.T) (w *world, a, b *site, c *cable, r *reader) {
	w = newWorld(t, 1)
	a, b = w.add("a", withDisk(nil, 0), inGroups("ops")), w.add("b", withDisk(nil, 0), inGroups("ops"))
	c = w.join(a, b, ms)
	w.run(20 * ms)
	r = b.durable("log", "x", "order", "source")
	a.durable("back", "x", "confidential", "ops", "where", "value > 1")
	b.keep(secret("2"))
	w.run(20 * ms)
	return w, a, b, c, r
}

// FuzzQMEvent has a neighbour say anything, as a QMEvent and inside a routed one.
func FuzzQMEvent(f *testing.F) {
	life := &wire.Life{Name: "c", Generation: 1, Instance: 1}
	f.Add(wire.Bytes(recordEvent(&wire.Record{Life: life, Version: 1, SealKey: make([]byte, 32), Keeps: true})),
		wire.Bytes(interestEvent(&wire.Interest{Life: life, Version: 1, Set: []*wire.Subscription{{Id: 1, Subject: "x", Name: "n", ExpiryMs: 1}}})))
	f.Add(wire.Bytes(&wire.Routed{Kind: &wire.Routed_Receipt{Receipt: &wire.Receipt{Runs: []uint64{1, 1 << 62}, Marker: 1, Refusal: "no"}}}),
		wire.Bytes(&wire.Routed{Kind: &wire.Routed_Statement{Statement: &wire.Statement{Waiting: 1, Losses: &wire.Losses{Lapses: 1}}}}))
	f.Add(wire.Bytes(&wire.Routed{Kind: &wire.Routed_FilterAnswer{FilterAnswer: &wire.FilterAnswer{Where: "value >"}}}),
		wire.Bytes(&wire.Routed{Kind: &wire.Routed_Report{Report: &wire.Report{Binding: &wire.Binding{Subject: "x"}, DroppedOn: []string{"a"}}}}))
	f.Fuzz(func(t *testing.T, first, second []byte) {
		w, a, b, c, r := fuzzed(t)
		back := b.creditorsOn("a")[0]
		for _, message := range [][]byte{first, second} {
			if qm := new(wire.QMEvent); qm.UnmarshalVT(message) == nil && qm.Kind != nil {
				a.Node.send(c.ends[0].conn, qm)
			}
			if routed := new(wire.Routed); routed.UnmarshalVT(message) == nil {
				// The fuzzer could never guess these.
				switch kind := routed.Kind.(type) {
				case *wire.Routed_Receipt:
					kind.Receipt.Flow += back.queue.ID()
				case *wire.Routed_Statement:
					kind.Statement.Subscription += r.id
				case *wire.Routed_FilterAnswer:
					kind.FilterAnswer.Subscription += back.subscription().Id
				case *wire.Routed_Report:
					if binding := kind.Report.Binding; binding != nil {
						binding.Subscription += r.id
					}
				}
				routed.To = "b"
				a.sendRouted(routed)
			}
			w.run(10 * ms)
			b.keep(secret(string(message)))
		}
		w.run(1100 * ms)
		if r.why(); b.status().Node != "b" || b.listed("log").Name == "" {
			t.Fatal("the node has lost its own subscription")
		}
	})
}

// FuzzRelayedQMEvent has one end of a line say anything, beyond the horizon of the other.
// The relay may hang up on it, but must keep its other link, and go on serving it.
func FuzzRelayedQMEvent(f *testing.F) {
	life := &wire.Life{Name: "ghost", Generation: 1, Instance: 1}
	card := &wire.Record{Life: life, Version: 1, Horizon: new(uint32(0)), Card: 1, Position: []int64{1, 2, 3}, Links: []*wire.Record_Link{{Peer: "n1"}}}
	via := []string{"ghost", "n0"}
	for _, qm := range []*wire.QMEvent{
		fedEvent(card),
		{Kind: &wire.QMEvent_Feed{Feed: &wire.Feed{Added: []string{"ghost", "n2"}, Removed: []string{"n0"}}}},
		{Kind: &wire.QMEvent_Doubt{Doubt: &wire.Doubt{Life: life, Card: 1}}},
		{Kind: &wire.QMEvent_Digest{Digest: &wire.Digest{Entries: []*wire.Digest_Entry{{Life: life, Card: 2, Doubted: true}}}}},
		{Kind: &wire.QMEvent_Seek{Seek: &wire.Seek{Id: 1, To: "n2", Via: via, Avoid: []string{"n1", "n2"}, Stories: &wire.TraceQuery{Subject: "x"}}}},
		{Kind: &wire.QMEvent_Overlay{Overlay: wire.Bytes(&wire.OverlayMessage{Gossip: &wire.OverlayGossip{Round: 1}})}},
		interestEvent(&wire.Interest{Life: life, Version: 1, Set: []*wire.Subscription{{Id: 1, Subject: "x"}}}),
		routedEvent(&wire.Routed{From: "ghost", To: "n2", Via: via, Path: []string{"n2"}, Kind: &wire.Routed_Scout{Scout: &wire.Scout{LeaseMs: 1e6, Full: true, Records: []*wire.Record{card}}}}),
		routedEvent(&wire.Routed{From: "ghost", To: "n2", Path: []string{"n2"}, Kind: &wire.Routed_Scout{Scout: &wire.Scout{Arrived: true, Trail: []string{"n2", "n1", "n0", "ghost"}, Records: []*wire.Record{card}}}}),
		routedEvent(&wire.Routed{From: "ghost", To: "n2", Via: via, Path: []string{"n2"}, Sender: card, Kind: &wire.Routed_Found{Found: &wire.Found{}}}),
		routedEvent(&wire.Routed{From: "ghost", To: "n2", Path: []string{"n2"}, Kind: &wire.Routed_News{News: card}}),
		routedEvent(&wire.Routed{From: "ghost", Via: via, Course: placement.Toward(placement.Site{Name: "n2"}), Kind: &wire.Routed_Ping{Ping: &wire.Ping{}}}),
	} {
		f.Add(wire.Bytes(recordEvent(card)), wire.Bytes(qm))
		f.Add(wire.Bytes(qm), wire.Bytes(qm))
	}
	f.Fuzz(func(t *testing.T, first, second []byte) {
		w := newWorld(t, 1)
		s, cables := w.chain(nil, nil, "n", 3, 0)
		w.run(20 * ms)
		sub := s[2].require("x")
		for _, message := range [][]byte{first, second} {
			qm := new(wire.QMEvent)
			if qm.UnmarshalVT(message) != nil || qm.Kind == nil {
				continue
			}
			if bytes.Contains(message, []byte("\n\x02n1\x10")) || bytes.Contains(message, []byte("\n\x02n2\x10")) {
				return // a life in another's name: only credentials stand against that
			}
			cables[0].ends[0].say(qm)
			w.run(10 * ms)
			s[2].send("x", "")
		}
		w.fastForward(2 * time.Second)
		s[1].send("x", "last")
		if w.run(10 * ms); !strings.HasSuffix(sub.bodies(), "last") || cables[1].ends[0].conn.err != nil || cables[1].ends[1].conn.err != nil {
			t.Fatalf("got %q, and the link's ends have the errors %v and %v", sub.bodies(), cables[1].ends[0].conn.err, cables[1].ends[1].conn.err)
		}
	})
}

// FuzzEnvelope has a neighbour send an event with any numbers, seal and grant.
func FuzzEnvelope(f *testing.F) {
	f.Add(uint64(1), uint64(0), uint64(1), byte(1), []byte(nil), []byte("body"))
	f.Add(^uint64(0), ^uint64(0), uint64(0), byte(255), []byte("\x01\x01a\x01b\x03ops"), make([]byte, 40))
	f.Fuzz(func(t *testing.T, seq, skip, flow uint64, flags byte, grant, body []byte) {
		w, a, b, _, r := fuzzed(t)
		before := len(r.events)
		for range 2 {
			e := &event.Event{Subject: "x", Body: body, Taken: a.clock(), Arrived: a.clock()}
			e.Kept, e.Marker, e.Backlog, e.Sealed = flags&1 != 0, flags&2 != 0, flags&4 != 0, flags&8 != 0
			if e.Sealed {
				e.Group = "ops"
			}
			route := &event.Route{Path: []string{"b"}, Subscriptions: []uint64{r.id}, Flow: flow, InOrder: flags&16 != 0, Grant: grant}
			a.dispatch(e, []event.Target{{Route: route, Seq: seq, Skip: skip}})
			w.run(20 * ms)
			if got := len(r.events) - before; got > 1 || got == 1 && (e.Sealed || e.Marker || !e.Kept) || b.status().Store.Backlog > 1 {
				t.Fatalf("%d events were delivered of %+v", got, e)
			}
		}
	})
}
