package runs_test

import (
	"encoding/binary"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/weir-mesh/weir/internal/runs"
	"github.com/weir-mesh/weir/internal/testenv"
)

func TestMain(m *testing.M) { testenv.SeedProperties(); m.Run() }

func wellFormed(s runs.Set) bool {
	for i, r := range s {
		if r.First == 0 || r.First > r.Last || i > 0 && r.First-1 <= s[i-1].Last {
			return false
		}
	}
	return true
}

func TestSetAgreesWithAMap(t *testing.T) {
	const width = 60
	rapid.Check(t, func(t *rapid.T) {
		base := rapid.SampledFrom([]uint64{0, math.MaxUint64 - width}).Draw(t, "base")
		number := rapid.Uint64Range(base, base+width)
		var s runs.Set
		has := map[uint64]bool{}
		for range rapid.IntRange(0, 20).Draw(t, "adds") {
			first := number.Draw(t, "first")
			last := rapid.OneOf(rapid.Just(first), number).Draw(t, "last")
			s.Add(first, last)
			for i := range uint64(width + 1) {
				n := base + i
				if has[n] = has[n] || n != 0 && n >= first && n <= last; s.Has(n) != has[n] {
					t.Fatalf("%v has %d: got %v", s, n, s.Has(n))
				}
			}
		}
		if got := runs.Decode(s.Encode()); !wellFormed(s) || !slices.Equal(got, s) {
			t.Fatalf("%v comes back as %v", s, got)
		}
		a, b := number.Draw(t, "a"), number.Draw(t, "b")
		r := runs.Run{First: min(a, b), Last: max(a, b)}
		want := slices.DeleteFunc(slices.Clone(s), func(run runs.Run) bool { return run.Last < r.First || run.First > r.Last })
		if got := s.Touching(r); !slices.Equal(got, want) {
			t.Fatalf("of %v, got %v touching %v, want %v", s, got, r, want)
		}
	})
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte{1, 3, 1, 1, 5, 0, 2})
	f.Add(append(binary.AppendUvarint([]byte{1}, math.MaxUint64), 1, 1))
	f.Add(append(binary.AppendUvarint(nil, math.MaxUint64), 2))
	f.Fuzz(func(t *testing.T, data []byte) {
		var code []uint64
		for n, size := binary.Uvarint(data); size > 0; n, size = binary.Uvarint(data) {
			code, data = append(code, n), data[size:]
		}
		if s := runs.Decode(code); !wellFormed(s) || !slices.Equal(runs.Decode(s.Encode()), s) {
			t.Fatalf("%v gives %v", code, s)
		}
	})
}
