package store_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/recent"
	"github.com/weir-mesh/weir/internal/store"
	"github.com/weir-mesh/weir/internal/store/storetest"
)

func (b *bench) refused(p event.Profile, want error) {
	b.t.Helper()
	if err := b.publish(p, b.q); !errors.Is(err, want) {
		b.t.Fatalf("got %v, want %v", err, want)
	}
}

func TestRefusedEventIsNeitherDeliveredNorRemembered(t *testing.T) {
	b := newBench(t, roomyDisk, quota)
	want := b.add(1, lasting)
	b.disk.FailOnce(storetest.After, storetest.Append)
	b.refused(lasting, store.ErrFailed)
	b.Pass(2 * time.Second)
	b.restart(0)
	if _, ok := b.Recognises(storetest.KeyOf(b.serial)); ok {
		t.Error("its retry would be taken for a duplicate")
	}
	b.wantEvents(want)
}

func TestIDOfAnEventRefusedAtTheFirstCheckpointIsForgotten(t *testing.T) {
	b := &bench{t: t, disk: storetest.New(roomyDisk), quotaBytes: quota}
	b.Owner = storetest.Open(t, b.disk, quota, storetest.Epoch)
	b.q = b.Subscribe("s")
	b.disk.FailOnce(storetest.Before, storetest.WriteCheckpoint)
	b.refused(lasting, store.ErrFailed)
	b.Pass(2 * time.Second)
	b.restart(0)
	if _, ok := b.Recognises(storetest.KeyOf(b.serial)); ok || b.q.Len() > 0 {
		t.Errorf("%d events wait, and the id is recognised: %v", b.q.Len(), ok)
	}
}

func TestRefusedEventSupersedesNothing(t *testing.T) {
	b, state := newBench(t, roomyDisk, quota), event.Profile{Supersede: true}
	b.add(1, state)
	b.disk.FailOnce(storetest.Before, storetest.Append)
	b.refused(state, store.ErrFailed)
	if b.Pass(2 * time.Second); b.q.Len() != 1 {
		t.Fatalf("%d events wait, want the first", b.q.Len())
	}
	b.wantEvents(b.add(1, state))
}

func TestStoreRecoversWhileItDelivers(t *testing.T) {
	b := newBench(t, roomyDisk, quota)
	b.add(700, lasting)
	b.disk.FailOnce(storetest.Before, storetest.Append)
	b.refused(lasting, store.ErrFailed)
	for range 6 {
		b.Pass(500 * time.Millisecond)
		for range 20 { // more than a page
			b.Take(b.q, 0)
		}
	}
	b.must(b.Failure())
}

func TestEventsAreDeliveredWhileCheckpointsKeepFailing(t *testing.T) {
	b := newBench(t, roomyDisk, quota)
	want := b.add(10, lasting)
	b.disk.Fail(storetest.Before, storetest.Append, storetest.WriteCheckpoint)
	b.refused(lasting, store.ErrFailed)
	b.Pass(10 * time.Second)
	used, entries := b.disk.Used(), b.Bookkeeping()
	if b.Pass(101 * time.Second); b.disk.Used() > used || b.Bookkeeping() > entries {
		t.Errorf("its attempts have grown the disk from %d to %d bytes, and its lists from %d to %d", used, b.disk.Used(), entries, b.Bookkeeping())
	}
	b.wantEvents(want)
}

func TestDeliveriesFreeADiskThatStaysFull(t *testing.T) {
	b := newBench(t, roomyDisk, quota)
	want := b.add(700, lasting)
	b.Stop()
	b.disk.SetCapacity(b.disk.Used())
	b.q.SetTerms(b.q.Terms())
	if err := b.Sync(); !errors.Is(err, store.ErrFull) {
		t.Fatalf("got %v", err)
	}
	b.Pass(time.Second)
	b.wantEvents(want)
	b.Pass(10 * time.Second)
	b.add(1, lasting)
}

func TestUnreadablePageHoldsUpNothingElse(t *testing.T) {
	b := newBench(t, roomyDisk, quota)
	want := b.add(10, lasting)
	b.Stop()
	b.disk.Fail(storetest.Before, storetest.ReadPage)
	b.Take(b.q, 0)
	b.Pass(10 * time.Minute)
	more := b.add(1, lasting)
	if problems := b.Usage().Problems; len(problems) != 1 || !strings.Contains(problems[0], `cannot read events for the subscription "s"`) || b.disk.Calls(storetest.ReadPage) > 20 {
		t.Errorf("after %d reads, got the problems %q", b.disk.Calls(storetest.ReadPage), problems)
	}
	b.disk.Heal()
	b.Pass(time.Minute)
	b.wantEvents(want, more)
}

func TestRelayedEventOutlastsAFailedWrite(t *testing.T) {
	b := newBench(t, roomyDisk, quota)
	b.disk.FailOnce(storetest.Before, storetest.Append)
	b.Put(b.next(lasting), []store.Claim{{Queue: b.q, Flow: 7, Seq: 5, Skip: 4}}, recent.Entry{})
	if err := b.Sync(); err == nil || b.Take(b.q, 0) != nil {
		t.Fatalf("got %v, or an event that is not on disk", err)
	}
	b.Pass(2 * time.Second)
	b.restart(0)
	if b.wantEvents([]uint64{1}); !b.q.Arrived(7).Has(1) || !b.q.Arrived(7).Has(5) {
		t.Errorf("the flow has %v, want 1 to 5", b.q.Arrived(7))
	}
}
