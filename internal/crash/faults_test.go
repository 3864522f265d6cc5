//go:build linux

package crash

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/netem"
	"github.com/weir-mesh/weir/internal/testproc"
)

// fault is one way to go wrong.
type fault struct {
	name    string
	inflict func()
}

// link is an emulated one, with the shape that it has when all is well.
type link struct {
	*netem.Link
	name  string
	ends  [2]*testproc.Node
	shape netem.Shape
}

func join(from, to *testproc.Node, shape netem.Shape) link {
	return link{testproc.Join(from, to, shape), from.Name + "-" + to.Name, [2]*testproc.Node{from, to}, shape}
}

// faults makes nodes and links fail. A fault may outlast the next few.
type faults struct {
	random *rand.Rand
	nodes  []*testproc.Node
	links  []link
	// kinds are dealt from a shuffled deck, so that even a short run has each of them.
	kinds, deck []fault
	count       int
	// history has a line for each fault and each repair.
	history []string
}

// newFaults has no kinds yet.
func newFaults(t *testing.T, seed uint64, nodes []*testproc.Node, links []link) *faults {
	f := &faults{random: rand.New(rand.NewPCG(seed, 0)), nodes: nodes, links: links}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("WEIR_SEED=%d; after %d faults, the last:\n%s", seed, f.count, strings.Join(f.history[max(len(f.history)-40, 0):], "\n"))
		}
	})
	return f
}

func (f *faults) add(name string, inflict func()) { f.kinds = append(f.kinds, fault{name, inflict}) }

func (f *faults) addKills(nodes ...*testproc.Node) {
	for _, n := range nodes {
		f.add("kill "+n.Name, n.Kill)
		f.add("kill "+n.Name, n.Kill)
		f.add("kill "+n.Name+", and again as it starts", func() {
			n.Kill()
			n.Launch()
			f.pause(100 * time.Millisecond)
			n.Kill()
		})
	}
}

func (f *faults) addCuts() {
	for _, l := range f.links {
		f.add("stall "+l.name, l.Stall)
		f.add("reset "+l.name, l.Reset)
		f.add("abandon "+l.name, l.Abandon)
	}
}

// cutOff stalls all the links of a node.
func (f *faults) cutOff(n *testproc.Node) {
	for _, l := range f.links {
		if slices.Contains(l.ends[:], n) {
			l.Stall()
		}
	}
}

// inflict deals so many faults in quick succession, and then repairs all.
func (f *faults) inflict(count int) {
	for range count {
		f.pause(500 * time.Millisecond)
		f.deal()
		f.pause(200 * time.Millisecond)
		f.repair(0.8)
	}
	f.repair(1)
}

func (f *faults) deal() {
	if len(f.deck) == 0 {
		f.deck = append(f.deck, f.kinds...)
		f.random.Shuffle(len(f.deck), func(i, j int) { f.deck[i], f.deck[j] = f.deck[j], f.deck[i] })
	}
	next := f.deck[0]
	f.deck, f.count = f.deck[1:], f.count+1
	f.note(next.name)
	next.inflict()
}

// repair ends each fault with a probability.
func (f *faults) repair(chance float64) {
	for _, n := range f.nodes {
		switch {
		case f.random.Float64() >= chance:
		case !n.Up():
			f.note("  start " + n.Name)
			n.Start()
		case !n.Running():
			f.note("  thaw " + n.Name)
			if n.Thaw(); !n.Running() {
				n.Kill() // which reports that it has ended by itself
			}
		}
	}
	for _, l := range f.links {
		if shape, stalled := l.State(); f.random.Float64() < chance && (stalled || shape.BitsPerSecond != l.shape.BitsPerSecond) {
			f.note("  mend " + l.name)
			l.SetShape(l.shape)
			l.Resume()
		}
	}
}

func (f *faults) note(what string) { f.history = append(f.history, clock(time.Now())+" "+what) }

func (f *faults) pause(most time.Duration) { time.Sleep(time.Duration(f.random.Int64N(int64(most)))) }

// clock gives a time as the nodes' logs do.
func clock(t time.Time) string { return t.Format("15:04:05.000") }
