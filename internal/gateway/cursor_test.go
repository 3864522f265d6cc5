package gateway

import (
	"maps"
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"github.com/weir-mesh/weir/internal/api"
)

func TestAnIDStandsForJustTheReceiptsThatWereSent(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, sent := cursor{}, map[string]bool{}
		for range rapid.IntRange(0, 60).Draw(t, "events") {
			receipt := rapid.SampledFrom([]string{"a1-", "a2-", "3w5e11264sgsf-"}).Draw(t, "lane") + strconv.FormatUint(rapid.Uint64Range(1, 50).Draw(t, "number"), 36)
			c.add(receipt)
			sent[receipt] = true
		}
		got, err := receiptsOf(c.String())
		if slices.Sort(got); err != nil || !slices.Equal(got, slices.Sorted(maps.Keys(sent))) {
			t.Fatalf("%s stands for %v (%v), want %v", c, got, err, sent)
		}
	})
}

func FuzzLastEventID(f *testing.F) {
	for _, seed := range []string{"0", "a-1.5_b-7.7", "a-0.3w5e11264sgsf", "a-3w5e11264sgsf.3w5e11264sgsf", "a-5.1", "_", "a-1.cn4_a-1.1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, id string) {
		if receipts, err := receiptsOf(id); len(receipts) > api.MaxWindow || err != nil && receipts != nil {
			t.Fatalf("%q stands for %d receipts (%v)", id, len(receipts), err)
		}
	})
}
