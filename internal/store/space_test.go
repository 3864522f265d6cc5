package store_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/store"
	"github.com/weir-mesh/weir/internal/store/storetest"
)

const (
	quota      = 1 << 20
	eventBytes = 1000
)

// bench is a store with one subscription.
type bench struct {
	*storetest.Owner
	t          *testing.T
	disk       *storetest.Disk
	quotaBytes int64
	q          *store.Queue
	serial     uint64
}

func newBench(t *testing.T, diskBytes, quotaBytes int64) *bench {
	b := &bench{t: t, disk: storetest.New(diskBytes), quotaBytes: quotaBytes}
	b.Owner = storetest.Open(t, b.disk, quotaBytes, storetest.Epoch)
	b.q = b.Subscribe("s")
	b.must(b.Sync())
	return b
}

func (b *bench) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

func (b *bench) restart(off time.Duration) {
	b.disk = b.disk.Copy()
	b.Owner = storetest.Open(b.t, b.disk, b.quotaBytes, b.Wall().Add(off))
	b.q = b.Named("s")
}

func (b *bench) next(p event.Profile) *event.Event {
	b.serial++
	b.Now += time.Microsecond
	e := b.Event(b.serial, eventBytes)
	e.Profile = p
	return e
}

func (b *bench) publish(p event.Profile, q *store.Queue) error {
	if err := b.Offer(b.next(p), q); err != nil {
		return err
	}
	return b.Sync()
}

// add publishes so many events, and returns their serials.
func (b *bench) add(events int, p event.Profile) (serials []uint64) {
	b.t.Helper()
	for range events {
		b.must(b.publish(p, b.q))
		serials = append(serials, b.serial)
	}
	return serials
}

func (b *bench) wantEvents(want ...[]uint64) {
	b.t.Helper()
	if got := b.Drain(b.q); !slices.Equal(got, slices.Concat(want...)) {
		b.t.Fatalf("got the events %v, want %v", got, want)
	}
}

var (
	lasting   = event.Profile{Priority: 4}
	evictable = event.Profile{Priority: 4, Evictable: true}
)

func TestQuotaKeepsSharesForShortQueuesAndHighPriorities(t *testing.T) {
	b := newBench(t, roomyDisk, quota)
	fill := func(priority int, queue func() *store.Queue, percent int64, says string) {
		t.Helper()
		var err error
		for err == nil {
			err = b.publish(event.Profile{Priority: priority}, queue())
		}
		if left := quota*percent/100 - b.Usage().UsedBytes; !errors.Is(err, store.ErrFull) || !strings.Contains(err.Error(), says) || left < 0 || left > 2*eventBytes {
			t.Fatalf("priority %d stops %d bytes short of %d%%, with %q", priority, left, percent, err)
		}
	}
	long := func() *store.Queue { return b.q }
	fill(6, long, 80, "kept for priority 7")
	fill(0, func() *store.Queue { return b.Subscribe("short") }, 90, "kept for priority 7")
	fill(7, long, 100, "raise limits.store")
	if u := b.Usage(); len(u.Problems) != 1 || len(b.Losses) > 0 {
		t.Errorf("got the problems %q and the losses %v", u.Problems, b.Losses)
	}
	b.Drain(b.q)
	b.add(1, lasting)
}

func TestSmallDiskRefusesBeforeItFills(t *testing.T) {
	b := newBench(t, 2<<20, 1<<30)
	var err error
	for err == nil {
		err = b.publish(event.Profile{Priority: 9}, b.q)
	}
	if !errors.Is(err, store.ErrFull) || !strings.Contains(err.Error(), "its disk has only") || b.Failure() != nil || b.q.Bytes() < 1<<20 {
		t.Errorf("at %d bytes got %q, and the failure %v", b.q.Bytes(), err, b.Failure())
	}
}

func TestDropOldestKeepsTheNewest(t *testing.T) {
	b := newBench(t, roomyDisk, quota)
	all := b.add(2000, evictable)
	b.Pass(time.Second)
	b.restart(0)
	evicted := b.q.Losses().Evicted
	if b.wantEvents(all[evicted:]); evicted > 1300 {
		t.Errorf("%d of 2000 events are evicted, though 700 fit", evicted)
	}
}

func TestDropOldestSparesLastingEventsInTheSamePages(t *testing.T) {
	b := newBench(t, roomyDisk, quota)
	var kept, others []uint64
	for range 400 {
		kept, others = append(kept, b.add(1, lasting)...), append(others, b.add(4, evictable)...)
	}
	b.Pass(5 * time.Second)
	if used := b.disk.Used(); used > quota {
		t.Errorf("the disk holds %d bytes", used)
	}
	b.restart(0)
	b.wantEvents(slices.Sorted(slices.Values(append(kept, others[b.q.Losses().Evicted:]...))))
}

func TestDropOldestSparesHigherPrioritiesAndWhatIsOut(t *testing.T) {
	b := newBench(t, roomyDisk, quota)
	urgent, ordinary := b.Subscribe("urgent"), b.q
	b.q = urgent
	want := b.add(200, event.Profile{Priority: 5, Evictable: true})
	b.q = ordinary
	b.add(1, evictable)
	w, _ := b.q.First(0, 1, store.End)
	w.TakeOut()
	if b.add(1500, evictable); !b.q.Waits(0, w.Number) || b.Losses[drop.Evicted] == 0 {
		t.Errorf("the event that is out waits: %v, after the losses %v", b.q.Waits(0, w.Number), b.Losses)
	}
	b.q = urgent
	b.wantEvents(want)
}

func TestNothingIsEvictedForAnEventThatIsRefusedAnyway(t *testing.T) {
	b := newBench(t, roomyDisk, quota)
	b.add(30, evictable)
	b.add(820, event.Profile{Priority: 9})
	if err := b.publish(lasting, b.q); !errors.Is(err, store.ErrFull) || len(b.Losses) > 0 {
		t.Errorf("got %v and the losses %v", err, b.Losses)
	}
}

func TestFullDiskEvictsNoMoreThanItMust(t *testing.T) {
	b := newBench(t, 2<<20, 1<<30)
	for range 3000 {
		before := b.q.Len()
		if b.add(1, event.Profile{Priority: 9, Evictable: true}); b.q.Len()+100 < before {
			t.Fatalf("one event has evicted %d of %d", before-b.q.Len(), before)
		}
	}
}

func TestMemoryDoesNotGrowWithTheBacklog(t *testing.T) {
	const pageBytes = 64 << 10
	b := newBench(t, roomyDisk, 64*pageBytes)
	for range 3000 {
		if b.add(1, lasting); b.HeldBytes() > 5*pageBytes {
			t.Fatalf("with %d events waiting, %d bytes are in memory", b.q.Len(), b.HeldBytes())
		}
	}
	b.Stop()
	for out := uint64(0); out < b.q.Len(); b.Settle() {
		if w, _ := b.q.First(0, 1, store.End); w.Item != nil {
			w.TakeOut()
			out++
		}
	}
	if b.must(b.Audit()); b.HeldBytes() > store.MaxCached*(pageBytes+2*eventBytes) {
		t.Errorf("with all events read, %d bytes are in memory", b.HeldBytes())
	}
}

func TestSlowDiskRefusesRatherThanGrow(t *testing.T) {
	b := newBench(t, 1<<40, 1<<30)
	var err error
	for serial := uint64(1); err == nil; serial++ {
		err = b.Offer(b.Event(serial, 1<<20), b.q)
	}
	if !errors.Is(err, store.ErrBusy) || b.q.Len() > 17 {
		t.Errorf("after %d events of 1 MiB got %v", b.q.Len(), err)
	}
}

func TestIDsAreRecognisedAcrossRestartsUpToTheCapacity(t *testing.T) {
	const capacity, rounds, each = quota / 8 / 16, 12, 1500
	b := newBench(t, roomyDisk, quota)
	for range rounds {
		for range each {
			b.must(b.Offer(b.next(lasting)))
			if b.serial%100 == 0 {
				b.must(b.Sync())
			}
		}
		b.restart(time.Hour)
		for serial := uint64(1); serial <= b.serial; serial++ {
			if _, ok := b.Recognises(storetest.KeyOf(serial)); ok != (serial+capacity > b.serial) {
				t.Fatalf("of %d ids, number %d is recognised: %v", b.serial, serial, ok)
			}
		}
	}
	if b.Pass(5 * time.Second); b.disk.Used() > quota/8*3/2 {
		t.Errorf("the ids take %d bytes", b.disk.Used())
	}
}
