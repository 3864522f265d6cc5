package placement

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir-mesh/weir/internal/topology"
)

var historySize = flag.Int("history.size", 10, "the most nodes in a random history")

// silentFor is the longest that the mesh takes to notice a dead link.
const silentFor = 6 * time.Second

func (w *world) crashAFifth() {
	names := w.names()
	for _, i := range w.rand.Perm(len(names))[:len(names)/5] {
		w.crash(names[i], silentFor)
	}
}

// split cuts the half of the mesh that is nearest a random node from the rest.
func (w *world) split() (cut []topology.Link) {
	part := w.parts()[0]
	inside := map[string]bool{}
	for _, s := range byDistance(part, part[w.rand.IntN(len(part))].Position)[:len(part)/2] {
		inside[s.Name] = true
	}
	for _, a := range w.names() {
		for _, b := range w.peers(a) {
			if inside[a] && !inside[b] {
				cut = append(cut, topology.Link{A: a, B: b, Delay: w.hosts[a].wires[b].Delay})
				w.cut(a, b, silentFor)
			}
		}
	}
	return cut
}

func TestOverlayMendsAfterAFifthCrash(t *testing.T) {
	for seed, top := range []topology.Topology{geo(t, 80, 1), shape(30, time.Millisecond, ring(30)), shape(36, time.Millisecond, grid(6))} {
		w := settledWorld(t, top, uint64(seed))
		w.crashAFifth()
		w.settle(silentFor + 15*time.Second)
		w.check()
	}
}

func TestOverlayMendsAfterASplitHeals(t *testing.T) {
	for seed, apart := range []time.Duration{3 * time.Second, time.Minute, 5 * time.Hour} {
		w := settledWorld(t, geo(t, 50, 2), uint64(seed))
		cut := w.split()
		if w.run(apart); apart > silentFor {
			w.settle(time.Minute)
			w.check()
		}
		w.build(topology.Topology{Links: cut})
		w.settle(15 * time.Second)
		w.check()
		w.checkAccuracy(1.1)
	}
}

func TestMeshesThatSettledApartShareOneSpace(t *testing.T) {
	top := realMap(t, "germany50")
	first := settledWorld(t, top, 3)
	cut := first.split()
	apart := renamed(top, 3)
	apart.Links = slices.DeleteFunc(apart.Links, func(l topology.Link) bool { return first.hosts[l.A].wires[l.B].cut })
	w := newWorld(t, 3)
	w.build(apart)
	w.settle(time.Minute)
	w.build(topology.Topology{Links: cut})
	w.settle(15 * time.Second)
	w.check()
	w.checkAccuracy(1.05)
}

// grow starts the nodes one by one, each with its links to those before it.
func (w *world) grow(top topology.Topology) {
	for _, name := range top.Nodes {
		w.start(name)
		for _, l := range top.Links {
			if (l.A == name || l.B == name) && w.hosts[l.A] != nil && w.hosts[l.B] != nil {
				w.connect(l.A, l.B, l.Delay, false)
			}
		}
		w.settle(time.Minute)
	}
}

func TestMeshGrowsANodeAtATime(t *testing.T) {
	w := newWorld(t, 1)
	w.grow(realMap(t, "geant"))
	w.check()
	w.checkAccuracy(1.05)
}

func TestFirstDelaysThatAreTooHighDoNoHarm(t *testing.T) {
	top, w := realMap(t, "geant"), newWorld(t, 1)
	slow := topology.Topology{Nodes: top.Nodes, Links: slices.Clone(top.Links)}
	for i := range slow.Links {
		slow.Links[i].Delay += w.upTo(30 * time.Millisecond)
	}
	w.build(slow)
	w.run(3 * time.Second)
	w.build(topology.Topology{Links: top.Links})
	w.settle(15 * time.Second)
	w.check()
	w.checkAccuracy(1.05)
}

func TestCoordinatesFollowSlowerLinksAndDeadLandmarks(t *testing.T) {
	top := renamed(geo(t, 50, 4), 0)
	w := newWorld(t, 0)
	w.build(top)
	w.settle(time.Minute)
	for _, l := range top.Links {
		w.connect(l.A, l.B, 3*l.Delay, false)
	}
	for _, name := range w.names() {
		if len(w.hosts) > 40 && !w.partsWithout(name) {
			w.crash(name, silentFor)
		}
	}
	w.run(4*time.Hour + time.Minute)
	w.settle(time.Minute)
	w.check()
	w.checkAccuracy(1.1)
}

// partsWithout reports whether the mesh would split if a node went.
func (w *world) partsWithout(name string) bool {
	peers := w.peers(name)
	mark := func(cut bool) {
		for _, peer := range peers {
			w.hosts[peer].wires[name].cut = cut
		}
	}
	mark(true)
	defer mark(false)
	return len(w.leastDelays(peers[0])) < len(w.hosts)-1
}

func TestLinkFlapStaysLocal(t *testing.T) {
	w := settledWorld(t, shape(100, 3*time.Millisecond, grid(10)), 0)
	before := w.parts()[0]
	w.clearCounts()
	w.cut("n11-0", "n12-0", 0)
	w.settle(time.Minute)
	w.connect("n11-0", "n12-0", 3*time.Millisecond, false)
	w.settle(time.Minute)
	for _, s := range before {
		if now := w.site(s.Name); now != s && s.Name != "n11-0" && s.Name != "n12-0" {
			t.Errorf("%v moved to %v", s, now)
		}
	}
	heard := 0
	for _, h := range w.hosts {
		if slices.ContainsFunc(w.peers(h.name), func(peer string) bool { return h.wires[peer].bytes > 0 }) {
			heard++
		}
	}
	if heard > len(w.hosts)*3/4 {
		t.Errorf("%d of %d nodes sent something", heard, len(w.hosts))
	}
}

func (w *world) clearCounts() {
	for _, h := range w.hosts {
		for _, c := range h.wires {
			c.bytes = 0
		}
	}
}

func TestAnyHistoryEndsInTheDelaunayGraph(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t, rapid.Uint64().Draw(t, "seed"))
		size := rapid.IntRange(2, *historySize).Draw(t, "size")
		delay := func() time.Duration {
			return w.upTo([]time.Duration{0, time.Millisecond, 20 * time.Millisecond, 300 * time.Millisecond}[w.rand.IntN(4)])
		}
		name := func(i int) string { return fmt.Sprint("n", i) }
		for i := range size {
			if w.start(name(i)); i > 0 {
				w.connect(name(i), name(w.rand.IntN(i)), delay(), false)
			}
		}
		faults := []string{"link", "costly link", "cut", "crash", "restart", "one end drops", "wait", "hours"}
		for _, fault := range rapid.SliceOfN(rapid.SampledFrom(faults), 0, 30).Draw(t, "faults") {
			a, b := name(w.rand.IntN(size)), name(w.rand.IntN(size))
			if w.hosts[a] == nil {
				w.start(a)
			}
			h, peers := w.hosts[a], w.peers(a)
			switch {
			case fault == "wait":
				w.run(w.upTo(10 * time.Second))
			case fault == "hours":
				w.settle(2 * time.Minute)
				w.run(w.upTo(2 * time.Hour))
			case fault == "link" || fault == "costly link":
				if a != b && w.hosts[b] != nil {
					w.connect(a, b, delay(), fault == "costly link")
				}
			case len(peers) == 0:
			case fault == "cut":
				w.cut(a, peers[w.rand.IntN(len(peers))], silentFor)
			case fault == "crash":
				w.crash(a, silentFor)
			case fault == "restart":
				w.crash(a, silentFor)
				w.start(a)
				for _, peer := range peers {
					w.connect(a, peer, h.wires[peer].Delay, false)
				}
			case fault == "one end drops":
				c := h.wires[peers[w.rand.IntN(len(peers))]]
				w.call(w.now, h, func() { h.DropLink(w.now, c.Peer) })
				w.call(w.now+1+w.upTo(time.Second), h, func() {
					if !c.cut {
						h.SetLink(w.now, c.Link)
					}
				})
			}
			w.run(w.upTo(400 * time.Millisecond))
			w.checkNothingLoops()
		}
		w.settle(2 * time.Minute)
		w.check()
	})
}

// checkNothingLoops holds at any moment, and without the help of the hop limit.
func (w *world) checkNothingLoops() {
	w.t.Helper()
	names := w.names()
	for _, from := range names {
		to := Site{Name: names[w.rand.IntN(len(names))]}
		to.Position, _ = w.hosts[names[w.rand.IntN(len(names))]].Position()
		for _, target := range []Site{to, {Position: to.Position}} {
			if _, _, hops := w.follow(from, target); hops >= maxHops {
				w.t.Fatalf("a message from %s to %v took %d hops", from, target, hops)
			}
		}
	}
}
