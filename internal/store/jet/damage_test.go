package jet_test

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/store/storetest"
)

var flips = flag.Int("flips", 2, "how many bits of each block to flip, one at a time")

const (
	quota = 32 << 20
	// A sample has pagedEvents in two blocks of pages, and loggedEvents in the log.
	pagedEvents, loggedEvents = 300, 10
	eventBytes                = 15_000
	delivered                 = 40
)

// sample holds a store's files by their paths.
type sample map[string][]byte

func snapshot(t *testing.T, dir string) sample {
	s := sample{}
	eachFile(t, dir, func(rel string, info fs.FileInfo) {
		if data, err := os.ReadFile(filepath.Join(dir, rel)); err == nil && !info.IsDir() && !strings.Contains(rel, "__msgs__") {
			s[rel] = data
		}
	})
	return s
}

func (s sample) restore(t *testing.T) string {
	dir := t.TempDir()
	for rel, data := range s {
		path := filepath.Join(dir, rel)
		must(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, data, 0o600)))
	}
	return dir
}

// samples are of one store, as SIGKILL and as a clean stop leave it.
func samples(t *testing.T) (killed, stopped sample) {
	dir := t.TempDir()
	d := newDisk(t, dir)
	o := storetest.Open(t, d, quota, storetest.Epoch)
	q := o.Subscribe("s")
	for serial := uint64(1); serial <= pagedEvents; serial++ {
		must(t, o.Offer(o.Event(serial, eventBytes), q))
	}
	must(t, o.Sync())
	for range delivered {
		o.Take(q, 0)
	}
	o.Pass(5 * time.Second)
	for serial := uint64(pagedEvents + 1); serial <= pagedEvents+loggedEvents; serial++ {
		must(t, errors.Join(o.Offer(o.Event(serial, 100), q), o.Sync()))
	}
	killed = snapshot(t, dir)
	o.Stop()
	must(t, d.Close())
	return killed, snapshot(t, dir)
}

// inspect drains a store, and wants each missing event counted and reported, once.
func inspect(t *testing.T, dir string) (missing int, reports []string) {
	d := newDisk(t, dir)
	o := storetest.Open(t, d, quota, storetest.Epoch.Add(time.Hour))
	q := o.Named("s")
	if q == nil {
		t.Fatalf("the subscription is lost: %q", o.Reports)
	}
	got := o.Drain(q)
	if !slices.IsSorted(got) || len(slices.Compact(slices.Clone(got))) != len(got) || len(got) > 0 && got[0] <= delivered {
		t.Errorf("got the events %v", got)
	}
	missing = pagedEvents + loggedEvents - delivered - len(got)
	if l := q.Losses(); missing != int(l.Damaged+l.Doubtful) || o.Losses[drop.Damaged] != int(l.Damaged) || missing > 0 && len(o.Reports) == 0 {
		t.Errorf("%d events are missing; the queue counts %v, with the reports %q", missing, l, o.Reports)
	}
	for serial := uint64(1); serial <= pagedEvents; serial++ {
		if _, ok := o.Recognises(storetest.KeyOf(serial)); !ok && !strings.Contains(strings.Join(o.Reports, ""), "retry") {
			t.Fatalf("the id of event %d is lost without a report: %q", serial, o.Reports)
		}
	}
	must(t, errors.Join(o.Offer(o.Event(1000, 100), q), o.Sync(), d.Close()))

	next := storetest.Open(t, d, quota, storetest.Epoch.Add(2*time.Hour))
	if got := next.Drain(next.Named("s")); !slices.Equal(got, []uint64{1000}) || len(next.Reports) > 0 {
		t.Errorf("the next start has the events %v and the reports %q, want one new event and none", got, next.Reports)
	}
	return missing, o.Reports
}

func TestDamageToAnyFileIsSurvivedAndReported(t *testing.T) {
	killed, stopped := samples(t)
	for name, s := range map[string]sample{"killed": killed, "stopped": stopped} {
		t.Run(name+"/whole", func(t *testing.T) {
			if missing, reports := inspect(t, s.restore(t)); missing > 0 || len(reports) > 0 {
				t.Errorf("%d events are missing, with the reports %q", missing, reports)
			}
		})
		for rel, data := range s {
			try := func(how string, mostMissing int, damage func(t *testing.T, path string)) {
				t.Run(fmt.Sprintf("%s/%s/%s", name, strings.TrimPrefix(filepath.ToSlash(rel), "jetstream/$G/streams/"), how), func(t *testing.T) {
					t.Parallel()
					dir := s.restore(t)
					damage(t, filepath.Join(dir, rel))
					if missing, reports := inspect(t, dir); missing > mostMissing {
						t.Errorf("%d events are missing, want %d at most: %q", missing, mostMissing, reports)
					}
				})
			}
			// Only blocks hold events. Of the other files a few are tried, or with more -flips all.
			isBlock, thorough := strings.HasSuffix(rel, ".blk"), *flips > 2
			if !isBlock && !thorough && name == "killed" && !strings.HasSuffix(rel, "mark") {
				continue
			}
			if !isBlock && !thorough && strings.Contains(rel, "CHECKPOINT") {
				continue
			}
			all, onePage, bits, lengths := 0, 0, 1, []int{}
			if isBlock {
				all, onePage, bits = pagedEvents, 256<<10/eventBytes+1, *flips
			}
			if isBlock || thorough {
				lengths = []int{0, len(data) / 2, max(len(data)-3, 0)}
			}
			try("removed", all, func(t *testing.T, path string) { must(t, os.Remove(path)) })
			for _, length := range lengths {
				try(fmt.Sprint("cut to ", length), all, func(t *testing.T, path string) { must(t, os.Truncate(path, int64(length))) })
			}
			random := rand.New(rand.NewPCG(1, uint64(len(rel))))
			for i := 0; i < bits && len(data) > 0; i++ {
				within := len(data)
				if i%2 == 1 { // the first record's header
					within = min(within, 50)
				}
				bit := random.IntN(8 * within)
				try(fmt.Sprint("bit ", bit), onePage, func(t *testing.T, path string) { flipBit(t, path, bit) })
			}
		}
	}
}
