package store_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/store/storetest"
)

// wantReport wants one report now, and none at the next start.
func (b *bench) wantReport(parts ...string) {
	b.t.Helper()
	b.Pass(2 * time.Second)
	for _, part := range parts {
		if len(b.Reports) != 1 || !strings.Contains(b.Reports[0], part) || !slices.Equal(b.Usage().Problems, b.Reports) {
			b.t.Fatalf("got the reports %q and the problems %q, want one with %q", b.Reports, b.Usage().Problems, part)
		}
	}
	b.restart(time.Second)
	if b.Pass(2 * time.Second); len(b.Reports) > 0 {
		b.t.Fatalf("the next start reports %q", b.Reports)
	}
}

func TestDamagedPageIsReportedExactly(t *testing.T) {
	for name, damage := range map[string]func(*storetest.Disk, uint64){
		"flipped": func(d *storetest.Disk, id uint64) { d.FlipPage(id, 5000) },
		"missing": (*storetest.Disk).LosePage,
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, roomyDisk, quota)
			var all []uint64
			for range 40 { // 16 to a page
				all = append(all, b.add(1, lasting)...)
				b.Now += time.Second
			}
			b.Stop()
			damage(b.disk, b.q.EventPages()[1])
			b.restart(0)
			if b.Pass(3 * time.Second); b.Losses[drop.Damaged] != 16 {
				t.Errorf("got the losses %v", b.Losses)
			}
			b.wantReport(`for the subscription "s" to a.> on this node, 16 events, taken from 2026-01-01T00:00:16Z to 2026-01-01T00:00:31Z, are lost`)
			if b.wantEvents(all[:16], all[32:]); b.q.Losses().Damaged != 16 {
				t.Errorf("the queue counts %v", b.q.Losses())
			}
		})
	}
}

func TestGapInTheLogIsCounted(t *testing.T) {
	for _, from := range []int{0, 3, 8} {
		b := newBench(t, roomyDisk, quota)
		all, id := b.add(10, lasting), b.ID()
		b.disk.FlipRecord(from, 99)
		b.disk.RemoveRecords(from+1, from+2)
		b.restart(0)
		b.wantReport("up to 2 events", `the subscription "s"`)
		if b.wantEvents(all[:from], all[from+2:]); b.q.Losses().Doubtful != 2 || b.ID() == id {
			t.Errorf("the queue counts %v, and the store has kept its id: %v", b.q.Losses(), b.ID() == id)
		}
	}
}

func TestEventsOfAQueueOpenedInAGapAreCounted(t *testing.T) {
	b := newBench(t, roomyDisk, quota)
	b.q = b.Subscribe("new")
	b.must(b.Sync())
	b.add(3, lasting)
	b.disk.RemoveRecords(0, 1)
	b.restart(0)
	b.wantReport("up to 3 events")
}

func TestEitherCheckpointIsEnough(t *testing.T) {
	b := newBench(t, roomyDisk, quota)
	want := b.add(10, lasting)
	for _, which := range []int{0, 1, 0} {
		b.Stop()
		b.disk.FlipCheckpoint(which, 20)
		b.restart(0)
	}
	b.wantEvents(want)
}

func TestLossOfBothCheckpointsIsReported(t *testing.T) {
	b := newBench(t, roomyDisk, quota)
	b.add(10, lasting)
	b.Stop()
	id := b.ID()
	b.disk.FlipCheckpoint(0, 20)
	b.disk.RemoveCheckpoint(1)
	b.restart(time.Second)
	if b.wantReport("both copies", "started empty"); b.q != nil || b.ID() == id {
		t.Errorf("got the queue %v, and the store has kept its id: %v", b.q, b.ID() == id)
	}
}

func TestDamagedIDPageCostsNoEvent(t *testing.T) {
	b := newBench(t, roomyDisk, quota)
	want := b.add(10, lasting)
	b.Stop()
	b.disk.FlipPage(slices.Max(b.disk.Pages()), 0)
	b.restart(0)
	b.wantReport("no event is lost", "one of 10 earlier events")
	b.wantEvents(want)
}
