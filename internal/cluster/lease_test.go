package cluster

import (
	"testing"
	"time"

	"pgregory.net/rapid"
)

// Two nodes read and write one key, with any delay between a request, its effect and its answer.
func TestLeaseNeverHasTwoHolders(t *testing.T) {
	const length = 3 * time.Second
	type contender struct {
		watch
		// It holds the lease until then. A write is for the revision of read, and was sent at sent.
		until, sent time.Time
		read        *sighting
		written     bool
	}
	rapid.Check(t, func(t *rapid.T) {
		now, key := time.Unix(1e9, 0), sighting{}
		nodes := [2]*contender{{watch: watch{run: "a"}}, {watch: watch{run: "b"}}}
		for range 200 {
			now = now.Add(time.Duration(rapid.SampledFrom([]int{0, 1, 200, 1500, 3200}).Draw(t, "ms")) * time.Millisecond)
			switch n := nodes[rapid.IntRange(0, 1).Draw(t, "node")]; {
			case n.read == nil:
				n.read = new(key)
			case n.sent.IsZero():
				if n.see(now, *n.read) {
					n.sent = now
				} else {
					n.read = nil
				}
			case !n.written && key.revision == n.read.revision:
				key, n.written = sighting{record{Run: n.run, LeaseMS: length.Milliseconds()}, key.revision + 1}, true
			default:
				if n.written && rapid.Bool().Draw(t, "answered") {
					n.until = n.sent.Add(length)
				}
				n.read, n.sent, n.written = nil, time.Time{}, false
			}
			if now.Before(nodes[0].until) && now.Before(nodes[1].until) {
				t.Fatalf("both hold the lease at %v", now)
			}
		}
	})
}

func TestLeaseIsFreeOnlyWhenItsHolderMustHaveStopped(t *testing.T) {
	held := func(run string, revision uint64) sighting { return sighting{record{Run: run, LeaseMS: 1000}, revision} }
	w, start := watch{run: "me"}, time.Now()
	for _, step := range []struct {
		what string
		ms   int
		seen sighting
		free bool
	}{
		{"never made", 0, sighting{}, true},
		{"held", 0, held("other", 1), false},
		{"renewed", 1000, held("other", 2), false},
		{"within the margin", 2050, held("other", 2), false},
		{"run out", 2100, held("other", 2), true},
		{"renewed late", 2200, held("other", 3), false},
		{"deleted under its holder", 2300, sighting{}, false},
		{"deleted long enough", 3400, sighting{}, true},
		{"released", 3400, sighting{revision: 5}, true},
		{"our own", 3400, held("me", 6), true},
	} {
		if got := w.see(start.Add(time.Duration(step.ms)*time.Millisecond), step.seen); got != step.free {
			t.Errorf("%s: got free %v, want %v", step.what, got, step.free)
		}
	}
}
