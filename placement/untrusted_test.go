package placement

import (
	"fmt"
	"math"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir-mesh/weir/internal/wire"
)

// The liar is the end of a ring's spur, and speaks to its victim.
const liar, victim = "n4", "n0"

func meshWithLiar(t failer) *world {
	w := newWorld(t, 1)
	w.build(shape(5, time.Millisecond, func(i, j int) bool { return j < 4 && ring(4)(i, j) || i == 0 && j == 4 }))
	w.settle(time.Minute)
	return w
}

// lie fails the test if an honest node then refuses another's message.
func (w *world) lie(message []byte) error {
	h := w.hosts[victim]
	err := h.Receive(w.now, liar, message)
	w.arm(h)
	w.run(300 * time.Millisecond)
	return err
}

func (w *world) steerToTheEnd(c Course) {
	for at, hops := victim, 0; at != ""; hops++ {
		if hops > maxHops {
			w.t.Fatalf("a course went past the hop limit")
		}
		at, c = w.hosts[at].Steer(c)
	}
}

func encode(m interface{ MarshalVT() ([]byte, error) }) []byte {
	encoded, _ := m.MarshalVT()
	return encoded
}

func openFrom(origin string, label uint64, offer *wire.OverlayOffer) *wire.OverlaySignal {
	return &wire.OverlaySignal{
		Kind: wire.OverlaySignal_OPEN, Label: label, Hop: 2, Offer: encode(offer),
		Route: []*wire.OverlayHop{{Name: origin}, {Name: liar, DelayUs: 1}, {Name: victim, DelayUs: 1}},
	}
}

func FuzzReceive(f *testing.F) {
	spot := &wire.OverlaySpot{X: 5}
	site := &wire.OverlaySite{Name: "n2", Spot: spot}
	offer := &wire.OverlayOffer{Spot: spot, Wants: true, Stops: []*wire.OverlayStop{{Name: "x", DelayUs: 1, Spot: spot, Delegated: true}}}
	for _, m := range []*wire.OverlayMessage{
		{Hello: 1, Echo: 2, Renewal: &wire.OverlayRenewal{Digest: 1, RefreshS: 1}},
		{Signals: []*wire.OverlaySignal{openFrom("far", 99, offer), {Kind: wire.OverlaySignal_FAULT, Label: 1, Hop: 1}}},
		{Walks: []*wire.OverlayWalk{{Origin: site, K: 3, Ahead: []*wire.OverlaySite{site}, Course: &wire.OverlayCourse{Name: "n2"}}}},
		{Gossip: &wire.OverlayGossip{
			Round: 1, Draft: spot, Chart: &wire.OverlayChart{Edition: 9, Ids: []uint64{1}, Spots: []*wire.OverlaySpot{spot}},
			Landmarks: []*wire.OverlayLandmark{{Id: 1, DelayUs: 7, Version: 1, Others: []uint32{1}, OthersUs: []uint32{0}}},
		}},
	} {
		f.Add(encode(m))
	}
	f.Fuzz(func(t *testing.T, message []byte) {
		w := meshWithLiar(t)
		_ = w.lie(message) // it may be refused
		w.run(20 * time.Second)
	})
}

func FuzzSteer(f *testing.F) {
	w := meshWithLiar(f)
	first := Toward(w.site("n2"))
	_, second := w.hosts[liar].Steer(first)
	f.Add([]byte(first))
	f.Add([]byte(second))
	f.Add([]byte(Toward(Site{Position: Point{math.MinInt64, math.MaxInt64}})))
	f.Fuzz(func(t *testing.T, course []byte) {
		w.t = t
		w.steerToTheEnd(course)
	})
}

// lies draws messages that are well formed, with values at the edges of their ranges.
type lies struct{ *rapid.T }

func one[T comparable](l lies, of ...T) T { return rapid.SampledFrom(of).Draw(l.T, "") }

func some[T comparable](l lies, most int, draw func() T) []T {
	all := make([]T, rapid.IntRange(0, most).Draw(l.T, ""))
	for i := range all {
		all[i] = draw()
	}
	return all
}

func (l lies) name() string   { return one(l, "n0", "n1", "n2", "n3", "n4", "x", "y") }
func (l lies) delay() uint32  { return one[uint32](l, 1, 1000, 60_000_000) }
func (l lies) number() uint64 { return one[uint64](l, 0, 1, 2, 3, 4, 50, math.MaxUint64) }
func (l lies) flag() bool     { return one(l, false, true) }

func (l lies) spot() *wire.OverlaySpot {
	x := func() int32 { return one[int32](l, 0, 700, math.MinInt32, math.MaxInt32) }
	return &wire.OverlaySpot{X: x(), Y: x(), Z: x()}
}

func (l lies) site() *wire.OverlaySite { return &wire.OverlaySite{Name: l.name(), Spot: l.spot()} }

func (l lies) hop() *wire.OverlayHop {
	return &wire.OverlayHop{Name: l.name(), DelayUs: l.delay(), Costly: l.flag()}
}

func (l lies) course() *wire.OverlayCourse {
	return &wire.OverlayCourse{
		Name: one(l, "", l.name()), X: int64(l.number()), Y: math.MinInt64, Hops: uint32(l.number()), Detour: l.flag(),
		Reached: one(l, nil, l.site()), Waypoint: one(l, nil, l.site()), Path: some(l, 3, l.hop),
	}
}

func (l lies) signal() *wire.OverlaySignal {
	stops := uint32(0)
	s := openFrom(l.name(), l.number(), &wire.OverlayOffer{Spot: l.spot(), Wants: l.flag(), Stops: some(l, 4, func() *wire.OverlayStop {
		stops++
		return &wire.OverlayStop{Name: l.name(), After: one(l, 0, stops-1, stops), DelayUs: l.delay(), Spot: l.spot(), Delegated: l.flag()}
	})})
	s.Route, s.Serial = append(s.Route, some(l, 3, l.hop)...), l.number()
	if l.flag() {
		s.Kind, s.Hop, s.DelayUs = one[wire.OverlaySignal_Kind](l, 0, 2, 3, 4, 9), one[uint32](l, 0, 1, 2, 255), one(l, 0, l.delay())
	}
	return s
}

func (l lies) gossip() *wire.OverlayGossip {
	g := &wire.OverlayGossip{Round: l.number(), Draft: l.spot(), Chart: &wire.OverlayChart{Edition: l.number()}}
	g.Landmarks = some(l, 3, func() *wire.OverlayLandmark {
		return &wire.OverlayLandmark{
			Id: l.number(), DelayUs: uint32(l.number()), Version: l.number(),
			Others: []uint32{uint32(l.number())}, OthersUs: []uint32{uint32(l.number())},
		}
	})
	for _, id := range some(l, 8, l.number) {
		g.Chart.Ids, g.Chart.Spots = append(g.Chart.Ids, id), append(g.Chart.Spots, l.spot())
	}
	return g
}

func (l lies) walk() *wire.OverlayWalk {
	return &wire.OverlayWalk{
		Origin: l.site(), K: 4, X: math.MaxInt64, Visits: uint32(l.number()),
		Visited: some(l, 2, l.site), Ahead: some(l, 2, l.site), Course: l.course(),
	}
}

func TestLiesBreakNoHonestLinkAndEndWithTheLiar(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, l := meshWithLiar(t), lies{t}
		for range 4 {
			m := &wire.OverlayMessage{Signals: some(l, 4, l.signal), Walks: some(l, 2, l.walk), Gossip: one(l, nil, nil, l.gossip())}
			if err := w.lie(encode(m)); err != nil {
				t.Fatal(err)
			}
			w.steerToTheEnd(encode(l.course()))
		}
		w.crash(liar, 0)
		w.settle(2 * time.Minute)
		for _, h := range w.hosts {
			h.dropped = [numReasons]uint64{}
		}
		w.check()
	})
}

func TestMalformedMessagesAreRefused(t *testing.T) {
	elsewhere, unprintable := openFrom("far", 99, nil), openFrom("\x1b[2J", 99, nil)
	elsewhere.Route[1].Name = "n1"
	w := meshWithLiar(t)
	for name, message := range map[string][]byte{
		"not protobuf":         {0xff},
		"too large":            make([]byte, maxMessageBytes+1),
		"another link's route": encode(&wire.OverlayMessage{Signals: []*wire.OverlaySignal{elsewhere}}),
		"unprintable name":     encode(&wire.OverlayMessage{Signals: []*wire.OverlaySignal{unprintable}}),
		"walk with no course":  encode(&wire.OverlayMessage{Walks: []*wire.OverlayWalk{{K: 1}}}),
		"ragged chart":         encode(&wire.OverlayMessage{Gossip: &wire.OverlayGossip{Chart: &wire.OverlayChart{Ids: []uint64{1}}}}),
	} {
		if w.lie(message) == nil {
			t.Errorf("%s: no error", name)
		}
	}
	w.check()
}

func TestAFloodOfVirtualLinksIsBounded(t *testing.T) {
	const batch = 1000
	w := meshWithLiar(t)
	h := w.hosts[victim]
	h.wires[liar].cut = true
	for label := uint64(100); label < 2*maxLabels; {
		var m wire.OverlayMessage
		for range batch {
			label++
			m.Signals = append(m.Signals, openFrom(fmt.Sprint("x", label), label, &wire.OverlayOffer{Spot: &wire.OverlaySpot{}}))
		}
		if err := h.Receive(w.now, liar, encode(&m)); err != nil {
			t.Fatal(err)
		}
	}
	if labels := len(h.links[liar].in); labels > maxLabels || h.held.links > maxInbound || h.dropped[full] == 0 {
		t.Errorf("it holds %d labels and %d virtual links, and dropped %v", labels, h.held.links, h.Status().Dropped)
	}
}
