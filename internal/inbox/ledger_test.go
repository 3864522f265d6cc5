package inbox

import (
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/api"
)

func takeAll(l *ledger, now time.Time) (receipts []string) {
	for d, ok := l.take(now); ok; d, ok = l.take(now) {
		receipts = append(receipts, d.Receipt)
	}
	return receipts
}

func TestEventThatExpiresInTheBufferIsAcknowledgedAndNotYielded(t *testing.T) {
	l, now := newLedger(), time.Unix(100, 0)
	l.arrive(Delivery{Receipt: "stale", Expires: now})
	l.arrive(Delivery{Receipt: "fresh", Expires: now.Add(time.Second)})
	l.arrive(Delivery{Receipt: "lasting"})
	if got := takeAll(l, now); !slices.Equal(got, []string{"fresh", "lasting"}) {
		t.Errorf("yielded %v", got)
	}
	if got, _ := l.unconfirmed(); !reflect.DeepEqual(got, api.AckRequest{Expired: []string{"stale"}}) {
		t.Errorf("acknowledged %+v", got)
	}
}

func TestSecondCopyIsDroppedEvenAfterItsConfirmation(t *testing.T) {
	l := newLedger()
	l.arrive(Delivery{Receipt: "1"})
	l.arrive(Delivery{Receipt: "2"})
	takeAll(l, time.Time{})
	l.acknowledge("1")
	l.arrive(Delivery{Receipt: "4"}) // 3 went down with the connection

	if got := l.reattach(); !slices.Equal(got, []string{"1"}) {
		t.Errorf("processed %v, want 1", got)
	}
	l.discardBuffer()
	l.acknowledge("2")
	l.confirm(2)
	for _, receipt := range []string{"2", "3", "4"} {
		l.arrive(Delivery{Receipt: receipt})
	}
	if got := takeAll(l, time.Time{}); !slices.Equal(got, []string{"3", "4"}) {
		t.Errorf("yielded %v, want 3 and 4", got)
	}
}
