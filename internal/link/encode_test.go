package link

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/weir-mesh/weir/internal/event"
)

func TestASubjectKeepsItsSlotUntilItFallsSilent(t *testing.T) {
	var enc encoder
	slot := enc.slotFor("regular")
	rival := 0
	for new(encoder).slotFor(strconv.Itoa(rival)) != slot {
		rival++
	}
	for range 3 * fullLease {
		if theirs, ours := enc.slotFor(strconv.Itoa(rival)), enc.slotFor("regular"); theirs != commonSlot || ours != slot {
			t.Fatalf("the rival has slot %d, and the holder of %d has %d", theirs, slot, ours)
		}
	}
	for range fullLease {
		enc.slotFor(strconv.Itoa(rival))
	}
	if got := enc.slotFor(strconv.Itoa(rival)); got != slot {
		t.Errorf("the rival has slot %d, though %d is long unused", got, slot)
	}
}

func TestMoreSubjectsThanSlotsArriveByteForByte(t *testing.T) {
	const subjects, rounds = 5 * numSlots, 10
	d := newDuplex(t, false)
	for i := range subjects * rounds {
		e := &event.Event{
			Profile: event.Profile{Instance: 1, Priority: 4}, Subject: "plant.s" + strconv.Itoa(i%subjects), Taken: d.now, Arrived: d.now,
			Header: fmt.Appendf(nil, "NATS/1.0\r\nce-source: /%d\r\nce-id: %d\r\n\r\n", i%subjects, i/subjects),
		}
		d.queue.Push(d.now, event.Copy{Event: e, Targets: farEnd}, event.Never)
	}
	d.settle()
	d.checkArrivals(subjects * rounds)
}
