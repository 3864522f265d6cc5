package mesh

import (
	"testing"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/wire"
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
