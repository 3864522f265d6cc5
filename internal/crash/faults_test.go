//go:build linux

package crash

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/netem"
	"github.com/weir-mesh/weir/internal/testproc"
)

// faults makes nodes and links fail. A fault may outlast the next few.
type faults struct {
	random *rand.Rand
	nodes  []*testproc.Node
	links  []*netem.Link
	done   []string
}

func newFaults(t *testing.T, seed uint64, nodes []*testproc.Node, links []*netem.Link) *faults {
	f := &faults{random: rand.New(rand.NewPCG(seed, 0)), nodes: nodes, links: links}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("WEIR_SEED=%d; after %d faults, the last: %q", seed, len(f.done), f.done[max(len(f.done)-30, 0):])
		}
	})
	return f
}

// inflict deals the kinds of fault from a shuffled deck, so that even a short run has each of them.
func (f *faults) inflict(count int) {
	var deck []func() string
	for range count {
		if len(deck) == 0 {
			deck = f.deck()
		}
		f.pause(500 * time.Millisecond)
		f.done, deck = append(f.done, deck[0]()), deck[1:]
		f.pause(200 * time.Millisecond)
		f.repair(0.8)
	}
	f.repair(1)
}

func (f *faults) deck() (deck []func() string) {
	for _, n := range f.nodes {
		kill := func() string { n.Kill(); return "kill " + n.Name }
		deck = append(deck, kill, kill, func() string {
			n.Kill()
			n.Launch()
			f.pause(100 * time.Millisecond)
			n.Kill()
			return "kill " + n.Name + ", and again as it starts"
		})
	}
	for i, l := range f.links {
		deck = append(deck,
			func() string { l.Stall(); return fmt.Sprint("stall link ", i) },
			func() string { l.Reset(); return fmt.Sprint("reset link ", i) },
			func() string { l.Abandon(); return fmt.Sprint("abandon link ", i) })
	}
	f.random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
	return deck
}

// repair ends each fault with a probability.
func (f *faults) repair(chance float64) {
	for _, n := range f.nodes {
		if f.random.Float64() < chance && !n.Up() {
			n.Start()
		}
	}
	for _, l := range f.links {
		if f.random.Float64() < chance {
			l.Resume()
		}
	}
}

func (f *faults) pause(most time.Duration) { time.Sleep(time.Duration(f.random.Int64N(int64(most)))) }
