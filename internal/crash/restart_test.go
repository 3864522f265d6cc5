//go:build linux

package crash

import (
	"cmp"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/internal/testproc"
)

func TestARetryIsRecognisedAfterAKill(t *testing.T) {
	const count = 3000 // more than the log holds, so that some ids are in a checkpoint
	a, b, _ := pair(t)
	testproc.Start(a, b)
	sub := attach(t, b, "log", "x")
	s := series{subject: "x", source: "meter", size: 2 << 10}
	s.store(t, a, 0, count)
	s.expect(t, sub, 0, count)

	a.Kill()
	off, err := time.ParseDuration(cmp.Or(os.Getenv("WEIR_OFF"), "0s"))
	must(t, err)
	time.Sleep(off)
	a.Start()
	got, err := testproc.Publish(a.NATS(), 0, count+1, 64, s.message)
	if want := (testproc.Tally{Stored: count + 1, Duplicates: count}); err != nil || got != want {
		t.Fatalf("the retries and one new event: got %+v and error %v, want %+v", got, err, want)
	}
	s.expect(t, sub, count, count+1)
}

func wipe(t *testing.T, n *testproc.Node) {
	t.Helper()
	n.Kill()
	must(t, os.RemoveAll(n.Store))
}

func TestAWipedOriginsEventsAreNewEvenWithOldIDs(t *testing.T) {
	a, b, _ := pair(t)
	testproc.Start(a, b)
	sub := attach(t, b, "log", "x")
	before, after := series{subject: "x", source: "meter", size: 10}, series{subject: "x", source: "meter", size: 20}
	before.store(t, a, 0, 100)
	before.expect(t, sub, 0, 100)

	wipe(t, a)
	a.Start()
	testmesh.Eventually(t, "node a to learn of the subscription", func() bool { return a.Durable("log").Node == "b" })
	after.store(t, a, 0, 100)
	after.expect(t, sub, 0, 100)
	expectNoMore(t, a, sub)
}

func TestAWipedSubscriberGetsTheBacklogOnceItSubscribesAgain(t *testing.T) {
	a, b, _ := pair(t)
	testproc.Start(a, b)
	register(t, b, "log", "x")
	wipe(t, b)
	s := series{subject: "x", source: "meter", size: 100}
	s.store(t, a, 0, 100)

	b.Start()
	testmesh.Eventually(t, "the reason at the origin", func() bool { return strings.Contains(a.Durable("log").Held, "node b has lost its store") })
	s.store(t, a, 100, 200)
	sub := attach(t, b, "log", "x")
	s.expect(t, sub, 0, 200)
	expectNoMore(t, a, sub)
	awaitNoBacklog(t, a)
}

func TestValidityRunsOnWhileANodeIsOff(t *testing.T) {
	t.Parallel()
	const validity = time.Second
	for name, atOrigin := range map[string]bool{"the origin": true, "the subscriber's": false} {
		t.Run(name, func(t *testing.T) {
			a, b, _ := pair(t)
			testproc.Start(a, b)
			register(t, b, "log", "x")
			if atOrigin {
				b.Kill()
			}
			stale := series{subject: "x", source: "stale", size: 10, attributes: map[string]string{"validity": validity.String()}}
			lasting := series{subject: "x", source: "lasting", size: 10, attributes: map[string]string{"validity": "1h"}}
			stale.store(t, a, 0, 3)
			lasting.store(t, a, 0, 3)
			if !atOrigin {
				awaitNoBacklog(t, a)
			}
			a.Kill()
			b.Kill()
			time.Sleep(validity)

			testproc.Start(a, b)
			lasting.expect(t, attach(t, b, "log", "x"), 0, 3)
			testmesh.Eventually(t, "three events to be counted as expired", func() bool { return b.Durable("log").Lost["expired"] >= 3 })
		})
	}
}
