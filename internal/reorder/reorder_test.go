package reorder

import (
	"os"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/testenv"
)

func TestMain(m *testing.M) {
	testenv.SeedProperties()
	os.Exit(m.Run())
}

const slack = time.Second

// bench logs the numbers that a buffer releases.
type bench struct {
	*Buffer[int64]
	now time.Duration
	out []int64
}

func newBench(consecutive bool) *bench { return &bench{Buffer: New[int64](slack, consecutive)} }

func (b *bench) log(number int64) { b.out = append(b.out, number) }

func (b *bench) put(item Item[int64]) bool {
	item.Value = item.Number
	return b.Put(b.now, item, b.log)
}

func (b *bench) expect(t *testing.T, now time.Duration, want ...int64) {
	t.Helper()
	b.now = now
	if b.Release(now, b.log); !slices.Equal(b.out, want) {
		t.Errorf("by %v it released %v, want %v", now, b.out, want)
	}
	b.out = nil
}

func TestConsecutiveNumbersWaitOnlyForAGap(t *testing.T) {
	b := newBench(true)
	for _, number := range []int64{1, 3, 2, 6, 5} {
		b.put(Item[int64]{Number: number})
	}
	b.expect(t, slack-1, 1, 2, 3)
	if b.Due() != slack {
		t.Errorf("it is due at %v", b.Due())
	}
	b.put(Item[int64]{Stream: 1, Number: 1})
	b.expect(t, slack, 1, 5, 6)
	if b.put(Item[int64]{Number: 4}) || b.put(Item[int64]{Number: 6}) || b.Due() != event.Never {
		t.Error("it keeps a straggler or a repeat")
	}
}

func TestOtherNumbersAllWaitAndMayRepeat(t *testing.T) {
	b := newBench(false)
	b.put(Item[int64]{Number: 1})
	b.expect(t, slack/2)
	b.put(Item[int64]{Number: 7})
	b.put(Item[int64]{Number: -5})
	b.expect(t, slack, -5, 1)
	if !b.put(Item[int64]{Number: 1}) || b.put(Item[int64]{Number: 0}) {
		t.Error("it must take a repeat, and refuse a straggler")
	}
	b.expect(t, slack*3/2, 1, 7)
}

func TestAnOutlierMakesNoLaterItemTooLate(t *testing.T) {
	b := newBench(false)
	b.put(Item[int64]{Number: 1000, Outlier: true})
	b.expect(t, slack, 1000)
	b.put(Item[int64]{Number: 2})
	b.expect(t, 2*slack, 2)
}

func TestAFullBufferReleasesItsOldest(t *testing.T) {
	b := newBench(false)
	for number := range int64(3) {
		b.put(Item[int64]{Number: number, Bytes: maxBytes / 2})
	}
	b.expect(t, 0, 0)

	b = newBench(false)
	for number := range int64(maxItems + 2) {
		b.put(Item[int64]{Number: number})
	}
	b.expect(t, 0, 0, 1)
}

func TestTooManyStreamsLoseNoItem(t *testing.T) {
	b := newBench(true)
	for stream := range uint64(maxStreams + 1) {
		b.put(Item[int64]{Stream: stream, Number: 2})
	}
	if b.Release(slack, b.log); len(b.out) != maxStreams+1 || len(b.streams) > maxStreams {
		t.Errorf("it released %d items, and keeps %d streams", len(b.out), len(b.streams))
	}
}

func TestWhatIsTakenComesOutOnceInOrderWithinTheSlack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		type value struct {
			stream uint64
			number int64
		}
		b := New[value](slack, rapid.Bool().Draw(t, "consecutive"))
		var now time.Duration
		waiting, last := map[value]time.Duration{}, map[uint64]int64{}
		release := func(v value) {
			if at, ok := waiting[v]; !ok || now > at+slack || v.number < last[v.stream] {
				t.Fatalf("%v came at %v, after number %d, while %v waited", v, now, last[v.stream], waiting)
			}
			delete(waiting, v)
			last[v.stream] = v.number
		}
		runTo := func(end time.Duration) {
			for b.Due() <= end {
				now = b.Due()
				b.Release(now, release)
			}
			now = end
		}
		for _, i := range rapid.Permutation([]int64{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}).Draw(t, "order") {
			v := value{uint64(i % 2), i/2 + 1}
			waiting[v] = now
			late := v.number < last[v.stream]
			if b.Put(now, Item[value]{Value: v, Stream: v.stream, Number: v.number, Bytes: 1}, release) == late {
				t.Fatalf("%v is late: %v, but Put says otherwise", v, late)
			}
			if late {
				delete(waiting, v)
			}
			runTo(now + rapid.SampledFrom([]time.Duration{0, slack / 3, slack}).Draw(t, "pause"))
		}
		if runTo(now + slack); len(waiting) > 0 || b.bytes != 0 {
			t.Fatalf("%v still wait, in %d bytes", waiting, b.bytes)
		}
	})
}
