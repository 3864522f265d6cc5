package minheap_test

import (
	"os"
	"testing"

	"pgregory.net/rapid"

	"github.com/weir-mesh/weir/internal/minheap"
	"github.com/weir-mesh/weir/internal/testenv"
)

func TestMain(m *testing.M) {
	testenv.SeedProperties()
	os.Exit(m.Run())
}

type number struct {
	minheap.Place
	key int
}

func (n *number) Before(other *number) bool { return n.key < other.key }

func TestTheLeastComesFirstAfterAnyChange(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var h minheap.Heap[*number]
		var all [12]number
		in := map[*number]bool{}
		some := func(t *rapid.T) *number { return &all[rapid.IntRange(0, len(all)-1).Draw(t, "element")] }
		t.Repeat(map[string]func(*rapid.T){
			"put": func(t *rapid.T) {
				for range 3 {
					n := some(t)
					n.key, in[n] = rapid.IntRange(0, 20).Draw(t, "key"), true
					h.Put(n)
				}
			},
			"remove": func(t *rapid.T) {
				n := some(t)
				h.Remove(n)
				delete(in, n)
			},
			"pop": func(t *rapid.T) {
				if len(in) == 0 {
					t.Skip()
				}
				first := h.First()
				if got := h.Pop(); got != first {
					t.Fatalf("Pop gave %d, and First %d", got.key, first.key)
				}
				delete(in, first)
			},
			"": func(t *rapid.T) {
				if h.Len() != len(in) {
					t.Fatalf("Len is %d, want %d", h.Len(), len(in))
				}
				for i := range all {
					if n := &all[i]; n.InHeap() != in[n] || in[n] && n.key < h.First().key {
						t.Fatalf("element %d is %+v, and should be in the heap: %v", i, *n, in[n])
					}
				}
			},
		})
	})
}
