//go:build linux

package crash

import (
	"errors"
	"strconv"
	"strings"
	"testing"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/internal/testproc"
)

const quotaBytes = 1 << 20

func isFull(err error) bool {
	refusal, ok := errors.AsType[*api.Error](err)
	return ok && refusal.Code == api.CodeFull
}

// storeUntilFull returns the id of the first event that was refused.
func (s series) storeUntilFull(t *testing.T, n *testproc.Node, first int) int {
	t.Helper()
	// With more in flight, a refusal might overtake the answers to earlier events.
	tally, err := testproc.Publish(n.NATS(), first, first+2*diskBytes/s.size, 1, s.message)
	if !isFull(err) {
		t.Fatalf("after %d events of %s: got error %#v, want the code %q", tally.Stored, s.source, err, api.CodeFull)
	}
	return first + tally.Stored
}

func (s series) storeOnceThereIsRoom(t *testing.T, n *testproc.Node, id int) {
	t.Helper()
	nc := n.NATS()
	testmesh.Eventually(t, "room at node "+n.Name, func() bool {
		_, err := testproc.Publish(nc, id, id+1, 1, s.message)
		if !isFull(err) {
			must(t, err)
		}
		return err == nil
	})
}

func TestAFullQuotaKeepsAReserveAndDropsNothing(t *testing.T) {
	a, b, _ := pair(t)
	a.Config = "limits: {store: 1MiB}"
	testproc.Start(a, b)
	register(t, b, "log", "x")
	register(t, b, "other", "y")
	b.Kill()

	readings := series{subject: "x", source: "meter", size: 4 << 10}
	alarms := series{subject: "x", source: "alarm", size: 4 << 10, attributes: map[string]string{"priority": "9"}}
	other := series{subject: "y", source: "other", size: 4 << 10}
	readingsEnd := readings.storeUntilFull(t, a, 0)
	other.store(t, a, 0, 1)
	alarmsEnd := alarms.storeUntilFull(t, a, 0)
	if readingsEnd*readings.size < quotaBytes/2 || alarmsEnd*alarms.size < quotaBytes/10 || (readingsEnd+alarmsEnd)*alarms.size > quotaBytes {
		t.Errorf("it took %d readings and then %d alarms of 4 KiB, want half and a tenth of 1 MiB at least, and no more than all", readingsEnd, alarmsEnd)
	}
	awaitReport(t, a, "the store is full")
	pub := a.Command("pub", "x", strings.Repeat("x", 8<<10), "--delivery", "exactly-once")
	pub.Await("the store is full.*limits.store")
	pub.Exits(1)

	a.Kill()
	testproc.Start(a, b)
	sub := attach(t, b, "log", "x")
	readings.expect(t, sub, 0, readingsEnd)
	alarms.expect(t, sub, 0, alarmsEnd)
	other.expect(t, attach(t, b, "other", "y"), 0, 1)
	readings.storeOnceThereIsRoom(t, a, readingsEnd)
	readings.expect(t, sub, readingsEnd, readingsEnd+1)
}

func TestDropOldestKeepsTheNewestAndCountsTheRest(t *testing.T) {
	const count = 1000
	a, b, _ := pair(t)
	a.Config = "{limits: {store: 1MiB}, topics: [{subject: x, delivery: exactly-once, when-full: drop-oldest}]}"
	testproc.Start(a, b)
	register(t, b, "log", "x")
	register(t, b, "precious", "y")
	b.Kill()
	s, precious := series{subject: "x", source: "meter", size: 4 << 10}, series{subject: "y", source: "batch", size: 4 << 10}
	precious.store(t, a, 0, 20)
	s.store(t, a, 0, count)
	a.Kill()
	testproc.Start(a, b)

	sub := subCommand(b, "log", "x")
	kept := printedInOrder(t, sub, s, count-1)
	if kept*s.size < quotaBytes/2 || kept*s.size > quotaBytes {
		t.Errorf("%d events of 4 KiB were kept, want from half of 1 MiB to all", kept)
	}
	if first := `"id":"` + strconv.Itoa(count-kept) + `"`; !strings.Contains(strings.SplitN(sub.Stdout.String(), "\n", 2)[0], first) {
		t.Errorf("the first of %d events is %.200s, want the one with %s", kept, &sub.Stdout, first)
	}
	sub.Await("the full store of node a dropped " + strconv.Itoa(count-kept) + " events")
	precious.expect(t, attach(t, b, "precious", "y"), 0, 20)
}
