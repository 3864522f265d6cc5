package store_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/store/storetest"
)

// valid drains the queue as a node does, which looks at each event's validity.
func (b *bench) valid() (perishable, others int) {
	for e := b.Take(b.q, 0); e != nil; e = b.Take(b.q, 0) {
		if e.Validity == 0 {
			others++
		} else if b.Now <= e.Expires() {
			perishable++
		}
	}
	return perishable, others
}

func TestValidityHoldsAcrossRestarts(t *testing.T) {
	for _, c := range []struct {
		off   []time.Duration
		valid int
	}{
		{[]time.Duration{49 * time.Minute}, 1},
		{[]time.Duration{51 * time.Minute}, 0},
		{[]time.Duration{30 * time.Minute, 21 * time.Minute}, 0},
		{[]time.Duration{200 * 365 * 24 * time.Hour}, 0},
		{[]time.Duration{-2 * time.Minute}, 0},
		{[]time.Duration{-24 * time.Hour, time.Second}, 0},
	} {
		for _, paged := range []bool{false, true} {
			for others := range 2 {
				t.Run(fmt.Sprintf("off %v, paged %v, with %d others", c.off, paged, others), func(t *testing.T) {
					b := newBench(t, roomyDisk, quota)
					b.add(1, event.Profile{Validity: time.Hour})
					if b.add(others, lasting); paged {
						b.Stop()
					}
					b.Pass(10 * time.Minute)
					for _, off := range c.off {
						b.restart(off)
						b.add(1, lasting)
					}
					b.Pass(time.Second)
					if valid, lasting := b.valid(); valid != c.valid || lasting != others+len(c.off) {
						t.Errorf("got %d valid events and %d lasting ones, want %d and %d", valid, lasting, c.valid, others+len(c.off))
					}
				})
			}
		}
	}
}

func TestSettingTheClockWhileRunningExpiresNothing(t *testing.T) {
	for _, step := range []time.Duration{24 * time.Hour, -24 * time.Hour} {
		b := newBench(t, roomyDisk, quota)
		b.add(1, event.Profile{Validity: time.Hour})
		b.Started = b.Started.Add(step)
		b.Pass(time.Second)
		b.restart(time.Minute)
		if valid, _ := b.valid(); valid != 1 {
			t.Errorf("a step of %v has expired the event", step)
		}
	}
}

func TestOldEventThatArrivesAfterTheClockWentBackIsValid(t *testing.T) {
	b := newBench(t, roomyDisk, quota)
	b.restart(-time.Hour)
	e := b.next(event.Profile{Validity: time.Hour})
	e.Taken -= time.Minute
	b.must(b.Offer(e, b.q))
	b.Stop()
	b.restart(time.Second)
	b.Pass(time.Second)
	if valid, _ := b.valid(); valid != 1 {
		t.Error("it has expired")
	}
}

func TestPageOfExpiredEventsGoesUnread(t *testing.T) {
	b := newBench(t, roomyDisk, quota)
	b.add(100, event.Profile{Validity: time.Minute})
	b.Stop()
	if b.Pass(61 * time.Second); b.q.Len() > 0 || b.q.Losses().Expired != 100 || b.disk.Calls(storetest.ReadPage) > 0 {
		t.Errorf("%d events wait, after the losses %v and %d reads", b.q.Len(), b.q.Losses(), b.disk.Calls(storetest.ReadPage))
	}
}
