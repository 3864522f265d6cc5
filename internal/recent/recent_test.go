package recent_test

import (
	"bytes"
	"math"
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"github.com/weir-mesh/weir/internal/recent"
	"github.com/weir-mesh/weir/internal/testenv"
)

func TestMain(m *testing.M) { testenv.SeedProperties(); m.Run() }

func TestIDsAgreeWithAMap(t *testing.T) {
	// Their homes in the table collide, and wrap around its end.
	var keys []recent.Key
	for i := range 60 {
		keys = append(keys, recent.Key{0: byte(253 + i%5), 5: byte(i + 1)})
	}
	rapid.Check(t, func(t *rapid.T) {
		capacity := rapid.IntRange(1, 40).Draw(t, "capacity")
		ids, counts, order := recent.New(capacity), map[recent.Key]int{}, []recent.Key{}
		forget := func(k recent.Key) {
			if i := slices.Index(order, k); i >= 0 {
				order[i] = recent.Key{}
			}
			delete(counts, k)
		}
		for step := range 150 {
			k := rapid.SampledFrom(keys).Draw(t, "key")
			if forget(k); rapid.IntRange(0, 3).Draw(t, "forget") == 3 {
				ids.Forget(k)
			} else {
				ids.Add(k.With(step))
				if counts[k], order = step, append(order, k); len(order) > capacity {
					forget(order[0])
					order = order[1:]
				}
			}
			for _, k := range keys {
				want, known := counts[k]
				if got, ok := ids.Find(k); got != want || ok != known {
					t.Fatalf("Find(%x) is %d, %v; want %d, %v", k, got, ok, want, known)
				}
			}
		}
		n := rapid.IntRange(0, 50).Draw(t, "latest")
		var want []byte
		for _, k := range order[max(len(order)-n, 0):] {
			e := k.With(counts[k])
			want = append(want, e[:]...)
		}
		if got := ids.AppendLatest(nil, n); ids.Len() != len(order) || !bytes.Equal(got, want) {
			t.Fatalf("of %d, the latest are %x; want %x of %d", ids.Len(), got, want, len(order))
		}
	})
}

func TestExactlyTheLatestAreRemembered(t *testing.T) {
	const capacity, added = 10_000, 25_000
	key := func(i int) recent.Key { return recent.KeyOf("a", nil, []byte(strconv.Itoa(i))) }
	ids := recent.New(capacity)
	for i := range added {
		ids.Add(key(i).With(10 * i))
	}
	for i := range added {
		if count, ok := ids.Find(key(i)); ok != (i >= added-capacity) || ok && count != math.MaxUint16 {
			t.Fatalf("id %d gives %d, %v", i, count, ok)
		}
	}
}

func TestEntryWithoutAKeyIsABlank(t *testing.T) {
	ids := recent.New(2)
	ids.Add(recent.Key{}.With(1))
	if _, ok := ids.Find(recent.Key{}); ok {
		t.Error("events with no id would be taken for duplicates")
	}
}

func TestKeyTellsItsPartsApart(t *testing.T) {
	keys := map[recent.Key]bool{}
	for _, p := range [][3]string{{"ab", "c", "d"}, {"a", "bc", "d"}, {"a", "b", "cd"}, {"abcd", "", ""}} {
		keys[recent.KeyOf(p[0], []byte(p[1]), []byte(p[2]))] = true
	}
	if len(keys) != 4 {
		t.Errorf("got %d different keys, want 4", len(keys))
	}
}
