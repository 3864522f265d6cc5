package mesh

import (
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/testenv"
	"github.com/weir-mesh/weir/internal/topology"
)

func ring(w *world, size int, delay time.Duration) (sites []*site, cables []*cable) {
	for i := range size {
		sites = append(sites, w.add("n"+strconv.Itoa(i)))
	}
	for i := range size {
		cables = append(cables, w.join(sites[i], sites[(i+1)%size], delay))
	}
	w.run(2 * time.Second)
	return sites, cables
}

func TestAFlowResumesWithinTwoSecondsOfASilentLink(t *testing.T) {
	for silent := range 2 {
		w := newWorld(t, 1)
		s, cables := ring(w, 5, 10*ms)
		s[2].subscribe(Subscription{Subject: "x"})
		publish := func() { s[0].publish(event.Event{Subject: "x"}) }
		w.during(time.Second, 10*ms, publish)
		cables[silent].silent = true
		w.during(3*time.Second, 10*ms, publish)
		cables[silent].silent = false
		w.during(3*time.Second, 10*ms, publish)
		w.run(time.Second)

		got := s[2].got
		for i := 1; i < len(got); i++ {
			if gap := got[i].at - got[i-1].at; gap > 1500*ms || got[i].Serial <= got[i-1].Serial {
				t.Fatalf("event %d came %v after event %d", got[i].Serial, gap, got[i-1].Serial)
			}
		}
		if len(got) != 700 {
			t.Errorf("%d of 700 events came; n2 dropped %v", len(got), s[2].status().Dropped)
		}
		if path := s[0].pathTo("n2"); path != "n0 n1 n2" {
			t.Errorf("the path is %q after the link came back", path)
		}
	}
}

func TestABacklogDrainsOverAThinLink(t *testing.T) {
	w := newWorld(t, 1)
	a, b := w.add("a"), w.add("b")
	w.join(a, b, 20*ms).bitsPerSecond = 50e3
	w.run(time.Second)
	b.subscribe(Subscription{Subject: "x"})
	for range 2000 {
		a.publish(event.Event{Subject: "x", Body: make([]byte, 1000)})
	}
	w.run(400 * time.Second) // 2 MB alone take 320 s
	if len(b.got) != 2000 || slices.ContainsFunc(a.notices, func(n Notice) bool { return n.Kind == LinkLost }) {
		t.Errorf("%d events came, with the notices %v", len(b.got), a.notices)
	}
}

func TestRoutesOnRealMapsHaveTheLeastDelay(t *testing.T) {
	for _, name := range []string{"abilene", "geant"} {
		file, err := os.Open(testenv.Shared(t, "topologies/"+name+".csv"))
		if err != nil {
			t.Fatal(err)
		}
		topo, err := topology.Read(file)
		if _ = file.Close(); err != nil {
			t.Fatal(err)
		}
		w := newWorld(t, 1)
		sites := map[string]*site{}
		for _, name := range topo.Nodes {
			sites[name] = w.add(name, withHorizon(DefaultHorizon)) // it reads every route off the map
		}
		// The world's step would blur delays of a millisecond, so they are stretched.
		const stretch = 10
		least, direct := map[[2]string]time.Duration{}, map[[2]string]time.Duration{}
		for _, l := range topo.Links {
			w.join(sites[l.A], sites[l.B], stretch*l.Delay)
			direct[[2]string{l.A, l.B}], direct[[2]string{l.B, l.A}] = stretch*l.Delay, stretch*l.Delay
		}
		w.run(5 * time.Second)

		for pair, delay := range direct {
			least[pair] = delay
		}
		for _, via := range topo.Nodes { // Floyd and Warshall
			for _, a := range topo.Nodes {
				for _, b := range topo.Nodes {
					first, second := least[[2]string{a, via}], least[[2]string{via, b}]
					if known := least[[2]string{a, b}]; first > 0 && second > 0 && (known == 0 || first+second < known) {
						least[[2]string{a, b}] = first + second
					}
				}
			}
		}
		for _, s := range sites {
			routes := s.status().Routes
			if len(routes) != len(sites)-1 {
				t.Fatalf("%s has %d routes", s.name(), len(routes))
			}
			for _, r := range routes {
				var delay time.Duration
				for i := range r.Path[1:] {
					delay += direct[[2]string(r.Path[i:])]
				}
				if best := least[[2]string{s.name(), r.To}]; delay > best+3*ms {
					t.Errorf("%v takes %v, and the best path %v", r.Path, delay, best)
				}
			}
		}
	}
}

// Whatever happens to the links, no event comes twice or out of order. Once
// they work again, every event reaches every subscriber.
func TestMeshesHealFromAnyFaults(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t, rapid.Uint64().Draw(t, "seed"))
		s := []*site{w.add("n0")}
		for i := range rapid.IntRange(1, 5).Draw(t, "nodes") {
			s = append(s, w.add("n"+strconv.Itoa(i+1)))
			for _, j := range rapid.SliceOfNDistinct(rapid.IntRange(0, i), 1, min(2, i+1), rapid.ID).Draw(t, "peers") {
				w.join(s[i+1], s[j], time.Duration(rapid.IntRange(0, 30).Draw(t, "delay"))*ms)
			}
		}
		publish := func() {
			for _, from := range s {
				from.publish(event.Event{Subject: from.name(), Body: make([]byte, w.rand.IntN(2000))})
			}
		}
		unsubscribed := slices.Clone(s)
		subscribe := func() {
			if len(unsubscribed) > 0 {
				unsubscribed[0].subscribe(Subscription{Subject: "*", Private: true})
				unsubscribed = unsubscribed[1:]
			}
		}
		for range rapid.IntRange(1, 6).Draw(t, "faults") {
			if c := rapid.SampledFrom(w.cables).Draw(t, "cable"); rapid.Bool().Draw(t, "reset") {
				w.reset(c)
			} else {
				c.silent = !c.silent
			}
			subscribe()
			w.during(time.Duration(rapid.IntRange(1, 1500).Draw(t, "ms"))*ms, 100*ms, publish)
		}
		for _, c := range w.cables {
			if c.silent = false; c.ends[0].over || c.ends[1].over {
				w.reset(c)
			}
		}
		w.run(2 * time.Second)
		for range s {
			subscribe()
		}
		publish()
		w.run(time.Second)

		for _, to := range s {
			last := map[string]uint64{}
			for _, d := range to.got {
				if d.Serial <= last[d.Subject] {
					t.Fatalf("%s got event %d of %s after %d", to.name(), d.Serial, d.Subject, last[d.Subject])
				}
				last[d.Subject] = d.Serial
			}
			for _, from := range s {
				if last[from.name()] != from.serial {
					t.Fatalf("%s got up to event %d of %s, want %d", to.name(), last[from.name()], from.name(), from.serial)
				}
			}
		}
	})
}

func TestARestartedNodeReplacesItsOldSelfWhateverItsGeneration(t *testing.T) {
	for seed := range uint64(8) {
		w := newWorld(t, seed)
		far, hub, old := w.add("far"), w.add("hub"), w.add("pump")
		w.join(far, hub, ms)
		w.join(hub, old, ms)
		w.run(time.Second)
		old.subscribe(Subscription{Subject: "old"})
		w.crash(old)

		again := w.add("pump")
		w.join(again, hub, ms)
		again.subscribe(Subscription{Subject: "new"})
		w.run(2 * time.Second)
		far.publish(event.Event{Subject: "old"})
		far.publish(event.Event{Subject: "new"})
		w.run(time.Second)
		if len(again.got) != 1 || again.got[0].Subject != "new" || len(again.status().Problems) > 0 {
			t.Errorf("seed %d: it got %v, with the problems %v", seed, again.got, again.status().Problems)
		}
	}
}

func TestALostNodeIsReportedAndForgottenAndLearnedAgain(t *testing.T) {
	w := newWorld(t, 1)
	a, b, c := w.add("a"), w.add("b"), w.add("c")
	w.join(a, b, ms)
	far := w.join(b, c, ms)
	w.run(time.Second)
	c.subscribe(Subscription{Subject: "x"})
	a.meet(c)

	far.silent = true
	w.run(7 * time.Second)
	if got := a.notices[len(a.notices)-1]; got.Kind != NodeLost || got.Peer != "c" {
		t.Errorf("an idle link went silent, and a's last notice is %+v", got)
	}
	w.run(time.Minute)
	a.publish(event.Event{Subject: "x"})
	if got := a.status().Dropped["no_route"]; got != 1 {
		t.Errorf("%d events had no route, want 1", got)
	}
	w.run(rememberMembers)
	if len(a.members) != 2 {
		t.Errorf("a knows %d nodes", len(a.members))
	}

	far.silent = false
	w.reset(far)
	w.run(time.Second)
	a.publish(event.Event{Subject: "x"})
	w.run(time.Second)
	if len(c.got) != 1 {
		t.Errorf("c got %d events, want 1", len(c.got))
	}
}

func TestAFlowTellsDuplicatesOvertakenAndMissing(t *testing.T) {
	f := &flow{pages: map[uint64]*page{}, latest: map[uint64]uint64{}}
	const far = (flowPages + 1) * pageBits
	for _, c := range []struct {
		seq, series uint64
		want        drop.Reason
		missing     uint64
	}{
		{3, 'a', drop.None, 0},
		{6, 'a', drop.None, 2},
		{6, 'a', drop.Duplicate, 2},
		{4, 'b', drop.None, 1},
		{5, 'a', drop.Overtaken, 0},
		{1, 'c', drop.None, 1},
		{far, 'a', drop.None, far - 6},
		{2, 'd', drop.Overtaken, far - 6},
	} {
		if got := f.admit(0, c.seq, func() uint64 { return c.series }); got != c.want || f.missing() != c.missing {
			t.Errorf("number %d gave %q with %d missing, want %q with %d", c.seq, got, f.missing(), c.want, c.missing)
		}
	}
}
