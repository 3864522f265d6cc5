package setsum

import (
	"maps"
	"os"
	"testing"

	"pgregory.net/rapid"

	"github.com/weir-mesh/weir/internal/testenv"
)

func TestMain(m *testing.M) {
	testenv.SeedProperties()
	os.Exit(m.Run())
}

func TestTheHashDependsOnTheSetAndNotOnItsHistory(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var sum Sum
		model, ids := map[uint64]string{}, rapid.SampledFrom([]uint64{1, 2, 257, 513, 1 << 62})
		for range 10 {
			before, was, wasHash := maps.Clone(model), sum, sum.Hash()
			removed, item := rapid.SliceOfN(ids, 0, 2).Draw(t, "removed"), Item{ids.Draw(t, "id"), []byte(rapid.StringN(0, 1, 1).Draw(t, "content"))}
			for _, id := range removed {
				delete(model, id)
			}
			model[item.ID], sum = string(item.Content), sum.With(removed, []Item{item})
			var all []Item
			for id, content := range model {
				all = append(all, Item{id, []byte(content)})
			}
			if sum.Hash() != (Sum{}).With(nil, all).Hash() || (sum.Hash() == wasHash) != maps.Equal(model, before) || was.Hash() != wasHash {
				t.Fatalf("from %v to %v", before, model)
			}
		}
	})
}
