package placement

import (
	"cmp"
	"container/heap"
	"fmt"
	"hash/crc32"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/testenv"
	"github.com/weir-mesh/weir/internal/topology"
	"github.com/weir-mesh/weir/placement/internal/delaunay"
	"github.com/weir-mesh/weir/placement/internal/space"
)

func TestMain(m *testing.M) {
	testenv.SeedProperties()
	os.Exit(m.Run())
}

// messageOverhead is a link's framing and acknowledgement of one message.
const messageOverhead = 115

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// A world runs overlays on a virtual clock.
type world struct {
	t       failer
	rand    *rand.Rand
	refresh time.Duration
	// stall, if set, is the longest that a link is busy with a message.
	stall  time.Duration
	now    time.Duration
	events events
	posted int
	// busy counts the events that are not timers.
	busy  int
	hosts map[string]*host

	messages, bytes int
	checksum        uint32
}

type host struct {
	*Overlay
	name  string
	wires map[string]*cable
	wake  time.Duration
}

// A cable is one direction of a link.
type cable struct {
	Link
	cut, busy bool
	freeAt    time.Duration
	bytes     int // with overhead
}

type event struct {
	at    time.Duration
	order int
	do    func()
}

type events []event

func (e events) Len() int      { return len(e) }
func (e events) Swap(i, j int) { e[i], e[j] = e[j], e[i] }
func (e events) Less(i, j int) bool {
	return cmp.Or(cmp.Compare(e[i].at, e[j].at), e[i].order-e[j].order) < 0
}
func (e *events) Push(x any) { *e = append(*e, x.(event)) }
func (e *events) Pop() any {
	last := (*e)[len(*e)-1]
	*e = (*e)[:len(*e)-1]
	return last
}

func newWorld(t failer, seed uint64) *world {
	return &world{t: t, rand: rand.New(rand.NewPCG(seed, 0)), hosts: map[string]*host{}}
}

// settledWorld renames the nodes by the seed, since names choose the landmarks.
func settledWorld(t failer, top topology.Topology, seed uint64) *world {
	t.Helper()
	w := newWorld(t, seed)
	w.build(renamed(top, seed))
	w.settle(time.Minute)
	return w
}

func renamed(top topology.Topology, seed uint64) (out topology.Topology) {
	name := func(old string) string { return fmt.Sprint(old, "-", seed) }
	for _, n := range top.Nodes {
		out.Nodes = append(out.Nodes, name(n))
	}
	for _, l := range top.Links {
		l.A, l.B = name(l.A), name(l.B)
		out.Links = append(out.Links, l)
	}
	return out
}

func (w *world) build(top topology.Topology) {
	for _, name := range top.Nodes {
		w.start(name)
	}
	for _, l := range top.Links {
		w.connect(l.A, l.B, l.Delay, l.Cost > 0)
	}
}

func (w *world) post(at time.Duration, do func()) {
	w.posted++
	heap.Push(&w.events, event{at, w.posted, do})
}

// call runs do on a host later, if it is still alive then.
func (w *world) call(at time.Duration, h *host, do func()) {
	w.busy++
	w.post(at, func() {
		if w.busy--; w.hosts[h.name] == h {
			do()
			w.arm(h)
		}
	})
}

func (w *world) arm(h *host) {
	due := max(h.Due(), w.now)
	if due >= h.wake {
		return
	}
	h.wake = due
	w.post(due, func() {
		if h.wake != due || w.hosts[h.name] != h {
			return
		}
		h.wake = space.Never
		if h.Tick(w.now); h.Due() <= w.now {
			w.t.Fatalf("%s is due at %v after a tick at %v", h.name, h.Due(), w.now)
		}
		w.arm(h)
	})
}

func (w *world) start(name string) {
	h := &host{name: name, wires: map[string]*cable{}, wake: space.Never}
	h.Overlay = New(w.now, Config{Name: name, Rand: w.rand, Send: func(peer string, message []byte) {
		c, to := h.wires[peer], w.hosts[peer]
		w.messages, w.bytes = w.messages+1, w.bytes+len(message)
		w.checksum = crc32.Update(w.checksum, crc32.IEEETable, message)
		if c == nil || c.cut {
			return
		}
		if w.stall > 0 && !c.busy {
			c.busy = true
			w.call(w.now+w.upTo(w.stall), h, func() {
				c.busy = false
				h.Resume(peer)
			})
		}
		c.bytes += len(message) + messageOverhead
		c.freeAt = max(c.freeAt, w.now+c.Delay)
		w.call(c.freeAt, to, func() {
			if c.cut {
				return
			}
			if err := to.Receive(w.now, name, message); err != nil {
				w.t.Fatalf("at %s: %v", peer, err)
			}
		})
	}, Busy: func(peer string) bool { return h.wires[peer] != nil && h.wires[peer].busy }})
	w.hosts[name] = h
	w.arm(h)
}

// connect adds a link or changes it. Each end learns of that at its own time.
func (w *world) connect(a, b string, delay time.Duration, costly bool) {
	for _, ends := range [][2]string{{a, b}, {b, a}} {
		h, peer := w.hosts[ends[0]], ends[1]
		c := h.wires[peer]
		if c == nil || c.cut {
			if c != nil {
				h.DropLink(w.now, peer)
			}
			c = &cable{}
			h.wires[peer] = c
		}
		c.Link = Link{Peer: peer, Delay: delay, Costly: costly, Refresh: w.refresh}
		w.call(w.now+w.upTo(50*time.Millisecond), h, func() {
			if !c.cut {
				h.SetLink(w.now, c.Link)
			}
		})
	}
}

func (w *world) upTo(d time.Duration) time.Duration {
	return time.Duration(w.rand.Int64N(int64(d) + 1))
}

// cut silences a link, which each end notices within the given time.
func (w *world) cut(a, b string, noticed time.Duration) {
	for _, ends := range [][2]string{{a, b}, {b, a}} {
		h, peer := w.hosts[ends[0]], ends[1]
		c := h.wires[peer]
		c.cut = true
		w.call(w.now+w.upTo(noticed), h, func() {
			if h.wires[peer] == c {
				h.DropLink(w.now, peer)
			}
		})
	}
}

func (w *world) crash(name string, noticed time.Duration) {
	for _, peer := range w.peers(name) {
		w.cut(name, peer, noticed)
	}
	delete(w.hosts, name)
}

func (w *world) names() []string { return slices.Sorted(maps.Keys(w.hosts)) }

func (w *world) peers(name string) []string {
	wires := w.hosts[name].wires
	return slices.DeleteFunc(slices.Sorted(maps.Keys(wires)), func(peer string) bool { return wires[peer].cut })
}

func (w *world) run(d time.Duration) {
	end := w.now + d
	for len(w.events) > 0 && w.events[0].at <= end {
		e := heap.Pop(&w.events).(event)
		w.now = e.at
		e.do()
	}
	w.now = end
}

// settle returns how long it took until no node had anything left to do.
func (w *world) settle(limit time.Duration) time.Duration {
	w.t.Helper()
	start := w.now
	for {
		w.run(50 * time.Millisecond)
		restless := ""
		for name, h := range w.hosts {
			if !h.Settled() {
				restless = name
				break
			}
		}
		if restless == "" && w.busy == 0 {
			return w.now - start
		}
		if w.now-start > limit {
			w.t.Fatalf("not settled after %v: %d events are pending, and %q has work", limit, w.busy, restless)
		}
	}
}

func (w *world) site(name string) Site {
	p, ok := w.hosts[name].Position()
	if !ok {
		w.t.Fatalf("%s has no position", name)
	}
	return Site{name, p}
}

// follow steers a message, and returns where it ended, or "" if a cut link lost it.
func (w *world) follow(from string, to Site) (end string, delay time.Duration, hops int) {
	for c := Toward(to); ; hops++ {
		h := w.hosts[from]
		var peer string
		if peer, c = h.Steer(c); peer == "" {
			return from, delay, hops
		}
		if h.wires[peer].cut {
			return "", delay, hops
		}
		from, delay = peer, delay+h.wires[peer].Delay
	}
}

// leastDelays covers the nodes that can be reached.
func (w *world) leastDelays(from string) map[string]time.Duration {
	least := map[string]time.Duration{from: 0}
	for queue := []string{from}; len(queue) > 0; queue = queue[1:] {
		for peer, c := range w.hosts[queue[0]].wires {
			d := least[queue[0]] + c.Delay
			if old, seen := least[peer]; !c.cut && (!seen || d < old) {
				least[peer], queue = d, append(queue, peer)
			}
		}
	}
	return least
}

// parts lists the sites of each connected part of the mesh.
func (w *world) parts() (parts [][]Site) {
	seen := map[string]bool{}
	for _, name := range w.names() {
		if seen[name] {
			continue
		}
		var part []Site
		for _, member := range slices.Sorted(maps.Keys(w.leastDelays(name))) {
			seen[member], part = true, append(part, w.site(member))
		}
		parts = append(parts, part)
	}
	return parts
}

// check compares a settled mesh with brute force.
func (w *world) check() {
	w.t.Helper()
	for _, part := range w.parts() {
		w.checkNeighbours(part)
		for _, from := range part {
			for _, i := range w.rand.Perm(len(part))[:min(len(part), 50)] {
				if end, _, _ := w.follow(from.Name, part[i]); end != part[i].Name {
					w.t.Fatalf("a message from %s to %s ended at %q", from.Name, part[i].Name, end)
				}
			}
			p := w.pointAmong(part)
			if end, _, _ := w.follow(from.Name, Site{Position: p}); end != byDistance(part, p)[0].Name {
				w.t.Fatalf("a message from %s to %v ended at %q, want %v", from.Name, p, end, byDistance(part, p)[0])
			}
		}
		for _, k := range []int{1, 5, maxNearest} {
			w.checkNearest(part, k)
		}
	}
	w.checkNothingLeaked()
}

func (w *world) checkNeighbours(part []Site) {
	w.t.Helper()
	for i, centre := range part {
		others := slices.Delete(slices.Clone(part), i, i+1)
		var points []delaunay.Point
		for _, s := range others {
			points = append(points, s.Position.exact())
		}
		var got, want []Site
		for _, j := range delaunay.StarOf(centre.Position.exact(), points).Neighbours() {
			want = append(want, others[j])
		}
		for _, n := range w.hosts[centre.Name].Status().Neighbours {
			got = append(got, n.Site)
			at := centre.Name
			for _, next := range n.Path {
				if c := w.hosts[at].wires[next]; c == nil || c.cut {
					w.t.Fatalf("the path %v of %s does not work", n.Path, centre.Name)
				}
				at = next
			}
		}
		if !slices.Equal(got, want) {
			w.t.Fatalf("%s has the neighbours\n%v, want\n%v", centre.Name, got, want)
		}
	}
}

func (w *world) checkNearest(part []Site, k int) {
	w.t.Helper()
	h, p := w.hosts[part[w.rand.IntN(len(part))].Name], w.pointAmong(part)
	want, calls := byDistance(part, p)[:min(k, len(part))], 0
	h.Nearest(w.now, p, k, func(got []Site, err error) {
		if calls++; err != nil || !slices.Equal(got, want) {
			w.t.Fatalf("the %d nearest %v from %s are %v, %v; want %v", k, p, h.name, got, err, want)
		}
	})
	w.arm(h)
	if w.settle(time.Minute); calls != 1 {
		w.t.Fatalf("a search ended %d times", calls)
	}
}

// checkNothingLeaked counts each virtual link at its origin, its relays and its far end.
func (w *world) checkNothingLeaked() {
	w.t.Helper()
	var started, ended, hops, labelsIn, labelsOut int
	for name, h := range w.hosts {
		started, ended = started+len(h.outbound), ended+h.held.links
		for _, out := range h.outbound {
			hops += len(out.route) - 1
		}
		for _, l := range h.links {
			labelsIn, labelsOut = labelsIn+len(l.in), labelsOut+len(l.out)
		}
		if h.dropped[outOfStep]+h.dropped[expired]+h.dropped[unreadable] > 0 {
			w.t.Fatalf("%s dropped %v", name, h.Status().Dropped)
		}
	}
	if started != ended || hops != labelsIn || hops != labelsOut {
		w.t.Fatalf("%d virtual links start and %d end; their %d hops have %d and %d labels", started, ended, hops, labelsOut, labelsIn)
	}
}

// pointAmong draws a point between, around or far outside the sites.
func (w *world) pointAmong(sites []Site) (p Point) {
	a, b := sites[w.rand.IntN(len(sites))].Position, sites[w.rand.IntN(len(sites))].Position
	spread := []time.Duration{0, a.Distance(b) / 4, a.Distance(b), time.Hour}[w.rand.IntN(4)]
	for i := range p {
		p[i] = (a[i]+b[i])/2 + w.upTo(2*spread) - spread
	}
	return p
}

func byDistance(sites []Site, p Point) []Site {
	return slices.SortedFunc(slices.Values(sites), func(a, b Site) int {
		return cmp.Or(delaunay.Nearer(p.exact(), a.Position.exact(), b.Position.exact()), cmp.Compare(a.Name, b.Name))
	})
}

// accuracy gives the mean stretch and the median error of the coordinates, from
// every nth node to all others.
func (w *world) accuracy(nth int) (stretch, medianError float64) {
	w.t.Helper()
	var errs []float64
	for i, from := range w.names() {
		if i%nth != 0 {
			continue
		}
		for to, least := range w.leastDelays(from) {
			if to == from {
				continue
			}
			end, delay, _ := w.follow(from, w.site(to))
			if end != to {
				w.t.Fatalf("a message from %s to %s ended at %q", from, to, end)
			}
			stretch += float64(delay) / float64(least)
			errs = append(errs, float64((w.site(from).Position.Distance(w.site(to).Position)-least).Abs())/float64(least))
		}
	}
	slices.Sort(errs)
	return stretch / float64(len(errs)), errs[len(errs)/2]
}

func (w *world) meanStateBytes() float64 {
	total := 0
	for _, h := range w.hosts {
		total += h.Status().StateBytes
	}
	return float64(total) / float64(len(w.hosts))
}

var realMaps = []string{"abilene", "geant", "germany50", "large"}

func realMap(t testing.TB, name string) topology.Topology {
	t.Helper()
	f, err := os.Open(testenv.Shared(t, "topologies/"+name+".csv"))
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	top, err := topology.Read(f)
	if err != nil {
		t.Fatal(err)
	}
	return top
}

func geo(t testing.TB, size int, seed uint64) topology.Topology {
	t.Helper()
	top, err := topology.Generate("geo", size, seed)
	if err != nil {
		t.Fatal(err)
	}
	return top
}

// shape links each pair of nodes i < j for which linked holds.
func shape(size int, delay time.Duration, linked func(i, j int) bool) (top topology.Topology) {
	for j := range size {
		top.Nodes = append(top.Nodes, fmt.Sprint("n", j))
		for i := range j {
			if linked(i, j) {
				top.Links = append(top.Links, topology.Link{A: top.Nodes[i], B: top.Nodes[j], Delay: delay})
			}
		}
	}
	return top
}

func line(i, j int) bool     { return j == i+1 }
func hub(i, _ int) bool      { return i == 0 }
func complete(_, _ int) bool { return true }

func ring(size int) func(i, j int) bool {
	return func(i, j int) bool { return j == i+1 || j-i == size-1 }
}

func grid(width int) func(i, j int) bool {
	return func(i, j int) bool { return j == i+1 && j%width != 0 || j == i+width }
}
