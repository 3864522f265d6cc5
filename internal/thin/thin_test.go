package thin

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/testenv"
	"github.com/weir-mesh/weir/qos"
)

func TestMain(m *testing.M) {
	testenv.SeedProperties()
	os.Exit(m.Run())
}

const ms = time.Millisecond

type passage struct {
	name string
	at   time.Duration
}

func (p passage) String() string { return fmt.Sprintf("{%s %v}", p.name, p.at) }

// bench logs what passes a gate. An item's first letter is its series, and its length its size.
type bench struct {
	*Gate[string]
	now    time.Duration
	passed []passage
}

func (b *bench) put(names ...string) {
	for _, name := range names {
		b.Put(b.now, uint64(name[0]), name, len(name))
		b.runTo(b.now)
	}
}

func (b *bench) runTo(end time.Duration) {
	for b.Due() <= end {
		b.now = max(b.now, b.Due())
		b.passed = append(b.passed, passage{b.Pass(b.now), b.now})
	}
	b.now = end
}

func TestARequirementThatDoesNotThinHasNoGate(t *testing.T) {
	if New[string](qos.Requirement{Order: qos.BySource, Deadband: 1}) != nil {
		t.Error("it has one")
	}
}

func TestWhatPassesAndWhen(t *testing.T) {
	for name, c := range map[string]struct {
		need      qos.Requirement
		put, want string
	}{
		"a rate is shared, and the newest keeps the place": {qos.Requirement{MaxRate: 10}, "a1 a2 b1 a3", "[{a1 0s} {a3 100ms} {b1 200ms}]"},
		"with an order the newest waits at the back":       {qos.Requirement{MaxRate: 10, Order: qos.BySource}, "a1 a2 a3 b1 a4 a5", "[{a1 0s} {a3 100ms} {b1 200ms} {a5 300ms}]"},
		"a period is each series' own":                     {qos.Requirement{Every: time.Second}, "a1 a2 b1 a3", "[{a1 0s} {b1 0s} {a3 1s}]"},
		"with an order nothing passes one that waits":      {qos.Requirement{Every: time.Second, Order: qos.ByTime}, "a1 a2 b1", "[{a1 0s} {a2 1s} {b1 1s}]"},
		"a bandwidth pauses by size":                       {qos.Requirement{MaxBandwidth: 10}, "aaaaa b c", "[{aaaaa 0s} {b 500ms} {c 600ms}]"},
		"the tighter limit counts":                         {qos.Requirement{MaxBandwidth: 10, MaxRate: 5}, "aaaaa b c", "[{aaaaa 0s} {b 500ms} {c 700ms}]"},
	} {
		b := &bench{Gate: New[string](c.need)}
		b.put(strings.Fields(c.put)...)
		if b.runTo(time.Minute); fmt.Sprint(b.passed) != c.want {
			t.Errorf("%s: got %v, want %s", name, b.passed, c.want)
		}
	}
}

func TestOnlyASlightlyLateReleaseKeepsTheBeat(t *testing.T) {
	for _, need := range []qos.Requirement{{MaxRate: 1}, {Every: time.Second}} {
		for takenAt, want := range map[time.Duration]time.Duration{1050 * ms: 2000 * ms, 1500 * ms: 2500 * ms} {
			b := &bench{Gate: New[string](need)}
			b.put("a1", "a2")
			b.now = takenAt
			if b.put("a3", "a4"); b.Due() != want {
				t.Errorf("%v: after a release at %v the next is due at %v, want %v", need.Values(), takenAt, b.Due(), want)
			}
		}
	}
}

func TestAFullGateRefusesButStillReplaces(t *testing.T) {
	g := New[string](qos.Requirement{MaxRate: 1})
	put := func(key uint64, item string, bytes int, want string) {
		t.Helper()
		if displaced, ok := g.Put(0, key, item, bytes); displaced != want || ok != (want != "") {
			t.Fatalf("%s displaced %q, %v; want %q", item, displaced, ok, want)
		}
	}
	put(1, "old", maxBytes, "")
	put(2, "other", 1, "other")
	put(1, "new", maxBytes, "old")
	put(1, "larger", maxBytes+1, "larger")
	if item := g.Next(); item != "new" {
		t.Errorf("next is %q", item)
	}

	g = New[string](qos.Requirement{MaxRate: 1})
	for key := range uint64(maxSeries) {
		put(key, "first", 0, "")
	}
	put(maxSeries, "one more", 0, "one more")
	put(0, "second", 0, "first")
}

func TestTheLimitsHoldAndEachSeriesEndsWithItsNewest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		need := rapid.SampledFrom([]qos.Requirement{{MaxRate: 10}, {Every: 300 * ms}, {MaxRate: 10, Every: 300 * ms}}).Draw(t, "need")
		if rapid.Bool().Draw(t, "ordered") {
			need.Order = qos.BySource
		}
		b := &bench{Gate: New[string](need)}
		newest := map[byte]string{}
		for i := range rapid.IntRange(1, 60).Draw(t, "items") {
			name := fmt.Sprintf("%c%02d", 'a'+rapid.IntRange(0, 3).Draw(t, "series"), i)
			newest[name[0]] = name
			b.put(name)
			b.runTo(b.now + rapid.SampledFrom([]time.Duration{0, 7 * ms, 105 * ms, 320 * ms}).Draw(t, "pause"))
		}
		b.runTo(time.Hour)

		last := map[byte]passage{}
		for i, p := range b.passed {
			if i > 0 {
				if before := b.passed[i-1]; need.MaxRate > 0 && p.at-before.at < 90*ms || need.Order != "" && p.name[1:] <= before.name[1:] {
					t.Fatalf("%v follows %v", p, before)
				}
			}
			if before, ok := last[p.name[0]]; ok && (p.at-before.at < need.Every*9/10 || p.name <= before.name) {
				t.Fatalf("%v follows %v in its series", p, before)
			}
			last[p.name[0]] = p
		}
		for series, want := range newest {
			if last[series].name != want {
				t.Fatalf("a series ends with %v, want %s", last[series], want)
			}
		}
		b.put("z")
		if len(b.series) > 1 || b.bytes != 0 || b.Due() != event.Never {
			t.Fatalf("the idle gate keeps %d series and %d bytes", len(b.series), b.bytes)
		}
	})
}
